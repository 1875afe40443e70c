"""The exchange of sightings, episodes and policies between teammates (Tan, 1993).

At each step a robot sends one message, and processes its teammates' messages before it acts. A
message holds the task's rewards, before any robot's `shaping`, which reduces a reward when the
robot has recently earned much. A robot that replays an episode applies its own `shaping` to them.

A sighting is a robot's detections, such as the prey's position. Expertness scores a robot's past
rewards, and weights its tables when policies are mixed. A run is one seed's part of the batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from marl_core.communication.episode_recorder import EpisodeRecorder
from marl_core.communication.expertness import ExpertnessTracker, compute_mixing_weights
from marl_core.communication.messages import (
    ACTION_COLUMN,
    EMPTY_ARRAY,
    EXTRA_COLUMN_COUNT,
    GUIDANCE_COLUMN,
    MAX_EPISODE_STEPS,
    REWARD_COLUMN,
    SharedEpisode,
    TeammateMessage,
)
from marl_core.env.specs import TaskSpec
from marl_core.env.timestep import TimeStep
from marl_core.rewards.diminishing import shape_episode
from marl_core.rewards.potential import discount_episode_guidance
from marl_core.settings.experiment import ExperimentSettings
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict, Stateful, StoredState

UPDATE_COUNT_TABLE = "time"  # drives a learner's schedules, so it is not mixed
MIN_EPISODE_ROW_COUNT = 2  # the observations before and after one transition


def list_other_team_members(experiment: ExperimentSettings, robot_index: int) -> list[int]:
    """Return the indices of the other robots in a robot's team."""
    team = experiment.robots[robot_index].team
    return [
        index
        for index, robot in enumerate(experiment.robots)
        if robot.team == team and index != robot_index
    ]


def get_teammate_indices(experiment: ExperimentSettings, robot_index: int) -> list[int]:
    """Return the indices of the robots that a robot communicates with, if any."""
    if not experiment.communication.is_enabled(experiment.learn):
        return []
    return list_other_team_members(experiment, robot_index)


class Communicator(Stateful):
    """Creates one robot's messages and processes those of its teammates, in a batch.

    Args:
        experiment: The experiment.
        task_spec: Its task.
        robot_index: The robot's index in the experiment.
        shape: The numbers of runs and of environments in each run.
        learner: If the robot learns, its learner and its index in that learner's group. To share
            episodes or policies it must be a `TabularLearner`, which `check_communication` ensures.
    """

    def __init__(
        self,
        experiment: ExperimentSettings,
        task_spec: TaskSpec,
        robot_index: int,
        shape: tuple[int, int],
        learner: tuple[Any, int] | None,
    ) -> None:
        run_count, env_count = shape
        self.teammate_indices = get_teammate_indices(experiment, robot_index)
        self._settings = experiment.communication
        self._task_spec = task_spec
        self._robot_index = robot_index
        self._robot = experiment.robots[robot_index]
        self._shape = shape
        self._learner: Any
        self._learner, self._index_in_group = learner or (None, 0)
        self._sighting_codec = task_spec.sighting_codec if self._settings.sightings else None

        self._recorder: EpisodeRecorder | None = None
        fits_in_message = task_spec.max_episode_steps <= MAX_EPISODE_STEPS
        if self._settings.episodes and experiment.learn and fits_in_message:
            self._recorder = EpisodeRecorder(task_spec, run_count, env_count)

        self._tables: list[Array] = []  # views [runs, ...] of the robot's tables
        if self._learner and self._settings.policies != "none":
            tables = self._learner.tables
            model_slice = slice(self._index_in_group, None, self._get_group_size())
            self._tables = [
                tables[key][model_slice] for key in sorted(tables.keys() - {UPDATE_COUNT_TABLE})
            ]
        self._expertness = ExpertnessTracker(run_count)
        self._policy_messages: dict[int, TeammateMessage] = {}  # by sender, since the last mix
        self._step_count = 0

    def _get_group_size(self) -> int:
        """Return the number of robots that the learner has a model for in each run."""
        run_count, _ = self._shape
        return len(self._learner.tables[UPDATE_COUNT_TABLE]) // run_count

    def create_message(self, timestep: TimeStep, column: int) -> TeammateMessage:
        """Return this step's message. `column` is the robot's index in `timestep`."""
        self._step_count += 1
        sightings = EMPTY_ARRAY
        if self._sighting_codec:
            sightings = self._sighting_codec.encode_sighting(timestep.features[:, column])
        episodes = self._recorder.record_step(timestep, column) if self._recorder else ()
        if not self._tables:
            return TeammateMessage(sightings, episodes)

        self._expertness.add_step(
            rewards=timestep.reward[:, column].reshape(self._shape),
            has_transition=(timestep.step > 0).reshape(self._shape),
            has_ended=(timestep.terminated | timestep.truncated).reshape(self._shape),
        )
        if self._step_count % self._settings.every != 0:  # the steps between two mixes
            return TeammateMessage(sightings, episodes)
        policy = np.hstack([table.reshape(len(table), -1) for table in self._tables])
        expertness = self._expertness.compute_expertness(self._settings.expertness)
        message = TeammateMessage(sightings, episodes, policy, expertness)
        self._policy_messages[self._robot_index] = message
        return message

    def receive_messages(
        self, timestep: TimeStep, column: int, messages: Sequence[tuple[int, TeammateMessage]]
    ) -> None:
        """Merge sightings into `timestep.features`, replay episodes and mix policies.

        Args:
            timestep: The step that was passed to `create_message`.
            column: The robot's index in `timestep`.
            messages: Pairs of a sender's robot index and its message.
        """
        move_names = self._task_spec.move_names  # each robot's action names
        for sender_index, message in messages:
            if self._sighting_codec and message.sightings.size:
                self._sighting_codec.merge_sighting(timestep.features[:, column], message.sightings)
            if self._learner and move_names[sender_index] == move_names[self._robot_index]:
                for episode in message.episodes:
                    self._replay_episode(episode)
            if self._tables and message.policy.size:
                self._policy_messages[sender_index] = message
        if self._recorder and self._sighting_codec:
            # Record the observation as the robot acts on it, with the merged sightings.
            self._recorder.update_features(timestep, column)
        if self._robot_index in self._policy_messages:
            self._mix_policies()

    def warm_up(self, timestep: TimeStep) -> None:
        """Load the Numba kernels by processing a dummy message. This changes the learner."""
        message = self.create_message(timestep, column=0)
        if self._settings.episodes:
            row_size = self._task_spec.observation.size + EXTRA_COLUMN_COUNT
            rows = np.zeros((MIN_EPISODE_ROW_COUNT, row_size), np.float32)
            episode = SharedEpisode(run_index=0, rows=rows, terminated=True)
            message = message._replace(episodes=(episode,))
        self.receive_messages(timestep, column=0, messages=[(self._robot_index, message)])

    def _replay_episode(self, episode: SharedEpisode) -> None:
        """Learn from a teammate's episode, with this robot's reward shaping."""
        rows = episode.rows
        rewards, shaping_features = shape_episode(self._robot.shaping, rows[:, REWARD_COLUMN])
        # The last feature measures how long a robot has been idle. A message does not carry it.
        idleness = np.zeros_like(rewards)
        observations = np.column_stack([rows[:, :ACTION_COLUMN], shaping_features, idleness])
        guidance = rows[:, GUIDANCE_COLUMN]  # the task's undiscounted shaping reward
        if self._task_spec.uses_potential:  # `guidance` is then the change in a potential
            gamma = self._robot.learner.gamma
            guidance = discount_episode_guidance(guidance, gamma, episode.terminated)
        model_index = episode.run_index * self._get_group_size() + self._index_in_group
        actions = rows[:, ACTION_COLUMN].astype(np.int64)
        self._learner.learn_from_episode(
            model_index, observations, actions, rewards + guidance, episode.terminated
        )

    def _mix_policies(self) -> None:
        """Replace the tables by the weighted mean of all policies since the last mix."""
        sender_indices = sorted(self._policy_messages)
        messages = [self._policy_messages[index] for index in sender_indices]
        self._policy_messages = {}
        expertness = np.array([message.expertness for message in messages])
        receiver_index = sender_indices.index(self._robot_index)
        weights = compute_mixing_weights(self._settings, expertness, receiver_index)
        mixed_policy = np.zeros_like(messages[receiver_index].policy)
        for sender_weights, message in zip(weights, messages, strict=True):
            mixed_policy += sender_weights[:, None] * message.policy
        start = 0
        for table in self._tables:
            stop = start + table[0].size
            table[:] = mixed_policy[:, start:stop].reshape(table.shape)
            start = stop

    def validate_message(
        self,
        sender_index: int,
        *,
        sighting: ArrayLike,
        episode_rows: ArrayLike,
        terminated: bool,
        policy: ArrayLike,
        expertness: float,
    ) -> TeammateMessage:
        """Build a message for one environment from flat arrays that came over the network.

        An array is empty if the sender omitted that part.

        Args:
            sender_index: The sender's robot index.
            sighting: The encoded sighting, [sighting_size].
            episode_rows: `SharedEpisode.rows`, flattened.
            terminated: Whether that episode ended in a terminal state.
            policy: The sender's tables, flattened and concatenated.
            expertness: The sender's expertness, from which the weight of `policy` is computed.

        Raises:
            ValueError: A part has the wrong size, or contains an invalid value.
        """
        sighting, rows, policy = np.array(sighting), np.array(episode_rows), np.array(policy)
        if not all(np.isfinite(part).all() for part in (sighting, rows, policy, expertness)):
            raise ValueError("it holds numbers that are not finite")

        task_spec = self._task_spec
        row_size = task_spec.observation.size + EXTRA_COLUMN_COUNT
        max_row_count = task_spec.max_episode_steps + 1 if self._settings.episodes else 0
        _check_size("sighting", sighting, task_spec.sighting_size if self._sighting_codec else 0)
        if self._tables:
            _check_size("policy", policy, sum(table.size for table in self._tables))
        row_count = min(rows.size // row_size, max_row_count)
        _check_size("episode", rows, row_count * row_size)

        rows = rows.reshape(-1, row_size)
        action_count = len(task_spec.move_names[sender_index])
        if not np.isin(rows[:, ACTION_COLUMN], range(action_count)).all():
            raise ValueError(f"its episode has an action index outside 0 to {action_count - 1}")
        episode = SharedEpisode(run_index=0, rows=rows, terminated=terminated)
        episodes = (episode,) if len(rows) >= MIN_EPISODE_ROW_COUNT else ()
        return TeammateMessage(sighting[None], episodes, policy[None], np.array([expertness]))

    def state_dict(self) -> StateDict:
        return {
            "step_count": self._step_count,
            "expertness": self._expertness,
            "recorder": self._recorder,
        }

    def load_state_dict(self, state: StoredState) -> None:
        self._step_count = int(state["step_count"])
        super().load_state_dict(state)


def _check_size(name: str, values: Array, expected_size: int) -> None:
    """Raise a `ValueError` unless `values` is empty or has `expected_size` elements."""
    if values.size not in (0, expected_size):
        raise ValueError(f"its {name} has {values.size} numbers, not {expected_size}")
