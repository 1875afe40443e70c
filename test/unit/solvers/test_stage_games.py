"""The solvers of normal-form games. The solver benchmark makes the same checks on more games."""

import numpy as np
import pytest

from marl_core.solvers import OBJECTIVES, bimatrix, correlated, correlated_lp, nash, zero_sum
from marl_core.solvers.exact_lemke_howson import solve_nash_exactly
from support.stage_games import (
    GAME_FAMILIES,
    compute_correlated_regret,
    compute_max_correlated_welfare,
    compute_nash_regret,
    compute_zero_sum_regret,
    generate_game,
)

CHICKEN = np.array([[[6, 2], [7, 0]], [[6, 7], [2, 0]]], float)
MAX_REGRET = 1e-6


def test_zero_sum_returns_the_known_value_and_strategies():
    value, row_strategy, column_strategy = zero_sum([[3, -1], [-2, 1]])
    assert value == pytest.approx(1 / 7)
    assert row_strategy == pytest.approx([3 / 7, 4 / 7])
    assert column_strategy == pytest.approx([2 / 7, 5 / 7])


def test_nash_returns_the_known_mixed_equilibrium():
    row_strategy, column_strategy = nash([[2, 0], [0, 1]], [[0, 2], [2, 1]])
    assert row_strategy == pytest.approx([1 / 3, 2 / 3])
    assert column_strategy == pytest.approx([1 / 3, 2 / 3])


def test_correlated_is_utilitarian_by_default():
    assert correlated(*CHICKEN).ravel() == pytest.approx([0.5, 0.25, 0.25, 0], abs=1e-7)


@pytest.mark.parametrize(
    ("objective", "expected_values"),
    [("egalitarian", [5.25, 5.25]), ("republican", [7, 2]), ("libertarian", [7, 2])],
)
def test_correlated_maximises_the_objective(objective, expected_values):
    values = (CHICKEN * correlated(*CHICKEN, objective)).sum(axis=(1, 2))
    assert values == pytest.approx(expected_values)


def test_the_libertarian_objective_favours_the_given_player():
    assert correlated(*CHICKEN, "libertarian", player=1)[0, 1] == pytest.approx(1)


def test_correlated_rejects_an_unknown_objective_or_player():
    with pytest.raises(ValueError, match="unknown objective 'fair'"):
        correlated(*CHICKEN, "fair")
    with pytest.raises(ValueError, match="player should be from 0 to 1, not 2"):
        correlated(*CHICKEN, "libertarian", player=2)


@pytest.mark.parametrize("family", GAME_FAMILIES)
def test_two_player_solutions_are_equilibria(family):
    generator = np.random.default_rng(1)
    for game_index in range(200):
        game = generate_game(family, generator, generator.integers(1, 10, 2))
        distribution = correlated(*game, OBJECTIVES[game_index % len(OBJECTIVES)])
        assert compute_zero_sum_regret(game[0], *zero_sum(game[0])) <= MAX_REGRET
        assert compute_nash_regret(game, nash(*game)) <= MAX_REGRET
        assert compute_correlated_regret(game, distribution) <= MAX_REGRET
        if game_index % 20 == 0:  # the objective is utilitarian
            welfare = (game * distribution).sum()
            assert compute_max_correlated_welfare(game) - welfare <= MAX_REGRET * np.ptp(game)
            assert np.array_equal(correlated(*game), distribution)


@pytest.mark.parametrize("family", GAME_FAMILIES)
def test_the_fallback_solvers_find_equilibria(family):
    generator = np.random.default_rng(2)
    for _ in range(15):
        action_counts = generator.integers(2, 7, 2)
        game = generate_game(family, generator, action_counts)
        strategies = [np.zeros(action_count) for action_count in action_counts]
        solve_nash_exactly(game[0], game[1], strategies[0], strategies[1])
        assert compute_nash_regret(game, strategies) <= 1e-12

        distribution = np.zeros(game[0].size)
        certificate = np.zeros(correlated_lp.get_certificate_size(action_counts))
        program = correlated_lp.LinearProgram(
            correlated_lp.compute_deviation_gains(game.reshape(2, -1), action_counts),
            objectives=generator.random((2, len(distribution))),
        )
        correlated_lp.solve_with_highs(program, distribution, certificate)
        assert compute_correlated_regret(game, distribution.reshape(action_counts)) <= MAX_REGRET


@pytest.mark.parametrize("family", GAME_FAMILIES)
def test_solutions_for_three_and_four_players_are_equilibria(family):
    generator = np.random.default_rng(3)
    for game_index in range(30):
        player_count = 3 + game_index % 2
        game = generate_game(family, generator, generator.integers(2, 4, player_count))
        distribution = correlated(*game, OBJECTIVES[game_index % len(OBJECTIVES)])
        assert compute_nash_regret(game, nash(*game)) <= MAX_REGRET
        assert compute_correlated_regret(game, distribution) <= MAX_REGRET


def test_a_warm_start_is_kept_only_while_it_is_an_equilibrium():
    row_strategy = np.array([2 / 3, 1 / 3])
    column_strategy = np.array([2 / 3, 1 / 3])
    bimatrix.solve_bimatrix_nash(*CHICKEN, bimatrix.SELECT_FIRST, 0, row_strategy, column_strategy)
    assert row_strategy == pytest.approx([2 / 3, 1 / 3])

    game = CHICKEN.copy()
    game[0, 0, 0] += 2
    bimatrix.solve_bimatrix_nash(*game, bimatrix.SELECT_FIRST, 0, row_strategy, column_strategy)
    assert row_strategy.tolist() == [1, 0]
    assert column_strategy.tolist() == [0, 1]


def select_row_strategy(selection, player_index=0):
    row_strategy = np.zeros(2)
    bimatrix.solve_bimatrix_nash(*CHICKEN, selection, player_index, row_strategy, np.zeros(2))
    return row_strategy.tolist()


def test_the_first_and_the_second_equilibrium_differ():
    strategies = map(select_row_strategy, (bimatrix.SELECT_FIRST, bimatrix.SELECT_SECOND))
    assert sorted(strategies) == [[0, 1], [1, 0]]


def test_the_best_equilibrium_depends_on_the_player():
    assert select_row_strategy(bimatrix.SELECT_BEST, player_index=0) == [0, 1]
    assert select_row_strategy(bimatrix.SELECT_BEST, player_index=1) == [1, 0]


@pytest.mark.parametrize("payoffs", [[[0, np.nan]], [[np.inf, 0]], [1, 2], [[]], [[[1]]]])
def test_invalid_payoffs_are_rejected(payoffs):
    with pytest.raises(ValueError, match="payoffs should"):
        zero_sum(payoffs)
    with pytest.raises(ValueError, match="payoffs should"):
        nash(payoffs, payoffs)
    with pytest.raises(ValueError, match="payoffs should"):
        correlated([[0, 0]], payoffs)
