"""Record one robot's episodes so that its teammates can learn from them.

A row is one step: the observation, and the executed action (`applied`), unshaped reward and
guidance that led to it. The guidance is the task's shaping reward, which may be the change in a
potential. A run is one seed's part of the batch. A gap is a break in the sequence of steps, and
`column` is the robot's index on the robot axis of a time step.
"""

import numpy as np

from marl_core.communication.messages import (
    ACTION_COLUMN,
    EXTRA_COLUMN_COUNT,
    REWARD_COLUMN,
    SharedEpisode,
)
from marl_core.env.specs import TaskSpec
from marl_core.env.timestep import TimeStep
from marl_core.utils.state import StateDict, Stateful


class EpisodeRecorder(Stateful):
    """Keeps the steps since the start of the episode, or the last gap, in each environment."""

    def __init__(self, task_spec: TaskSpec, run_count: int, env_count: int) -> None:
        batch_size = run_count * env_count
        row_size = task_spec.observation.size + EXTRA_COLUMN_COUNT
        self._env_count = env_count
        self._batch_indices = np.arange(batch_size)
        self._rows = np.zeros((batch_size, task_spec.max_episode_steps + 1, row_size), np.float32)
        self._first_steps = np.zeros(batch_size, np.int64)
        self._next_steps = np.zeros(batch_size, np.int64)

    def record_step(self, timestep: TimeStep, column: int) -> tuple[SharedEpisode, ...]:
        """Store the robot in `column`, and return the episodes that end with a positive reward."""
        starts_sequence = timestep.step != self._next_steps  # a new episode, or a step after a gap
        np.copyto(self._first_steps, timestep.step, where=starts_sequence)
        self._next_steps[:] = timestep.step + 1
        # The first row holds the potential, so that the receiver can recover it after a gap too.
        is_first = timestep.step == self._first_steps
        guidance = np.where(is_first, timestep.potential[:, column], timestep.guidance[:, column])
        self._rows[self._batch_indices, timestep.step] = np.column_stack(
            [
                timestep.features[:, column],
                timestep.applied[:, column],
                timestep.reward[:, column],
                guidance,
            ]
        )

        episodes = []
        has_ended = timestep.terminated | timestep.truncated
        for batch_index in has_ended.nonzero()[0].tolist():
            start, stop = self._first_steps[batch_index], self._next_steps[batch_index]
            rows = self._rows[batch_index, start:stop]
            if (rows[1:, REWARD_COLUMN] > 0).any():
                terminated = timestep.terminated.item(batch_index)
                run_index = batch_index // self._env_count
                episodes.append(SharedEpisode(run_index, rows.copy(), terminated))
        return tuple(episodes)

    def update_features(self, timestep: TimeStep, column: int) -> None:
        """Store the current step's features again, after teammates' detections were merged in."""
        features = timestep.features[:, column]
        self._rows[self._batch_indices, timestep.step, :ACTION_COLUMN] = features

    def state_dict(self) -> StateDict:
        return {
            "rows": self._rows,
            "first_steps": self._first_steps,
            "next_steps": self._next_steps,
        }
