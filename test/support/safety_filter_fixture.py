"""A kinematic robot behind a `SafetyFilter`, beside a stationary robot. It needs no ROS."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from marl_core.hardware.driver_config_builder import build_driver_config
from marl_core.hardware.perception.laser_scan import Scan
from marl_core.hardware.perception.pose_snapshot import PoseSnapshot
from marl_core.hardware.safety.safety_filter import SafetyFilter
from marl_core.hardware.stop_reason import StopReason
from marl_core.hardware.timing import CONTROL_PERIOD_S
from marl_core.loading.loader import load_experiment
from marl_core.scene import se2
from marl_core.tasks.registry import get_task_spec

# The foraging arena is a square about the origin, and its robots are TurtleBot3 Burgers.
ARENA_HALF_WIDTH_M = 1.0
ROBOT_RADIUS_M = 0.105
MAX_SPEED_MPS = 0.22
DISTANT_POSE = (-0.8, -0.8, 0)
BEAM_COUNT = 360
POSE_CHECK_DURATION_S = 3


def create_driver_config(experiment_name, *overrides):
    """Return the configuration of the experiment's first robot."""
    experiment = load_experiment(experiment_name, overrides)
    arena = get_task_spec(experiment).arena
    return build_driver_config(experiment, arena, experiment.robot_names[0])


def create_scan(ranges, stamp, duration_s=0):
    """Return a scan with one beam for each degree, starting straight ahead."""
    return Scan(
        stamp=stamp,
        duration_s=duration_s,
        ranges=ranges,
        angle_min=0,
        angle_increment=math.tau / BEAM_COUNT,
        range_min=0.12,
        range_max=3.5,
    )


def create_snapshot(time, poses, ages_s=(0, 0), tilts_rad=(0, 0), drift_bounds_m=(0, 0)):
    """Return a snapshot in which two robots are at `poses` [2, 3], with zero velocity."""
    return PoseSnapshot(
        time=time,
        estimated_states=np.pad(poses, ((0, 0), (0, 3))),
        measured_poses=poses,
        measurement_ages_s=np.array(ages_s, float),
        tilts_rad=np.array(tilts_rad, float),
        drift_bounds_m=np.array(drift_bounds_m, float),
    )


class FilteredRobot:
    """A robot whose base follows each filtered command after `delay_s`.

    Tests inject faults by replacing these attributes:
        measure_pose: Maps the true pose to the measured one.
        execute_command: Maps the commanded (v, w) to the driven one.
        measure_ranges: Returns the lidar's ranges. None means that no scan arrives.
        tilt_rad, drift_bounds_m, other_pose: Reported in each snapshot.
    """

    def __init__(
        self,
        pose,
        other_pose=DISTANT_POSE,
        overrides=(),
        delay_s=0.1,
        pose_noise=0.0,
        has_lidar=False,
        run_pose_check=True,
    ):
        self.config = create_driver_config("foraging", "world=emulated", *overrides)
        filter_config = self.config if has_lidar else replace(self.config, scan_topic=None)
        self.safety_filter = SafetyFilter(filter_config)
        self.time = 1.0
        self.pose = pose
        self.other_pose = other_pose
        self.distance_driven_m = 0.0
        self.stop_reason = StopReason.NONE
        self.drift_bounds_m = [0.0, 0.0]
        self.tilt_rad = 0.0
        self.measure_pose = lambda true_pose: true_pose
        self.execute_command = lambda v, w: (v, w)
        self.measure_ranges = (lambda: np.full(BEAM_COUNT, math.inf)) if has_lidar else None
        self._pose_noise = pose_noise
        self._rng = np.random.default_rng(0)
        self._delayed_commands = deque([(0.0, 0.0)] * round(delay_s / CONTROL_PERIOD_S))
        self._odometry_pose = (0.0, 0.0, 0.0)
        if run_pose_check:
            self.drive(v=0, w=0, duration_s=POSE_CHECK_DURATION_S)
            assert self.safety_filter.is_pose_verified
            self.pose = pose

    def send_measurements(self, pose_age_s=0.0):
        """Give the filter one snapshot and, if the lidar works, one scan."""
        poses = self._rng.normal([self.measure_pose(self.pose), self.other_pose], self._pose_noise)
        snapshot = create_snapshot(
            self.time, poses, (pose_age_s, 0), (self.tilt_rad, 0), self.drift_bounds_m
        )
        self.safety_filter.add_snapshot(snapshot)
        if self.measure_ranges is not None:
            self.safety_filter.add_scan(self.time, create_scan(self.measure_ranges(), self.time))

    def set_scan_point(self, x, y, reported_range=None):
        """Make the lidar hit only the point (x, y). `reported_range` replaces the true range."""

        def measure_ranges():
            lidar_pose = se2.compose_poses(self.pose, self.config.scan_pose)
            local_x, local_y, _ = se2.compose_poses(se2.invert_pose(lidar_pose), (x, y, 0))
            point = complex(local_x, local_y)
            ranges = np.full(BEAM_COUNT, math.inf)
            beam_index = round(np.angle(point, deg=True))
            ranges[beam_index] = abs(point) if reported_range is None else reported_range
            return ranges

        self.measure_ranges = measure_ranges

    def drive(self, v, w, duration_s):
        """Request (v, w) for `duration_s`, and return the filter's last velocity."""
        for _ in range(round(duration_s / CONTROL_PERIOD_S)):
            self.time += CONTROL_PERIOD_S
            self.send_measurements()
            self.stop_reason = self.safety_filter.filter_action(self.time, self.time, v, w)
            self._delayed_commands.append(self.safety_filter.velocity)
            commanded_v, commanded_w = self._delayed_commands.popleft()
            driven_v, driven_w = self.execute_command(commanded_v, commanded_w)
            self.pose = se2.integrate_pose(self.pose, driven_v, driven_w, CONTROL_PERIOD_S)
            self.distance_driven_m += abs(driven_v) * CONTROL_PERIOD_S
            self.safety_filter.odometry.add_reading(self.time, self._odometry_pose, driven_v)
            self._odometry_pose = se2.integrate_pose(
                self._odometry_pose, driven_v, driven_w, CONTROL_PERIOD_S
            )
        return self.safety_filter.velocity
