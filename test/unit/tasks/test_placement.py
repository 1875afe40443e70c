"""The free area that obstacles leave in an arena, and positions sampled within it."""

import math
from dataclasses import replace

import numpy as np
import pytest
from pydantic_core import PydanticCustomError

from marl_core.errors import MarlError
from marl_core.tasks.common import placement
from support.scenes import TWO_ROBOT_ARENA

MARGIN = TWO_ROBOT_ARENA.max_robot_radius + placement.MIN_CLEARANCE_M


@pytest.mark.parametrize(
    ("obstacles", "covered_disc_count"),
    [
        pytest.param([], 0, id="none"),
        pytest.param([(0, 0, 0.3)] * 50, 1, id="coincident"),
        pytest.param([(1 - MARGIN, 0, 0.3)], 0.5, id="on_the_edge"),
        pytest.param([(5, 5, 0.3)], 0, id="outside"),
    ],
)
def test_covered_area_is_subtracted_once(obstacles, covered_disc_count):
    expected = (2 - 2 * MARGIN) ** 2 - covered_disc_count * math.pi * (0.3 + MARGIN) ** 2
    arena = replace(TWO_ROBOT_ARENA, obstacles=tuple(obstacles))
    assert placement.compute_free_area(arena) == pytest.approx(expected, rel=0.002)


def test_capacity_accounts_for_overlapping_obstacles():
    arena = replace(
        TWO_ROBOT_ARENA,
        width=5.8,
        depth=4.8,
        robots=TWO_ROBOT_ARENA.robots * 16,
        obstacles=tuple((x, 0, 0.05) for x in np.linspace(-2, 2, 200)),
    )
    placement.check_capacity(arena)
    with pytest.raises(PydanticCustomError, match="holds 1 robot, not 32"):
        placement.check_capacity(replace(arena, width=0.5, depth=0.5, obstacles=()))
    with pytest.raises(PydanticCustomError, match="holds 0 robots, not 32"):
        placement.check_capacity(replace(arena, obstacles=((0, 0, 9),)))


def test_a_sampled_position_is_never_inside_an_obstacle():
    rng_states = np.zeros(1, np.uint64)
    bodies = np.zeros((1, 1, 3))
    box = (-1.0, 1.0, -1.0, 1.0)

    def sample_position(obstacle_radius):
        pillars = np.array([[0, 0, obstacle_radius]])
        return placement.free_spot(rng_states, 0, box, bodies, 0, 0.0, pillars)

    for _ in range(20):
        assert math.hypot(*sample_position(1.39)) >= 1.39
    with pytest.raises(MarlError, match="obstacles cover the whole placement box"):
        sample_position(1.5)
