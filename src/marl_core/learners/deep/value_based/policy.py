"""The policy of the deep Q-learners."""

import numpy as np

from marl_core.learners.deep.mlp_policy import MlpPolicy
from marl_core.learners.deep.schedule import TrainingSchedule
from marl_core.learners.deep.value_based.settings import QNetworkSettings
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array

ADVANTAGE_COLUMNS = slice(1, None)  # of the network's outputs; column 0 is the state value


class EpsilonGreedyPolicy(MlpPolicy):
    """Acts on a dueling network, whose outputs are the state value V and the advantages A.

    Args:
        settings: The learner's settings.
        spec: The batch of robots.
        schedule: The progress of training. Without one, the policy is greedy.

    Attributes:
        dueling_matrix: Multiplying the outputs by it gives Q = V + A - mean(A).
    """

    def __init__(
        self, settings: QNetworkSettings, spec: PolicySpec, schedule: TrainingSchedule | None = None
    ) -> None:
        super().__init__(settings, spec, output_size=1 + spec.action_count)
        self._settings = settings
        self._schedule = schedule
        centering = np.eye(spec.action_count) - 1 / spec.action_count
        self.dueling_matrix = np.vstack([np.ones(spec.action_count), centering], dtype=np.float32)

    @property
    def epsilon(self) -> float:
        """The current probability of a random action."""
        if self._schedule is None:
            return 0.0
        decayed = 1 - self._schedule.progress / self._settings.exploration_fraction
        return max(self._settings.epsilon, decayed)

    def compute_q_values(self, timestep: AgentTimeStep) -> Array:
        """Return the action values [runs, robots, envs, actions], with one run for each seed."""
        return np.asarray(self.compute_outputs(timestep) @ self.dueling_matrix)

    def act(self, timestep: AgentTimeStep) -> Array:
        greedy_actions: Array = self.compute_outputs(timestep)[..., ADVANTAGE_COLUMNS].argmax(-1)
        if self._schedule is None:
            return greedy_actions
        # The timestep brings two random numbers in [0, 1) for each robot in each environment.
        exploration_samples = timestep.uniform_samples[..., 0]
        action_samples = timestep.uniform_samples[..., 1]
        random_actions = (action_samples * self.spec.action_count).astype(np.int64)
        return np.where(exploration_samples < self.epsilon, random_actions, greedy_actions)
