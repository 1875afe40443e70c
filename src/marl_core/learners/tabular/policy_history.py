"""A record of how the action probabilities change while a one-state game is learned.

A *model* is one robot's tables in one run (one seed's training in a batch).
"""

import numpy as np

from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict, Stateful, StoredState

MAX_SAMPLE_COUNT = 512


class PolicyHistory(Stateful):
    """Samples of each model's action probabilities, at a constant interval of updates.

    At `MAX_SAMPLE_COUNT` samples, it drops every second one and doubles the interval.
    """

    def __init__(self, model_count: int, action_count: int) -> None:
        self._samples = np.zeros((MAX_SAMPLE_COUNT, model_count, 1 + action_count), np.float32)
        self._sample_count = 0
        self._interval = 1
        self._update_index = -1

    def count_update(self) -> bool:
        """Count one update, and return whether a sample is due."""
        self._update_index += 1
        return self._update_index % self._interval == 0

    def add_sample(self, transition_counts: Array, probabilities: Array) -> None:
        """Store `transition_counts` [models] and `probabilities` [models, actions].

        `transition_counts` is the total number of transitions that each model has received.
        """
        self._samples[self._sample_count] = np.column_stack([transition_counts, probabilities])
        self._sample_count += 1
        if self._sample_count == MAX_SAMPLE_COUNT:
            self._sample_count = MAX_SAMPLE_COUNT // 2
            self._interval *= 2
            self._samples[: self._sample_count] = self._samples[::2].copy()

    def get_samples(self, model_index: int) -> Array:
        """Return [samples, 1 + actions]: the transition count, and each action's probability."""
        return self._samples[: self._sample_count, model_index].copy()

    def state_dict(self) -> StateDict:
        return {
            "samples": self._samples,
            "sample_count": self._sample_count,
            "interval": self._interval,
            "update_index": self._update_index,
        }

    def load_state_dict(self, state: StoredState) -> None:
        self._sample_count = int(state["sample_count"])
        self._interval = int(state["interval"])
        self._update_index = int(state["update_index"])
        super().load_state_dict(state)
