"""The only uses of rclpy's private API. They read subscriptions without an executor.

rclpy's executor costs more for each message than a node's callback does. The functions here were
tested with rclpy 7.1 (Jazzy).
"""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from rclpy.impl.implementation_singleton import rclpy_implementation

POLL_DURATION_S = 0.05  # timers and services are delayed by at most this


class SerializedMessage(NamedTuple):
    """A message as CDR bytes, with its times in nanoseconds on the wall clock."""

    data: bytes
    publish_time_ns: int
    receive_time_ns: int


def poll_subscriptions(
    subscriptions: Sequence[Any], context: Any, is_done: Callable[[], object]
) -> None:
    """Run the subscriptions' callbacks as messages arrive, for POLL_DURATION_S or until done."""
    deadline = time.monotonic() + POLL_DURATION_S
    # The zeros are the numbers of guard conditions, timers, clients, services and events.
    wait_set = rclpy_implementation.WaitSet(len(subscriptions), 0, 0, 0, 0, 0, context.handle)
    while not is_done():
        remaining_s = deadline - time.monotonic()
        if remaining_s <= 0:
            return
        wait_set.clear_entities()
        for subscription in subscriptions:
            wait_set.add_subscription(subscription.handle)
        wait_set.wait(int(remaining_s * 1e9))
        for index, subscription in enumerate(subscriptions):
            if wait_set.is_ready("subscription", index):
                _run_callback(subscription)


def _run_callback(subscription: Any) -> None:
    is_raw = False
    message_and_info = subscription.handle.take_message(subscription.msg_type, is_raw)
    if message_and_info is not None:
        message, _ = message_and_info
        subscription.callback(message)


def take_serialized_messages(subscription: Any) -> Iterator[SerializedMessage]:
    """Yield all messages that are queued for `subscription`, without deserializing them."""
    is_raw = True
    with subscription.handle:
        while data_and_info := subscription.handle.take_message(subscription.msg_type, is_raw):
            data, info = data_and_info
            # Some middlewares do not set the time of reception.
            receive_time_ns = info["received_timestamp"] or time.time_ns()
            yield SerializedMessage(data, info["source_timestamp"], receive_time_ns)
