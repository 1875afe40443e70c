"""The scores of the pretrained policies, against scripted and degenerate policies."""

from functools import cache
from pathlib import Path

import pytest

from marl.training.training_run import train_experiment
from marl_core.loading.loader import load_experiment
from marl_core.storage.checkpoint import load_checkpoint, save_checkpoint
from marl_core.storage.run_directory import create_run_directory
from support.algorithms import DEEP_ALGORITHMS
from support.experiments import evaluate_on_twin
from support.scores import get_score

EPISODES = "episodes=300"


@cache
def evaluate_pretrained(name):
    return evaluate_on_twin(name, EPISODES)


@cache
def evaluate_scripted(name):
    return evaluate_on_twin(name, EPISODES, "policy=scripted")


# The teams that were trained with diminishing reward trade some of their total for fairness, so
# their ratios may be below 1.
@pytest.mark.parametrize(
    ("name", "min_score_ratio"),
    [
        ("foraging", 0.88),
        ("nest", 0.95),
        ("mixed", 0.95),
        ("unequal_pursuit", 0.6),
        ("pursuit", 1.25),
        ("keepaway", 1.3),
        ("soccer", 3.0),
        ("gathering", 0.95),
        ("hunter_prey", 0.7),
    ],
)
def test_pretrained_teams_reach_their_ratio_of_the_scripted_score(name, min_score_ratio):
    pretrained = evaluate_pretrained(name)
    assert get_score(pretrained) >= min_score_ratio * get_score(evaluate_scripted(name))
    assert pretrained["stalled_share"] <= 0.01


@pytest.mark.parametrize("name", ["foraging", "unequal_pursuit", "gathering", "hunter_prey"])
def test_teams_trained_with_diminishing_reward_are_fairer_than_the_script(name):
    assert evaluate_pretrained(name)["entropy"] > evaluate_scripted(name)["entropy"] + 0.1


@pytest.mark.parametrize("name", ["foraging", "nest", "pursuit", "keepaway", "soccer"])
def test_idle_and_spinning_teams_score_under_half_as_much(name):
    primitives = ("learner.algorithm=ippo", "learner.actions=primitives")
    experiment = load_experiment(name, [*primitives, "train.steps=1", "train.eval_episodes=1"])
    spinning_run = create_run_directory(experiment, "train", Path("spin"))
    train_experiment(experiment, spinning_run)
    for path in (spinning_run / "checkpoints").iterdir():
        metadata, parameters = load_checkpoint(path)
        parameters["actor.2.bias"][0, metadata.actions.index("spin_left")] = 1e3
        save_checkpoint(path, metadata, parameters)

    for policy in ("idle", spinning_run):
        result = evaluate_on_twin(name, "episodes=100", f"policy={policy}", *primitives)
        assert get_score(result) < 0.5 * get_score(evaluate_pretrained(name))


@pytest.mark.parametrize("algorithm", DEEP_ALGORITHMS)
def test_every_deep_learner_learns_to_forage_and_is_evaluated_from_its_checkpoints(algorithm):
    overrides = (f"learner.algorithm={algorithm}", "train.steps=4e5", "train.eval_episodes=20")
    experiment = load_experiment("foraging", overrides)
    trained = train_experiment(experiment, create_run_directory(experiment, "train"))
    assert trained["total"] > 3 * evaluate_on_twin("foraging", "policy=random")["total"]
