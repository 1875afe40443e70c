"""The range sensor, against a dense ray cast."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.scenes import BURGER, SINGLE_ENV_MASK, PosedReferee

ARENA_HALF_SIZE = 1
RAYS_PER_SECTOR = 2001


def cast_rays(origin, angles, robot_positions):
    """Return the smallest range of the rays, to the walls and to robots at `robot_positions`."""
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    min_range = ((ARENA_HALF_SIZE * np.sign(directions) - origin) / directions).min()
    for offset in robot_positions - origin:
        projections = directions @ offset
        discriminants = projections**2 - offset @ offset + BURGER.radius**2
        is_hit = (discriminants > 0) & (projections > 0)
        min_range = (projections[is_hit] - np.sqrt(discriminants[is_hit])).min(initial=min_range)
    return min_range


@given(seed=st.integers(0, 10_000), sector_count=st.sampled_from([1, 3, 8, 16]))
def test_sectors_match_a_dense_scan(seed, sector_count):
    scene = PosedReferee(
        "foraging",
        f"seed={seed}",
        "robots=4",
        f"task.size={2 * ARENA_HALF_SIZE}",
        f"task.sectors={sector_count}",
    )
    poses = scene.referee.reset(SINGLE_ENV_MASK, np.array([seed]))[0].copy()
    scene.judge(*poses)
    features = scene.get_features(0)
    sector_width = math.tau / sector_count
    for sector in range(sector_count):
        angles = poses[0, 2] + (sector + np.linspace(-0.5, 0.5, RAYS_PER_SECTOR)) * sector_width
        expected = cast_rays(poses[0, :2], angles, poses[1:, :2])
        assert features[f"range{sector}"] == pytest.approx(expected, abs=2e-3)
