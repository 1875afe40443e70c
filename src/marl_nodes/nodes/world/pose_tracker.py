"""Estimates the states of the bodies in real time, from motion capture or odometry.

A body is a robot or the ball. The settings section `floor` describes the physical setup.
"""

import math
import time
from functools import partial

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry

from marl_core.hardware.perception.odometry_localizer import OdometryLocalizer
from marl_core.hardware.perception.planar_pose import get_tilt, to_planar_pose
from marl_core.hardware.perception.pose_filter import PoseFilter
from marl_core.referee.referee import compute_initial_poses
from marl_core.scene import se2
from marl_core.scene.arena import YAW, YAW_RATE, Arena, X
from marl_core.settings.experiment import ExperimentSettings
from marl_core.utils.jit import Array
from marl_nodes.ros import conversions, qos_profiles, topics
from marl_nodes.ros.base_node import BaseNode

# Bodies without a measurement are this far from the arena and from each other, beyond any sensor.
UNMEASURED_SPACING_M = 1e3


class PoseTracker:
    """Subscribes to the pose of each body. All times are `time.monotonic()` seconds.

    Attributes:
        pose_topics: The topic of each body, relative to the team's namespace.
        filters: The filter of each body.
        localizers: The localizer of each robot if `floor.poses` is `odom`; otherwise empty.
    """

    def __init__(self, node: BaseNode, experiment: ExperimentSettings, arena: Arena) -> None:
        self._floor_settings = experiment.floor
        self._robots = arena.robots
        # Poses from `ros_gz_bridge` are exact, in the arena frame, and stamped with simulated time.
        self._uses_bridge = experiment.world_traits.uses_ros_gz_bridge
        # `origin` is the arena's pose in the motion capture's frame, and `lag` is the base's
        # command latency in s, by which the filters predict ahead.
        self._mocap_to_arena = se2.invert_pose(self._floor_settings.origin)
        self.pose_topics = topics.get_pose_topics(experiment, arena.body_names)
        self.filters = [PoseFilter(self._floor_settings.lag) for _ in arena.body_names]
        self.localizers: list[OdometryLocalizer] = []
        if self._floor_settings.poses == "odom":
            message_type, callback = Odometry, self._on_odometry
            start_poses = compute_initial_poses(experiment)
            for (x, y, yaw), robot in zip(start_poses, arena.robots, strict=True):
                # `track` is the distance between the wheels.
                self.localizers.append(OdometryLocalizer((x, y, yaw), robot.profile.track / 2))
        else:
            message_type, callback = PoseStamped, self._on_mocap_pose
        for body_index, topic in enumerate(self.pose_topics):
            node.add_subscription(
                message_type, topic, partial(callback, body_index), qos_profiles.BEST_EFFORT
            )

    def _get_measurement_time(self, stamp: Time) -> float:
        return time.monotonic() if self._uses_bridge else conversions.stamp_to_monotonic(stamp)

    def _on_mocap_pose(self, body_index: int, message: PoseStamped) -> None:
        pose_filter = self.filters[body_index]
        measurement_time = self._get_measurement_time(message.header.stamp)
        position, orientation = conversions.unpack_pose(message.pose)
        up_axis = "z" if self._uses_bridge else self._floor_settings.up
        x, y, yaw = to_planar_pose(position, orientation, up_axis)
        is_ball = body_index >= len(self._robots)
        pose = (x, y, 0.0 if is_ball else yaw)
        tilt = get_tilt(orientation, up_axis)
        # Motion capture that loses a body may repeat its last pose. That is a frozen pose.
        if self._uses_bridge:
            pose_filter.add_measurement(measurement_time, pose, tilt)
        elif not pose_filter.detect_frozen_pose(measurement_time, pose):
            arena_pose = se2.compose_poses(self._mocap_to_arena, pose)
            pose_filter.add_measurement(measurement_time, arena_pose, tilt)

    def _on_odometry(self, body_index: int, message: Odometry) -> None:
        measurement_time = self._get_measurement_time(message.header.stamp)
        position, orientation = conversions.unpack_pose(message.pose.pose)
        arena_pose = self.localizers[body_index].update_pose(
            measurement_time,
            to_planar_pose(position, orientation, "z"),
            self._robots[body_index].profile.max_speed,
        )
        if arena_pose is not None:
            tilt = get_tilt(orientation, "z")
            self.filters[body_index].add_measurement(measurement_time, arena_pose, tilt)

    def estimate_states(self, current_time: float) -> Array:
        """Return the bodies' states [bodies, 6], predicted for `current_time`.

        The columns are x, y, yaw, vx, vy and yaw rate in the arena frame, in m, rad, m/s and rad/s.
        """
        states = np.zeros((len(self.filters), conversions.BODY_STATE_SIZE))
        for body_index, pose_filter in enumerate(self.filters):
            if pose_filter.has_measurement:
                states[body_index] = pose_filter.estimate_state(current_time)
            else:
                states[body_index, X] = UNMEASURED_SPACING_M * (body_index + 1)
        states[len(self._robots) :, [YAW, YAW_RATE]] = 0  # a ball has no heading
        return states

    def get_pose_ages(self, current_time: float) -> list[float]:
        """Return the seconds since each body's latest measurement; infinite if it has none."""
        return [
            current_time - pose_filter.measurement_time if pose_filter.has_measurement else math.inf
            for pose_filter in self.filters
        ]

    def get_drift_bounds(self) -> list[float]:
        """Return the bound on each robot's odometry error in m. It is 0 with motion capture."""
        if not self.localizers:
            return [0.0] * len(self._robots)
        # `drift` is in m per metre of wheel travel, `heading_error` is the initial yaw's error in
        # rad, and `heading_drift` is in rad/s.
        floor = self._floor_settings
        return [
            localizer.get_error_bound(floor.drift, floor.heading_error, floor.heading_drift)
            for localizer in self.localizers
        ]
