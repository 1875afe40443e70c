"""An example of a learner plugin: Q-learning with one linear function for each action."""

import numpy as np

from marl.extend import (
    AgentTimeStep,
    Array,
    BatchPolicy,
    Learner,
    LearnerSettings,
    LearnerSpec,
    Metrics,
    Parameters,
    PolicySpec,
    StateDict,
    register,
)


class LinearSettings(LearnerSettings):
    learning_rate: float = 0.02
    epsilon: float = 0.2


class LinearPolicy(BatchPolicy):
    """Epsilon-greedy on Q = observation @ weights, with weights for each run and robot."""

    def __init__(self, spec: PolicySpec, epsilon: float) -> None:
        shape = (spec.run_count, spec.robot_count, spec.observation_size, spec.action_count)
        self.weights = np.zeros(shape)
        self.action_count = spec.action_count
        self.epsilon = epsilon

    def act(self, timestep: AgentTimeStep) -> Array:
        greedy_actions = (timestep.observations @ self.weights).argmax(-1)
        samples = timestep.uniform_samples
        random_actions = (samples[..., 1] * self.action_count).astype(np.int64)
        return np.where(samples[..., 0] < self.epsilon, random_actions, greedy_actions)

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        return {"weights": self.weights[run_index, robot_index].copy()}

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        self.weights[run_index, robot_index] = parameters["weights"]

    def state_dict(self) -> StateDict:
        return {"weights": self.weights}


class LinearQ(Learner):
    Settings = LinearSettings
    policy: LinearPolicy

    def __init__(self, settings: LinearSettings, spec: LearnerSpec) -> None:
        self.policy = LinearPolicy(spec, settings.epsilon)
        self.learning_rate = settings.learning_rate
        # Where each environment's current transition began, and whether there is one.
        self.previous_observations = np.zeros((*spec.shape, spec.observation_size))
        self.has_transition = np.zeros((spec.run_count, spec.env_count), bool)

    @classmethod
    def create_policy(cls, settings: LinearSettings, spec: PolicySpec) -> LinearPolicy:
        return LinearPolicy(spec, epsilon=0)

    def learn(self, timestep: AgentTimeStep) -> Metrics:
        """Update on the transitions from `previous_observations` to `timestep.observations`."""
        weights = self.policy.weights
        one_hot_actions = np.eye(self.policy.action_count)[timestep.executed_actions]
        values = (self.previous_observations @ weights * one_hot_actions).sum(-1)
        next_values = (timestep.observations @ weights).max(-1)
        # Arrays of [runs, envs] get a robot axis from `[:, None]`.
        discounts = np.where(timestep.terminated, 0, timestep.discounts)[:, None]
        is_valid = (self.has_transition & timestep.due)[:, None]
        td_errors = np.where(is_valid, timestep.rewards + discounts * next_values - values, 0)
        action_errors = td_errors[..., None] * one_hot_actions
        direction = self.previous_observations.swapaxes(2, 3) @ action_errors
        weights += self.learning_rate * direction / td_errors.shape[-1]

        due = timestep.due  # all true, unless `learner.action_repeat` is above 1
        np.copyto(self.previous_observations, timestep.observations, where=due[:, None, :, None])
        np.copyto(self.has_transition, ~(timestep.terminated | timestep.truncated), where=due)
        return {"td_error": np.abs(td_errors).mean(axis=(1, 2))}

    def on_discontinuity(self) -> None:
        self.has_transition[:] = False

    def state_dict(self) -> StateDict:
        """Return what `marl resume` must restore, besides the policy's state."""
        return {
            "previous_observations": self.previous_observations,
            "has_transition": self.has_transition,
        }


register("linear_q", LinearQ)
