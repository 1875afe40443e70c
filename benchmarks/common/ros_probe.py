"""A ROS node that only subscribes, for measuring a running team."""

import os
import time
from collections.abc import Callable
from typing import Any

import rclpy

from marl_nodes.ros import qos_profiles
from marl_nodes.ros.discovery import reserve_free_domain

DEFAULT_TIMEOUT_S = 120
SPIN_TIMEOUT_S = 0.01


class RosProbe:
    """Initializes ROS on a free domain of this host, which child processes then inherit."""

    def __init__(self) -> None:
        os.environ["ROS_DOMAIN_ID"] = str(reserve_free_domain())
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        rclpy.init()
        # With a viewer's name, its `cmd_vel` subscription does not count as a physical base.
        self.node = rclpy.create_node("rqt_benchmark")

    def collect_messages(self, message_class: type, topic: str) -> list[Any]:
        """Return a list to which each message on `topic` will be appended."""
        messages: list[Any] = []
        self.node.create_subscription(
            message_class, topic, messages.append, qos_profiles.BEST_EFFORT_FAN_IN
        )
        return messages

    def collect_publish_times(
        self, message_class: type, topic: str, qos: Any = qos_profiles.BEST_EFFORT_FAN_IN
    ) -> dict[tuple[int, int], float]:
        """Return a dictionary that will map (episode, step) to its first publication time in s."""
        publish_times: dict[tuple[int, int], float] = {}

        def on_message(message: Any, info: dict[str, int]) -> None:
            publish_times.setdefault(
                (message.episode, message.step), info["source_timestamp"] / 1e9
            )

        self.node.create_subscription(message_class, topic, on_message, qos)
        return publish_times

    def spin_until(
        self, condition: Callable[[], object], timeout_s: float = DEFAULT_TIMEOUT_S
    ) -> None:
        """Process messages until `condition` is true. Raises TimeoutError after `timeout_s`."""
        deadline = time.monotonic() + timeout_s
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{condition} was not true within {timeout_s} s")
            rclpy.spin_once(self.node, timeout_sec=SPIN_TIMEOUT_S)

    def spin_for(self, duration_s: float) -> None:
        end_time = time.monotonic() + duration_s
        self.spin_until(lambda: time.monotonic() > end_time, duration_s + DEFAULT_TIMEOUT_S)

    def close(self) -> None:
        rclpy.shutdown()
