"""The policies that have no parameters.

`timestep.rewards` provides the shape [seeds, robots, envs] of the actions. `uniform_samples` has
two random numbers in [0, 1) for each of them.
"""

import numpy as np

from marl_core.env.specs import ActionSpec
from marl_core.learners.policy import BatchPolicy
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array


class ScriptedPolicy(BatchPolicy):
    """Selects the behaviours of the task's script, from the task's features alone.

    A behaviour is a controller that the task provides, such as driving to the nearest food.
    """

    def __init__(self, spec: PolicySpec) -> None:
        task_spec = spec.get_task_spec()
        self._controller = task_spec.controller
        self._role = task_spec.get_role(spec.robot_indices[0])
        self._feature_count = task_spec.observation.size

    def act(self, timestep: AgentTimeStep) -> Array:
        rows = timestep.observations.reshape(timestep.rewards.size, -1)
        task_features = np.ascontiguousarray(rows[:, : self._feature_count])
        return self._controller.script(self._role, task_features).reshape(timestep.rewards.shape)


class RandomPolicy(BatchPolicy):
    """Samples a uniformly random action at every step."""

    def __init__(self, action_spec: ActionSpec) -> None:
        self._is_continuous = action_spec.is_continuous
        self._action_count = action_spec.size

    def act(self, timestep: AgentTimeStep) -> Array:
        if self._is_continuous:
            return np.asarray(2 * timestep.uniform_samples - 1)
        actions: Array = (timestep.uniform_samples[..., 0] * self._action_count).astype(np.int64)
        return actions


class IdlePolicy(BatchPolicy):
    """Always selects action 0, which stops a robot."""

    def act(self, timestep: AgentTimeStep) -> Array:
        return np.zeros(timestep.rewards.shape, np.int64)
