"""EXORL (Suematsu and Hayashi, 2002), for two players.

Implemented from the description in Yang and Gu's survey; not checked against the paper.

It learns both players' joint action values by SARSA, and a moving average p of the opponent's
policy. Its policy maximises its value against p, minus `exorl_sigma` times the opponent's gain from
deviating from p. So it best-responds to a fixed opponent, and approaches an equilibrium with one
that adapts.

A *model* is one robot's tables in one run (one seed's training).
"""

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.learners.spec import IncompatibleLearnerError, LearnerSpec, PolicySpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.joint_action.base import JointActionSettings
from marl_core.learners.tabular.joint_action.tables import split_joint_action
from marl_core.learners.tabular.policy import build_uniform_rows
from marl_core.learners.tabular.table_spec import (
    POLICY_TABLE,
    Q_TABLE,
    Shapes,
    TableDimensions,
    TableSpec,
    TabularTraits,
)
from marl_core.learners.tabular.transitions import TRANSITION_DTYPE
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.learner import JOINT_ACTIONS_AND_REWARDS
from marl_core.utils.dependencies import SOLVERS
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict

OPPONENT_POLICY_TABLE = "beliefs"
PLAYER_COUNT = 2


class ExorlSettings(JointActionSettings):
    """The settings of `exorl`."""

    # What the algorithm must observe of the other robot.
    required_joint_fields: ClassVar[tuple[str, ...]] = JOINT_ACTIONS_AND_REWARDS

    tracking: float = Field(0.002, gt=0, le=1)
    """The weight of the latest action in the estimate of the opponent's policy. It is the paper's
    beta."""
    exorl_sigma: float = Field(0.2, ge=0, le=100)
    """The weight of the opponent's gain from deviating. A weight of 0 gives a plain best
    response."""


class ExorlState(NamedTuple):
    """The tables, and the transitions whose SARSA update waits for the next joint action.

    Attributes:
        q_values: [models, states, 2, joint actions].
        opponent_policies: [models, states, actions].
        pending_transitions: [models, envs]. A learning rate of 0 means that none is pending.
        pending_rewards: [models, envs, 2]. Both players' rewards in those transitions.
    """

    q_values: Array
    opponent_policies: Array
    pending_transitions: Array
    pending_rewards: Array


class Exorl(TabularLearner):
    """Extended optimal response learning."""

    Settings = ExorlSettings
    capabilities = replace(
        TabularLearner.capabilities, training_libraries=SOLVERS, is_checked_against_paper=False
    )
    tabular_traits = TabularTraits(is_stochastic=True)
    settings: ExorlSettings

    def __init__(self, settings: ExorlSettings, spec: LearnerSpec) -> None:
        from marl_core.learners.tabular.joint_action import stage_games

        super().__init__(settings, spec)
        shape = self.policy.decisions.states.shape  # [models, envs]
        self._state = ExorlState(
            q_values=self.tables[Q_TABLE],
            opponent_policies=self.tables[OPPONENT_POLICY_TABLE],
            pending_transitions=np.zeros(shape, TRANSITION_DTYPE),
            pending_rewards=np.zeros((*shape, PLAYER_COUNT)),
        )
        self._state.q_values[:] = settings.initial
        opponent_indices = 1 - self.policy.player_indices
        opponent_action_counts = self.policy.action_lookup.counts.T[opponent_indices]
        self._state.opponent_policies[:] = build_uniform_rows(
            opponent_action_counts, self._state.opponent_policies.shape
        )
        self._updated_transitions = np.zeros(self._state.pending_transitions.size, TRANSITION_DTYPE)
        self._update_values = cache_numba_dispatch(_update_values)
        self._solve_exorl = stage_games.solve_exorl
        self._update_policy(self._updated_transitions[:0])  # compile before any step has a deadline

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape of one state's entry in each table, besides the policy table."""
        return {
            Q_TABLE: (PLAYER_COUNT, dimensions.joint_action_count),
            OPPONENT_POLICY_TABLE: (dimensions.max_action_count,),
        }

    @classmethod
    def check_algorithm(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> None:
        player_count = table_spec.dimensions.player_count
        if player_count != PLAYER_COUNT:
            raise IncompatibleLearnerError(f"it needs exactly two players, not {player_count}")

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> None:
        """Complete the pending SARSA updates, and solve for the policy in the updated states."""
        count = self._update_values(
            transitions,
            timestep.joint_rewards,
            self._state,
            self.settings.tracking,
            self._updated_transitions,
        )
        self._update_policy(self._updated_transitions[:count])

    def _update_policy(self, transitions: Array) -> None:
        self._solve_exorl(
            transitions,
            self._state.q_values,
            self._state.opponent_policies,
            self.settings.exorl_sigma,
            self.tables[POLICY_TABLE],
        )

    def on_discontinuity(self) -> None:
        """Discard the pending updates: steps were lost, and with them the next joint action."""
        super().on_discontinuity()
        self._state.pending_transitions["learning_rate"] = 0

    def state_dict(self) -> StateDict:
        return super().state_dict() | {
            "pending_transitions": self._state.pending_transitions.view(np.uint8),
            "pending_rewards": self._state.pending_rewards,
        }


@no_alloc_kernel
def _update_values(
    transitions: Array, joint_rewards: Array, state: ExorlState, tracking: float, out: Array
) -> int:
    """Complete the pending updates. Copy their transitions to `out`, and return the count."""
    count = 0
    for transition in transitions:
        model_index = transition.model_index
        env_index = transition.env_index
        opponent_policy = state.opponent_policies[model_index, transition.state]
        _, opponent_action = split_joint_action(transition, transition.joint_action)
        opponent_action_count = transition.joint_action_count // transition.action_count
        for action in range(opponent_action_count):
            is_played = action == opponent_action
            opponent_policy[action] += tracking * (is_played - opponent_policy[action])

        pending = state.pending_transitions[model_index, env_index]
        rewards = state.pending_rewards[model_index, env_index]
        # The target needs the joint action in `pending.next_state`, unless its discount is 0.
        has_target = pending.next_state == transition.state or pending.discount == 0
        if pending.learning_rate and has_target:
            q_values = state.q_values[model_index]
            for player_index in range(PLAYER_COUNT):
                next_value = q_values[transition.state, player_index, transition.joint_action]
                target = rewards[player_index] + pending.discount * next_value
                entry = (pending.state, player_index, pending.joint_action)
                q_values[entry] += pending.learning_rate * (target - q_values[entry])
            out[count] = pending
            count += 1
        state.pending_transitions[model_index, env_index] = transition
        for player_index in range(PLAYER_COUNT):
            rewards[player_index] = joint_rewards[transition.run_index, env_index, player_index]
    return count
