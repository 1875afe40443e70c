"""Checks the pose topics, and that the measured bodies are upright and inside the arena.

A body is a robot or the ball. The settings section `floor` describes the physical setup: `floor.up`
is the motion capture's vertical axis, and `floor.origin` is the pose of the arena's centre in its
frame. A `CheckResult` has a subject, a description and, only if the check failed, a fix.
"""

import math
from collections.abc import Iterator

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry

from marl_core.hardware.perception.planar_pose import MAX_TILT_RAD, get_tilt, to_planar_pose
from marl_core.scene import se2
from marl_core.scene.arena import BALL, WALL_OFFSET, Arena
from marl_core.settings.experiment import ExperimentSettings
from marl_nodes.checks.check_result import CheckResult
from marl_nodes.checks.topic_monitor import TopicMonitor
from marl_nodes.ros import conversions, topics
from marl_nodes.ros.base_node import BaseNode

# The plausible heights of a rigid body's origin.
MIN_HEIGHT_M = -0.1
MAX_HEIGHT_ABOVE_ROBOT_M = 0.3
UP_AXIS_FIX = "set floor.up to the vertical axis"


class PoseChecks:
    """Monitors the pose topic of every body: its motion capture, or its odometry."""

    def __init__(
        self, node: BaseNode, experiment: ExperimentSettings, arena: Arena, team_namespace: str
    ) -> None:
        self._floor_settings = experiment.floor
        self._arena = arena
        self._uses_odometry = experiment.floor.poses == "odom"
        message_class = Odometry if self._uses_odometry else PoseStamped
        self._monitors = [
            TopicMonitor(node, message_class, topics.resolve_topic(team_namespace, topic))
            for topic in topics.get_pose_topics(experiment, arena.body_names)
        ]

    def close(self) -> None:
        """Remove the subscriptions."""
        for monitor in self._monitors:
            monitor.close()

    def check_arena(self) -> Iterator[CheckResult]:
        """Describe the arena's size and position, and check that all poses share one frame."""
        arena = self._arena
        size = f"{arena.width:.3g} by {arena.depth:.3g} m, all of which must be clear floor"
        if self._uses_odometry:
            yield CheckResult("arena", f"{size}; each robot's `start` places it")
            return
        x, y, yaw = self._floor_settings.origin
        centre = f"x = {x:g} m, y = {y:g} m, turned by {math.degrees(yaw):.0f}°"
        yield CheckResult("arena", f"{size}; motion capture has its centre at {centre}")
        frame_ids = {
            message.header.frame_id
            for monitor in self._monitors
            for message in monitor.get_messages()
        }
        if frame_ids:
            fix = "stream every body in one frame" if len(frame_ids) > 1 else ""
            yield CheckResult("motion capture", f"in the frame {', '.join(sorted(frame_ids))}", fix)

    def check_body(self, body_index: int) -> Iterator[CheckResult]:
        """Check one body's pose topic and, with motion capture, its latest pose."""
        monitor = self._monitors[body_index]
        if self._uses_odometry:
            # The argument is the setting that selects the topic, which a fix refers to.
            yield monitor.check_topic("profile.odom")
            return
        yield monitor.check_topic("floor.mocap")
        messages = monitor.get_messages()
        if messages:
            yield self._check_pose(body_index, messages[-1])

    def _check_pose(self, body_index: int, message: PoseStamped) -> CheckResult:
        topic = self._monitors[body_index].topic
        name = self._arena.body_names[body_index]
        is_robot = name != BALL
        position, orientation = conversions.unpack_pose(message.pose)
        x, y, yaw = to_planar_pose(position, orientation, self._floor_settings.up)
        if not is_robot:
            yaw = 0.0  # a ball has no heading
        if not math.isfinite(x + y + yaw):
            fix = "give the body three markers or more"
            return CheckResult(topic, "its pose is not a number", fix)
        if is_robot:
            if get_tilt(orientation, self._floor_settings.up) > MAX_TILT_RAD:
                return CheckResult(topic, f"{name} is not upright", UP_AXIS_FIX)
            height_m = self._find_implausible_height(body_index, position)
            if height_m is not None:
                return CheckResult(topic, f"{name} is at a height of {height_m:.2f} m", UP_AXIS_FIX)

        x, y, yaw = se2.compose_poses(se2.invert_pose(self._floor_settings.origin), (x, y, yaw))
        description = f"{name} is at x = {x:.2f} m, y = {y:.2f} m"
        if is_robot:
            description += f", facing {math.degrees(se2.wrap_angle(yaw)):.0f}°"
        wall_normals = self._arena.walls[:, :WALL_OFFSET]
        wall_offsets = self._arena.walls[:, WALL_OFFSET]
        if (wall_normals @ (x, y) > wall_offsets).any():
            fix = "put it inside the arena, or correct floor.origin and floor.up"
            return CheckResult(topic, description, fix)
        return CheckResult(topic, description)

    def _find_implausible_height(
        self, robot_index: int, position: tuple[float, float, float]
    ) -> float | None:
        """Return the height along `floor.up` if only the other candidate axis is plausible."""
        _, y, z = position
        height_m, other_height_m = (z, y) if self._floor_settings.up == "z" else (y, z)
        max_height_m = self._arena.robots[robot_index].profile.height + MAX_HEIGHT_ABOVE_ROBOT_M
        is_plausible = MIN_HEIGHT_M <= height_m <= max_height_m
        is_other_plausible = 0 < other_height_m <= max_height_m
        return height_m if is_other_plausible and not is_plausible else None
