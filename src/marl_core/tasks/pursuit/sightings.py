"""Sighting messages in pursuit: the nearest opponent's position and velocity in the arena frame.

A robot sends a sighting to its team-mates, which use it if they see no opponent themselves.

A robot observes its pose rotated into the first quadrant, so these functions undo that rotation
with the number of quarter turns in `QUADRANT_COLUMN`. Planar vectors and rotations are represented
as complex numbers.

In an observation, `EGO_X` starts the robot's own (x, y), and `EGO_COS` the (cos, sin) of its yaw.
`OPPONENTS_COLUMN` starts the nearest opponent's `BODY_SIZE` columns, in the robot's frame.
`VISIBLE`, `COS` (of the bearing), `DISTANCE` and `FORWARD_VELOCITY` are offsets within them.
"""

import numpy as np

from marl_core.sensors.egocentric import (
    BODY_SIZE,
    COS,
    DISTANCE,
    EGO_COS,
    EGO_X,
    FORWARD_VELOCITY,
    VISIBLE,
)
from marl_core.tasks.pursuit.observation import (
    OPPONENT_POSITION_COLUMN,
    OPPONENTS_COLUMN,
    QUADRANT_COLUMN,
)
from marl_core.utils.jit import Array

# The columns of a sighting. The position and the velocity take two each.
SIGHTING_VISIBLE = 0
SIGHTING_POSITION = 1
SIGHTING_VELOCITY = 3
SIGHTING_SIZE = 5


def _read_vectors(rows: Array, column: int) -> Array:
    """Return the columns `column` and `column + 1` of `rows` as complex numbers, [rows]."""
    return np.asarray(rows[:, column] + 1j * rows[:, column + 1])


def _write_vectors(rows: Array, column: int, vectors: Array) -> None:
    """Write the complex `vectors` [rows] into the columns `column` and `column + 1` of `rows`."""
    rows[:, column] = vectors.real
    rows[:, column + 1] = vectors.imag


def _get_quadrant_rotations(features: Array) -> Array:
    """Return the rotation from the first quadrant to each robot's true quadrant."""
    return np.asarray(1j ** features[:, QUADRANT_COLUMN])


def encode_sighting(features: Array) -> Array:
    """Return one sighting for each row of `features`, [rows, SIGHTING_SIZE]."""
    rotations = _get_quadrant_rotations(features)
    headings = _read_vectors(features, EGO_COS)
    positions = _read_vectors(features, OPPONENT_POSITION_COLUMN) * rotations
    velocities = _read_vectors(features, OPPONENTS_COLUMN + FORWARD_VELOCITY) * headings * rotations
    is_visible = features[:, OPPONENTS_COLUMN + VISIBLE]
    return np.column_stack(
        [is_visible, positions.real, positions.imag, velocities.real, velocities.imag]
    )


def merge_sighting(features: Array, sightings: Array) -> None:
    """Fill in the nearest opponent from `sightings`, in each row that sees no opponent itself."""
    sees_none = features[:, OPPONENTS_COLUMN + VISIBLE] == 0
    row_indices = np.flatnonzero(sees_none & (sightings[:, SIGHTING_VISIBLE] > 0))
    observations = features[row_indices]
    received = sightings[row_indices]

    rotations = _get_quadrant_rotations(observations)
    headings = _read_vectors(observations, EGO_COS)
    positions = _read_vectors(received, SIGHTING_POSITION) / rotations
    ego_velocities = _read_vectors(received, SIGHTING_VELOCITY) / rotations / headings
    ego_positions = (positions - _read_vectors(observations, EGO_X)) / headings

    opponents = observations[:, OPPONENTS_COLUMN : OPPONENTS_COLUMN + BODY_SIZE]
    opponents[:, VISIBLE] = 1
    opponents[:, DISTANCE] = abs(ego_positions)
    _write_vectors(opponents, COS, np.exp(1j * np.angle(ego_positions)))
    _write_vectors(opponents, FORWARD_VELOCITY, ego_velocities)
    _write_vectors(observations, OPPONENT_POSITION_COLUMN, positions)
    features[row_indices] = observations
