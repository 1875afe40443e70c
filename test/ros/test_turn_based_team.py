"""Gathering and Hunter Prey, played by a team of nodes."""

import pytest

from support.commands import run_marl_json
from support.experiments import evaluate_on_twin
from support.in_process import run_json

RANDOM_GATHERING_TOTAL = 164.4 + 303.0


@pytest.mark.parametrize("name", ["gathering", "hunter_prey"])
def test_nodes_play_as_eval_does_and_export_only_each_agents_moves(name):
    arguments = (name, "task.rounds=40", "episodes=2", "report=false")
    team_result = run_marl_json("team", *arguments, "learn=false", "--out", "team")
    assert team_result["trajectory_sha256"] == run_json("eval", *arguments)["trajectory_sha256"]
    assert run_json("bag", "verify", "team")["checked"] == 242
    assert run_json("bag", "export", "team", "--out", "moves.csv")["transitions"] == 240


def test_nodes_learn_to_gather():
    learner = ("policy=untrained", "learner.update_every=1", "learner.warmup=100")
    length = ("task.rounds=100", "episodes=25")
    run_marl_json("team", "gathering", *learner, *length, "report=false", "--out", "team")
    assert evaluate_on_twin("team", "task.rounds=1000")["total"] > 2 * RANDOM_GATHERING_TOTAL
