"""Determines which robots can take part in a real-time step, and why the others cannot.

Each robot's driver node filters its velocity commands, and publishes a `Report`. `Report.reason` is
why it stops or slows the robot, and `Report.held` is that reason as text. A driver is armed while
it has the operator's permission to move.
"""

import math
from collections.abc import Callable
from functools import partial

from marl_msgs.msg import Report

from marl_core.hardware.stop_reason import ROUTINE_REASONS, StopReason
from marl_core.hardware.timing import STALE_TIMEOUT_S
from marl_core.scene.arena import WALL_OFFSET
from marl_nodes.nodes.world.pose_tracker import PoseTracker
from marl_nodes.nodes.world.stepper import StepperContext
from marl_nodes.ros import conversions, qos_profiles, topics
from marl_nodes.ros.base_node import BaseNode

# The operator is warned when the drift bound exceeds this fraction of the distance from the
# arena's centre to its nearest wall.
MAX_DRIFT_FRACTION = 0.25
RELOCALIZATION_ADVICE = "`marl stop`, put it at its start pose, and `marl arm --at-start`"


class RobotMonitor:
    """Subscribes to the drivers' reports. All times are `time.monotonic()` seconds."""

    def __init__(
        self,
        node: BaseNode,
        context: StepperContext,
        pose_tracker: PoseTracker,
        on_report: Callable[[int, Report], None],
    ) -> None:
        """`on_report` is called with the robot's index and each current report of this run."""
        self._run_id = context.run_id
        self._robot_names = context.experiment.robot_names
        # Tracks the heartbeats of the learners, the nodes that select the robots' actions.
        self._membership = context.membership
        self._pose_tracker = pose_tracker
        self._on_report = on_report
        # From the arena's centre to each wall, in m.
        wall_distances = context.task_spec.arena.walls[:, WALL_OFFSET]
        self._max_drift_m = wall_distances.min() * MAX_DRIFT_FRACTION
        self._reports = [Report() for _ in self._robot_names]
        self._report_times = [-math.inf for _ in self._robot_names]
        reason = StopReason.DRIVER_SILENT
        self._silent_driver_report = Report(reason=int(reason), held=reason.description)
        for robot_index, robot_name in enumerate(self._robot_names):
            node.add_subscription(
                Report,
                f"{robot_name}/{topics.REPORT}",
                partial(self._receive_report, robot_index),
                qos_profiles.BEST_EFFORT,
            )

    def _receive_report(self, robot_index: int, report: Report) -> None:
        is_current = abs(conversions.get_stamp_age(report.stamp)) <= STALE_TIMEOUT_S
        if report.run != self._run_id or not is_current:
            return
        report_time = conversions.stamp_to_monotonic(report.stamp)
        self._reports[robot_index] = report
        self._report_times[robot_index] = report_time
        self._on_report(robot_index, report)
        self._pose_tracker.filters[robot_index].record_command(report_time, report.v, report.w)

    def get_connected_flags(self, current_time: float) -> list[bool]:
        """Return whether each robot's driver has sent a recent report."""
        return [current_time - report_time <= STALE_TIMEOUT_S for report_time in self._report_times]

    def get_reports(self, current_time: float) -> list[Report]:
        """Return each driver's latest report. A silent driver is reported as disarmed."""
        connected_flags = self.get_connected_flags(current_time)
        return [
            report if is_connected else self._silent_driver_report
            for report, is_connected in zip(self._reports, connected_flags, strict=True)
        ]

    def get_inactivity_reasons(self, current_time: float) -> list[str]:
        """Return why each robot cannot take part in a step, or an empty string if it can."""
        pose_ages = self._pose_tracker.get_pose_ages(current_time)
        return [
            self._get_inactivity_reason(robot_index, report, pose_ages[robot_index], current_time)
            for robot_index, report in enumerate(self.get_reports(current_time))
        ]

    def _get_inactivity_reason(
        self, robot_index: int, report: Report, pose_age_s: float, current_time: float
    ) -> str:
        localizers = self._pose_tracker.localizers
        if not report.armed:
            return str(report.held)
        if localizers and localizers[robot_index].is_lost:
            return f"its odometry jumped; {RELOCALIZATION_ADVICE}"
        if pose_age_s > STALE_TIMEOUT_S:
            return f"no fresh pose on {self._pose_tracker.pose_topics[robot_index]}"
        # After arming, the robot turns in place to verify that the tracked pose is its own.
        if not report.pose_verified:
            return str(report.held)
        learner_name = self._membership.learner_names[robot_index]
        if not self._membership.is_responsive(learner_name, current_time):
            return "its learner is silent"
        return ""

    def list_warnings(self, current_time: float) -> list[str]:
        """Return a line for each robot that is inactive, is overridden or has drifted far.

        `ROUTINE_REASONS` are the overrides of normal operation, such as braking for a collision.
        """
        warnings = []
        reasons = self.get_inactivity_reasons(current_time)
        reports = self.get_reports(current_time)
        for name, reason, report in zip(self._robot_names, reasons, reports, strict=True):
            if reason or report.reason not in ROUTINE_REASONS:
                warnings.append(f"{name}: {reason or report.held}")
        drift_bounds = self._pose_tracker.get_drift_bounds()
        for name, drift_m in zip(self._robot_names, drift_bounds, strict=True):
            if drift_m > self._max_drift_m:
                warnings.append(
                    f"{name}: odometry drift has shrunk its geofence; {RELOCALIZATION_ADVICE}"
                )
        return warnings
