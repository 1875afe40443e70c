"""Nash equilibria of games with any number of players.

`payoffs` is [players, joint actions]. In a joint action's index, the last player varies fastest.

With three or more players an equilibrium can be irrational, so there is no exact method. If there
is no pure equilibrium, the complementarity conditions are solved by least squares, from a fixed
sequence of starting points.
"""

import numba
import numpy as np
from scipy.optimize import least_squares

from marl_core.errors import MarlError
from marl_core.solvers.bimatrix import solve_bimatrix_nash
from marl_core.solvers.verification import (
    TOLERANCE,
    copy_into,
    get_action_stride,
    normalize_weights,
    scale_to_unit_range,
    sums_to_one,
)
from marl_core.utils.jit import Array, kernel, non_inlined_kernel

MAX_SEARCH_STARTS = 1000
MAX_EVALUATIONS_PER_VARIABLE = 40
SEARCH_SEED = 0  # fixed, so that the solver is deterministic
START_CONCENTRATION = 0.5  # of the Dirichlet distribution from which starting points are sampled


@non_inlined_kernel
def solve_nash(
    payoffs: Array, action_counts: Array, selection: int, player_index: int, strategies: Array
) -> None:
    """Find a Nash equilibrium in place.

    Args:
        payoffs: [players, joint actions].
        action_counts: [players].
        selection: Which equilibrium to take, as for `solve_bimatrix_nash`. Only for two players.
        player_index: The player whose value `SELECT_BEST` maximizes. Only for two players.
        strategies: The warm start and the result, [players, max action count].
    """
    if len(action_counts) == 2:
        row_count = action_counts[0]
        column_count = action_counts[1]
        solve_bimatrix_nash(
            payoffs[0].reshape(row_count, column_count),
            payoffs[1].reshape(row_count, column_count),
            selection,
            player_index,
            strategies[0, :row_count],
            strategies[1, :column_count],
        )
        return
    if _is_equilibrium(payoffs, action_counts, strategies):
        return
    if not _find_pure_equilibrium(payoffs, action_counts, strategies):
        _call_mixed_search(payoffs, action_counts, strategies)


@kernel
def compute_joint_probability(
    joint_action: int, action_counts: Array, strategies: Array, excluded_player_index: int
) -> float:
    """Return the probability that the players, except one, play their parts of `joint_action`.

    An `excluded_player_index` of -1 excludes no player.
    """
    probability = 1.0
    remainder = joint_action
    for player_index in range(len(action_counts) - 1, -1, -1):
        remainder, action = divmod(remainder, action_counts[player_index])
        if player_index != excluded_player_index:
            probability *= strategies[player_index, action]
    return probability


@kernel
def _compute_action_regrets(payoffs: Array, action_counts: Array, strategies: Array) -> Array:
    """Return each action's scaled shortfall from the player's best one, [players, actions]."""
    regrets = np.zeros(strategies.shape)
    for player_index in range(len(action_counts)):
        action_count = action_counts[player_index]
        scaled_payoffs = scale_to_unit_range(payoffs[player_index])
        stride = get_action_stride(action_counts, player_index)
        action_values = np.zeros(action_count)
        for joint_action in range(len(scaled_payoffs)):
            probability = compute_joint_probability(
                joint_action, action_counts, strategies, player_index
            )
            action = joint_action // stride % action_count
            action_values[action] += probability * scaled_payoffs[joint_action]
        copy_into(regrets[player_index], action_values.max() - action_values)
    return regrets


@kernel
def _is_equilibrium(payoffs: Array, action_counts: Array, strategies: Array) -> bool:
    action_regrets = _compute_action_regrets(payoffs, action_counts, strategies)
    player_regrets = (action_regrets * strategies).sum(1)
    is_normalized = sums_to_one(strategies.sum(1) / len(action_counts))
    return is_normalized and bool(player_regrets.max() <= TOLERANCE)


@kernel
def _find_pure_equilibrium(payoffs: Array, action_counts: Array, strategies: Array) -> bool:
    """Write the first pure equilibrium into `strategies`, and return whether there is one."""
    for joint_action in range(payoffs.shape[1]):
        is_equilibrium = True
        strategies[:] = 0
        for player_index in range(len(action_counts)):
            stride = get_action_stride(action_counts, player_index)
            action = joint_action // stride % action_counts[player_index]
            strategies[player_index, action] = 1
            for alternative_action in range(action_counts[player_index]):
                deviation = joint_action + (alternative_action - action) * stride
                if payoffs[player_index, deviation] > payoffs[player_index, joint_action]:
                    is_equilibrium = False
        if is_equilibrium:
            return True
    return False


@non_inlined_kernel
def _call_mixed_search(payoffs: Array, action_counts: Array, strategies: Array) -> None:
    """Call the Python function `_search_mixed_equilibrium` from compiled code."""
    with numba.objmode():
        _search_mixed_equilibrium(payoffs, action_counts, strategies)


def _search_mixed_equilibrium(payoffs: Array, action_counts: Array, strategies: Array) -> None:
    """Write a mixed equilibrium into `strategies`, or raise MarlError if no search finds one."""
    action_mask = np.arange(strategies.shape[1]) < action_counts[:, None]
    candidate = np.zeros(strategies.shape)
    generator = np.random.default_rng(SEARCH_SEED)

    def compute_residuals(weights: Array) -> Array:
        candidate[action_mask] = weights
        regrets = _compute_action_regrets(payoffs, action_counts, candidate)[action_mask]
        # The Fischer-Burmeister function is 0 if and only if both of its arguments are
        # non-negative and one of them is 0.
        complementarity = np.hypot(weights, regrets) - weights - regrets
        return np.append(complementarity, candidate.sum(1) - 1)

    for _ in range(MAX_SEARCH_STARTS):
        initial_weights = np.concatenate(
            [
                generator.dirichlet(np.full(action_count, START_CONCENTRATION))
                for action_count in action_counts
            ]
        )
        max_evaluations = MAX_EVALUATIONS_PER_VARIABLE * len(initial_weights)
        solution = least_squares(
            compute_residuals, initial_weights, method="lm", max_nfev=max_evaluations
        )
        strategies[action_mask] = solution.x
        for strategy in strategies:
            normalize_weights(strategy)
        if _is_equilibrium(payoffs, action_counts, strategies):
            return
    raise MarlError(
        f"found no Nash equilibrium of {len(action_counts)} players "
        f"from {MAX_SEARCH_STARTS} starting points"
    )
