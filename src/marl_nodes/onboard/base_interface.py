"""A base's emergency stop service and its status topics.

The base is the robot's own hardware interface. The types of its service and topics are looked up in
the ROS graph, so that marl depends on no vendor's interface package.
"""

import math
from typing import Any

from marl_core.hardware.stop_reason import StopReason
from marl_nodes.onboard.onboard_node import OnboardNode
from marl_nodes.ros import qos_profiles, topics
from marl_nodes.ros.interfaces import find_interface

DISCOVERY_PERIOD_S = 1.0
CALL_TIMEOUT_S = 0.5  # after which an unanswered or failed service call is repeated


class BaseInterface:
    """Engages and releases a base's emergency stop, and reports whether the base can drive."""

    def __init__(self, node: OnboardNode) -> None:
        config = node.config
        self._node = node
        self._last_discovery_time = -math.inf

        self._service_name: str | None = None
        if config.emergency_stop_service:
            self._service_name = node.resolve_team_topic(config.emergency_stop_service)
        self._client: Any = None
        self._request_field_name = ""
        self._pending_future: Any = None
        self._last_call_time = -math.inf
        self._requested_state: bool | None = None  # True to engage; None before any request
        self._is_request_confirmed = False

        # A base with bump reflexes, such as a Create 3, publishes its dock and wheel status.
        status_topics = topics.BASE_STATUS_TOPICS if config.has_reflexes else ()
        self._undiscovered_topics = {node.resolve_topic_name(topic) for topic in status_topics}
        self._is_docked = False
        self._are_wheels_enabled = True

    def update_emergency_stop(self, current_time: float, should_engage: bool | None) -> None:
        """Request a state until the base confirms it. Call this in every control cycle.

        Args:
            current_time: The time on the monotonic clock.
            should_engage: True to engage the stop, False to release it, or None for no change.
        """
        if current_time - self._last_discovery_time > DISCOVERY_PERIOD_S:
            self._last_discovery_time = current_time
            self._discover_service()
            self._discover_status_topics()
        if should_engage is not None and should_engage != self._requested_state:
            self._requested_state = should_engage
            self._is_request_confirmed = False
            self._last_call_time = -math.inf
            self._cancel_pending_call()
        if self._pending_future is not None and self._pending_future.done():
            self._is_request_confirmed = getattr(self._pending_future.result(), "success", True)
            self._pending_future = None
        if self._client is None or self._requested_state is None or self._is_request_confirmed:
            return
        if current_time - self._last_call_time > CALL_TIMEOUT_S:
            self._cancel_pending_call()
            request_fields = {self._request_field_name: self._requested_state}
            request = self._client.srv_type.Request(**request_fields)
            self._pending_future = self._client.call_async(request)
            self._last_call_time = current_time

    def get_stop_reason(self) -> StopReason:
        """Return why the state of the base forbids driving, or NONE."""
        is_releasing = False
        if self._service_name:
            if self._client is None or not self._client.service_is_ready():
                return StopReason.NO_EMERGENCY_STOP
            if self._requested_state is True and not self._is_request_confirmed:
                return StopReason.NO_EMERGENCY_STOP
            is_releasing = self._requested_state is False and not self._is_request_confirmed
        if self._is_docked:
            return StopReason.DOCKED
        if is_releasing or not self._are_wheels_enabled:
            return StopReason.WHEELS_DISABLED
        return StopReason.NONE

    def _cancel_pending_call(self) -> None:
        if self._pending_future is not None:
            self._client.remove_pending_request(self._pending_future)
            self._pending_future = None

    def _discover_service(self) -> None:
        """Create the client once the service appears with a request of exactly one boolean."""
        if self._client is not None or not self._service_name:
            return
        type_names_by_service = dict(self._node.get_service_names_and_types())
        for type_name in type_names_by_service.get(self._service_name, ()):
            service_class = find_interface(type_name)
            if service_class is None:
                continue
            field_types = service_class.Request.get_fields_and_field_types()
            if list(field_types.values()) == ["boolean"]:
                self._request_field_name = next(iter(field_types))
                self._client = self._node.create_client(service_class, self._service_name)

    def _discover_status_topics(self) -> None:
        for topic in list(self._undiscovered_topics):
            publishers = self._node.get_publishers_info_by_topic(topic)
            if not publishers:
                continue
            self._undiscovered_topics.remove(topic)
            message_class = find_interface(publishers[0].topic_type)
            if message_class is not None:
                self._node.add_subscription(
                    message_class, topic, self._on_status, qos_profiles.BEST_EFFORT
                )

    def _on_status(self, status: Any) -> None:
        """Store the dock and wheel state. Each status type has only some of these fields."""
        self._is_docked = getattr(status, "is_docked", self._is_docked)
        self._are_wheels_enabled = getattr(status, "wheels_enabled", self._are_wheels_enabled)
