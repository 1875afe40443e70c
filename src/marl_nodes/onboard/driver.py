"""The `driver` node: publishes one robot's `cmd_vel`, and stops the robot on any fault.

The world node's periodic `Floor` message has all poses, and renews the driver's lease: the robot is
armed (permitted to move) only while those messages keep granting its token. The supervisor is a
watchdog node that stops the base if this node falls silent.

In the messages, `run` is the run's id, `settings` is a digest of the settings, `choice` is the
index of a discrete action, `stopped` means that an emergency stop is in effect, and `held` is the
stop reason as text.
"""

import math
import time
from typing import NamedTuple

import numpy as np
from marl_msgs.msg import Action, Floor, Report, Status
from nav_msgs.msg import Odometry
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Empty

from marl_core.hardware.arming_lease import ArmingLease
from marl_core.hardware.perception.planar_pose import to_planar_pose
from marl_core.hardware.perception.pose_snapshot import PoseSnapshot
from marl_core.hardware.safety.safety_filter import SafetyFilter
from marl_core.hardware.stop_reason import StopReason
from marl_core.hardware.timing import CONTROL_PERIOD_S, STALE_TIMEOUT_S
from marl_nodes.onboard.base_interface import BaseInterface
from marl_nodes.onboard.onboard_node import OnboardNode
from marl_nodes.onboard.stop_socket import StopListener
from marl_nodes.ros import conversions, qos_profiles, topics

SUPERVISOR_TIMEOUT_S = 0.5  # without a heartbeat, after which the robot stops
HALTED_CHOICE = 0  # the reported discrete action while the robot does not execute its action


class VelocityCommand(NamedTuple):
    """The latest request from the learner, or from the world during a reset.

    Attributes:
        time: The request's stamp, on the monotonic clock.
        v: The forward speed in m/s.
        w: The turn rate in rad/s.
        action_index: The discrete action that the velocity was decoded from.
    """

    time: float
    v: float = 0.0
    w: float = 0.0
    action_index: int = 0


class DriverNode(OnboardNode):
    """Connects an `ArmingLease` and a `SafetyFilter` to ROS.

    It sends a velocity and a Report at once for each new action and each stop, and otherwise every
    `CONTROL_PERIOD_S`.
    """

    def __init__(self) -> None:
        super().__init__("driver")
        config = self.config
        self._safety_filter = SafetyFilter(config)
        self._lease = ArmingLease()
        self._base_interface = BaseInterface(self)
        self._stop_listener = StopListener("driver", self.context.get_domain_id())
        self._report = Report(
            run=self.run_id,
            robot=config.robot_name,
            settings=config.settings_digest,
            launcher=self.launcher_pid,
        )
        self._command = VelocityCommand(-math.inf)
        self._last_step_key = (-1, -1)  # the episode and the step of the last accepted action
        self._last_supervisor_time = -math.inf
        # Why the last Floor message was rejected, or None if it was accepted.
        self._world_error: str | None = StopReason.WORLD_UNREACHABLE.description

        self._report_publisher = self.add_publisher(Report, topics.REPORT, qos_profiles.RELIABLE)
        self._subscribe_to_inputs()
        self._control_timer = self.add_steady_timer(CONTROL_PERIOD_S, self._run_control_cycle)

    def get_health(self) -> tuple[bool, str]:
        """Return whether the node is healthy, and a short message, for /diagnostics."""
        return not self._safety_filter.is_halted, self._report.held or "driving"

    def close(self) -> None:
        """Publish a last report, on which the supervisor exits."""
        report = self._report
        report.stamp = conversions.get_current_stamp()
        report.v = 0.0
        report.w = 0.0
        report.armed = False
        report.pose_verified = False
        report.gone = True  # the driver is exiting
        report.reason = int(StopReason.DRIVER_SILENT)
        report.held = "its driver has ended"
        self._report_publisher.publish(report)

    def _subscribe_to_inputs(self) -> None:
        best_effort = qos_profiles.BEST_EFFORT
        floor_topic = self.resolve_team_topic(topics.FLOOR)
        run_topic = self.resolve_team_topic(topics.RUN)
        odometry_topic = self.resolve_team_topic(self.config.odometry_topic)
        self.add_stop_subscription(self._on_emergency_stop)
        self.add_subscription(Floor, floor_topic, self._on_floor, best_effort)
        self.add_subscription(Status, run_topic, self._on_world_status, qos_profiles.LATCHED)
        self.add_subscription(Action, topics.ACTION, self._on_action, best_effort)
        self.add_subscription(Empty, topics.SUPERVISED, self._on_supervisor_heartbeat, best_effort)
        self.add_subscription(Odometry, odometry_topic, self._on_odometry, best_effort)
        if self.config.scan_topic:
            scan_topic = self.resolve_team_topic(self.config.scan_topic)
            self.add_subscription(LaserScan, scan_topic, self._on_scan, best_effort)

    def _is_current_run(self, run_id: str) -> bool:
        return self.run_id != "" and run_id == self.run_id

    def _on_emergency_stop(self) -> None:
        self._lease.trigger_emergency_stop()
        self._run_control_cycle()

    def _on_world_status(self, status: Status) -> None:
        # The phases above RUNNING are final: FINISHED, INTERRUPTED, FAILED and REFUSED.
        if self._is_current_run(status.run) and status.phase > Status.RUNNING:
            self.should_exit = True

    def _on_supervisor_heartbeat(self, _message: Empty) -> None:
        self._last_supervisor_time = time.monotonic()

    def _on_floor(self, floor: Floor) -> None:
        if self.run_id not in ("", floor.run):
            return
        self._world_error = self._find_floor_error(floor)
        if self._world_error is not None:
            return
        self.run_id = floor.run
        self._report.run = floor.run
        self.connect_to_base()

        current_time = time.monotonic()
        robot_index = self.config.robot_index
        was_armed = self._lease.is_armed
        snapshot = self._create_snapshot(floor)
        self._safety_filter.add_snapshot(snapshot)
        # `granted` has the token that arms each robot, or 0.
        self._lease.handle_world_message(current_time, floor.granted[robot_index], floor.stopped)
        if floor.homing:  # v and w of each robot in turn, during a reset
            v = floor.homing[2 * robot_index]
            w = floor.homing[2 * robot_index + 1]
            self._command = VelocityCommand(snapshot.time, v, w)
        if self._lease.is_armed and not was_armed:
            self._safety_filter.restart_checks(current_time)
        elif was_armed and not self._lease.is_armed:
            self._run_control_cycle()

    def _find_floor_error(self, floor: Floor) -> str | None:
        """Return why `floor` must be ignored, as text for the operator, or None if it is valid."""
        if floor.settings != self.config.settings_digest:
            return "the world has other settings; give every node the same"
        age_s = conversions.get_stamp_age(floor.stamp)
        if abs(age_s) > STALE_TIMEOUT_S:
            return f"the world's messages are {age_s:.1f} s old; synchronise clocks"
        return None

    def _create_snapshot(self, floor: Floor) -> PoseSnapshot:
        """Convert `floor`, whose `drifts` are the bounds on the robots' odometry errors."""
        body_names = self.config.body_names
        robot_names = body_names[: self.config.robot_count]
        return PoseSnapshot(
            time=conversions.stamp_to_monotonic(floor.stamp),
            estimated_states=np.array(conversions.bodies_to_rows(floor.bodies, body_names)),
            measured_poses=conversions.bodies_to_poses(floor.measured, robot_names),
            measurement_ages_s=np.array(floor.ages, float),
            tilts_rad=np.array(floor.tilts),
            drift_bounds_m=np.array(floor.drifts),
        )

    def _on_action(self, action: Action) -> None:
        step_key = (action.episode, action.step)
        is_fresh = abs(conversions.get_stamp_age(action.stamp)) <= STALE_TIMEOUT_S
        if not (self._is_current_run(action.run) and is_fresh and step_key > self._last_step_key):
            return
        self._last_step_key = step_key
        self._report.episode = action.episode
        self._report.step = action.step
        action_time = conversions.stamp_to_monotonic(action.stamp)
        # The robot stands still if the episode has ended (`last`), or if the robots are about to
        # be repositioned within it (`restart`).
        if action.last or action.restart:
            self._command = VelocityCommand(action_time)
        else:
            self._command = VelocityCommand(action_time, action.v, action.w, action.choice)
        self._run_control_cycle()

    def _on_odometry(self, odometry: Odometry) -> None:
        if self.config.has_simulated_stamps:
            reading_time = time.monotonic()
        else:
            reading_time = conversions.stamp_to_monotonic(odometry.header.stamp)
        position, orientation = conversions.unpack_pose(odometry.pose.pose)
        pose = to_planar_pose(position, orientation, up_axis="z")
        self._safety_filter.odometry.add_reading(reading_time, pose, odometry.twist.twist.linear.x)

    def _on_scan(self, message: LaserScan) -> None:
        scan = conversions.convert_laser_scan(message)
        self._safety_filter.add_scan(time.monotonic(), scan)

    def _run_control_cycle(self) -> None:
        """Send one velocity to the base and publish one report."""
        self._control_timer.reset()
        current_time = time.monotonic()
        safety_filter = self._safety_filter
        if self._stop_listener.is_stop_requested():
            self._lease.trigger_emergency_stop()
        self._lease.check_timeout(current_time)

        reason = self._check_interlocks(current_time)
        if reason is StopReason.NONE:
            command = self._command
            reason = safety_filter.filter_action(current_time, command.time, command.v, command.w)
        else:
            safety_filter.stop_motion(current_time)
        v, w = safety_filter.velocity
        self.publish_velocity(v, w)

        if safety_filter.fault is not None and self._lease.is_armed:
            self._lease.revoke_token()
        self._update_base_emergency_stop(current_time)
        self._publish_report(reason)
        self.publish_diagnostics()

    def _check_interlocks(self, current_time: float) -> StopReason:
        """Return why the robot must not move regardless of its sensors, or NONE."""
        if self._lease.is_stopped:
            return StopReason.EMERGENCY_STOP
        if not self._lease.is_armed:
            if self._safety_filter.fault is not None:
                return self._safety_filter.fault.reason
            if self._world_error is not None:
                return StopReason.WORLD_UNREACHABLE
            return StopReason.DISARMED
        if current_time - self._last_supervisor_time > SUPERVISOR_TIMEOUT_S:
            return StopReason.SUPERVISOR_SILENT
        return self._base_interface.get_stop_reason()

    def _update_base_emergency_stop(self, current_time: float) -> None:
        """Engage the base's emergency stop on a stop or a fault, and release it on arming.

        A zero on `cmd_vel` does not stop a base's autonomous behaviours, but this does.
        """
        should_engage: bool | None = None
        if self._lease.is_stopped or self._safety_filter.fault is not None:
            should_engage = True
        elif self._lease.is_armed:
            should_engage = False
        if self.is_connected_to_base:
            self._base_interface.update_emergency_stop(current_time, should_engage)

    def _describe_stop_reason(self, reason: StopReason) -> str:
        fault = self._safety_filter.fault
        if fault is not None and reason is fault.reason:
            return fault.description
        if reason is StopReason.WORLD_UNREACHABLE and self._world_error is not None:
            return self._world_error
        return reason.description

    def _publish_report(self, reason: StopReason) -> None:
        safety_filter = self._safety_filter
        report = self._report
        report.stamp = conversions.get_current_stamp()
        report.v, report.w = safety_filter.velocity
        report.reason = int(reason)
        report.held = self._describe_stop_reason(reason)
        report.base_reason = int(self._base_interface.get_stop_reason())
        # The world must grant this token to arm the robot.
        report.ticket = self._lease.token
        report.armed = self._lease.is_armed
        report.stopped = self._lease.is_stopped
        # After arming, the robot turns in place to verify that the tracked pose is its own.
        report.pose_verified = self._lease.is_armed and safety_filter.is_pose_verified
        # The distance to the nearest surface in each angular sector of the laser scan.
        report.ranges = safety_filter.get_sector_ranges()
        report.choice = HALTED_CHOICE if safety_filter.is_halted else self._command.action_index
        report.connected = self.is_connected_to_base
        self._report_publisher.publish(report)
