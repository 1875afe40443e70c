"""Checks that a topic is published with the expected type, rate and clock."""

import time
from collections import deque
from statistics import median
from typing import Any, NamedTuple

from marl_nodes.checks.check_result import CheckResult
from marl_nodes.ros import conversions, qos_profiles
from marl_nodes.ros.base_node import BaseNode
from marl_nodes.ros.interfaces import get_type_name

WINDOW_DURATION_S = 2.0
DEFAULT_MIN_RATE_HZ = 10
# The bounds on the median age of the stamps on arrival. A negative age means a clock is ahead.
MIN_STAMP_AGE_S = -0.05
DEFAULT_MAX_STAMP_AGE_S = 0.15
MAX_SUGGESTED_TOPIC_COUNT = 6
CLOCK_FIX = "synchronise that computer's clock with this one's, with chrony"
BRING_UP_FIX = "start its driver on this ROS_DOMAIN_ID, under the robot's namespace"


class _WindowEntry(NamedTuple):
    arrival_time: float  # on the monotonic clock
    stamp_age_s: float
    message: Any


class TopicMonitor:
    """Keeps the messages that arrived on one topic in the last `WINDOW_DURATION_S` seconds."""

    def __init__(self, node: BaseNode, message_class: type, topic: str) -> None:
        self.topic = topic
        self._node = node
        self._type_name = get_type_name(message_class)
        self._window: deque[_WindowEntry] = deque()
        self._subscription = node.add_subscription(
            message_class, topic, self._on_message, qos_profiles.BEST_EFFORT
        )

    def close(self) -> None:
        """Remove the subscription."""
        self._node.remove_subscription(self._subscription)

    def get_messages(self) -> list[Any]:
        """Return the messages in the window, oldest first."""
        self._drop_expired_messages()
        return [entry.message for entry in self._window]

    def check_topic(
        self,
        setting_name: str,
        min_rate_hz: int = DEFAULT_MIN_RATE_HZ,
        max_stamp_age_s: float = DEFAULT_MAX_STAMP_AGE_S,
    ) -> CheckResult:
        """Check the publisher, the type, the rate and the stamps, and report the first failure.

        Args:
            setting_name: The setting that selects the topic, which a fix refers to.
            min_rate_hz: The lowest acceptable message rate.
            max_stamp_age_s: The highest acceptable median age of the stamps on arrival.
        """
        topic = self.topic
        publishers = self._node.get_publishers_info_by_topic(topic)
        type_names = {publisher.topic_type for publisher in publishers}
        if not type_names:
            fix = f"{BRING_UP_FIX}, or set {setting_name}{self._format_suggested_topics()}"
            return CheckResult(topic, "nothing publishes it", fix)
        if type_names != {self._type_name}:
            fix = f"set {setting_name} to a topic of {self._type_name}"
            return CheckResult(topic, f"its type is {', '.join(type_names)}", fix)
        rate_hz = len(self.get_messages()) / WINDOW_DURATION_S
        if rate_hz < min_rate_hz:
            fix = f"raise its rate to {min_rate_hz} Hz or more, and check the Wi-Fi"
            return CheckResult(topic, f"its rate is {rate_hz:g} Hz", fix)
        stamp_age_s = median(entry.stamp_age_s for entry in self._window)
        description = f"{rate_hz:g} Hz, stamps {stamp_age_s * 1e3:.0f} ms old"
        if MIN_STAMP_AGE_S <= stamp_age_s <= max_stamp_age_s:
            return CheckResult(topic, description)
        return CheckResult(topic, description, CLOCK_FIX)

    def _on_message(self, message: Any) -> None:
        # The stamp is in a header, or directly in the message, or absent as in a Twist.
        stamp = getattr(getattr(message, "header", message), "stamp", None)
        stamp_age_s = conversions.get_stamp_age(stamp) if stamp and stamp.sec else 0.0
        self._window.append(_WindowEntry(time.monotonic(), stamp_age_s, message))
        self._drop_expired_messages()

    def _drop_expired_messages(self) -> None:
        window_start_time = time.monotonic() - WINDOW_DURATION_S
        while self._window and self._window[0].arrival_time < window_start_time:
            self._window.popleft()

    def _format_suggested_topics(self) -> str:
        """Return a parenthesis with other published topics of the expected type, if any exist."""
        suggested_topics = sorted(
            topic
            for topic, type_names in self._node.get_topic_names_and_types()
            if self._type_name in type_names and self._node.count_publishers(topic)
        )
        if not suggested_topics:
            return ""
        return f" (published here: {', '.join(suggested_topics[:MAX_SUGGESTED_TOPIC_COUNT])})"
