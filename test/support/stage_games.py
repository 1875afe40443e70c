"""Numerically difficult games, and checks of their solutions that share no code with the solvers.

A game is an array [players, first player's actions, second player's actions, ...]. A regret is the
largest gain that a player has from deviating, as a fraction of its payoff range.
"""

from functools import reduce

import numpy as np
from scipy.optimize import linprog

GAME_FAMILIES = ("random", "all zero", "duplicate rows", "near ties", "1e-8 to 1", "near 1e6")


def generate_game(family, generator, action_counts):
    shape = (len(action_counts), *action_counts)
    game = generator.uniform(-1, 1, shape)
    if family == "all zero":
        return np.zeros(shape)
    if family == "duplicate rows":
        if generator.random() < 0.5:
            game = generator.integers(-2, 3, shape).astype(float)
        for axis, action_count in enumerate(action_counts, start=1):
            game = game.take(generator.integers(action_count, size=action_count), axis)
        return game
    if family == "near ties":
        return generator.integers(0, 3, shape) + game * 10 ** generator.uniform(-14, -4)
    if family == "1e-8 to 1":
        return 10 ** generator.uniform(-8, 0, shape)
    if family == "near 1e6":
        return game + 1e6
    return game


def compute_deviation_gains(game, player_index):
    """Return the scaled gains [recommended action, played action, the others' joint action]."""
    payoffs = game[player_index]
    scaled_payoffs = (payoffs - payoffs.min()) / (np.ptp(payoffs) or 1)
    rows = np.moveaxis(scaled_payoffs, player_index, 0).reshape(payoffs.shape[player_index], -1)
    return rows[None] - rows[:, None]


def split_by_recommendation(joint_array, player_index):
    """Reshape an array over joint actions so that it broadcasts with `compute_deviation_gains`."""
    action_count = joint_array.shape[player_index]
    return np.moveaxis(joint_array, player_index, 0).reshape(action_count, 1, -1)


def compute_weighted_gains(game, distribution):
    return [
        compute_deviation_gains(game, index) * split_by_recommendation(distribution, index)
        for index in range(len(game))
    ]


def is_distribution(weights):
    return weights.min() >= 0 and abs(weights.sum() - 1) < 1e-9


def compute_correlated_regret(game, distribution):
    if not is_distribution(distribution):
        return np.inf
    return max(gains.sum(axis=2).max() for gains in compute_weighted_gains(game, distribution))


def compute_nash_regret(game, strategies):
    if not all(is_distribution(strategy) for strategy in strategies):
        return np.inf
    distribution = reduce(np.multiply.outer, strategies)
    return max(gains.sum(axis=(0, 2)).max() for gains in compute_weighted_gains(game, distribution))


def compute_zero_sum_regret(payoffs, value, row_strategy, column_strategy):
    """Return the larger of the strategies' regret and the relative error of `value`."""
    shifted_payoffs = payoffs - payoffs.min()
    shifted_value = value - payoffs.min()
    upper_bound = (shifted_payoffs @ column_strategy).max()
    lower_bound = (row_strategy @ shifted_payoffs).min()
    value_error = max(upper_bound - shifted_value, shifted_value - lower_bound)
    value_error -= np.spacing(abs(value))  # the rounding error of `value` itself
    regret = compute_nash_regret([payoffs, -payoffs], (row_strategy, column_strategy))
    return max(value_error / (np.ptp(payoffs) or 1), regret)


def compute_max_correlated_welfare(game):
    """Return the largest sum of payoffs over all correlated equilibria, computed by HiGHS."""
    joint_action_count = game[0].size
    joint_indices = np.arange(joint_action_count).reshape(game.shape[1:])
    constraints = []
    for player_index in range(len(game)):
        gains = compute_deviation_gains(game, player_index)
        columns = np.broadcast_to(split_by_recommendation(joint_indices, player_index), gains.shape)
        rows = np.zeros((*gains.shape[:2], joint_action_count))
        np.put_along_axis(rows, columns, gains, axis=-1)
        constraints.extend(rows.reshape(-1, joint_action_count))
    shifted_welfare = (game - game.min()).sum(axis=0).ravel()
    solution = linprog(
        c=-shifted_welfare,
        A_ub=constraints,
        b_ub=np.zeros(len(constraints)),
        A_eq=[np.ones(joint_action_count)],
        b_eq=[1],
        options={"primal_feasibility_tolerance": 1e-10},
    )
    return len(game) * game.min() - solution.fun if solution.success else -np.inf
