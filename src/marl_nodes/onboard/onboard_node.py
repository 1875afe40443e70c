"""The base class of the driver and the supervisor, the only nodes that publish `cmd_vel`.

The driver filters one robot's velocity commands, and the supervisor is its watchdog. Both run in
the namespace TEAM/ROBOT, where TEAM is the namespace of all nodes of the run. The world is the
node that coordinates the run, and the launcher is the process that started this node.
"""

import os
import time
from pathlib import Path
from typing import Any

from rclpy.duration import Duration

from marl_core.hardware.driver_config import load_driver_config
from marl_core.utils.signals import InterruptHandler
from marl_nodes import LAUNCHER_PID_VARIABLE
from marl_nodes.ros import conversions, discovery, qos_profiles, topics
from marl_nodes.ros.base_node import BaseNode, has_launcher_exited

# The final zero command is repeated, since a base may subscribe with best-effort QoS.
FINAL_STOP_COMMAND_COUNT = 5
FINAL_STOP_COMMAND_PERIOD_S = 0.02
FINAL_STOP_ACK_TIMEOUT_S = 1


class OnboardNode(BaseNode):
    """A node that commands one base, and whose last command is always zero.

    Attributes:
        config: The robot's configuration.
        run_id: The run whose messages the node accepts; empty until it is known.
        launcher_pid: The process id of the launcher as text; empty without a launcher.
        should_exit: Set it to end `serve`.
    """

    def __init__(self, node_name: str) -> None:
        super().__init__(node_name)
        config_path = self.declare_described_parameter(
            "brief", None, "The path of the robot's configuration file, which the launcher writes."
        )
        self.run_id: str = self.declare_described_parameter(
            "run", None, "The id of the run to join. If unset, it is taken from the world."
        )
        self.config = load_driver_config(Path(config_path))
        discovery.check_network_mode(self.config.is_simulated)
        self.launcher_pid = os.environ.get(LAUNCHER_PID_VARIABLE, "")
        self.should_exit = False
        self._cmd_vel_publisher: Any = None
        if not self.config.is_simulated:
            self.connect_to_base()

    @property
    def is_connected_to_base(self) -> bool:
        """Whether the `cmd_vel` publisher exists."""
        return self._cmd_vel_publisher is not None

    def resolve_team_topic(self, topic: str) -> str:
        """Return the absolute name of a topic that is relative to the team's namespace."""
        team_namespace, _, _ = self.get_namespace().rpartition("/")
        return topics.resolve_topic(team_namespace, topic)

    def connect_to_base(self) -> None:
        """Create the `cmd_vel` publisher, unless it exists.

        In a simulation, call this only after the world has found no physical base on the domain.
        """
        if self.is_connected_to_base:
            return
        config = self.config
        self._cmd_vel_publisher = self.add_publisher(
            conversions.get_twist_type(config.is_cmd_vel_stamped),
            self.resolve_team_topic(config.cmd_vel_topic),
            qos_profiles.RELIABLE if config.is_cmd_vel_reliable else qos_profiles.BEST_EFFORT,
        )

    def publish_velocity(self, v: float, w: float) -> None:
        """Send `v` in m/s and `w` in rad/s to the base. Before `connect_to_base`, do nothing."""
        if not self.is_connected_to_base:
            return
        message = self._cmd_vel_publisher.msg_type()
        if self.config.is_cmd_vel_stamped:
            message.header.stamp = conversions.get_current_stamp()
            twist = message.twist
        else:
            twist = message
        twist.linear.x = v
        twist.angular.z = w
        self._cmd_vel_publisher.publish(message)

    def serve(self, interrupt: InterruptHandler) -> None:
        """Spin until a signal, `should_exit` or the launcher's exit, and then stop the base."""
        try:
            self.spin_until(
                lambda: self.should_exit or interrupt.stop_requested or has_launcher_exited()
            )
        finally:
            self._publish_final_stop()
            self.close()

    def _publish_final_stop(self) -> None:
        for _ in range(FINAL_STOP_COMMAND_COUNT):
            self.publish_velocity(0.0, 0.0)
            time.sleep(FINAL_STOP_COMMAND_PERIOD_S)
        if self.is_connected_to_base:
            self._cmd_vel_publisher.wait_for_all_acked(Duration(seconds=FINAL_STOP_ACK_TIMEOUT_S))
