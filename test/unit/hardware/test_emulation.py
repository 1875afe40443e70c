"""The emulated lidars and bases have the limits and the faults of physical ones."""

import math

import numpy as np
import pytest

from marl_core.loading.loader import load_experiment
from marl_core.settings.robot_profile import load_profile
from marl_core.tasks.registry import get_task_spec
from marl_sim.emulation.base_firmware import EmulatedBase
from marl_sim.emulation.lidar import EmulatedLidars

WALL_DISTANCE_M = 2


def create_exact_lidars(*overrides):
    """Return noise-free lidars at the robots' centres, in a square room."""
    exact_overrides = ("emulator.noise=0", "emulator.loss=0", "profile.scan_pose=[0,0,0]")
    experiment = load_experiment(
        "foraging",
        ["world=emulated", f"task.size={2 * WALL_DISTANCE_M}", *exact_overrides, *overrides],
    )
    arena = get_task_spec(experiment).arena
    return EmulatedLidars(arena, experiment.emulator, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("scanning_profile", "other_profile", "expected_range_m"),
    [
        pytest.param("burger", "waffle", WALL_DISTANCE_M, id="passes above"),
        pytest.param("burger", "burger", 1 - 0.035, id="hits the lidar housing"),
        pytest.param("waffle", "burger", 1 - 0.105, id="hits the body"),
    ],
)
def test_beam_hits_the_cross_section_at_its_height(
    scanning_profile, other_profile, expected_range_m
):
    lidars = create_exact_lidars(
        f"robots.swift.profile={{base: {scanning_profile}, scan_pose: [0, 0, 0]}}",
        f"robots.steady.profile={{base: {other_profile}, scan_pose: [0, 0, 0]}}",
    )
    lidars.record_poses(0.0, np.array([(0, 0, 0), (1, 0, 0)], float))
    assert lidars.measure_ranges(0, is_blind=False)[0] == pytest.approx(expected_range_m)
    assert np.isnan(lidars.measure_ranges(0, is_blind=True)).all()


def test_first_beam_of_a_sweep_is_older_than_the_last():
    """The robot approaches a wall at 1 m/s, and the sweep lasts from 0.1 s to 0.3 s."""
    lidars = create_exact_lidars()
    for time in np.arange(0, 0.31, 0.02):
        lidars.record_poses(time, np.array([(time, 0, 0), (-1, -1, 0)]))
    ranges = lidars.measure_ranges(0, is_blind=False)
    assert ranges[0] == pytest.approx(WALL_DISTANCE_M - 0.1, abs=0.002)
    assert ranges[-1] == pytest.approx(WALL_DISTANCE_M - 0.3, abs=0.002)


def test_base_with_reflexes_reverses_after_a_bump_and_limits_reversing():
    base = EmulatedBase(load_profile("create3"), has_reflexes=None)
    base.set_command(time=0, v=-0.2, w=0)
    assert base.step(time=0, duration_s=0.1, is_bumped=False) == (0, 0)
    base.set_command(time=0.1, v=0.2, w=0)
    assert base.step(time=0.1, duration_s=0.1, is_bumped=False) == (0.2, 0)
    assert base.step(time=0.2, duration_s=0.1, is_bumped=True)[0] < 0
    base.set_command(time=0.6, v=0.2, w=0)
    assert base.step(time=0.6, duration_s=0.1, is_bumped=False)[0] < 0
    assert base.step(time=0.8, duration_s=0.1, is_bumped=False) == (0.2, 0)


@pytest.mark.parametrize(("profile", "expected_speed"), [("burger", 0.2), ("turtlebot4", 0)])
def test_only_a_base_with_a_command_timeout_stops_without_commands(profile, expected_speed):
    base = EmulatedBase(load_profile(profile), has_reflexes=None)
    base.set_command(time=0, v=0.2, w=0)
    v, _ = base.step(time=60, duration_s=0.1, is_bumped=False)
    assert math.isclose(v, expected_speed)
