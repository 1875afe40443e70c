"""Tabular, approximate and fuzzy learners do better than chance in large tasks."""

import numpy as np
import pytest

from marl.training import multi_seed
from marl_core.loading.loader import load_experiment
from support.tabular import ROBOT_EXPERIMENTS, train_and_evaluate, train_run


@pytest.fixture(scope="module")
def random_foraging_return():
    """The team's return with random behaviours that last 3 s."""
    return train_and_evaluate("q", "train.steps=1", "learner.action_repeat=30").sum()


@pytest.mark.parametrize("experiment", ROBOT_EXPERIMENTS)
def test_a_team_learns_to_carry_food_to_the_nest(experiment, random_foraging_return):
    assert train_and_evaluate(*experiment.split()).sum() > 1.5 * random_foraging_return


def test_keepers_with_tile_coding_keep_the_ball_longer_than_random_ones():
    random_returns = train_and_evaluate("keepaway_tiles", "policy=random", "train.steps=1")
    # Single seeds vary by about 20%, so the test takes a median at the shipped settings.
    experiment = load_experiment("keepaway_tiles", ["world=twin", "train.eval_episodes=60"])
    runner = multi_seed.train_seeds(experiment, [7, 8, 9])
    keeper_returns = multi_seed.evaluate_returns(experiment, runner)[:, 0]
    assert np.median(keeper_returns) > 1.6 * random_returns[0]


def test_q_learning_captures_prey_in_a_turn_based_game():
    overrides = (
        "learner.algorithm=q",
        "learner.learning_rate=0.2",
        "learner.gamma=0.7",
        "learner.epsilon=0.2",
        "shaping.function=none",
        "train.steps=1.5e6",
    )
    assert train_run("run", "hunter_prey", *overrides)["total"] > 500
