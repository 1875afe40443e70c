"""The `supervisor` node: a watchdog that sends zero velocity while its robot's driver is silent.

The driver is the node that normally publishes the robot's `cmd_vel`, each time with a `Report`.
"""

import math
import os
import time
from contextlib import suppress

from marl_msgs.msg import Report
from std_msgs.msg import Empty

from marl_core.hardware.timing import CONTROL_PERIOD_S
from marl_nodes.onboard.onboard_node import OnboardNode
from marl_nodes.ros import conversions, qos_profiles, topics

DRIVER_TIMEOUT_S = 0.25


class SupervisorNode(OnboardNode):
    """Acknowledges each report of its driver, and stops the base when the reports cease."""

    def __init__(self) -> None:
        # In a separate session, it survives Ctrl-Z and a kill of the launcher's process group.
        with suppress(PermissionError):  # it already leads a process group
            os.setsid()
        super().__init__("supervisor")
        self._last_report_time = -math.inf
        self._heartbeat_publisher = self.add_publisher(
            Empty, topics.SUPERVISED, qos_profiles.RELIABLE
        )
        self.add_subscription(Report, topics.REPORT, self._on_report, qos_profiles.BEST_EFFORT)
        self.add_steady_timer(CONTROL_PERIOD_S, self._check_driver)

    def get_health(self) -> tuple[bool, str]:
        if self._is_driver_alive():
            return True, "the driver is running"
        return False, "the driver is silent; sending zero"

    def _is_driver_alive(self) -> bool:
        return time.monotonic() - self._last_report_time < DRIVER_TIMEOUT_S

    def _on_report(self, report: Report) -> None:
        # Ignore a driver that another launcher process started, or that has other settings.
        if report.launcher != self.launcher_pid or report.settings != self.config.settings_digest:
            return
        if abs(conversions.get_stamp_age(report.stamp)) >= DRIVER_TIMEOUT_S:
            return
        self._last_report_time = conversions.stamp_to_monotonic(report.stamp)
        self.should_exit = report.gone  # the driver has sent its last zero, and is exiting
        self._heartbeat_publisher.publish(Empty())
        if report.connected:  # the driver has created its `cmd_vel` publisher
            self.connect_to_base()  # creates this node's `cmd_vel` publisher

    def _check_driver(self) -> None:
        if not self._is_driver_alive():
            self.publish_velocity(0.0, 0.0)
        self.publish_diagnostics()
