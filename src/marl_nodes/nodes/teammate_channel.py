"""Exchanges a learner's sightings, episodes and tables with its teammates, as `Share` messages.

A sighting is what a robot detects in one step, in a common frame. The tables are those of a tabular
policy, and `expertness` is the score by which teammates weight them. In lockstep the world waits
for every robot's action, and in real time it steps by the clock.
"""

from array import array
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from marl_msgs.msg import Observation, Share

from marl_core.communication.exchange import Communicator
from marl_core.communication.messages import EMPTY_ARRAY, TeammateMessage
from marl_nodes.nodes.experiment_node import ExperimentNode
from marl_nodes.ros import qos_profiles, topics

MAX_SIGHTING_AGE_STEPS = 3  # in real time, an older sighting is dropped
WARNING_INTERVAL_S = 5.0


class _QueuedMessage(NamedTuple):
    episode: int
    step: int
    message: TeammateMessage


class TeammateChannel:
    """Publishes one message in each step, and queues those of each teammate."""

    def __init__(
        self,
        node: ExperimentNode,
        team_namespace: str,
        communicator: Communicator,
        on_message: Callable[[], None],
    ) -> None:
        """`on_message` is called after a teammate's message has been queued."""
        self._node = node
        self._communicator = communicator
        self._on_message = on_message
        self._is_real_time = node.experiment.is_real_time
        self._publisher = node.add_publisher(Share, topics.SHARE, qos_profiles.DURABLE_SHORT)
        self._published_share: Share | None = None
        self._current_step = (-1, -1)  # the episode and step of `_published_share`
        # Both are by the teammate's robot index.
        self._latest_received_steps = dict.fromkeys(communicator.teammate_indices, (-1, -1))
        self._queues: dict[int, deque[_QueuedMessage]] = {}
        for teammate_index in communicator.teammate_indices:
            self._queues[teammate_index] = deque(maxlen=qos_profiles.DURABLE_SHORT.depth)
            teammate_name = node.experiment.robot_names[teammate_index]
            topic = topics.resolve_topic(team_namespace, f"{teammate_name}/{topics.SHARE}")
            callback = partial(self._on_share, teammate_index)
            node.add_subscription(Share, topic, callback, qos_profiles.DURABLE_SHORT)

    def publish_message(self, observation: Observation, message: TeammateMessage) -> None:
        """Publish this robot's message for the step of `observation`."""
        # `run` is the ID of this launch of the nodes. Messages with another ID are ignored.
        share = Share(run=observation.run, episode=observation.episode, step=observation.step)
        share.sighting = array("d", message.sightings.ravel().tolist())
        if message.episodes:
            (episode,) = message.episodes  # a node has one environment
            # The episode that just ended, with a row of features, action and rewards for each step.
            share.episode_rows = array("f", episode.rows.tobytes())
            share.terminated = episode.terminated
        if message.policy.size:
            share.policy = array("d", message.policy.tobytes())
            share.expertness = message.expertness.item()
        self._published_share = share
        self._current_step = (observation.episode, observation.step)
        self._publisher.publish(share)

    def republish_message(self) -> None:
        """Retransmit the message of the current step."""
        self._publisher.publish(self._published_share)

    def is_waiting_for_teammates(self) -> bool:
        """In lockstep, return whether a teammate's message for the current step is missing."""
        if self._is_real_time:
            return False
        return not all(
            any((received.episode, received.step) == self._current_step for received in queue)
            for queue in self._queues.values()
        )

    def take_messages(self) -> list[tuple[int, TeammateMessage]]:
        """Empty the queues, and return (teammate index, message) pairs for the current step.

        In real time, the messages of other steps are included, without any outdated sighting.
        """
        episode, step = self._current_step
        messages = []
        for teammate_index, queue in self._queues.items():
            for received in reversed(queue):  # the receiver uses the first sighting: the newest
                if not self._is_real_time and (received.episode, received.step) != (episode, step):
                    continue
                message = received.message
                age_steps = abs(step - received.step)
                if received.episode != episode or age_steps > MAX_SIGHTING_AGE_STEPS:
                    message = message._replace(sightings=EMPTY_ARRAY)
                messages.append((teammate_index, message))
            queue.clear()
        return messages

    def _on_share(self, teammate_index: int, share: Share) -> None:
        episode_and_step = (share.episode, share.step)
        is_retransmission = episode_and_step == self._latest_received_steps[teammate_index]
        if share.run != self._node.status.run or is_retransmission:
            return
        try:
            message = self._communicator.validate_message(
                teammate_index,
                sighting=share.sighting,
                episode_rows=share.episode_rows,
                terminated=share.terminated,
                policy=share.policy,
                expertness=share.expertness,
            )
        except ValueError as error:
            teammate_name = self._node.experiment.robot_names[teammate_index]
            self._node.get_logger().warning(
                f"dropped what {teammate_name} shared: {error}",
                throttle_duration_sec=WARNING_INTERVAL_S,
            )
            if episode_and_step != self._current_step:
                return
            message = TeammateMessage()  # an empty one, or a team in lockstep would wait for it
        self._latest_received_steps[teammate_index] = episode_and_step
        self._queues[teammate_index].append(_QueuedMessage(share.episode, share.step, message))
        self._on_message()
