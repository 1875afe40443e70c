"""Exact evaluation, against values that are known for the finite games."""

import numpy as np
import pytest

from marl_core import judges
from support.games import build_uniform_policies, load_markov_game


@pytest.fixture(scope="module")
def soccer():
    return load_markov_game("grid_soccer")


@pytest.fixture(scope="module")
def soccer_solution(soccer):
    return judges.shapley(soccer, gamma=0.9)


def build_uniform_joint_policy(game):
    return judges.build_joint_policy(game, build_uniform_policies(game))


def test_the_minimax_values_of_soccer(soccer, soccer_solution):
    values, _ = soccer_solution
    blue_has_ball = soccer.states[:, 4] == 0
    assert len(soccer.valid_states) == 760
    assert values[soccer.initial_states] == pytest.approx([0.2184844404, -0.2184844404], abs=1e-10)
    assert values[blue_has_ball].sum() == pytest.approx(204.0734742)


@pytest.mark.parametrize("player_index", [0, 1])
def test_a_best_response_gains_nothing_against_minimax(soccer, soccer_solution, player_index):
    values, policies = soccer_solution
    joint_policy = judges.build_joint_policy(soccer, policies)
    response = judges.best_response(soccer, 0.9, joint_policy, player_index)
    assert response.values[:, 0] == pytest.approx(values, abs=1e-9)


def test_the_best_response_to_random_soccer(soccer):
    response = judges.best_response(soccer, 0.9, build_uniform_joint_policy(soccer), 0)
    assert response.values[soccer.initial_states, 0].mean() == pytest.approx(0.55368374)
    win_rate = judges.compute_win_rate(soccer, 0.9, response.joint_policy, 0)
    assert win_rate == pytest.approx(0.9936, abs=1e-4)


def test_the_minimax_value_of_narrow_soccer():
    game = load_markov_game("narrow_soccer")
    values, _ = judges.shapley(game, gamma=0.9)
    assert values[game.initial_states] == pytest.approx(-26.9103, abs=1e-4)


def test_the_values_of_always_advancing_in_the_chain():
    both_play_a = np.tile([1.0, 0, 0, 0], (5, 1))
    values = judges.evaluate_joint_policy(load_markov_game("chain_world"), 0.75, both_play_a)
    assert values[:, 0] == pytest.approx([7.9625, 11.2064, 15.8252, 22.4017, 31.7659], abs=1e-4)


def test_the_optimal_value_of_the_cliff():
    game = load_markov_game("cliff")
    response = judges.best_response(game, 0.9, build_uniform_joint_policy(game), 0)
    assert response.values[game.initial_states, 0] == pytest.approx(-7.458134)


def test_a_best_response_to_a_correlated_policy_observes_only_its_recommendation():
    game = load_markov_game("chicken")
    equilibrium = np.array([[0.5, 0.25, 0.25, 0]])
    assert judges.best_response(game, 0, equilibrium, 0).values[0] == pytest.approx([5.25, 5.25])
    exploitable = np.array([[0.8, 0.1, 0.1, 0]])
    assert judges.best_response(game, 0, exploitable, 0).values[0, 0] == pytest.approx(6.3)
