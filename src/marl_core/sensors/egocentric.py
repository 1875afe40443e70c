"""Ground-truth observations in a robot's own frame, in which x is forward and y is to the left.

Plugins import this module as `marl.extend.sensing`. Every kernel works on one environment:
`bodies` is [bodies, 6], and `observation` is one robot's zeroed feature vector.

A *body* is a robot or the ball, and its row is x, y, yaw and their rates. A *term* is the group of
observation columns that describes one object. A point term has a visibility flag, the cosine and
sine of the bearing, and the distance in m. A body term adds the velocity.
"""

import math
from typing import NamedTuple

from marl_core.scene.arena import PILLAR_RADIUS, VX, VY, YAW, YAW_RATE, X, Y
from marl_core.scene.geometry import MIN_NORM_M, compute_norm
from marl_core.sensors.observation_layout import SPEED_SCALE_MPS, TURN_RATE_SCALE_RADPS
from marl_core.sensors.observation_layout import range_names as range_names
from marl_core.utils.jit import Array, kernel, no_alloc_kernel

# The column offsets within a point term or a body term. All are 0 while it is not visible.
VISIBLE, COS, SIN, DISTANCE, FORWARD_VELOCITY, LEFTWARD_VELOCITY = range(6)
POINT_SIZE = 4
BODY_SIZE = 6
# The columns of an observation that begins with EGO_VELOCITY_TERM and then EGO_POSE_TERM.
EGO_SPEED, EGO_TURN_RATE, EGO_X, EGO_Y, EGO_COS, EGO_SIN = range(6)
# A task with teams observes the nearest team-mates, and directly after them the nearest opponents.
# A slot is the body term of one such robot, in order of distance.
TEAMMATE_SLOT_COUNT = 2
OPPONENT_SLOT_COUNT = 3
ROBOT_SLOT_COUNT = TEAMMATE_SLOT_COUNT + OPPONENT_SLOT_COUNT


class EgoFrame(NamedTuple):
    """A robot's frame: its position in m, and the cosine and sine of its yaw."""

    x: float
    y: float
    cos: float
    sin: float


class TeamSensorParameters(NamedTuple):
    """The constants of `encode_teams`.

    Attributes:
        team_indices: Each robot's team, [robots].
        pillars: The discs that block the line of sight, [pillars, 3].
        max_range: The detection range in m.
    """

    team_indices: Array
    pillars: Array
    max_range: float


@no_alloc_kernel
def get_ego_frame(bodies: Array, robot_index: int) -> EgoFrame:
    """Return the frame of robot `robot_index`, given the `bodies` [bodies, 6] of one env."""
    yaw = bodies[robot_index, YAW]
    return EgoFrame(bodies[robot_index, X], bodies[robot_index, Y], math.cos(yaw), math.sin(yaw))


@kernel
def rotate_to_ego(frame: EgoFrame, x: float, y: float) -> tuple[float, float]:
    """Rotate a vector from the arena frame into `frame`."""
    return x * frame.cos + y * frame.sin, y * frame.cos - x * frame.sin


@kernel
def transform_to_ego(frame: EgoFrame, x: float, y: float) -> tuple[float, float]:
    """Transform a position from the arena frame into `frame`."""
    return rotate_to_ego(frame, x - frame.x, y - frame.y)


@no_alloc_kernel
def encode_ego_velocity(
    observation: Array, frame: EgoFrame, bodies: Array, robot_index: int
) -> None:
    """Write the robot's forward speed and turn rate to columns 0 and 1 of `observation`.

    A value of 1 is `SPEED_SCALE_MPS` (0.25 m/s) or `TURN_RATE_SCALE_RADPS` (2 rad/s).

    Args:
        observation: The robot's observation, [features].
        frame: The robot's frame, from `get_ego_frame`.
        bodies: The poses and velocities in one environment, [bodies, 6].
        robot_index: The robot's row in `bodies`.
    """
    forward_speed, _ = rotate_to_ego(frame, bodies[robot_index, VX], bodies[robot_index, VY])
    observation[EGO_SPEED] = forward_speed / SPEED_SCALE_MPS
    observation[EGO_TURN_RATE] = bodies[robot_index, YAW_RATE] / TURN_RATE_SCALE_RADPS


@no_alloc_kernel
def encode_ego_pose(observation: Array, frame: EgoFrame, quarter_turns: int) -> None:
    """Write the robot's pose, rotated clockwise about the origin by `quarter_turns`.

    The arena must be symmetric under that rotation.
    """
    x, y, cos, sin = frame
    for _ in range(quarter_turns):
        x, y = y, -x
        cos, sin = sin, -cos
    observation[EGO_X] = x
    observation[EGO_Y] = y
    observation[EGO_COS] = cos
    observation[EGO_SIN] = sin


@no_alloc_kernel
def encode_point(observation: Array, column: int, frame: EgoFrame, x: float, y: float) -> None:
    """Write the point term that starts at `column`, for a position in the arena frame."""
    forward, leftward = transform_to_ego(frame, x, y)
    distance = compute_norm(forward, leftward)
    observation[column + VISIBLE] = 1
    observation[column + COS] = forward / max(distance, MIN_NORM_M)
    observation[column + SIN] = leftward / max(distance, MIN_NORM_M)
    observation[column + DISTANCE] = distance


@no_alloc_kernel
def encode_body(
    observation: Array, column: int, frame: EgoFrame, bodies: Array, body_index: int
) -> None:
    """Write the body term that starts at `column`."""
    encode_point(observation, column, frame, bodies[body_index, X], bodies[body_index, Y])
    forward, leftward = rotate_to_ego(frame, bodies[body_index, VX], bodies[body_index, VY])
    observation[column + FORWARD_VELOCITY] = forward / SPEED_SCALE_MPS
    observation[column + LEFTWARD_VELOCITY] = leftward / SPEED_SCALE_MPS


@no_alloc_kernel
def compute_squared_distances(frame: EgoFrame, positions: Array, out: Array) -> None:
    """Fill `out` with the squared distances from `frame` to the first `len(out)` positions."""
    for index in range(len(out)):
        out[index] = (positions[index, X] - frame.x) ** 2 + (positions[index, Y] - frame.y) ** 2


@no_alloc_kernel
def pop_minimum(values: Array, upper_bound: float) -> int:
    """Return the index of the smallest value below `upper_bound`, or -1 if there is none.

    That value is replaced by infinity, so repeated calls return indices in ascending order of
    value. NaN is never selected.
    """
    min_index = -1
    min_value = upper_bound
    for index in range(len(values)):
        if values[index] < min_value:
            min_index = index
            min_value = values[index]
    if min_index >= 0:
        values[min_index] = math.inf
    return min_index


@no_alloc_kernel
def is_occluded(frame: EgoFrame, x: float, y: float, pillars: Array) -> bool:
    """Return whether a pillar blocks the line of sight from `frame` to the position (x, y)."""
    ray_x = x - frame.x
    ray_y = y - frame.y
    squared_length = ray_x * ray_x + ray_y * ray_y
    is_blocked = False
    for pillar_index in range(len(pillars)):
        pillar_x = pillars[pillar_index, X] - frame.x
        pillar_y = pillars[pillar_index, Y] - frame.y
        radius = pillars[pillar_index, PILLAR_RADIUS]
        dot = pillar_x * ray_x + pillar_y * ray_y
        cross = pillar_x * ray_y - pillar_y * ray_x
        # Bitwise operators, because short-circuit branches here are often mispredicted.
        is_between = (dot > 0) & (dot < squared_length)
        is_blocked |= is_between & (cross * cross < radius * radius * squared_length)
    return is_blocked


@no_alloc_kernel
def encode_teams(
    observation: Array,
    column: int,
    frame: EgoFrame,
    bodies: Array,
    robot_index: int,
    sensor: TeamSensorParameters,
    squared_distances: Array,
) -> None:
    """Write the body terms of the nearest visible team-mates, and then of the opponents.

    The terms start at `column`. `squared_distances` [robots] is scratch memory.
    """
    team_index = sensor.team_indices[robot_index]
    for selects_opponents in (False, True):
        for other_index in range(len(sensor.team_indices)):
            squared_distance = math.inf
            is_opponent = sensor.team_indices[other_index] != team_index
            if other_index != robot_index and is_opponent == selects_opponents:
                x = bodies[other_index, X]
                y = bodies[other_index, Y]
                if not is_occluded(frame, x, y, sensor.pillars):
                    squared_distance = (x - frame.x) ** 2 + (y - frame.y) ** 2
            squared_distances[other_index] = squared_distance
        first_slot = TEAMMATE_SLOT_COUNT if selects_opponents else 0
        end_slot = ROBOT_SLOT_COUNT if selects_opponents else TEAMMATE_SLOT_COUNT
        for slot in range(first_slot, end_slot):
            nearest_index = pop_minimum(squared_distances, sensor.max_range * sensor.max_range)
            if nearest_index < 0:
                break
            encode_body(observation, column + slot * BODY_SIZE, frame, bodies, nearest_index)
