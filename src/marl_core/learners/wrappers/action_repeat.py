"""Repeat each action for several steps, for any policy.

One step of 0.1 s has little effect, so the difference between two actions is small next to the
noise in the return. Longer actions explore better, and need fewer updates.
"""

import numpy as np

from marl_core.learners.policy import BatchPolicy
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.learners.wrappers.base import PolicyWrapper
from marl_core.learners.wrappers.semi_markov import REPEATING, SemiMarkovTracker
from marl_core.settings.learner import JOINT_ACTIONS_AND_REWARDS, LearnerSettings
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict


class ActionRepeatPolicy(PolicyWrapper):
    """Takes new actions only in the environments that a `SemiMarkovTracker` finds due.

    An environment is due at every multiple of `settings.action_repeat` in its episode, at the
    episode's last step, and after a gap (lost observations). The learner receives every step, with
    that `due` mask, and with the reward and the discount of each transition that ends there.
    """

    def __init__(
        self, wrapped_policy: BatchPolicy, spec: PolicySpec, settings: LearnerSettings
    ) -> None:
        super().__init__(wrapped_policy)
        joint_reward_count = 0
        if spec.is_training and settings.required_joint_fields == JOINT_ACTIONS_AND_REWARDS:
            joint_reward_count = spec.get_task_spec().robot_count
        self._tracker = SemiMarkovTracker(
            spec.shape,
            settings.action_repeat,
            settings.gamma,
            joint_reward_count=joint_reward_count,
        )
        # The robots of a run (one seed in the batch) decide together, so the first stands for all.
        self._first_robot_status = self._tracker.statuses[:: spec.robot_count]
        self._discounts = self._tracker.discounts[:: spec.robot_count]
        self._due = np.ones((spec.run_count, spec.env_count), bool)

        self._actions: Array = np.zeros(spec.shape, np.int64)
        self._action_mask = self._due[:, None, :]  # a view that broadcasts to `_actions`
        if settings.actions == "continuous":
            self._actions = np.zeros((*spec.shape, spec.action_count), np.float32)
            self._action_mask = self._due[:, None, :, None]

    def act(self, timestep: AgentTimeStep) -> Array:
        """Return new actions where an environment is due, and the previous ones elsewhere."""
        accumulated = self._tracker.advance(timestep)
        np.not_equal(self._first_robot_status, REPEATING, out=self._due)
        self.learner_timestep = accumulated._replace(due=self._due, discounts=self._discounts)
        if self._due.any():
            new_actions = self.wrapped_policy.act(self.learner_timestep)
            np.copyto(self._actions, new_actions, where=self._action_mask)
        return self._actions

    def on_discontinuity(self) -> None:
        """Mark a gap, so that every environment is due at the next step."""
        super().on_discontinuity()
        self._tracker.on_discontinuity()

    def state_dict(self) -> StateDict:
        action_repeat = {"actions": self._actions, "tracker": self._tracker}
        return super().state_dict() | {"action_repeat": action_repeat}
