"""The policies of PPO: a softmax over discrete actions, or a Gaussian around continuous ones.

A *run* is one seed's training. `due` [runs, envs] is true where an environment takes a new action,
and does not repeat the last one. `uniform_samples` [runs, robots, envs, 2] are random numbers in
[0, 1). A continuous action is a linear and an angular velocity, each scaled to [-1, 1].
"""

import math

import numpy as np

from marl_core.learners.deep.mlp_policy import MlpPolicy
from marl_core.learners.deep.rollout_buffer import ACTION_COLUMNS, ActionSamples
from marl_core.learners.deep.settings import DeepSettings
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array, kernel
from marl_core.utils.state import StateDict, StoredState


class DeterministicPolicy(MlpPolicy):
    """Selects the most probable action."""

    def __init__(self, settings: DeepSettings, spec: PolicySpec) -> None:
        super().__init__(settings, spec, output_size=spec.action_count)
        self._is_continuous = settings.actions == "continuous"

    def act(self, timestep: AgentTimeStep) -> Array:
        outputs = self.compute_outputs(timestep)
        if self._is_continuous:
            # Single precision removes the last bits, which depend on the batch size.
            return np.asarray(outputs.clip(-1, 1), np.float32)
        return np.asarray(outputs.argmax(-1))


class StochasticPolicy(MlpPolicy):
    """Samples actions, and keeps them with their log probabilities for the learner.

    Attributes:
        action_std: The standard deviation of continuous actions, which the learner schedules.
        samples: The result of the last `act` call.
    """

    def __init__(self, settings: DeepSettings, spec: PolicySpec, action_std: float) -> None:
        super().__init__(settings, spec, output_size=spec.action_count)
        self.is_continuous = settings.actions == "continuous"
        self.action_std = action_std
        self.samples = ActionSamples(
            actions=np.zeros((*spec.shape, ACTION_COLUMNS), np.float32),
            log_probs=np.zeros(spec.shape, np.float32),
        )

    def act(self, timestep: AgentTimeStep) -> Array:
        outputs = self.compute_outputs(timestep)
        uniform_samples, due = timestep.uniform_samples, timestep.due
        if self.is_continuous:
            _sample_gaussian(outputs, self.action_std, uniform_samples, due, self.samples)
            return np.asarray(self.samples.actions.clip(-1, 1))
        _sample_softmax(outputs, uniform_samples, due, self.samples)
        return self.samples.actions[..., 0].astype(np.int64)

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"action_std": self.action_std}

    def load_state_dict(self, state: StoredState) -> None:
        self.action_std = float(state["action_std"])
        super().load_state_dict(state)


@kernel
def _sample_gaussian(
    means: Array, std: float, uniform_samples: Array, due: Array, samples: ActionSamples
) -> None:
    """Write a Gaussian sample around `means` [runs, robots, envs, 2] to `samples` where `due`.

    It uses the Box-Muller transform. The log probabilities omit the normalization constant.
    """
    for run_index, robot_index, env_index in np.ndindex(samples.log_probs.shape):
        if not due[run_index, env_index]:
            continue
        index = (run_index, robot_index, env_index)
        radius = math.sqrt(-2 * math.log(1 - uniform_samples[index][0]))
        angle = 2 * math.pi * uniform_samples[index][1]
        samples.actions[index][0] = means[index][0] + std * radius * math.cos(angle)
        samples.actions[index][1] = means[index][1] + std * radius * math.sin(angle)
        samples.log_probs[index] = -0.5 * radius * radius


@kernel
def _sample_softmax(
    logits: Array, uniform_samples: Array, due: Array, samples: ActionSamples
) -> None:
    """Write a sample from `logits` [runs, robots, envs, actions] to `samples` where `due`."""
    action_count = logits.shape[3]
    weights = np.empty(action_count)
    for run_index, robot_index, env_index in np.ndindex(samples.log_probs.shape):
        if not due[run_index, env_index]:
            continue
        index = (run_index, robot_index, env_index)
        robot_logits = logits[index]
        max_logit = robot_logits.max()
        total_weight = 0.0
        for action in range(action_count):
            weights[action] = math.exp(robot_logits[action] - max_logit)
            total_weight += weights[action]

        action = 0
        remaining_weight = uniform_samples[run_index, robot_index, env_index, 0] * total_weight
        while action < action_count - 1 and remaining_weight >= weights[action]:
            remaining_weight -= weights[action]
            action += 1
        samples.actions[run_index, robot_index, env_index, 0] = action
        samples.log_probs[index] = robot_logits[action] - max_logit - math.log(total_weight)
