"""Checks one robot's base, odometry, lidar and driver.

The base is the robot's own hardware interface, which subscribes to `cmd_vel`. The driver is marl's
node that filters and publishes those commands, each with a `Report`. The supervisor is its watchdog
node. A base with a backup limit may refuse to reverse.

A robot's `profile` describes its hardware and topics. A `CheckResult` with no fix is a pass.
"""

from collections.abc import Iterator
from typing import Any

from marl_msgs.msg import Report
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import GetParameters
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from sensor_msgs.msg import LaserScan

from marl_core.hardware.perception import laser_scan
from marl_core.hardware.stop_reason import StopReason
from marl_core.settings.experiment import ExperimentSettings, RobotSettings
from marl_nodes.checks.check_result import CheckResult
from marl_nodes.checks.topic_monitor import BRING_UP_FIX, TopicMonitor
from marl_nodes.ros import conversions, topics
from marl_nodes.ros.base_node import BaseNode
from marl_nodes.ros.interfaces import get_type_name

MIN_SCAN_RATE_HZ = 3
MAX_SCAN_STAMP_AGE_S = 0.5
PARAMETER_POLL_PERIOD_S = 1.0
# A driver sends one command with each report. The excess allows for lost reports.
MAX_COMMANDS_PER_REPORT = 1.4


class RobotChecks:
    """Monitors the topics of one robot."""

    def __init__(
        self,
        node: BaseNode,
        experiment: ExperimentSettings,
        robot: RobotSettings,
        team_namespace: str,
    ) -> None:
        def create_monitor(message_class: type, topic: str) -> TopicMonitor:
            return TopicMonitor(node, message_class, topics.resolve_topic(team_namespace, topic))

        profile = robot.profile
        self._node = node
        self._experiment = experiment
        self._robot_name = robot.name
        self._profile = profile
        self._twist_class = conversions.get_twist_type(profile.stamped)
        self._report_monitor = create_monitor(Report, f"{robot.name}/{topics.REPORT}")
        self._cmd_vel_monitor = create_monitor(
            self._twist_class, profile.get_topic("cmd_vel", robot.name)
        )
        self._odometry_monitor = create_monitor(Odometry, profile.get_topic("odom", robot.name))
        self._scan_monitor: TopicMonitor | None = None
        if profile.scan:
            self._scan_monitor = create_monitor(LaserScan, profile.get_topic("scan", robot.name))
        self._safety_override: str | None = None  # the value of this Create 3 parameter
        self._parameter_clients = [
            node.create_client(GetParameters, topics.resolve_topic(team_namespace, service))
            for service in topics.get_parameter_services(robot)
        ]
        self._parameter_timer = node.add_steady_timer(
            PARAMETER_POLL_PERIOD_S, self._request_safety_override
        )

    def close(self) -> None:
        """Remove the subscriptions and cancel the timer."""
        self._report_monitor.close()
        self._cmd_vel_monitor.close()
        self._odometry_monitor.close()
        if self._scan_monitor is not None:
            self._scan_monitor.close()
        self._parameter_timer.cancel()

    def run_checks(self) -> Iterator[CheckResult]:
        """Run all checks of this robot."""
        yield self._check_cmd_vel()
        # `floor.poses` selects the source of the poses: motion capture or odometry.
        if self._experiment.floor.poses != "odom":  # otherwise `PoseChecks` checks that topic
            yield self._check_odometry()
        if self._scan_monitor is not None:
            yield from self._check_scan(self._scan_monitor)
        yield from self._check_driver()
        yield from self._check_backup_limit()

    def _check_cmd_vel(self) -> CheckResult:
        """Check that a base subscribes with a compatible type and QoS, and only marl publishes."""
        topic = self._cmd_vel_monitor.topic
        subscribers = self._node.find_base_subscriptions(topic)
        if not subscribers:
            return CheckResult(topic, "no base listens", f"{BRING_UP_FIX}, or set profile.cmd_vel")
        type_name = get_type_name(self._twist_class)
        subscriber_qos = [
            subscriber.qos_profile
            for subscriber in subscribers
            if subscriber.topic_type == type_name
        ]
        if not subscriber_qos:
            description = f"the base takes {subscribers[0].topic_type}, not {type_name}"
            fix = f"set profile.stamped to {'false' if self._profile.stamped else 'true'}"
            return CheckResult(topic, description, fix)
        is_reliable = any(qos.reliability == ReliabilityPolicy.RELIABLE for qos in subscriber_qos)
        if is_reliable and not self._profile.reliable:
            fix = "set profile.reliable to true"
            return CheckResult(topic, "the base takes reliable commands", fix)
        if any(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in subscriber_qos):
            fix = "make its subscription volatile"
            return CheckResult(topic, "the base takes only latched commands", fix)
        other_node_names = self._find_other_command_sources()
        if other_node_names:
            description = f"{', '.join(other_node_names)} also commands it"
            return CheckResult(topic, description, "stop that node")
        return CheckResult(topic, f"the base takes {type_name}")

    def _find_other_command_sources(self) -> list[str]:
        """Return the other `cmd_vel` publishers, if any is active. An idle joystick is harmless."""
        reports = self._report_monitor.get_messages()
        commands = self._cmd_vel_monitor.get_messages()
        twists = [getattr(command, "twist", command) for command in commands]
        has_extra_commands = len(twists) > MAX_COMMANDS_PER_REPORT * len(reports)
        has_motion = any(twist.linear.x or twist.angular.z for twist in twists)
        # A driver sends only zero velocities until the operator arms (enables) it.
        has_motion_while_disarmed = has_motion and not any(report.armed for report in reports)
        if not (has_extra_commands or has_motion_while_disarmed):
            return []
        publishers = self._node.get_publishers_info_by_topic(self._cmd_vel_monitor.topic)
        return sorted({publisher.node_name for publisher in publishers} - {"driver", "supervisor"})

    def _check_odometry(self) -> CheckResult:
        monitor = self._odometry_monitor
        if not self._node.count_publishers(monitor.topic):
            description = "nothing publishes it, so only the pose shows its motion"
            return CheckResult(monitor.topic, description)
        if not monitor.get_messages():
            # A TurtleBot 4's republisher advertises the topic even if it cannot reach its base.
            fix = "check that the base is on, and that the robot's computer can reach it"
            return CheckResult(monitor.topic, "it is advertised but silent", fix)
        return monitor.check_topic("profile.odom")

    def _check_scan(self, monitor: TopicMonitor) -> Iterator[CheckResult]:
        yield monitor.check_topic("profile.scan", MIN_SCAN_RATE_HZ, MAX_SCAN_STAMP_AGE_S)
        messages = monitor.get_messages()
        if messages and laser_scan.is_blind(conversions.convert_laser_scan(messages[-1])):
            fix = "check that the lidar turns, and that a wall is within its range"
            yield CheckResult(monitor.topic, "almost no beam has a valid range", fix)

    def _check_driver(self) -> Iterator[CheckResult]:
        monitor = self._report_monitor
        reports = monitor.get_messages()
        if not reports:
            fix = ""  # unless it runs on board, `marl team` will start it
            if self._experiment.is_onboard:
                fix = f"on the robot, run `marl robot EXPERIMENT {self._robot_name}`"
            yield CheckResult(monitor.topic, "its driver is not running", fix)
            return
        if reports[-1].settings != self._experiment.compute_settings_digest():
            fix = "`marl send` this one, and restart it"
            yield CheckResult(monitor.topic, "it has another experiment", fix)
            return
        # The argument is what the fix tells the operator to correct.
        yield monitor.check_topic("the namespace")
        # Why the base itself cannot drive, such as being docked, or NONE.
        base_reason = StopReason(reports[-1].base_reason)
        if base_reason is not StopReason.NONE:
            fix = self._get_base_fix(base_reason)
            yield CheckResult(self._robot_name, base_reason.description, fix)

    def _get_base_fix(self, reason: StopReason) -> str:
        if reason is StopReason.DOCKED:
            return "undock it, and move the dock out of the arena"
        if reason is StopReason.NO_EMERGENCY_STOP:
            return (
                "start the base, install the package of that service's type where the driver "
                "runs, or correct profile.emergency_stop"
            )
        # The wheels are disabled. Arming enables them if the base has an emergency stop service.
        return "" if self._profile.emergency_stop else "switch them on"

    def _check_backup_limit(self) -> Iterator[CheckResult]:
        name = self._robot_name
        if self._profile.backup_limit:
            yield CheckResult(name, StopReason.BACKUP_LIMIT.description)
        elif self._safety_override == "none":
            fix = "set it to backup_only on the base, or set profile.backup_limit to true"
            yield CheckResult(name, "its safety_override is none, which limits reversing", fix)
        elif self._parameter_clients:
            value = self._safety_override or "not readable"
            yield CheckResult(name, f"its safety_override is {value}")

    def _request_safety_override(self) -> None:
        """Ask a Create 3 for its parameter `safety_override`, which controls its backup limit."""
        for client in self._parameter_clients:
            if client.service_is_ready():
                future = client.call_async(GetParameters.Request(names=["safety_override"]))
                future.add_done_callback(self._on_safety_override)

    def _on_safety_override(self, future: Any) -> None:
        values = future.result().values  # empty if the node has no such parameter
        if values:
            self._safety_override = values[-1].string_value
