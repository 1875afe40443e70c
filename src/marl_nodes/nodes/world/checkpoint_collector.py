"""Receives the final checkpoints of learners that run on the robots' own computers."""

import time
from functools import partial
from typing import NamedTuple

from marl_msgs.msg import Checkpoint

from marl_core.errors import UserError
from marl_core.storage import checkpoint
from marl_core.utils.files import atomic_output_path, warn_on_os_error
from marl_nodes.nodes.world.membership import get_learner_name
from marl_nodes.nodes.world.stepper import StepperContext
from marl_nodes.ros import qos_profiles, topics
from marl_nodes.ros.base_node import BaseNode

COLLECT_TIMEOUT_S = 5.0  # less than the time that a launcher gives a node to exit
RECENT_HEARTBEAT_S = 2.0  # a learner with such a recent heartbeat is assumed to be running


class _ReceivedCheckpoint(NamedTuple):
    arrival_time: float  # `time.monotonic()`
    data: bytes  # empty if the learner has never acted


class CheckpointCollector:
    """Stores in the run directory the checkpoint that each learner publishes when it exits."""

    def __init__(self, node: BaseNode, context: StepperContext) -> None:
        self._node = node
        self._context = context
        experiment = context.experiment
        self._robot_names = [
            robot.name for robot in experiment.robots if experiment.has_trainable_policy(robot)
        ]
        self._received: dict[str, _ReceivedCheckpoint] = {}  # by robot name
        for robot_name in self._robot_names:
            node.add_subscription(
                Checkpoint,
                f"{robot_name}/{topics.CHECKPOINT}",
                partial(self._on_checkpoint, robot_name),
                qos_profiles.RELIABLE,
            )

    def _on_checkpoint(self, robot_name: str, message: Checkpoint) -> None:
        if message.run == self._context.run_id:
            self._received[robot_name] = _ReceivedCheckpoint(time.monotonic(), bytes(message.data))

    def collect_checkpoints(self) -> None:
        """Wait for the running learners' checkpoints, and save all that have been received.

        Call this after the end of the run has been published.
        """
        start_time = time.monotonic()
        joined_robots = [
            name
            for name in self._robot_names
            if self._context.membership.has_joined(get_learner_name(name))
        ]
        running_robots = [
            name
            for name in joined_robots
            if self._get_heartbeat_time(name) > start_time - RECENT_HEARTBEAT_S
        ]

        def is_done() -> bool:
            has_timed_out = time.monotonic() > start_time + COLLECT_TIMEOUT_S
            return has_timed_out or all(map(self._has_final_checkpoint, running_robots))

        self._node.spin_until(is_done)
        for robot_name, received in self._received.items():
            if received.data:
                self._save_checkpoint(robot_name, received.data)
        missing_robots = [name for name in joined_robots if not self._has_final_checkpoint(name)]
        if missing_robots:
            self._node.get_logger().warning(
                f"no final checkpoint came from {', '.join(missing_robots)}; "
                "`marl collect` fetches it"
            )

    def _get_heartbeat_time(self, robot_name: str) -> float:
        return self._context.membership.get_heartbeat_time(get_learner_name(robot_name))

    def _has_final_checkpoint(self, robot_name: str) -> bool:
        """Return whether a checkpoint has arrived, and the learner has not restarted since."""
        received = self._received.get(robot_name)
        if received is None:
            return False
        return received.arrival_time > self._get_heartbeat_time(robot_name) - RECENT_HEARTBEAT_S

    def _save_checkpoint(self, robot_name: str, data: bytes) -> None:
        path = checkpoint.get_checkpoint_path(self._context.run_directory, robot_name)
        try:
            with warn_on_os_error(str(path)), atomic_output_path(path) as temporary_path:
                temporary_path.write_bytes(data)
                checkpoint.FORMAT.load(temporary_path)  # a damaged one must not replace `path`
        except UserError:
            self._node.get_logger().warning(
                f"the checkpoint from {robot_name} is damaged; `marl collect` fetches it again"
            )
