"""The `recorder` node: writes the run's bag, from the topics of its team (the run's ROS nodes)."""

import errno
import time
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pkgutil import resolve_name

from marl_msgs.msg import Status
from rclpy.qos import QoSProfile, ReliabilityPolicy

from marl_core.bags.messages import STEP_TYPES, Record, make_topic
from marl_core.bags.schemas import decode_record, read_step_key
from marl_core.bags.writer import BagWriter
from marl_core.errors import UserError
from marl_core.storage.run_directory import get_next_bag_path
from marl_nodes.checks.disk import BYTES_PER_MB, get_available_bytes
from marl_nodes.nodes.experiment_node import ParticipantNode
from marl_nodes.onboard import stop_socket
from marl_nodes.ros import qos_profiles, topics
from marl_nodes.ros.base_node import BaseNode
from marl_nodes.ros.rclpy_internals import take_serialized_messages
from marl_nodes.ros.recorded_topics import RECORDED_PREFIX, RecordedTopic, list_recorded_topics

# The recorder polls its subscriptions. Waking up for each message would slow the team down more
# than all of its other work.
POLL_PERIOD_S = 0.1
FLUSH_INTERVAL_S = 0.25
REAL_TIME_FINAL_DELAY_S = 0.3  # for the last zero velocities on each robot's `cmd_vel` to arrive


class _RawSubscription:
    """The serialized messages of one topic.

    Attributes:
        is_step_topic: Whether the topic has one message in each step.
        latest_step: The episode and step of the latest such message.
    """

    def __init__(self, node: BaseNode, recorded_topic: RecordedTopic) -> None:
        type_name = recorded_topic.type_name
        message_class = resolve_name(type_name.replace("/", "."))
        self._subscription = node.add_raw_subscription(
            message_class, recorded_topic.topic, _choose_qos(recorded_topic)
        )
        name = self._subscription.topic_name
        # Hardware and operator topics are renamed, so that playing the bag cannot move a robot.
        if recorded_topic.is_prefixed:
            name = RECORDED_PREFIX + name
        self._topic = make_topic(name, type_name, recorded_topic.is_latched)
        self.is_step_topic = type_name in STEP_TYPES
        self.latest_step = (-1, -1)

    def take_records(self, run_id: str) -> Iterator[Record]:
        """Yield the queued messages, except retransmitted steps and the steps of other runs."""
        for message in take_serialized_messages(self._subscription):
            record = Record(
                self._topic, message.receive_time_ns, message.publish_time_ns, message.data
            )
            if self.is_step_topic:
                message_run_id, episode, step = read_step_key(record)
                if message_run_id != run_id or (episode, step) <= self.latest_step:
                    continue
                self.latest_step = (episode, step)
            yield record


def _choose_qos(recorded_topic: RecordedTopic) -> QoSProfile:
    # Such a topic's publishers keep their recent messages, so a late recorder loses none.
    if recorded_topic.has_backlog:
        return qos_profiles.DURABLE_BACKLOG
    if recorded_topic.is_reliable:
        return QoSProfile(depth=qos_profiles.BACKLOG_DEPTH, reliability=ReliabilityPolicy.RELIABLE)
    return QoSProfile(depth=qos_profiles.BACKLOG_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)


class RecorderNode(ParticipantNode):
    """Records the team's topics. Its heartbeat acknowledges the latest completely received step.

    If the bag cannot be written, it discards messages but still acknowledges them, so that the
    run continues.
    """

    def __init__(self) -> None:
        super().__init__("recorder")
        if not self.experiment.record:
            raise UserError("record is false, so there is nothing for a recorder to do")
        self._raw_subscriptions = [
            _RawSubscription(self, topic) for topic in list_recorded_topics(self.experiment)
        ]
        self._writer: BagWriter | None = None
        self._has_started = False
        self._last_flush_time = 0.0
        # `status` is this node's heartbeat message. It acknowledges no step yet.
        self.status.episode = -1
        self.status.step = -1
        self.join_team(self.get_namespace())

    def on_world_status(self, world_status: Status) -> None:
        """Open the bag and start polling, at the first heartbeat from the world node."""
        if self._has_started or self.has_ended:
            return
        self._has_started = True
        try:
            bag_directory = get_next_bag_path(self.run_directory)
            self._writer = BagWriter(bag_directory, self.experiment.split_mb * BYTES_PER_MB)
        except OSError as error:
            self._stop_recording(error)
        self.add_steady_timer(POLL_PERIOD_S, self._record_queued_messages)

    def _record_queued_messages(self) -> None:
        records = [
            record
            for subscription in self._raw_subscriptions
            for record in subscription.take_records(self.status.run)
        ]
        self._relay_stop_request(records)
        if self._writer is not None:
            try:
                self._write_records(self._writer, records)
            except OSError as error:
                self._stop_recording(error)
        complete_step = min(
            subscription.latest_step
            for subscription in self._raw_subscriptions
            if subscription.is_step_topic
        )
        if complete_step != (self.status.episode, self.status.step):
            self.status.episode, self.status.step = complete_step
            self.publish_heartbeat()

    def _relay_stop_request(self, records: list[Record]) -> None:
        """Send a stop through `stop_socket` if `records` contain a stop request.

        `ros2 topic pub --once` publishes at its first match, which may be only this node. The
        socket reaches the nodes on this computer that stop robots.
        """
        stop_topic = RECORDED_PREFIX + topics.STOP
        stop_records = [record for record in records if record.topic.name == stop_topic]
        if any(decode_record(record).data for record in stop_records):
            stop_socket.send_stop(self.context.get_domain_id())

    def _write_records(self, writer: BagWriter, records: list[Record]) -> None:
        for record in sorted(records, key=attrgetter("log_time_ns")):
            writer.write(record)
        current_time = time.monotonic()
        if current_time - self._last_flush_time >= FLUSH_INTERVAL_S:
            self._last_flush_time = current_time
            writer.flush()
            if get_available_bytes(self.run_directory) < 0:
                raise OSError(errno.ENOSPC, "the disk is full except for a reserve for checkpoints")

    def _stop_recording(self, error: OSError) -> None:
        if self._writer is not None:
            with suppress(OSError, ValueError):  # ValueError: a failed write has closed the file
                self._writer.close()
            self._writer = None
        location = f"episode {max(self.status.episode, 0)}, step {max(self.status.step, 0)}"
        self.status.reason = f"recording stopped near {location}: {error.strerror}"
        self.get_logger().error(f"{self.status.reason}. The run continues")
        self.publish_heartbeat()

    def get_health(self) -> tuple[bool, str]:
        """Return whether the node is healthy, and a short message, for /diagnostics."""
        return (False, self.status.reason) if self.status.reason else super().get_health()

    def finalize(self) -> None:
        """Record the last messages and close the bag, after the run has ended."""
        if self._writer is not None:
            time.sleep(REAL_TIME_FINAL_DELAY_S if self.experiment.is_real_time else POLL_PERIOD_S)
            self._record_queued_messages()  # this may stop the recording
        if self._writer is not None:
            try:
                self._writer.close()
            except OSError as error:
                self._stop_recording(error)
