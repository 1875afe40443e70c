"""Kernels that the solvers share: payoff scaling, and verification by best response.

A game with any number of players is stored flat, as `payoffs` [players, joint actions] and
`action_counts` [players]. In the index of a joint action, the last player's action varies fastest.
"""

import numpy as np

from marl_core.utils.jit import Array, kernel

TOLERANCE = 2e-7  # the largest accepted regret, as a fraction of the player's payoff range
PROBABILITY_SUM_TOLERANCE = 1e-9


@kernel
def scale_to_unit_range(payoffs: Array) -> Array:
    """Return a copy of `payoffs` that is mapped affinely to [0, 1], or zeros if all are equal."""
    low = payoffs.min()
    high = payoffs.max()
    payoff_range = high - low if high > low else 1.0
    return np.asarray((payoffs - low) / payoff_range)


@kernel
def copy_into(target: Array, source: Array) -> None:
    """Copy `source` to the start of `target`. A slice assignment takes seconds to compile."""
    for index in range(len(source)):
        target[index] = source[index]


@kernel
def normalize_weights(weights: Array) -> None:
    """Zero the negative and non-finite weights, and scale any others to a sum of 1, in place."""
    total = 0.0
    for index in range(len(weights)):
        if not 0 < weights[index] < np.inf:
            weights[index] = 0.0
        total += weights[index]
    if total > 0:
        for index in range(len(weights)):
            weights[index] /= total


@kernel
def sums_to_one(weights: Array) -> bool:
    """Return whether the sum of `weights` is within `PROBABILITY_SUM_TOLERANCE` of 1."""
    return bool(abs(weights.sum() - 1) < PROBABILITY_SUM_TOLERANCE)


@kernel
def is_best_response(
    payoffs: Array, sign: float, strategy: Array, opponent_strategy: Array
) -> bool:
    """Return whether `strategy` is a best response of a row player who gets `sign * payoffs`."""
    offset = payoffs[0, 0]  # subtracted, so that a large common offset costs no precision
    min_payoff = 0.0
    max_payoff = 0.0
    best_value = -np.inf
    strategy_value = 0.0
    for action in range(len(strategy)):
        action_value = 0.0
        for opponent_action in range(len(opponent_strategy)):
            payoff = sign * (payoffs[action, opponent_action] - offset)
            action_value += opponent_strategy[opponent_action] * payoff
            min_payoff = min(min_payoff, payoff)
            max_payoff = max(max_payoff, payoff)
        best_value = max(best_value, action_value)
        strategy_value += strategy[action] * action_value
    regret = best_value - strategy_value
    return sums_to_one(strategy) and bool(regret <= TOLERANCE * (max_payoff - min_payoff))


@kernel
def compute_expected_payoff(payoffs: Array, row_strategy: Array, column_strategy: Array) -> float:
    """Return `row_strategy @ payoffs @ column_strategy`, for `payoffs` [rows, columns]."""
    offset = payoffs[0, 0]  # subtracted, so that a large common offset costs no precision
    total = 0.0
    for row in range(len(row_strategy)):
        for column in range(len(column_strategy)):
            total += row_strategy[row] * column_strategy[column] * (payoffs[row, column] - offset)
    return float(total + offset)


@kernel
def get_action_stride(action_counts: Array, player_index: int) -> int:
    """Return how much the index of a joint action grows when this player's action grows by 1."""
    stride = 1
    for later_player_index in range(player_index + 1, len(action_counts)):
        stride *= action_counts[later_player_index]
    return stride
