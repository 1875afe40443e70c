"""The node of `marl stop` and `marl arm`. It needs rclpy, but no other library or experiment.

A team is the set of ROS nodes of one run. In real time, its world node publishes a periodic `Floor`
message with the poses and the arming state. Each robot's driver node, which publishes its
`cmd_vel`, sends a periodic `Report`.
"""

import time
from collections.abc import Callable
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions

from marl_nodes import DISCOVERY_DURATION_S
from marl_nodes.ros import discovery, topics, transport
from marl_nodes.ros.interfaces import find_interface
from marl_nodes.ros.shutdown import teardown_stack

# Without log files, a missing home directory or a full disk cannot prevent a stop.
OPERATOR_ROS_ARGUMENTS = ["--ros-args", "--enclave", "/operator", "--disable-external-lib-logs"]
FLOOR_TYPE_NAME = "marl_msgs/msg/Floor"
REPORT_TYPE_NAME = "marl_msgs/msg/Report"
REPEAT_PERIOD_S = 0.05  # between two transmissions of a stop or an arming request
SPIN_TIMEOUT_S = 0.01
RESPONSE_TIMEOUT_S = DISCOVERY_DURATION_S + 3
# DDS resends lost discovery data only every 1 to 3 s, so a lossy network needs many rounds.
DISCOVERY_TIMEOUT_S = 40.0


def _do_nothing() -> None:
    pass


class OperatorNode(Node):  # type: ignore[misc]
    """Initializes ROS, and keeps the latest message of every world and driver on the domain.

    Attributes:
        floors: The latest Floor message by team namespace. Empty if marl_msgs is not built.
        reports: The latest Report message by robot namespace. Empty if marl_msgs is not built.
    """

    def __init__(self) -> None:
        transport.configure_operator()
        discovery.get_configured_domain()  # raises UserError for an invalid ROS_DOMAIN_ID
        rclpy.init(args=OPERATOR_ROS_ARGUMENTS, signal_handler_options=SignalHandlerOptions.NO)
        teardown_stack.callback(rclpy.try_shutdown)
        super().__init__("operator")
        teardown_stack.callback(self.destroy_node)
        self.floors: dict[str, Any] = {}
        self.reports: dict[str, Any] = {}
        self._subscribed_topics: set[str] = set()
        self._command_executor = SingleThreadedExecutor()
        self._command_executor.add_node(self)

    def spin_until(
        self,
        is_done: Callable[[], object],
        timeout_s: float,
        periodic_action: Callable[[], None] = _do_nothing,
    ) -> None:
        """Process messages until `is_done` returns a true value, or for at most `timeout_s`.

        `periodic_action` is called at once, and then every `REPEAT_PERIOD_S`.
        """
        deadline = time.monotonic() + timeout_s
        next_action_time = 0.0
        while not is_done():
            current_time = time.monotonic()
            if current_time >= deadline:
                return
            if current_time >= next_action_time:
                next_action_time = current_time + REPEAT_PERIOD_S
                periodic_action()
                self._subscribe_to_new_topics()
            self._command_executor.spin_once(SPIN_TIMEOUT_S)

    def wait_for_responses(
        self, is_done: Callable[[], object], periodic_action: Callable[[], None] = _do_nothing
    ) -> None:
        """Call `spin_until`, with `RESPONSE_TIMEOUT_S` counted from the end of discovery."""
        discovery_end_time = time.monotonic()

        def is_done_or_timed_out() -> object:
            nonlocal discovery_end_time
            if self._is_discovery_pending():
                discovery_end_time = time.monotonic()
            return is_done() or time.monotonic() - discovery_end_time > RESPONSE_TIMEOUT_S

        self.spin_until(is_done_or_timed_out, DISCOVERY_TIMEOUT_S, periodic_action)

    def get_robot_namespaces(self, team_namespace: str) -> list[str]:
        """Return the namespaces of a team's robots, in the experiment's order."""
        floor = self.floors[team_namespace]
        robot_count = len(floor.ages)  # one pose age for each robot; `bodies` may end with a ball
        return [f"{team_namespace}/{body.name}" for body in floor.bodies[:robot_count]]

    def describe_missing_world(self) -> str:
        """Return the error message for a domain on which no world responds."""
        domain = self.context.get_domain_id()
        return (
            f"no world with drivers answered on ROS domain {domain}; set ROS_DOMAIN_ID to the run's"
        )

    def _is_discovery_pending(self) -> bool:
        """Return whether a driver that reports to its world has not yet reached this node."""
        for team_namespace, floor in self.floors.items():
            namespaces = self.get_robot_namespaces(team_namespace)
            for namespace, is_connected in zip(namespaces, floor.driver_connected, strict=True):
                if is_connected and namespace not in self.reports:
                    return True
        return False

    def _subscribe_to_new_topics(self) -> None:
        for topic, type_names in self.get_topic_names_and_types():
            if topic in self._subscribed_topics:
                continue
            if type_names[0] == FLOOR_TYPE_NAME:
                self._track_latest_message(topic, FLOOR_TYPE_NAME, topics.FLOOR, self.floors)
            elif type_names[0] == REPORT_TYPE_NAME:
                self._track_latest_message(topic, REPORT_TYPE_NAME, topics.REPORT, self.reports)

    def _track_latest_message(
        self, topic: str, type_name: str, relative_topic: str, latest_messages: dict[str, Any]
    ) -> None:
        """Store each message of `topic` in `latest_messages`, under the topic's namespace."""
        namespace = topic.removesuffix(f"/{relative_topic}")

        def store_message(message: Any) -> None:
            latest_messages[namespace] = message

        self._subscribed_topics.add(topic)
        message_class = find_interface(type_name)
        if message_class is not None:
            self.create_subscription(message_class, topic, store_message, qos_profile_sensor_data)
