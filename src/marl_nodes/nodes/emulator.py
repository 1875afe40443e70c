"""The `emulator` node: Gazebo robots behind the topics of physical bases and of motion capture.

With `world=emulated` it is one of a run's nodes. With `world=robots` it runs standalone, as a
substitute for a lab's hardware, and joins no run.

The world node's periodic `Floor` message starts the emulation within a run, and requests the ball's
placement. A `Scene` message has the positions of the food and other markers, for the GUI.

A *body* is a robot or the ball. A `profile` describes a robot model's topics, sensors and firmware.
"""

import math
import time
from array import array
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from geometry_msgs.msg import Point, PoseStamped, Quaternion
from marl_msgs.msg import BaseStatus, Floor, Scene
from marl_msgs.srv import EmergencyStop
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile
from sensor_msgs.msg import LaserScan

from marl_core.errors import UserError
from marl_core.referee.referee import compute_initial_poses
from marl_core.settings.experiment import RobotSettings
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.dependencies import require_dependencies
from marl_nodes import DISCOVERY_DURATION_S
from marl_nodes.nodes.experiment_node import TICK_PERIOD_S, ParticipantNode
from marl_nodes.ros import conversions, qos_profiles, topics
from marl_nodes.ros.qos_profiles import BEST_EFFORT, RELIABLE
from marl_sim.emulation.lab import STEP_PERIOD_S, STEPS_PER_SCAN, EmulatedLab
from marl_sim.emulation.lidar import MAX_RANGE_M, MIN_RANGE_M
from marl_sim.emulation.readings import MocapReading, OdometryReading, Reading, ScanReading

BALL_PLACEMENT_INTERVAL_S = 1.0  # between two attempts to place the ball
BASE_STATUS_PERIOD_S = 0.2


class _SensorTopic(NamedTuple):
    """The topic on which one body's readings of one class are published."""

    reading_class: type
    body_index: int
    name: str
    message_class: type
    qos: QoSProfile


class EmulatorNode(ParticipantNode):
    """Connects an `EmulatedLab` to ROS, once it is certain that no hardware uses its topics."""

    def __init__(self) -> None:
        super().__init__("emulator")
        require_dependencies(["gazebo"])
        experiment = self.experiment
        self._is_standalone = not experiment.world_traits.is_simulated
        self._arena = get_task_spec(experiment).arena
        self._lab = EmulatedLab(experiment, self._arena, compute_initial_poses(experiment))
        self._is_started = False
        self._sensor_publishers: dict[tuple[type, int], Any] = {}  # by reading class and body
        self._base_status_publishers: dict[int, list[Any]] = {}  # by robot index
        self._last_ball_placement_time = -math.inf
        self.add_subscription(Floor, topics.FLOOR, self._on_floor, BEST_EFFORT)
        if experiment.gui:
            self.add_subscription(Scene, topics.SCENE, self._on_scene, qos_profiles.LATCHED)
        if self._is_standalone:
            self.advertise_status("~/status")
        else:
            self.join_team(self.get_namespace())

    def on_tick(self) -> None:
        """Check the world's heartbeat or, if standalone, start after DDS discovery."""
        if not self._is_standalone:
            super().on_tick()
        elif not self._is_started and self.tick_count * TICK_PERIOD_S > DISCOVERY_DURATION_S:
            for topic in self._list_sensor_topics():
                if self.count_publishers(topic.name):
                    raise UserError(f"real hardware publishes {topic.name}; change ROS_DOMAIN_ID")
            self._start_emulation()

    def close(self) -> None:
        self._lab.world.close()

    def _list_sensor_topics(self) -> list[_SensorTopic]:
        sensor_topics = []
        for body_index, body_name in enumerate(self._arena.body_names):
            # `floor` is the settings section for the physical lab.
            name = self.experiment.floor.get_mocap_topic(body_name)
            sensor_topics.append(
                _SensorTopic(MocapReading, body_index, name, PoseStamped, BEST_EFFORT)
            )
        for body_index, robot in enumerate(self.experiment.robots):
            name = robot.profile.get_topic("odom", robot.name)
            sensor_topics.append(
                _SensorTopic(OdometryReading, body_index, name, Odometry, RELIABLE)
            )
            if robot.profile.scan:
                name = robot.profile.get_topic("scan", robot.name)
                sensor_topics.append(
                    _SensorTopic(ScanReading, body_index, name, LaserScan, BEST_EFFORT)
                )
        return sensor_topics

    def _start_emulation(self) -> None:
        self._is_started = True
        for topic in self._list_sensor_topics():
            publisher = self.add_publisher(topic.message_class, topic.name, topic.qos)
            self._sensor_publishers[topic.reading_class, topic.body_index] = publisher
        for robot_index, robot in enumerate(self.experiment.robots):
            self._create_base_endpoints(robot_index, robot)
        self.add_steady_timer(BASE_STATUS_PERIOD_S, self._publish_base_status)
        self.add_steady_timer(STEP_PERIOD_S, self._step_lab)

    def _create_base_endpoints(self, robot_index: int, robot: RobotSettings) -> None:
        profile = robot.profile
        self.add_subscription(
            conversions.get_twist_type(profile.stamped),
            profile.get_topic("cmd_vel", robot.name),
            partial(self._on_command, robot_index),
            RELIABLE if profile.reliable else BEST_EFFORT,
        )
        if profile.emergency_stop:
            self.create_service(
                EmergencyStop,
                profile.get_topic("emergency_stop", robot.name),
                partial(self._on_emergency_stop, robot_index),
            )
        # A base with reflexes reverses by itself after a bump.
        if profile.reflexes:  # such a base, like a Create 3, publishes its dock and wheel status
            self._base_status_publishers[robot_index] = [
                self.add_publisher(BaseStatus, f"{robot.name}/{topic}", BEST_EFFORT)
                for topic in topics.BASE_STATUS_TOPICS
            ]

    def _on_floor(self, floor: Floor) -> None:
        is_same_run = floor.run == self.status.run
        # The world publishes Floor only after it has found no hardware on the domain.
        if is_same_run and not self._is_started:
            self._start_emulation()
        # `settings` is a digest of the experiment's settings, and `status` this node's heartbeat.
        if floor.settings != self.status.settings or not (self._is_standalone or is_same_run):
            return
        current_time = time.monotonic()
        if (
            floor.wanted  # the goal pose of the ball, during a reset
            and current_time - self._last_ball_placement_time > BALL_PLACEMENT_INTERVAL_S
        ):
            self._last_ball_placement_time = current_time
            requested_ball = floor.wanted[0]
            self._lab.world.set_ball_position(requested_ball.x, requested_ball.y)

    def _on_scene(self, scene: Scene) -> None:
        self._lab.world.update_markers(np.column_stack([scene.x, scene.y]))

    def _on_command(self, robot_index: int, message: Any) -> None:
        twist = getattr(message, "twist", message)  # a TwistStamped or a Twist
        self._lab.send_command(time.monotonic(), robot_index, twist.linear.x, twist.angular.z)

    def _on_emergency_stop(self, robot_index: int, request: Any, response: Any) -> Any:
        self._lab.bases[robot_index].are_wheels_enabled = not request.engaged
        response.success = True
        return response

    def _publish_base_status(self) -> None:
        for robot_index, publishers in self._base_status_publishers.items():
            status = BaseStatus(wheels_enabled=self._lab.bases[robot_index].are_wheels_enabled)
            for publisher in publishers:
                publisher.publish(status)

    def _step_lab(self) -> None:
        wall_clock_offset_s = time.time() - time.monotonic()
        for reading in self._lab.advance_to(time.monotonic()):
            publisher = self._sensor_publishers[type(reading), reading.body_index]
            if publisher.get_subscription_count():
                message = self._create_message(reading)
                stamp_s = self._get_stamp_time(reading) + wall_clock_offset_s
                message.header.stamp = conversions.nanoseconds_to_stamp(round(stamp_s * 1e9))
                publisher.publish(message)

    def _get_stamp_time(self, reading: Reading) -> float:
        """Return the monotonic time for the header. A scan may be stamped at its first beam."""
        if isinstance(reading, ScanReading):
            profile = self._arena.robots[reading.body_index].profile
            if profile.scan_stamp == "start":
                # `sweep` is the time from the first beam to the last, in s.
                return reading.time - self.experiment.emulator.sweep
        return reading.time

    def _create_message(self, reading: Reading) -> Any:
        if isinstance(reading, MocapReading):
            return _create_pose_message(reading)
        if isinstance(reading, OdometryReading):
            return _create_odometry_message(reading)
        return _create_scan_message(reading, self.experiment.emulator.sweep)


def _create_pose_message(reading: MocapReading) -> PoseStamped:
    x, y, z = reading.position
    qx, qy, qz, qw = reading.quaternion
    message = PoseStamped()
    message.header.frame_id = "world"
    message.pose.position = Point(x=x, y=y, z=z)
    message.pose.orientation = Quaternion(x=qx, y=qy, z=qz, w=qw)
    return message


def _create_odometry_message(reading: OdometryReading) -> Odometry:
    x, y, yaw = reading.pose
    message = Odometry(child_frame_id="base_footprint")
    message.header.frame_id = "odom"
    message.pose.pose.position.x = x
    message.pose.pose.position.y = y
    message.pose.pose.orientation = conversions.yaw_to_quaternion(yaw)
    message.twist.twist.linear.x = reading.v
    message.twist.twist.angular.z = reading.w
    return message


def _create_scan_message(reading: ScanReading, sweep_duration_s: float) -> LaserScan:
    beam_count = len(reading.ranges)
    angle_increment = math.tau / beam_count
    message = LaserScan(
        angle_max=math.tau - angle_increment,
        angle_increment=angle_increment,
        time_increment=sweep_duration_s / beam_count,
        scan_time=STEPS_PER_SCAN * STEP_PERIOD_S,
        range_min=MIN_RANGE_M,
        range_max=MAX_RANGE_M,
        ranges=array("f", reading.ranges),
    )
    message.header.frame_id = "base_scan"
    return message
