"""Restrict a policy to its turns, in a game in which the players move one after another."""

import numpy as np

from marl_core.env.turn_schedule import TurnSchedule
from marl_core.learners.policy import BatchPolicy
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.learners.wrappers.base import PolicyWrapper
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict


class TurnBasedPolicy(PolicyWrapper):
    """Presents each of the robots' moves as one transition, which includes the others' moves.

    The discount is gamma for each move of the robots. All environments must be at the same step.
    """

    def __init__(
        self, wrapped_policy: BatchPolicy, spec: PolicySpec, gamma: float, turn: TurnSchedule
    ) -> None:
        super().__init__(wrapped_policy)
        self._turn = turn
        self._gamma = gamma
        self._reward_sums = np.zeros(spec.shape, np.float32)  # since the robots' last move
        self._executed_actions = np.zeros(spec.shape, np.int64)  # in that move
        self._ignored_actions = np.zeros(spec.shape, np.int64)  # returned outside their turn

    def act(self, timestep: AgentTimeStep) -> Array:
        step = timestep.step.item(0)
        self._reward_sums += timestep.rewards
        if step > 0 and self._turn.is_active(step - 1):
            self._executed_actions[:] = timestep.executed_actions
        if not (self._turn.is_active(step) or timestep.truncated.item(0)):
            # `rewards` includes the shaping term gamma * potential(s') - potential(s). This step is
            # not discounted, so its potential must not be either.
            if step > 0:
                self._reward_sums += (1 - self._gamma) * timestep.potential
            return self._ignored_actions
        # The learner learns from this time step, and skips the steps that do not set it.
        self.learner_timestep = timestep._replace(
            rewards=self._reward_sums.copy(), executed_actions=self._executed_actions
        )
        self._reward_sums.fill(0)
        return self.wrapped_policy.act(self.learner_timestep)

    def state_dict(self) -> StateDict:
        turn = {"reward_sums": self._reward_sums, "executed_actions": self._executed_actions}
        return super().state_dict() | {"turn": turn}
