"""Planar poses from motion capture, and the filter that predicts them."""

import math

import numpy as np
import pytest

from marl_core.hardware.perception.planar_pose import get_tilt, to_planar_pose
from marl_core.hardware.perception.pose_filter import PoseFilter
from marl_core.scene import se2


def test_z_up_and_y_up_give_the_same_planar_pose():
    sin, cos = math.sin(0.4), math.cos(0.4)
    assert to_planar_pose((1, 2, 0.1), (0, 0, sin, cos), "z") == pytest.approx((1, 2, 0.8))
    assert to_planar_pose((1, 0.1, -2), (0, sin, 0, cos), "y") == pytest.approx((1, 2, 0.8))


def test_zero_quaternion_gives_a_nan_yaw():
    _, _, yaw = to_planar_pose((0, 0, 0), (0, 0, 0, 0), "z")
    assert math.isnan(yaw)


@pytest.mark.parametrize("angle", [0, 0.3, 2, -3])
def test_tilt_is_the_angle_from_the_up_axis(angle):
    rotation_about_y = (0, math.sin(angle / 2), 0, math.cos(angle / 2))
    assert get_tilt(rotation_about_y, "y") == pytest.approx(0)
    assert get_tilt(rotation_about_y, "z") == pytest.approx(abs(angle))


@pytest.mark.parametrize(("v", "w"), [(0.2, 0.5), (0, 0)], ids=["commanded", "uncommanded"])
def test_filter_compensates_for_delay_and_noise(v, w):
    def get_true_pose(time):
        """A circle at 0.2 m/s and 0.5 rad/s."""
        return 0.4 * math.sin(time / 2), 0.4 * (1 - math.cos(time / 2)), time / 2

    delay_s = 0.15
    pose_filter = PoseFilter(command_lag_s=0.0)
    rng = np.random.default_rng(0)
    errors_m = []
    for time in np.arange(0, 20, 0.04):
        pose_filter.record_command(time, v, w)
        x, y, yaw = rng.normal(get_true_pose(time - delay_s), 0.01)
        pose_filter.add_measurement(time - delay_s, (x, y, se2.wrap_angle(yaw)))
        errors_m.append(math.dist(pose_filter.estimate_state(time)[:2], get_true_pose(time)[:2]))
    assert np.mean(errors_m[25:]) < 0.02  # the unfiltered pose lags by 0.03 m


def test_duplicate_outdated_and_nan_measurements_are_ignored():
    pose_filter = PoseFilter(command_lag_s=0.0)
    pose_filter.add_measurement(1.0, (0, 0, 0))
    pose_filter.add_measurement(1.0, (1, 0, 0))
    pose_filter.add_measurement(0.5, (1, 0, 0))
    pose_filter.add_measurement(2.0, (0, math.nan, 0))
    assert pose_filter.measurement_time == 1.0
    assert pose_filter.estimate_state(1.0)[0] == 0


def test_pose_that_freezes_during_motion_is_rejected_until_it_changes():
    pose_filter = PoseFilter(command_lag_s=0.0)
    pose = (1, 1, 0)
    assert not pose_filter.detect_frozen_pose(0, pose)
    assert not pose_filter.detect_frozen_pose(0.1, pose)
    for time in (0.1, 0.2, 0.3, 0.4):  # until the driver would stop on a stale pose
        pose_filter.record_command(time, v=0.2, w=0)
        assert pose_filter.detect_frozen_pose(time + 0.1, pose)
    assert pose_filter.detect_frozen_pose(5.0, pose)
    assert not pose_filter.detect_frozen_pose(5.1, (1.1, 1, 0))


def test_exact_pose_of_a_base_that_stops_before_the_lag_is_not_frozen():
    pose_filter = PoseFilter(command_lag_s=0.05)
    pose_filter.record_command(0.0, v=0, w=1.0)
    pose_filter.record_command(0.3, v=0, w=0.0)
    is_frozen = [
        pose_filter.detect_frozen_pose(time, (0, 0, min(time, 0.3)))
        for time in np.arange(0, 1, 0.01)
    ]
    assert not any(is_frozen[40:])
