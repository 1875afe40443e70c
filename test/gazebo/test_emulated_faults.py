"""The safety filters' response to faults of the emulated lab, without ROS."""

import pytest

from marl_core.hardware.stop_reason import StopReason
from support.emulated_team import (
    DEGRADED_LINK_OVERRIDES,
    EmulatedTeam,
    create_random_policy,
    drive_straight,
)
from support.safety_filter_fixture import DISTANT_POSE, MAX_SPEED_MPS

WRONG_POSE_CASES = [
    ("emulator.up=y", "floor.up is probably not the vertical axis"),
    (
        "emulator.pose_sources={swift: steady, steady: swift}",
        "the pose of steady follows it, so their names are probably swapped",
    ),
    ("emulator.pose_sources={swift: steady}", "probably follows another body"),
]


@pytest.mark.parametrize(("fault_override", "expected_cause"), WRONG_POSE_CASES)
def test_robot_with_a_wrong_pose_never_drives(fault_override, expected_cause):
    """Both robots have the same speed and commands, and one faces the edge from 5 cm away."""
    start_poses = [(0.84, 0.3, 0.1), (-0.5, -0.4, 0.1)]
    overrides = (fault_override, "emulator.walls=false", f"robots.steady.max_speed={MAX_SPEED_MPS}")
    with EmulatedTeam(
        "foraging", *overrides, *DEGRADED_LINK_OVERRIDES, start_poses=start_poses
    ) as team:
        team.run(12, drive_straight)
    assert expected_cause in team.faults[0].description
    assert team.distances_driven_m[0] < 0.01


@pytest.mark.parametrize(("fault_override", "expected_cause"), WRONG_POSE_CASES)
def test_pose_that_becomes_wrong_at_full_speed_stops_the_robot(fault_override, expected_cause):
    start_poses = [(0.2, 0.3, 0), (-0.5, -0.4, 0)]
    overrides = (fault_override, "emulator.walls=false", "emulator.fault_time=4.5")
    with EmulatedTeam(
        "foraging", *overrides, *DEGRADED_LINK_OVERRIDES, start_poses=start_poses
    ) as team:
        team.run(4.45, drive_straight)
        assert team.safety_filters[0].velocity[0] == pytest.approx(MAX_SPEED_MPS)
        team.run(10, drive_straight)
    assert expected_cause in team.faults[0].description
    assert team.distances_driven_m[0] < 0.15
    assert team.min_edge_clearance_m > 0


def test_only_the_swapped_robots_of_a_large_team_are_disarmed():
    swap_override = "emulator.pose_sources={robot2: robot6, robot6: robot2}"
    overrides = ("robots=6", "task.size=3", swap_override, *DEGRADED_LINK_OVERRIDES)
    with EmulatedTeam("foraging", *overrides) as team:
        team.run(9, lambda _team, _robot_index: (0.0, 0.0))
    is_verified = [safety_filter.is_pose_verified for safety_filter in team.safety_filters]
    assert is_verified == [True, False, True, True, True, False]
    assert "the pose of robot6 follows it" in team.faults[1].description


def test_exact_poses_without_delay_pass_the_pose_check():
    with EmulatedTeam("foraging", "emulator.noise=0", "emulator.delay=0") as team:
        team.run(4, drive_straight)
    assert team.distances_driven_m.min() > 0.1


def test_undeclared_bump_reflex_disarms_the_robot():
    def drive_first_robot(_team, robot_index):
        return (0.1, 0.0) if robot_index == 0 else (0.0, 0.0)

    overrides = ("emulator.reflexes=true", "floor.walls=true")
    with EmulatedTeam("foraging", *overrides, start_poses=[(0.7, 0, 0), DISTANT_POSE]) as team:
        team.run(6, drive_first_robot)
    assert team.faults[0].reason is StopReason.UNCOMMANDED_MOTION


def test_declared_bump_reflexes_are_never_triggered():
    overrides = ("profile=create3", "floor.walls=true", "task.size=1.6", "task.food=2")
    policy = create_random_policy(seed=0)
    braking_count = 0
    with EmulatedTeam("foraging", *overrides, *DEGRADED_LINK_OVERRIDES) as team:
        for _ in range(60):
            team.run(1, policy)
            braking_count += team.stop_reasons.count(StopReason.COLLISION)
    assert team.faults == [None] * 2
    assert braking_count > 10
    assert team.min_edge_clearance_m > 0
