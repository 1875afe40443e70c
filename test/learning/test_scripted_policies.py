"""The scores of the robot tasks' scripted policies, over many episodes on the twin."""

import pytest

from marl.training.evaluation import evaluate_experiment
from marl_core.tasks.registry import get_task_spec
from support.experiments import evaluate_on_twin, load_foraging


@pytest.mark.parametrize("robot_count", [1, 5, 32])
def test_scripted_foragers_collect_most_of_the_supply(robot_count):
    experiment = load_foraging(
        f"robots={robot_count}", "policy=scripted", "world=twin", "episodes=8"
    )
    refill_count = experiment.task.episode_steps / experiment.task.refill_steps
    supply = len(get_task_spec(experiment).arena.regions) * (1 + refill_count)
    assert 0.8 * supply < evaluate_experiment(experiment)["total"] <= supply


def test_scripted_foragers_beat_random_ones_and_idle_ones_collect_nothing():
    totals = {}
    for policy in ("scripted", "random", "idle"):
        experiment = load_foraging(f"policy={policy}", "world=twin", "episodes=40")
        totals[policy] = evaluate_experiment(experiment)["total"]
    assert totals["scripted"] > 5 * totals["random"] > totals["idle"] == 0


def test_the_scripted_prey_is_captured_less_often_than_a_random_one():
    capture_counts = {}
    for policy in ("scripted", "random"):
        overrides = ("policy=scripted", f"teams.prey.policy={policy}", "episodes=200")
        capture_counts[policy] = evaluate_on_twin("pursuit", *overrides)["total"]
    assert 1 < capture_counts["scripted"] < 0.7 * capture_counts["random"]


def test_scripted_keepers_hold_the_ball_longer_than_random_ones():
    scripted = evaluate_on_twin("keepaway", "policy=scripted", "episodes=200")
    random = evaluate_on_twin("keepaway", "policy=random", "episodes=200")
    assert scripted["total"] > 1.5 * random["total"]


def test_the_scripted_striker_scores_within_thirty_seconds():
    overrides = ("robots=1", "task.start=random", "task.episode_steps=300", "task.stuck_steps=999")
    wins = evaluate_on_twin("soccer", "policy=scripted", "episodes=200", *overrides)["wins"]
    assert wins["blue"] >= 180


@pytest.mark.parametrize("robot_count", [2, 4, 5, 10])
def test_the_scripted_soccer_team_beats_a_random_one(robot_count):
    policies = ("policy=scripted", "teams.red.policy=random")
    wins = evaluate_on_twin("soccer", f"robots={robot_count}", "episodes=100", *policies)["wins"]
    assert wins["blue"] >= 70
    assert wins["blue"] >= 0.95 * sum(wins.values())


def test_two_scripted_soccer_teams_win_equally_often():
    wins = evaluate_on_twin("soccer", "policy=scripted", "episodes=600")["wins"]
    decided_count = sum(wins.values())
    assert decided_count >= 200
    assert wins["blue"] / decided_count == pytest.approx(0.5, abs=0.08)
