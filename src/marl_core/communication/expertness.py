"""Weighted strategy sharing (Ahmadabadi and Asadpour, 2002): the weight of each robot's table."""

import numpy as np

from marl_core.settings.communication import CommunicationSettings
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict, Stateful

MIN_MARGIN_SUM = 1e-300  # avoids 0 / 0 if no robot is more expert than the receiver


class ExpertnessTracker(Stateful):
    """Sums one robot's unshaped rewards, steps and episodes in each run (one seed of a batch)."""

    def __init__(self, run_count: int) -> None:
        self._gains = np.zeros(run_count)
        self._losses = np.zeros(run_count)  # as positive numbers
        self._step_counts = np.zeros(run_count)
        self._episode_counts = np.zeros(run_count)
        self._previous_net_rewards = np.zeros(run_count)  # at the last `compute_expertness` call

    def add_step(self, rewards: Array, has_transition: Array, has_ended: Array) -> None:
        """Count one step. All arrays are [runs, envs], and `has_transition` is false at step 0."""
        self._gains += np.maximum(rewards, 0).sum(axis=1)
        self._losses += np.maximum(-rewards, 0).sum(axis=1)
        self._step_counts += has_transition.sum(axis=1)
        self._episode_counts += has_ended.sum(axis=1)

    def compute_expertness(self, measure: str) -> Array:
        """Return the expertness [runs] under a value of `communication.expertness`."""
        net_rewards = self._gains - self._losses
        expertness_by_measure: dict[str, Array] = {
            "normal": net_rewards,
            "absolute": self._gains + self._losses,
            "positive": self._gains.copy(),
            "negative": self._losses.copy(),
            "gradient": net_rewards - self._previous_net_rewards,
            "average_move": self._episode_counts / np.maximum(self._step_counts, 1),
        }
        self._previous_net_rewards[:] = net_rewards
        return expertness_by_measure[measure]

    def state_dict(self) -> StateDict:
        return {
            "gains": self._gains,
            "losses": self._losses,
            "step_counts": self._step_counts,
            "episode_counts": self._episode_counts,
            "previous_net_rewards": self._previous_net_rewards,
        }


def compute_mixing_weights(
    settings: CommunicationSettings, expertness: Array, receiver_index: int
) -> Array:
    """Return the weight of each robot's table in the receiver's new table.

    Args:
        settings: `policies` selects the rule.
        expertness: [robots, runs], the receiver included.
        receiver_index: The receiver's row in `expertness`.

    Returns:
        Weights [robots, runs] that sum to 1 over the robots.
    """
    if settings.policies == "experts":  # only from robots that are more expert than the receiver
        margins = np.maximum(expertness - expertness[receiver_index], 0)
        margin_sum = np.maximum(margins.sum(0), MIN_MARGIN_SUM)
        # `impressibility`, from 0 to 1, is the total weight of those robots.
        weights: Array = settings.impressibility * margins / margin_sum
        weights[receiver_index] = 1 - weights.sum(0)
        return weights
    if settings.policies == "weighted":
        minimum = expertness.min(0)
        scores = np.where(minimum > 0, expertness, expertness - minimum + 1)  # all positive
    else:
        scores = np.ones_like(expertness)
    return np.asarray(scores / scores.sum(0))
