"""Equilibria of two-player games.

The solvers write into `row_strategy` and `column_strategy`, and use their contents as a warm start:
strategies that are still an equilibrium are left unchanged. If the floating-point method fails
verification, they fall back to exact arithmetic. In the Lemke-Howson algorithm, a *label* is the
index of an action among those of both players, with the row player's first.
"""

import numba
import numpy as np

from marl_core.settings.equilibrium import SELECTIONS
from marl_core.solvers.exact_lemke_howson import solve_nash_exactly
from marl_core.solvers.quantecon_adapter import (
    allocate_workspace,
    run_lemke_howson,
    run_minimax_simplex,
)
from marl_core.solvers.verification import (
    TOLERANCE,
    compute_expected_payoff,
    copy_into,
    is_best_response,
    normalize_weights,
    scale_to_unit_range,
)
from marl_core.utils.jit import Array, kernel, non_inlined_kernel

SELECT_FIRST = SELECTIONS.index("first")
SELECT_SECOND = SELECTIONS.index("second")
SELECT_BEST = SELECTIONS.index("best")
MAX_PIVOTS_PER_ACTION = 50
MIN_EQUILIBRIUM_DISTANCE = 1e-6  # the L1 distance above which two equilibria are distinct


@non_inlined_kernel
def solve_zero_sum(payoffs: Array, row_strategy: Array, column_strategy: Array) -> float:
    """Solve a zero-sum game in place, and return its value to the row player."""
    is_solved = _is_zero_sum_solution(payoffs, row_strategy, column_strategy)
    if not is_solved:
        is_solved = _find_saddle_point(payoffs, row_strategy, column_strategy)
    if not is_solved:
        max_pivots = MAX_PIVOTS_PER_ACTION * sum(payoffs.shape)
        row_weights, column_weights = run_minimax_simplex(scale_to_unit_range(payoffs), max_pivots)
        copy_into(row_strategy, row_weights)
        copy_into(column_strategy, column_weights)
        normalize_weights(row_strategy)
        normalize_weights(column_strategy)
        if not _is_zero_sum_solution(payoffs, row_strategy, column_strategy):
            _call_exact_solver(payoffs, -payoffs, row_strategy, column_strategy)
    return compute_expected_payoff(payoffs, row_strategy, column_strategy)


@non_inlined_kernel
def solve_bimatrix_nash(
    row_payoffs: Array,
    column_payoffs: Array,
    selection: int,
    player_index: int,
    row_strategy: Array,
    column_strategy: Array,
) -> None:
    """Find a Nash equilibrium in place, by running Lemke-Howson from each label in order.

    Args:
        row_payoffs: The row player's payoffs, [rows, columns].
        column_payoffs: The column player's payoffs, [rows, columns].
        selection: `SELECT_FIRST` takes the first equilibrium found, and `SELECT_SECOND` the second
            if there is one. `SELECT_BEST` also tries all pure strategies, and takes the best
            equilibrium for `player_index`, with ties broken by the opponent's value.
        player_index: 0 for the row player, or 1 for the column player.
        row_strategy: The warm start and the result, [rows].
        column_strategy: The warm start and the result, [columns].
    """
    if selection != SELECT_BEST and _is_nash_equilibrium(
        row_payoffs, column_payoffs, row_strategy, column_strategy
    ):
        return
    row_count, column_count = row_payoffs.shape
    label_count = row_count + column_count
    candidate_count = label_count
    if selection == SELECT_BEST:
        candidate_count += row_count * column_count
    scaled_payoffs = (
        scale_to_unit_range(row_payoffs),
        np.ascontiguousarray(scale_to_unit_range(column_payoffs).T),
    )
    workspace = allocate_workspace(row_count, column_count)

    has_equilibrium = False
    best_score = -np.inf
    for candidate_index in range(candidate_count):
        if candidate_index < label_count:
            row_candidate, column_candidate = run_lemke_howson(
                scaled_payoffs, candidate_index, MAX_PIVOTS_PER_ACTION * label_count, workspace
            )
        else:
            row, column = divmod(candidate_index - label_count, column_count)
            row_candidate = np.zeros(row_count)
            column_candidate = np.zeros(column_count)
            row_candidate[row] = 1
            column_candidate[column] = 1
        normalize_weights(row_candidate)
        normalize_weights(column_candidate)
        if not _is_nash_equilibrium(row_payoffs, column_payoffs, row_candidate, column_candidate):
            continue

        if selection == SELECT_BEST:
            values = (
                compute_expected_payoff(scaled_payoffs[0], row_candidate, column_candidate),
                compute_expected_payoff(scaled_payoffs[1], column_candidate, row_candidate),
            )
            score = values[player_index] + TOLERANCE * values[1 - player_index]
            if has_equilibrium and score <= best_score:
                continue
            best_score = score
        elif has_equilibrium:
            distance = np.abs(row_candidate - row_strategy).sum()
            distance += np.abs(column_candidate - column_strategy).sum()
            if distance <= MIN_EQUILIBRIUM_DISTANCE:
                continue

        copy_into(row_strategy, row_candidate)
        copy_into(column_strategy, column_candidate)
        if selection == SELECT_FIRST or (selection == SELECT_SECOND and has_equilibrium):
            return
        has_equilibrium = True
    if not has_equilibrium:
        _call_exact_solver(row_payoffs, column_payoffs, row_strategy, column_strategy)


@non_inlined_kernel
def _call_exact_solver(
    row_payoffs: Array, column_payoffs: Array, row_strategy: Array, column_strategy: Array
) -> None:
    """Call the Python function `solve_nash_exactly` from compiled code."""
    with numba.objmode():
        solve_nash_exactly(row_payoffs, column_payoffs, row_strategy, column_strategy)


@kernel
def _is_zero_sum_solution(payoffs: Array, row_strategy: Array, column_strategy: Array) -> bool:
    """Return whether both are best responses. The column player receives `-payoffs`."""
    if not is_best_response(payoffs, 1.0, row_strategy, column_strategy):
        return False
    return is_best_response(payoffs.T, -1.0, column_strategy, row_strategy)


@kernel
def _is_nash_equilibrium(
    row_payoffs: Array, column_payoffs: Array, row_strategy: Array, column_strategy: Array
) -> bool:
    if not is_best_response(row_payoffs, 1.0, row_strategy, column_strategy):
        return False
    return is_best_response(column_payoffs.T, 1.0, column_strategy, row_strategy)


@kernel
def _find_saddle_point(payoffs: Array, row_strategy: Array, column_strategy: Array) -> bool:
    """Write the pure maximin and minimax strategies, and return whether they solve the game."""
    maximin_value = -np.inf
    maximin_row = 0
    for row in range(len(row_strategy)):
        row_minimum = payoffs[row].min()
        if row_minimum > maximin_value:
            maximin_value = row_minimum
            maximin_row = row
    minimax_value = np.inf
    minimax_column = 0
    for column in range(len(column_strategy)):
        column_maximum = payoffs[:, column].max()
        if column_maximum < minimax_value:
            minimax_value = column_maximum
            minimax_column = column
    row_strategy[:] = 0
    column_strategy[:] = 0
    row_strategy[maximin_row] = 1
    column_strategy[minimax_column] = 1
    return maximin_value == minimax_value
