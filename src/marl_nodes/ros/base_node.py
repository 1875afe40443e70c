"""The base class of all nodes.

The driver nodes, which publish the robots' `cmd_vel`, use it and have to stay lightweight. So it
imports neither numba nor pydantic.
"""

import gc
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Bool

from marl_core.utils.garbage_collection import DEFAULT_ALLOCATION_THRESHOLD
from marl_nodes import LAUNCHER_PID_VARIABLE
from marl_nodes.ros import conversions, discovery, qos_profiles, topics
from marl_nodes.ros.rclpy_internals import poll_subscriptions
from marl_nodes.ros.shutdown import teardown_stack

MIN_DIAGNOSTICS_INTERVAL_S = 0.95  # slightly less than 1 s, to allow for timer jitter
# The names of nodes that may subscribe to a command topic without being a robot's base.
PASSIVE_NODE_PATTERN = re.compile(
    r"world|operator|recorder|(rosbag2_recorder|_ros2cli|foxglove_bridge|rqt|rviz|plotjuggler).*"
)


def start_ros(arguments: list[str]) -> None:
    """Initialize rclpy without its signal handlers.

    They would shut ROS down before a node could save its state or send a zero velocity.
    """
    discovery.get_configured_domain()  # raises UserError for an invalid ROS_DOMAIN_ID
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    teardown_stack.callback(rclpy.try_shutdown)


def has_launcher_exited() -> bool:
    """Return whether this process was started by a launcher that no longer runs."""
    launcher_pid = os.environ.get(LAUNCHER_PID_VARIABLE)
    if launcher_pid in (None, str(os.getppid())):
        return False
    # Under a launch prefix such as gdb, the launcher is not the parent process.
    try:
        process_stat = Path(f"/proc/{launcher_pid}/stat").read_bytes()
    except OSError:
        return True
    # The format is "PID (NAME) STATE ...", and NAME may contain spaces and parentheses.
    process_state = process_stat.rpartition(b")")[2].split()[0]
    return process_state == b"Z"  # a zombie


class _NeverExecutedGroup(ReentrantCallbackGroup):  # type: ignore[misc]
    """Executors neither wait for the members of this group nor run their callbacks."""

    def can_execute(self, _entity: object) -> bool:
        return False


class BaseNode(Node):  # type: ignore[misc]
    """An rclpy node with a low cost per message, and with a status on /diagnostics.

    Its publishers and subscriptions omit rclpy's default QoS event handlers, which the executor
    would poll for each message.
    """

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        teardown_stack.callback(self.destroy_node)
        self._diagnostics_publisher = self.add_publisher(
            DiagnosticArray, topics.DIAGNOSTICS, qos_profiles.RELIABLE
        )
        self._last_diagnostics_time = 0.0
        self._callback_subscriptions: list[Any] = []
        self._never_executed_group = _NeverExecutedGroup()

    def add_publisher(self, message_type: type, topic: str, qos: QoSProfile) -> Any:
        """Create a publisher without the default QoS event handlers."""
        events = PublisherEventCallbacks(use_default_callbacks=False)
        return self.create_publisher(message_type, topic, qos, event_callbacks=events)

    def add_subscription(
        self, message_type: type, topic: str, callback: Callable[[Any], object], qos: QoSProfile
    ) -> Any:
        """Create a subscription without the default QoS event handlers."""
        events = SubscriptionEventCallbacks(use_default_callbacks=False)
        subscription = self.create_subscription(
            message_type, topic, callback, qos, event_callbacks=events
        )
        self._callback_subscriptions.append(subscription)
        return subscription

    def add_raw_subscription(self, message_type: type, topic: str, qos: QoSProfile) -> Any:
        """Subscribe without a callback. Read the queue with `take_serialized_messages`."""
        return self.create_subscription(
            message_type,
            topic,
            lambda _: None,
            qos,
            callback_group=self._never_executed_group,
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            raw=True,
        )

    def remove_subscription(self, subscription: Any) -> None:
        """Destroy a subscription that `add_subscription` created."""
        self._callback_subscriptions.remove(subscription)
        self.destroy_subscription(subscription)

    def add_stop_subscription(self, on_stop: Callable[[], None]) -> None:
        """Call `on_stop` for each `true` on the stop topic, from a publisher of any reliability.

        The reliable subscription gets a single message even if the network drops it at first.
        """

        def on_message(message: Bool) -> None:
            if message.data:
                on_stop()

        for qos in (qos_profiles.RELIABLE, qos_profiles.BEST_EFFORT):
            self.add_subscription(Bool, topics.STOP, on_message, qos)

    def find_base_subscriptions(self, command_topic: str) -> list[Any]:
        """Return the endpoint information of the subscribers that may be a robot's base."""
        return [
            endpoint
            for endpoint in self.get_subscriptions_info_by_topic(command_topic)
            if not PASSIVE_NODE_PATTERN.fullmatch(endpoint.node_name)
        ]

    def add_steady_timer(self, period_s: float, callback: Callable[[], None]) -> Any:
        """Create a timer on the steady clock. Simulated time can pause, and wall time can jump."""
        return self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def declare_described_parameter(
        self, name: str, value: Any, description: str, *, is_writable: bool = False
    ) -> Any:
        """Declare a ROS parameter, and return its value.

        Args:
            name: The parameter's name.
            value: Its value, which takes precedence over the command line. If it is None, the
                parameter is a string from the command line, and is empty by default.
            description: The text that `ros2 param describe` shows.
            is_writable: Whether `ros2 param set` may assign a value, of any type.
        """
        descriptor = ParameterDescriptor(
            description=description, read_only=not is_writable, dynamic_typing=is_writable
        )
        if value is None:
            return self.declare_parameter(name, "", descriptor).value
        return self.declare_parameter(name, value, descriptor, ignore_override=True).value

    def spin_until(self, is_done: Callable[[], object], prioritize_messages: bool = False) -> None:
        """Run callbacks until `is_done` returns a true value.

        Args:
            is_done: Evaluated between callbacks.
            prioritize_messages: Poll the subscriptions directly. This is faster, but it delays
                timers and services, so it is only for nodes that have no real-time deadline.
        """
        gc.freeze()  # a full collection would delay a step while it visits every imported object
        gc.set_threshold(DEFAULT_ALLOCATION_THRESHOLD)  # frequent collections have short pauses
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        try:
            while not is_done():
                if prioritize_messages:
                    poll_subscriptions(self._callback_subscriptions, self.context, is_done)
                    executor.spin_once(timeout_sec=0)
                else:
                    executor.spin_once()
        finally:
            executor.remove_node(self)

    def close(self) -> None:
        """Release the node's resources, except those of ROS, which `run_and_exit` releases."""

    def get_health(self) -> tuple[bool, str]:
        """Return whether the node is healthy, and a short message, for /diagnostics."""
        return True, "running"

    def publish_diagnostics(self) -> None:
        """Publish `get_health()`, at most about once a second.

        Call this from an existing timer. Each additional timer would be polled for each message.
        """
        current_time = time.monotonic()
        if current_time - self._last_diagnostics_time < MIN_DIAGNOSTICS_INTERVAL_S:
            return
        self._last_diagnostics_time = current_time
        if not self._diagnostics_publisher.get_subscription_count():
            return
        is_healthy, message = self.get_health()
        status = DiagnosticStatus(
            level=DiagnosticStatus.OK if is_healthy else DiagnosticStatus.WARN,
            name=f"marl: {self.get_fully_qualified_name()}",
            message=message,
            hardware_id=self.get_namespace(),
        )
        diagnostics = DiagnosticArray(status=[status])
        diagnostics.header.stamp = conversions.get_current_stamp()
        self._diagnostics_publisher.publish(diagnostics)
