"""The solvers return an equilibrium for any two-player game, at any scale of its payoffs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from marl_core.solvers import correlated, nash, zero_sum
from support.stage_games import (
    compute_correlated_regret,
    compute_nash_regret,
    compute_zero_sum_regret,
)

# Small integers give ties, and so degenerate games.
PAYOFFS = st.integers(-3, 3) | st.floats(-1e4, 1e4, width=16)
GAMES = array_shapes(min_dims=2, max_dims=2, max_side=6).flatmap(
    lambda shape: arrays(float, (2, *shape), elements=PAYOFFS)
)


@given(GAMES, st.sampled_from([2.0**-10, 1.0, 2.0**10]))
def test_no_player_gains_by_deviating_from_a_solution(game, scale):
    row_payoffs, column_payoffs = game
    assert compute_nash_regret(game, nash(row_payoffs * scale, column_payoffs * scale)) <= 1e-6
    distribution = correlated(row_payoffs * scale, column_payoffs * scale)
    assert compute_correlated_regret(game, distribution) <= 1e-6

    value, row_strategy, column_strategy = zero_sum(row_payoffs)
    assert compute_zero_sum_regret(row_payoffs, value, row_strategy, column_strategy) <= 1e-6
    opponent_value, _, _ = zero_sum(-row_payoffs.T)
    assert opponent_value == pytest.approx(-value, abs=2e-6 * np.ptp(row_payoffs) + 1e-9)
