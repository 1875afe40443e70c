"""An analytic range sensor: the distance to the nearest surface in each angular sector.

Sector 0 is centred on the robot's heading, and the others follow counter-clockwise. Within a
sector, a wall or a disc is nearest either at its closest point, or where one of the sector's two
edges meets it. So the kernel casts a ray along each edge, and tests the closest point's direction.

The loops over sectors use float32, have no branches and write to one array. That lets the compiler
vectorise them for as few as 8 sectors, which is faster than casting each shared edge only once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from marl_core.scene.arena import (
    PILLAR_RADIUS,
    WALL_NORMAL_X,
    WALL_NORMAL_Y,
    WALL_OFFSET,
    Arena,
    X,
    Y,
)
from marl_core.sensors.egocentric import EgoFrame, get_ego_frame, rotate_to_ego, transform_to_ego
from marl_core.utils.jit import Array, kernel, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch

Float32 = np.floating[Any]
Vector = tuple[Float32, Float32]
COSINE_TOLERANCE = 1e-6  # so that rounding error cannot exclude a direction on a sector's edge
MIN_EDGE_COSINE = 1e-9  # gives an edge that points away from a wall a very long range


class RangeSensorParameters(NamedTuple):
    """The constants of the range kernel. Directions are unit vectors in the robot frame.

    Attributes:
        walls: Each wall's outward unit normal (x, y) and distance from the origin in m, [walls, 3].
        pillars: The x, y and radius of each pillar in m, [pillars, 3].
        robot_radii: The radius of each robot in m, [robots].
        edge_directions: Sector `i` lies between the edges `i` and `i + 1`, [2, sectors + 1].
        centre_directions: The bisector of each sector, [2, sectors].
        min_centre_cosine: A direction is in a sector if its cosine with the bisector reaches this.
        max_range: The reading in m where no surface is nearer.
    """

    walls: Array
    pillars: Array
    robot_radii: Array
    edge_directions: Array
    centre_directions: Array
    min_centre_cosine: Float32
    max_range: Float32


class RangeSensor:
    """Measures walls, pillars and robots. The ball is below a lidar's plane, so it is not detected.

    Args:
        arena: The scene.
        sector_count: The number of equal sectors around each robot, at least 1.
        max_range: The largest reading, in m.
    """

    def __init__(self, arena: Arena, sector_count: int, max_range: float) -> None:
        sector_width = 2 * math.pi / sector_count
        edge_angles = (np.arange(sector_count + 1) - 0.5) * sector_width
        centre_angles = np.arange(sector_count) * sector_width
        self._parameters = RangeSensorParameters(
            walls=arena.walls,
            pillars=arena.pillars,
            robot_radii=arena.robot_radii,
            edge_directions=_make_directions(edge_angles),
            centre_directions=_make_directions(centre_angles),
            min_centre_cosine=np.float32(math.cos(sector_width / 2) - COSINE_TOLERANCE),
            max_range=np.float32(max_range),
        )
        self._scan_batch = cache_numba_dispatch(scan_batch)

    def observe(self, bodies: Array, features: Array) -> None:
        """Write the ranges in m into the last columns of `features` [envs, robots, features].

        `bodies` [envs, bodies, 6] has the poses and velocities of the robots, and then of the ball.
        """
        self._scan_batch(bodies, features, self._parameters)


def _make_directions(angles: Array) -> Array:
    """Return the unit vectors [2, angles] of `angles` in rad."""
    return np.array([np.cos(angles), np.sin(angles)], np.float32)


@no_alloc_kernel
def scan_env(
    env_index: int, all_bodies: Array, features: Array, parameters: RangeSensorParameters
) -> None:
    """Write the ranges of every robot in one environment."""
    bodies = all_bodies[env_index]
    robot_count = len(parameters.robot_radii)
    sector_count = parameters.centre_directions.shape[1]
    for robot_index in range(robot_count):
        frame = get_ego_frame(bodies, robot_index)
        ranges = features[env_index, robot_index, features.shape[2] - sector_count :]
        for sector in range(sector_count):
            ranges[sector] = parameters.max_range
        for wall_index in range(len(parameters.walls)):
            _scan_wall(frame, parameters.walls[wall_index], parameters, ranges)
        for pillar_index in range(len(parameters.pillars)):
            pillar = parameters.pillars[pillar_index]
            _scan_disc(frame, pillar, np.float32(pillar[PILLAR_RADIUS]), parameters, ranges)
        for other_index in range(robot_count):
            if other_index != robot_index:
                radius = np.float32(parameters.robot_radii[other_index])
                _scan_disc(frame, bodies[other_index], radius, parameters, ranges)
        for sector in range(sector_count):
            ranges[sector] = max(ranges[sector], np.float32(0))  # negative inside a disc


@no_alloc_kernel
def _scan_wall(
    frame: EgoFrame, wall: Array, parameters: RangeSensorParameters, ranges: Array
) -> None:
    """Lower each of `ranges` to the distance of one wall within that sector."""
    normal = _to_float32(rotate_to_ego(frame, wall[WALL_NORMAL_X], wall[WALL_NORMAL_Y]))
    gap = wall[WALL_OFFSET] - wall[WALL_NORMAL_X] * frame.x - wall[WALL_NORMAL_Y] * frame.y
    distance = np.float32(max(gap, 0.0))
    for sector in range(len(ranges)):
        # Of the two edges, the one that is more aligned with the normal meets the wall first.
        edge_cosine = max(
            _project_vector(normal, parameters.edge_directions, sector),
            _project_vector(normal, parameters.edge_directions, sector + 1),
        )
        edge_range = distance / max(edge_cosine, np.float32(MIN_EDGE_COSINE))
        interior_range = _get_interior_range(normal, distance, sector, parameters)
        ranges[sector] = min(ranges[sector], edge_range, interior_range)


@no_alloc_kernel
def _scan_disc(
    frame: EgoFrame,
    position: Array,
    radius: Float32,
    parameters: RangeSensorParameters,
    ranges: Array,
) -> None:
    """Lower each of `ranges` to the distance of the disc at `position` within that sector."""
    centre = _to_float32(transform_to_ego(frame, position[X], position[Y]))
    x, y = centre
    centre_distance = np.sqrt(x * x + y * y)
    direction = (x / centre_distance, y / centre_distance)
    for sector in range(len(ranges)):
        ranges[sector] = min(
            ranges[sector],
            _cast_ray(centre, radius, sector, parameters),
            _cast_ray(centre, radius, sector + 1, parameters),
            _get_interior_range(direction, centre_distance - radius, sector, parameters),
        )


@no_alloc_kernel
def _cast_ray(
    centre: Vector, radius: Float32, edge_index: int, parameters: RangeSensorParameters
) -> Float32:
    """Return the range at which an edge meets a disc, or the maximum range if it does not."""
    x, y = centre
    projection = _project_vector(centre, parameters.edge_directions, edge_index)
    discriminant = projection * projection - x * x - y * y + radius * radius
    hit_range: Float32 = projection - np.sqrt(max(discriminant, np.float32(0)))
    return hit_range if min(discriminant, projection) > 0 else parameters.max_range


@no_alloc_kernel
def _get_interior_range(
    direction: Vector, distance: Float32, sector: int, parameters: RangeSensorParameters
) -> Float32:
    """Return `distance` if `direction` lies within `sector`, and the maximum range otherwise."""
    cosine = _project_vector(direction, parameters.centre_directions, sector)
    return distance if cosine >= parameters.min_centre_cosine else parameters.max_range


@no_alloc_kernel
def _project_vector(vector: Vector, directions: Array, index: int) -> Float32:
    """Return the dot product of `vector` and column `index` of `directions` [2, count]."""
    return np.float32(vector[X] * directions[X, index] + vector[Y] * directions[Y, index])


@kernel
def _to_float32(vector: tuple[float, float]) -> Vector:
    return np.float32(vector[X]), np.float32(vector[Y])


@no_alloc_kernel
def scan_batch(bodies: Array, features: Array, parameters: RangeSensorParameters) -> None:
    """Write the ranges into the last columns of `features` [envs, robots, features]."""
    for env_index in range(len(bodies)):
        scan_env(env_index, bodies, features, parameters)
