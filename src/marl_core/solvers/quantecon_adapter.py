"""The only module that imports QuantEcon.

QuantEcon's public `lemke_howson` takes a Python object, so a kernel cannot call it. This module
calls the two private functions behind it, and pyproject.toml bounds QuantEcon's version for that.
"""

from typing import NamedTuple

import numpy as np
from quantecon.game_theory.lemke_howson import _get_mixed_actions, _lemke_howson_capping
from quantecon.optimize import PivOptions, minmax, solve_tableau

from marl_core.utils.jit import Array, kernel

# The tolerances assume payoffs that are scaled to [0, 1].
_PIVOT_OPTIONS = PivOptions(fea_tol=1e-10, tol_piv=1e-10, tol_ratio_diff=1e-14)


class LemkeHowsonWorkspace(NamedTuple):
    """Scratch arrays of `run_lemke_howson`. Each field has one array for each player."""

    tableaux: tuple[Array, Array]
    bases: tuple[Array, Array]


@kernel
def allocate_workspace(row_count: int, column_count: int) -> LemkeHowsonWorkspace:
    """Return uninitialised scratch arrays for a game with this many row and column actions."""
    width = row_count + column_count + 1
    tableaux = (np.empty((column_count, width)), np.empty((row_count, width)))
    bases = (np.empty(column_count, np.int64), np.empty(row_count, np.int64))
    return LemkeHowsonWorkspace(tableaux, bases)


@kernel
def run_lemke_howson(
    payoffs: tuple[Array, Array],
    initial_label: int,
    max_pivots: int,
    workspace: LemkeHowsonWorkspace,
) -> tuple[Array, Array]:
    """Run the Lemke-Howson algorithm in floating point.

    Args:
        payoffs: Each player's C-contiguous payoffs, [its actions, the opponent's actions].
        initial_label: The label to drop first: an index into the row player's actions, followed by
            the column player's.
        max_pivots: The pivot limit.
        workspace: The result of `allocate_workspace`.

    Returns:
        The row and the column strategy. The caller must verify them.
    """
    _lemke_howson_capping(
        payoffs, workspace.tableaux, workspace.bases, initial_label, max_pivots, max_pivots
    )
    row_strategy, column_strategy = _get_mixed_actions(workspace.tableaux, workspace.bases)
    return row_strategy, column_strategy


@kernel
def run_minimax_simplex(payoffs: Array, max_pivots: int) -> tuple[Array, Array]:
    """Return the row and the column strategy of a zero-sum game. The caller must verify them."""
    _, row_strategy, column_strategy = minmax(payoffs, max_pivots, _PIVOT_OPTIONS)
    return row_strategy, column_strategy


@kernel
def run_simplex(tableau: Array, basis: Array, max_pivots: int) -> None:
    """Pivot `tableau` and `basis` in place to maximise the last row, from a feasible basis."""
    skips_auxiliary_columns = False  # the tableau has no artificial variables
    solve_tableau(tableau, basis, max_pivots, skips_auxiliary_columns, _PIVOT_OPTIONS)
