"""Fuzzy-game equilibrium selection (Wu and Soo, 1999).

Implemented from the description in Yang and Gu's survey; not checked against the paper.

With a tolerance w, payoff u is at least as good as v to the degree clip(1/2 + (u - v) / 2w, 0, 1).
A joint action is an equilibrium to the minimum of that degree over all players and their
deviations. The highest degree is selected. Ties go to the highest total payoff, and then to the
lowest index, so that all robots agree.

A *query* names a state to evaluate. `model_index` selects one robot's tables in one run (one seed's
training).
"""

import numpy as np

from marl_core.learners.tabular.decisions import ActionLookup
from marl_core.learners.tabular.joint_action.tables import (
    StageGameTables,
    StageSolver,
    get_stage_game_tables,
    split_joint_action,
)
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch


def create_fuzzy_solver(policy: TablePolicy, tolerance: float) -> StageSolver:
    """Return a solver that selects a pure joint action for the state tables of `policy`."""
    tables = get_stage_game_tables(policy.store)
    # Whether the policy table is over joint actions, and not over the robot's own actions.
    is_joint_policy = policy.coalition_mask is not None
    solve = cache_numba_dispatch(_select_equilibria)
    return lambda queries: solve(queries, tables, policy.action_lookup, tolerance, is_joint_policy)


@no_alloc_kernel
def compute_equilibrium_degree(
    payoffs: Array, action_counts: Array, strides: Array, joint_action: int, tolerance: float
) -> float:
    """Return the degree, in [0, 1], to which `joint_action` is an equilibrium.

    Args:
        payoffs: [players, joint actions], or [1, joint actions] if all have the same payoff.
        action_counts: [players].
        strides: [players + 1]. The number of joint actions, then each player's stride in the index.
        joint_action: The index of the joint action.
        tolerance: The difference in payoff at which a preference is certain.
    """
    degree = 1.0
    for player_index, action_count in enumerate(action_counts):
        player_payoffs = payoffs[player_index % len(payoffs)]
        stride = strides[player_index + 1]
        action = joint_action // stride % action_count
        for deviation in range(action_count):
            if deviation != action:
                deviation_payoff = player_payoffs[joint_action + (deviation - action) * stride]
                margin = player_payoffs[joint_action] - deviation_payoff
                degree = min(degree, 0.5 + margin / (2 * tolerance))
    return max(degree, 0.0)


@no_alloc_kernel
def _select_equilibria(
    queries: Array,
    tables: StageGameTables,
    action_lookup: ActionLookup,
    tolerance: float,
    is_joint_policy: bool,
) -> None:
    """Write the state values and the deterministic policy of each query's best joint action."""
    for query in queries:
        payoffs = tables.q_values[query.model_index, query.state]
        # `legal_row` is the row of `action_lookup` that describes this state's legal actions.
        action_counts = action_lookup.counts[query.legal_row]
        strides = action_lookup.strides[query.legal_row]
        best_joint_action = 0
        best_score = (-1.0, -np.inf)
        for joint_action in range(query.joint_action_count):
            degree = compute_equilibrium_degree(
                payoffs, action_counts, strides, joint_action, tolerance
            )
            total_payoff = 0.0
            for player_index in range(len(payoffs)):
                total_payoff += payoffs[player_index, joint_action]
            if (degree, total_payoff) > best_score:
                best_joint_action = joint_action
                best_score = (degree, total_payoff)
        state_values = tables.state_values[query.model_index, query.state]
        for player_index in range(len(payoffs)):
            state_values[player_index] = payoffs[player_index, best_joint_action]
        selected_entry = (
            best_joint_action
            if is_joint_policy
            else split_joint_action(query, best_joint_action)[0]  # the robot's own action
        )
        for entry in range(tables.policy.shape[2]):
            tables.policy[query.model_index, query.state, entry] = entry == selected_entry
