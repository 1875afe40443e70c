"""Equilibria of normal-form games.

A game is given as one payoff array for each player, with one axis for each player's actions. Every
solution is verified by best response: no player can gain more than 1e-6 of its payoff range by
deviating. The solvers are deterministic.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from marl_core.settings.equilibrium import OBJECTIVES
from marl_core.solvers import bimatrix, correlated_lp, n_player
from marl_core.utils.jit import Array

__all__ = ["OBJECTIVES", "correlated", "nash", "zero_sum"]

MAX_PAYOFF_MAGNITUDE = 1e300  # the difference of two payoffs must not overflow


def zero_sum(payoffs: ArrayLike) -> tuple[float, Array, Array]:
    """Solve a two-player zero-sum game.

    Args:
        payoffs: The row player's payoffs, [row actions, column actions].

    Returns:
        The value of the game to the row player, an optimal strategy of the row player, and an
        optimal strategy of the column player.

    Raises:
        ValueError: If `payoffs` is not a non-empty matrix of finite numbers.
    """
    matrix = _stack_payoffs([payoffs], player_count=2)[0]
    row_strategy = np.zeros(matrix.shape[0])
    column_strategy = np.zeros(matrix.shape[1])
    value = bimatrix.solve_zero_sum(matrix, row_strategy, column_strategy)
    return value, row_strategy, column_strategy


def nash(*payoffs: ArrayLike) -> tuple[Array, ...]:
    """Find a Nash equilibrium.

    Args:
        *payoffs: One array for each player, all of one shape, with an axis for each player.

    Returns:
        The mixed strategy of each player.

    Raises:
        ValueError: If the payoffs are not finite, or their shapes differ.
    """
    game = _stack_payoffs(payoffs, player_count=len(payoffs))
    action_counts = np.array(game.shape[1:])
    strategies = np.zeros((len(game), action_counts.max()))
    flat_payoffs = game.reshape(len(game), -1)
    player_index = 0  # has no effect with SELECT_FIRST
    n_player.solve_nash(
        flat_payoffs, action_counts, bimatrix.SELECT_FIRST, player_index, strategies
    )
    return tuple(
        strategy[:action_count]
        for strategy, action_count in zip(strategies, action_counts, strict=True)
    )


def correlated(*arguments: ArrayLike, player: int = 0) -> Array:
    """Find the correlated equilibrium that maximises an objective.

    Call it as `correlated(A, B)` or `correlated(A, B, "egalitarian")`.

    Args:
        *arguments: One payoff array for each player, as for `nash`, optionally followed by one
            of `OBJECTIVES`. The default objective is `utilitarian`.
        player: The index of the player whose value the `libertarian` objective maximises.

    Returns:
        A distribution over joint actions, with the shape of a payoff array.

    Raises:
        ValueError: If the payoffs, the objective or `player` are invalid.
    """
    payoffs, objective = arguments, "utilitarian"
    if arguments and isinstance(arguments[-1], str):
        payoffs, objective = arguments[:-1], arguments[-1]
    if objective not in OBJECTIVES:
        raise ValueError(f"unknown objective {objective!r}; choose from {', '.join(OBJECTIVES)}")
    player_count = len(payoffs)
    game = _stack_payoffs(payoffs, player_count)
    if player not in range(player_count):
        raise ValueError(f"player should be from 0 to {player_count - 1}, not {player}")

    action_counts = np.array(game.shape[1:])
    flat_payoffs = game.reshape(player_count, -1)
    distributions = np.zeros(flat_payoffs.shape)
    certificates = np.zeros((player_count, correlated_lp.get_certificate_size(action_counts)))
    values = np.zeros(player_count)
    selected_index = correlated_lp.solve_correlated(
        flat_payoffs,
        action_counts,
        OBJECTIVES.index(objective),
        player,
        distributions,
        certificates,
        values,
    )
    return np.asarray(distributions[selected_index].reshape(game.shape[1:]))


def _stack_payoffs(payoffs: Sequence[ArrayLike], player_count: int) -> Array:
    """Validate payoff arrays of `player_count` axes each, and stack them on a new first axis."""
    arrays = [np.asarray(player_payoffs, float) for player_payoffs in payoffs]
    shapes = {array.shape for array in arrays}
    if len(shapes) != 1 or arrays[0].ndim != player_count or arrays[0].size == 0:
        actual_shapes = " and ".join(map(str, sorted(shapes))) or "none"
        raise ValueError(
            "payoffs should be one non-empty array for each player, all of one shape with an axis "
            f"for each player; the shapes for {player_count} players are {actual_shapes}"
        )
    game = np.array(arrays, order="C")
    if not np.isfinite(game).all():
        raise ValueError("payoffs should be finite, not NaN or infinite")
    if abs(game).max() > MAX_PAYOFF_MAGNITUDE:
        raise ValueError(
            f"payoffs should have a magnitude of at most {MAX_PAYOFF_MAGNITUDE:g}, "
            f"not {abs(game).max():g}"
        )
    return game
