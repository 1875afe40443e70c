"""Localisation from odometry and a known start pose."""

import math

import numpy as np
import pytest

from marl_core.hardware.perception.odometry_localizer import OdometryLocalizer
from marl_core.scene import se2

HALF_TRACK_M = 0.08
MAX_SPEED_MPS = 0.22
ORIGIN = (0, 0, 0)


@pytest.mark.parametrize(
    ("previous_pose", "interval_s", "expected_lost"),
    [
        ((0.05, 0, math.pi), 5, True),
        ((0, 0, 0.5), 5, True),
        ((0.1, 0, 0), 5, True),
        ((0, 0, 0.6), 0.04, True),
        ((0, 0, 0), 5, False),
        ((0.008, 0, 0), 0.04, False),
        ((0, 0, 0.1), 0.04, False),
    ],
)
def test_odometry_restart_near_the_origin_is_detected(previous_pose, interval_s, expected_lost):
    localizer = OdometryLocalizer((0.6, 0, math.pi), HALF_TRACK_M)
    localizer.update_pose(0, previous_pose, MAX_SPEED_MPS)
    pose = localizer.update_pose(interval_s, ORIGIN, MAX_SPEED_MPS)
    assert (pose is None) == expected_lost


def test_poses_begin_at_the_start_pose_and_end_at_a_jump_until_reset():
    start_pose = (0.5, 0.5, math.pi / 2)
    localizer = OdometryLocalizer(start_pose, HALF_TRACK_M)
    assert localizer.update_pose(0, (7, 7, math.pi), MAX_SPEED_MPS) == pytest.approx(start_pose)
    pose = localizer.update_pose(1, (6.8, 7, math.pi), MAX_SPEED_MPS)
    assert pose[:2] == pytest.approx((0.5, 0.7))
    assert localizer.wheel_travel_m == pytest.approx(0.2)
    assert localizer.update_pose(1.1, ORIGIN, MAX_SPEED_MPS) is None
    assert localizer.update_pose(1.2, ORIGIN, MAX_SPEED_MPS) is None
    localizer.reset()
    assert localizer.update_pose(1.3, ORIGIN, MAX_SPEED_MPS) == pytest.approx(start_pose)


@pytest.mark.parametrize(("heading_error", "heading_drift"), [(0.035, 0), (0, 0.001)])
def test_error_bound_equals_the_error_of_a_wrong_or_drifting_heading(heading_error, heading_drift):
    """The robot stands still for 50 s, and then drives 2 m."""
    interval_s = 0.1
    localizer = OdometryLocalizer(ORIGIN, HALF_TRACK_M)
    true_pose = (0, 0, heading_error)
    odometry_pose = ORIGIN
    for time in np.arange(0, 60, interval_s):
        estimated_pose = localizer.update_pose(time, odometry_pose, MAX_SPEED_MPS)
        error_m = math.dist(estimated_pose[:2], true_pose[:2])
        error_bound_m = localizer.get_error_bound(0, heading_error, heading_drift)
        assert error_bound_m == pytest.approx(error_m, abs=0.001)
        v = 0.2 if time > 50 else 0.0
        true_pose = se2.integrate_pose(true_pose, v, 0, interval_s)
        odometry_pose = se2.integrate_pose(odometry_pose, v, heading_drift, interval_s)
    assert error_m > 0.06
