"""The safety filter's limits on speed, the geofence and collisions."""

import math

import pytest

from marl_core.hardware.stop_reason import StopReason
from marl_core.hardware.timing import CONTROL_PERIOD_S
from support.safety_filter_fixture import (
    ARENA_HALF_WIDTH_M,
    MAX_SPEED_MPS,
    ROBOT_RADIUS_M,
    FilteredRobot,
    create_driver_config,
)

FENCE_MARGIN_M = 0.03
CONTACT_SPEED_MPS = 0.1
CREATE3_RADIUS_M = 0.171


def test_every_stop_reason_has_a_description():
    assert all(reason.description for reason in StopReason if reason is not StopReason.NONE)


def test_speed_and_acceleration_are_limited():
    robot = FilteredRobot((-0.5, 0, 0))
    speeds = [robot.drive(v=9, w=0, duration_s=CONTROL_PERIOD_S)[0] for _ in range(6)]
    assert speeds == pytest.approx([0.05, 0.1, 0.15, 0.2, 0.22, 0.22])
    assert robot.drive(v=0, w=-99, duration_s=1) == pytest.approx((0, -2.75))


@pytest.mark.parametrize(
    ("action_age_s", "pose_age_s", "v", "w", "expected_reason"),
    [
        (0.4, 0, 0.2, 0, StopReason.STALE_ACTION),
        (0, 0.4, 0.2, 0, StopReason.STALE_POSE),
        (0, math.inf, 0.2, 0, StopReason.STALE_POSE),
        (0, math.nan, 0.2, 0, StopReason.STALE_POSE),
        (0, 0, math.nan, 0, StopReason.INVALID_ACTION),
        (0, 0, 0.2, math.inf, StopReason.INVALID_ACTION),
    ],
)
def test_stale_or_invalid_input_stops_without_a_ramp(
    action_age_s, pose_age_s, v, w, expected_reason
):
    robot = FilteredRobot((-0.5, 0, 0))
    assert robot.drive(v=0.2, w=0.2, duration_s=1) == pytest.approx((0.2, 0.2))
    robot.send_measurements(pose_age_s)
    reason = robot.safety_filter.filter_action(robot.time, robot.time - action_age_s, v, w)
    assert reason is expected_reason
    assert robot.safety_filter.velocity == (0, 0)


def test_nan_pose_of_another_robot_stops_the_robot():
    robot = FilteredRobot((0, 0, 0))
    robot.other_pose = (math.nan, 0, 0)
    assert robot.drive(v=0.2, w=0, duration_s=0.5) == (0, 0)


@pytest.mark.parametrize("v", [MAX_SPEED_MPS, -MAX_SPEED_MPS])
@pytest.mark.parametrize("drift_m", [0, 0.2])
def test_robot_stops_at_the_fence_and_can_drive_back(v, drift_m):
    robot = FilteredRobot((0, 0, 0))
    robot.drift_bounds_m[0] = drift_m
    assert robot.drive(v, w=0, duration_s=8) == (0, 0)
    assert robot.stop_reason is StopReason.FENCE
    expected_offset_m = ARENA_HALF_WIDTH_M - ROBOT_RADIUS_M - FENCE_MARGIN_M - drift_m
    assert abs(robot.pose[0]) == pytest.approx(expected_offset_m, abs=0.01)
    assert robot.drive(-v, w=0, duration_s=1)[0] == pytest.approx(-v)


def test_pose_noise_does_not_let_the_robot_cross_the_fence():
    robot = FilteredRobot((0.7, 0, 0), pose_noise=0.01)
    robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=120)
    assert robot.pose[0] + ROBOT_RADIUS_M < ARENA_HALF_WIDTH_M - FENCE_MARGIN_M / 2


def test_solid_wall_is_reached_at_contact_speed_and_has_a_fence_behind_it():
    robot = FilteredRobot((0, 0, 0), overrides=["floor.walls=true"])
    while robot.pose[0] < ARENA_HALF_WIDTH_M - ROBOT_RADIUS_M:
        v, _ = robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=CONTROL_PERIOD_S)
    assert v <= CONTACT_SPEED_MPS
    assert robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=5) == (0, 0)
    assert robot.pose[0] < ARENA_HALF_WIDTH_M


@pytest.mark.parametrize(
    ("experiment_name", "overrides", "expected"),
    [
        ("soccer", ["world=emulated"], True),
        ("soccer", ["world=emulated", "emulator.walls=false"], False),
        ("soccer", ["world=robots"], False),
        ("foraging", ["world=emulated"], False),
    ],
)
def test_only_walls_that_are_known_to_exist_replace_the_fence(experiment_name, overrides, expected):
    assert create_driver_config(experiment_name, *overrides).has_solid_walls == expected


def test_robot_just_outside_the_arena_can_only_drive_inwards():
    parallel_robot = FilteredRobot((1.05, 0, math.pi / 2))
    assert parallel_robot.drive(v=0.2, w=0, duration_s=1) == (0, 0)
    inward_robot = FilteredRobot((1.05, 0, math.pi))
    assert inward_robot.drive(v=0.2, w=0, duration_s=1)[0] == pytest.approx(0.2)


def test_robot_far_outside_the_arena_does_not_move():
    robot = FilteredRobot((1.2, 0, math.pi), run_pose_check=False)
    assert robot.drive(v=0.2, w=0, duration_s=3) == (0, 0)
    assert robot.stop_reason is StopReason.OUTSIDE_ARENA


def test_robot_stops_before_a_fast_collision_but_may_touch_slowly():
    other_x = 0.3
    robot = FilteredRobot((-0.5, 0, 0), other_pose=(other_x, 0, 0))
    assert robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=6) == (0, 0)
    assert robot.stop_reason is StopReason.COLLISION
    assert 0 <= other_x - robot.pose[0] - 2 * ROBOT_RADIUS_M < 0.02
    assert robot.drive(v=0.05, w=0, duration_s=0.2)[0] == pytest.approx(0.05)


def test_robot_does_not_push_another_across_the_fence():
    other_x = 0.86
    robot = FilteredRobot((0.4, 0, 0), other_pose=(other_x, 0, 1.57))
    assert robot.drive(v=0.05, w=0, duration_s=10) == (0, 0)
    assert robot.pose[0] < other_x - 2 * ROBOT_RADIUS_M


@pytest.mark.parametrize("has_lidar", [True, False])
def test_collision_limit_allows_for_the_drift_of_both_robots(has_lidar):
    true_other_x = 0.4
    robot = FilteredRobot((-0.6, 0, 0), other_pose=(0.55, 0, 0), has_lidar=has_lidar)
    robot.drift_bounds_m = [0.1, 0.1]
    while robot.pose[0] < true_other_x - 2 * ROBOT_RADIUS_M:
        v, _ = robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=CONTROL_PERIOD_S)
    assert 0 < v <= CONTACT_SPEED_MPS


@pytest.mark.parametrize("profile", ["create3", "turtlebot4", "turtlebot4_lite"])
def test_robot_does_not_touch_a_base_with_reflexes(profile):
    other_x = 0.4
    robot = FilteredRobot(
        (-0.5, 0, 0), other_pose=(other_x, 0, 0), overrides=[f"robots.steady.profile={profile}"]
    )
    assert robot.drive(v=0.05, w=0, duration_s=20) == (0, 0)
    assert other_x - robot.pose[0] - ROBOT_RADIUS_M - CREATE3_RADIUS_M > 0.01


@pytest.mark.parametrize(("has_limit", "expected_speed"), [(True, 0), (False, -0.2)])
def test_base_with_a_backup_limit_is_not_commanded_to_reverse(has_limit, expected_speed):
    overrides = ["profile=create3", f"profile.backup_limit={has_limit}"]
    robot = FilteredRobot((0, 0, 0), overrides=overrides)
    assert robot.drive(v=-0.2, w=0, duration_s=1)[0] == pytest.approx(expected_speed)
    assert (robot.stop_reason is StopReason.BACKUP_LIMIT) == has_limit
    assert robot.safety_filter.is_halted == has_limit
