"""The safety filter compares commanded with measured motion, and disarms on a mismatch."""

import math

import numpy as np
import pytest

from marl_core.hardware.stop_reason import StopReason
from marl_core.hardware.timing import CONTROL_PERIOD_S
from marl_core.scene import se2
from support.safety_filter_fixture import (
    ARENA_HALF_WIDTH_M,
    DISTANT_POSE,
    MAX_SPEED_MPS,
    ROBOT_RADIUS_M,
    FilteredRobot,
)


def measure_exactly(pose):
    return pose


def flip_heading(pose):
    x, y, yaw = pose
    return x, y, yaw + math.pi


def ignore_command(_v, _w):
    return 0.0, 0.0


@pytest.mark.parametrize("v", [0.03, MAX_SPEED_MPS, -MAX_SPEED_MPS])
@pytest.mark.parametrize("start_x", [0, 0.75])
def test_pose_that_freezes_without_a_jump_stops_the_robot(v, start_x):
    robot = FilteredRobot((start_x, 0, 0), pose_noise=0.002)
    robot.measure_pose = lambda _: (start_x, 0, 0)
    assert robot.drive(v, w=0, duration_s=20) == (0, 0)
    assert robot.distance_driven_m < 0.25
    assert robot.pose[0] < ARENA_HALF_WIDTH_M - ROBOT_RADIUS_M
    if start_x == 0:  # otherwise the fence may stop it before the fault is detected
        assert "follows another body" in robot.safety_filter.fault.description


@pytest.mark.parametrize("yaw_offset", [math.pi, math.pi / 2, -0.6])
def test_rigid_body_with_a_rotated_x_axis_is_diagnosed(yaw_offset):
    robot = FilteredRobot((0, 0, 0), run_pose_check=False)
    robot.measure_pose = lambda pose: (pose[0], pose[1], pose[2] + yaw_offset)
    robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=10)
    assert "x axis that points ahead" in robot.safety_filter.fault.description
    assert robot.distance_driven_m < 0.3


def test_rigid_body_with_its_origin_off_the_axle_is_diagnosed():
    robot = FilteredRobot((0, 0, 0), run_pose_check=False)
    robot.measure_pose = lambda pose: se2.compose_poses(pose, (-0.064, 0, 0))
    robot.drive(v=0, w=2, duration_s=6)
    assert "not centred on the axle" in robot.safety_filter.fault.description


def test_frozen_pose_in_contact_allows_only_a_short_push():
    pose_at_wall = (0.88, 0, 0)
    robot = FilteredRobot(pose_at_wall, overrides=["floor.walls=true"], pose_noise=0.002)
    robot.measure_pose = lambda _: pose_at_wall
    rng = np.random.default_rng(0)
    for _ in range(60):
        robot.drive(v=rng.uniform(-0.2, 0.2), w=rng.uniform(-1, 1), duration_s=1)
    assert robot.distance_driven_m < 0.35


def test_single_outlier_repeats_the_pose_check_without_disarming():
    robot = FilteredRobot((-0.8, 0, 0))
    robot.drive(v=0.2, w=0, duration_s=1)
    robot.measure_pose = lambda _: (0.5, 0.5, 0)
    robot.drive(v=0.2, w=0, duration_s=CONTROL_PERIOD_S)
    robot.measure_pose = measure_exactly
    assert robot.drive(v=0.2, w=0, duration_s=CONTROL_PERIOD_S)[0] == 0
    assert robot.stop_reason is StopReason.POSE_CHECK
    assert robot.drive(v=0.2, w=0, duration_s=3)[0] == pytest.approx(0.2)


@pytest.mark.parametrize("gain", [0.55, 0.8, 1.15])
def test_base_with_a_moderate_speed_error_stays_armed(gain):
    robot = FilteredRobot((-0.8, 0, 0))
    robot.execute_command = lambda v, w: (gain * v, gain * w)
    assert robot.drive(v=0.2, w=0, duration_s=6)[0] > 0


@pytest.mark.parametrize(
    ("run_pose_check", "expected_cause"), [(False, "motors"), (True, "not obeying")]
)
def test_odometry_distinguishes_a_motionless_base_from_a_wrong_pose(run_pose_check, expected_cause):
    robot = FilteredRobot((0, 0, 0), run_pose_check=run_pose_check)
    robot.execute_command = ignore_command
    robot.drive(v=0.2, w=0, duration_s=6)
    assert expected_cause in robot.safety_filter.fault.description


def test_tilted_pose_stops_the_robot_at_once_and_disarms_it_after_a_timeout():
    robot = FilteredRobot((-0.8, 0, 0))
    robot.drive(v=0.2, w=0, duration_s=1)
    robot.tilt_rad = 0.6
    assert robot.drive(v=0.2, w=0, duration_s=CONTROL_PERIOD_S) == (0, 0)
    assert robot.stop_reason is StopReason.TILTED_POSE
    assert robot.safety_filter.fault is None
    robot.drive(v=0.2, w=0, duration_s=0.4)
    robot.tilt_rad = 0
    assert robot.drive(v=0.2, w=0, duration_s=1) == (0, 0)
    robot.safety_filter.restart_checks(robot.time)
    assert robot.drive(v=0.2, w=0, duration_s=3)[0] == pytest.approx(0.2)


@pytest.mark.parametrize("other_pose", [DISTANT_POSE, (0.1, 0.22, 0)], ids=["free", "in contact"])
def test_persistently_flipped_heading_disarms_the_robot(other_pose):
    robot = FilteredRobot((0, 0, 0), other_pose)
    robot.drive(v=0.2, w=0, duration_s=0.5)
    robot.measure_pose = flip_heading
    robot.drive(v=0.2, w=0, duration_s=CONTROL_PERIOD_S)
    robot.measure_pose = measure_exactly
    assert robot.drive(v=0.2, w=0, duration_s=0.2)[0] > 0  # one flipped measurement is no fault

    robot.measure_pose = flip_heading
    robot.distance_driven_m = 0
    robot.drive(v=0.2, w=0, duration_s=2)
    assert "symmetric" in robot.safety_filter.fault.description
    assert robot.distance_driven_m < 0.06


def test_reversed_rigid_body_in_permanent_contact_is_stopped():
    robot = FilteredRobot((0, 0, 0), other_pose=(0, 0.23, 0), run_pose_check=False)
    robot.measure_pose = flip_heading
    for _ in range(200):
        robot.other_pose = (robot.pose[0], robot.pose[1] + 0.23, 0)
        robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=CONTROL_PERIOD_S)
    assert 0 < robot.distance_driven_m < 0.3


def test_skid_after_an_impact_repeats_the_pose_check_without_disarming():
    robot = FilteredRobot((0, 0, 0), other_pose=(0.21, 0, 0))
    for _ in range(25):
        x, y, yaw = robot.pose
        robot.pose = (x - 0.03, y, yaw)
        robot.drive(v=0.1, w=0, duration_s=CONTROL_PERIOD_S)
    assert robot.stop_reason is StopReason.POSE_CHECK
    assert robot.drive(v=0.05, w=0, duration_s=6)[0] == pytest.approx(0.05)


def test_reversed_rigid_body_that_leaves_a_contact_is_not_classified_as_a_skid():
    robot = FilteredRobot((0, 0, 0), other_pose=(-0.23, 0.08, 0), run_pose_check=False)
    robot.measure_pose = flip_heading
    robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=20)
    assert "x axis that points ahead" in robot.safety_filter.fault.description
    assert robot.distance_driven_m < 0.3


def test_robot_that_is_jammed_against_a_wall_stays_armed():
    robot = FilteredRobot((0.89, 0, 0), overrides=["floor.walls=true"])
    robot.execute_command = ignore_command
    robot.drive(v=0.1, w=1.5, duration_s=20)
    assert robot.stop_reason is StopReason.BLOCKED
    assert robot.safety_filter.fault is None
