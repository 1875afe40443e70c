"""Friend-Q and Team-Q (Littman, 2001).

V(s) = max_a Q(s, a), over joint actions a

A *query* names a state to evaluate. `model_index` selects one robot's tables in one run (one seed's
training). They hold only that robot's values, at index `SINGLE_PLAYER` of the player axis.

The *stage game* of a state s is the matrix game Q(s). `FuzzySelectionSettings` adds the option to
replace the solvers below with fuzzy equilibrium selection.
"""

from dataclasses import replace
from typing import Any

from marl_core.learners.tabular.exploration import get_max_value
from marl_core.learners.tabular.joint_action.base import FuzzySelectionSettings, StageGameLearner
from marl_core.learners.tabular.joint_action.tables import (
    SINGLE_PLAYER,
    StageGameTables,
    StageSolver,
    get_stage_game_tables,
    split_joint_action,
)
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch


class FriendQ(StageGameLearner):
    """Takes its component of any optimal joint action, so two such robots can miscoordinate."""

    Settings = FuzzySelectionSettings

    @classmethod
    def create_stage_solver(cls, settings: Any, policy: TablePolicy) -> StageSolver:
        tables = get_stage_game_tables(policy.store)
        solve = cache_numba_dispatch(_compute_optimistic_values)
        return lambda queries: solve(queries, tables)


class TeamQ(StageGameLearner):
    """Takes its component of the first optimal joint action, on which a team agrees."""

    Settings = FuzzySelectionSettings
    # The policy table holds probabilities, here 0 or 1, and not action values.
    tabular_traits = replace(StageGameLearner.tabular_traits, is_stochastic=True)

    @classmethod
    def create_stage_solver(cls, settings: Any, policy: TablePolicy) -> StageSolver:
        tables = get_stage_game_tables(policy.store)
        solve = cache_numba_dispatch(_select_first_optimum)
        return lambda queries: solve(queries, tables)


@no_alloc_kernel
def _compute_optimistic_values(queries: Array, tables: StageGameTables) -> None:
    """Value each action by its maximum over the other players' actions."""
    for query in queries:
        payoffs = tables.q_values[query.model_index, query.state, SINGLE_PLAYER]
        action_values = tables.policy[query.model_index, query.state]
        for joint_action in range(query.joint_action_count):
            action, others_action = split_joint_action(query, joint_action)
            if others_action == 0 or payoffs[joint_action] > action_values[action]:
                action_values[action] = payoffs[joint_action]
        state_value = get_max_value(action_values, query.action_count)
        tables.state_values[query.model_index, query.state, SINGLE_PLAYER] = state_value


@no_alloc_kernel
def _select_first_optimum(queries: Array, tables: StageGameTables) -> None:
    """Give probability 1 to the robot's component of the first joint action of maximum value."""
    for query in queries:
        payoffs = tables.q_values[query.model_index, query.state, SINGLE_PLAYER]
        best_joint_action = 0
        for joint_action in range(query.joint_action_count):
            if payoffs[joint_action] > payoffs[best_joint_action]:
                best_joint_action = joint_action
        state_value = payoffs[best_joint_action]
        tables.state_values[query.model_index, query.state, SINGLE_PLAYER] = state_value
        optimal_action, _ = split_joint_action(query, best_joint_action)
        for action in range(query.action_count):
            tables.policy[query.model_index, query.state, action] = action == optimal_action
