"""The rules and the settings of the finite games."""

import numpy as np
import pytest

from marl_core import judges
from marl_core.errors import UserError
from marl_core.loading.loader import load_experiment
from support.experiments import evaluate_on_twin
from support.games import build_uniform_policies, load_markov_game


def compute_expected_returns(game, step_count):
    """Return each player's expected return from random play, by propagating state probabilities."""
    joint_policy = judges.build_joint_policy(game, build_uniform_policies(game))
    # The last entry is the probability that a game has just ended. `TERMINAL_STATE` indexes it.
    state_probabilities = np.zeros(len(game.states) + 1)
    state_probabilities[-1] = 1
    expected_returns = 0
    for _ in range(step_count):
        restart_probability = state_probabilities[-1] / len(game.initial_states)
        state_probabilities[game.initial_states] += restart_probability
        action_probabilities = state_probabilities[:-1, None] * joint_policy
        probabilities = action_probabilities[..., None] * game.transition_probabilities
        expected_returns += (probabilities[..., None] * game.rewards).sum(axis=(0, 1, 2))
        state_probabilities = np.zeros_like(state_probabilities)
        np.add.at(state_probabilities, game.next_states, probabilities)
    return expected_returns


def test_the_state_and_joint_action_counts_of_the_grid_games():
    first_game = load_markov_game("grid_game", "task.game=1")
    second_game = load_markov_game("grid_game", "task.game=2")
    assert len(first_game.valid_states) == 57
    assert len(second_game.valid_states) == 56
    assert first_game.legal_actions.counts[first_game.valid_states].prod(axis=1).sum() == 424


@pytest.mark.parametrize("command", ["grid_game task.game=2", "chain_world", "crossing", "penalty"])
def test_simulated_returns_match_the_tables(command):
    expected_returns = compute_expected_returns(load_markov_game(*command.split()), 20)
    summary = evaluate_on_twin(
        *command.split(), "policy=random", "task.episode_steps=20", "episodes=8000"
    )
    assert list(summary["returns"].values()) == pytest.approx(expected_returns, rel=0.04)


def test_a_match_of_one_game_always_has_a_winner():
    # With a gamma of 0, the exact evaluation that follows takes no time.
    summary = evaluate_on_twin(
        "grid_soccer", "policy=random", "task.games=1", "episodes=400", "learner.gamma=0"
    )
    wins = summary["wins"]
    assert wins["blue"] + wins["red"] == 400
    assert summary["returns"]["blue"] == (wins["blue"] - wins["red"]) / 400


def test_custom_payoffs_are_assigned_by_robot_name():
    payoffs = "task.payoffs={column: [[4, 5, 6]], row: [[1, 2, 3]]}"
    summary = evaluate_on_twin("own_payoffs", payoffs, "policy=random", "task.episode_steps=100")
    assert summary["returns"] == pytest.approx({"row": 200, "column": 500}, rel=0.03)


def test_overriding_the_game_discards_the_payoffs_of_the_file():
    assert load_markov_game("own_payoffs", "task.game=chicken").rewards.max() == 7


def test_a_game_that_never_ends_has_a_value_only_if_gamma_is_below_1():
    arguments = ("opt_in", "policy=random", "episodes=1")
    assert evaluate_on_twin(*arguments, "learner.gamma=1")["exact"]["first"]["value"] is None
    value = evaluate_on_twin(*arguments)["exact"]["first"]["value"]
    assert value == pytest.approx(2.5 * 0.9**2 / (1 - 0.9**3))


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("own_payoffs task.payoffs=[[1,2],[3]]", "rows of equal length"),
        ("own_payoffs task.payoffs=[[1,nan]]", "numbers between"),
        ("own_payoffs task.payoffs=[1,2]", "2 robots need one shape with an axis for each"),
        ("own_payoffs task.payoffs=[[[3,3],[0,5]],[[5,0],[1,1]]]", "under its name"),
        ("chicken task.payoffs.row=[[1]]", "one array for each of row, column"),
        ("chicken robots=3", "for 2 players, not 3"),
        ("chicken policy=scripted", "no script"),
        ("chicken policy=idle", "cannot be idle"),
        ("grid_soccer world=gazebo", "use world=twin"),
        ("gathering robots=5", "corners for 4"),
        ("gathering robots.weak.max_speed=0.1", "set task.speeds"),
        ("gathering learner.algorithm=vdn", "cannot learn as one"),
    ],
)
def test_invalid_settings_are_rejected(command, expected_message):
    name, *overrides = command.split()
    with pytest.raises(UserError, match=expected_message):
        load_experiment(name, overrides)
