"""Samples collision-free positions in an arena. Plugins import this as `marl.extend.placing`."""

import math

import numpy as np

from marl_core.errors import MarlError
from marl_core.scene.arena import PILLAR_RADIUS, YAW, Arena, X, Y
from marl_core.scene.geometry import compute_norm
from marl_core.settings.base import make_validation_error
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel

MIN_CLEARANCE_M = 0.05  # between a placed robot and anything else
_MAX_FULL_CLEARANCE_ATTEMPTS = 200  # after these, the best position so far is accepted
_MAX_ATTEMPTS = 100_000  # to find any position outside the obstacles
_AREA_GRID_SIZE = 200  # cells along each side, in `compute_free_area`

Box = tuple[float, float, float, float]  # min_x, max_x, min_y and max_y, in m


def spacing(arena: Arena) -> float:
    """Return the minimum distance in m between the centres of two placed robots."""
    return 2 * arena.max_robot_radius + MIN_CLEARANCE_M


def inflate_pillars(arena: Arena) -> Array:
    """Return the discs [pillars, 3] that a placed robot's centre must stay outside."""
    pillars = arena.pillars  # a new array: the x, y and radius of each of `arena.obstacles`
    pillars[:, PILLAR_RADIUS] += arena.max_robot_radius + MIN_CLEARANCE_M
    return pillars


def inner_box(arena: Arena) -> Box:
    """Return the box of positions at which a robot is clear of every wall."""
    # `corner` is the length that a diagonal wall cuts from each side at each corner.
    margin = arena.max_robot_radius + MIN_CLEARANCE_M + arena.corner / 2
    max_x = arena.width / 2 - margin
    max_y = arena.depth / 2 - margin
    return -max_x, max_x, -max_y, max_y


def compute_free_area(arena: Arena) -> float:
    """Return the area in m² of `inner_box` that lies outside every inflated pillar."""
    _, half_width, _, half_depth = inner_box(arena)
    if min(half_width, half_depth) <= 0:
        return 0.0
    box_area = 4 * half_width * half_depth
    if not arena.obstacles:
        return box_area
    # Discs may overlap each other and the walls, so count the uncovered cells of a grid.
    cell_centres = (2 * np.arange(_AREA_GRID_SIZE) + 1) / _AREA_GRID_SIZE - 1
    cell_xs = half_width * cell_centres
    cell_ys = half_depth * cell_centres
    is_free = np.ones((_AREA_GRID_SIZE, _AREA_GRID_SIZE), bool)
    for x, y, radius in inflate_pillars(arena):
        is_free &= np.add.outer((cell_xs - x) ** 2, (cell_ys - y) ** 2) >= radius**2
    return box_area * float(is_free.mean())


def check_capacity(arena: Arena) -> None:
    """Raise a validation error for `task.size` if random placement may not fit all robots."""
    # Each placed robot excludes at most one disc whose radius is the spacing.
    free_area = compute_free_area(arena)
    capacity = 1 + int(free_area / (math.pi * spacing(arena) ** 2))
    if arena.obstacles and free_area == 0:
        capacity = 0
    if len(arena.robots) > capacity:
        noun = "robot" if capacity == 1 else "robots"
        raise make_validation_error(
            f"an arena of {arena.width:g} by {arena.depth:g} m holds {capacity} {noun}, not "
            f"{len(arena.robots)}; make it larger, or leave the size unset",
            "task",
            "size",
        )


@no_alloc_kernel
def free_spot(
    rng_states: Array,
    env_index: int,
    box: Box,
    bodies: Array,
    body_count: int,
    clearance: float,
    pillars: Array,
) -> tuple[float, float]:
    """Sample a free position by rejection.

    Args:
        rng_states: The random number generator states, [envs].
        env_index: The environment to sample in.
        box: The bounds of the position.
        bodies: The positions of the robots or objects to keep away from, [envs, bodies, 2 or more].
        body_count: Only the first `body_count` bodies are considered.
        clearance: The distance in m to keep from their centres. If no sample has it, the sample
            with the largest distance is returned.
        pillars: The discs [pillars, 3] that the position must be outside.

    Returns:
        The x and y in m.

    Raises:
        MarlError: The pillars cover the whole box.
    """
    min_x, max_x, min_y, max_y = box
    best_x = 0.0
    best_y = 0.0
    best_distance = -1.0  # negative until a sample lies outside the pillars
    for attempt_count in range(1, _MAX_ATTEMPTS + 1):
        x = rng.uniform(rng_states, env_index, min_x, max_x)
        y = rng.uniform(rng_states, env_index, min_y, max_y)
        distance = math.inf
        for body_index in range(body_count):
            body = bodies[env_index, body_index]
            distance = min(distance, compute_norm(body[X] - x, body[Y] - y))
        for pillar_index in range(len(pillars)):
            pillar = pillars[pillar_index]
            if compute_norm(pillar[X] - x, pillar[Y] - y) < pillar[PILLAR_RADIUS]:
                distance = -1.0
        if distance > best_distance:
            best_x = x
            best_y = y
            best_distance = distance
        accepts_best = attempt_count >= _MAX_FULL_CLEARANCE_ATTEMPTS and best_distance >= 0
        if distance >= clearance or accepts_best:
            return best_x, best_y
    raise MarlError("no free position was found: obstacles cover the whole placement box")


@no_alloc_kernel
def scatter(
    rng_states: Array,
    env_index: int,
    box: Box,
    poses: Array,
    body_index: int,
    body_count: int,
    clearance: float,
    pillars: Array,
) -> None:
    """Set `poses[env_index, body_index]` to a free position and a uniformly random yaw.

    The position keeps `clearance` from the first `body_count` poses. See `free_spot`.
    """
    x, y = free_spot(rng_states, env_index, box, poses, body_count, clearance, pillars)
    poses[env_index, body_index, X] = x
    poses[env_index, body_index, Y] = y
    poses[env_index, body_index, YAW] = rng.uniform(rng_states, env_index, -math.pi, math.pi)
