"""The example plugins in a team of nodes."""

import pytest

from support.commands import SHORT_RUN, run_marl, run_marl_json
from support.example_plugins import BEACON_EXPERIMENT, check_example_team, copy_examples


def test_example_learner_matches_the_script_and_the_nodes_match_the_evaluation():
    copy_examples()
    experiment = (BEACON_EXPERIMENT, "report=false")
    # Among the behaviours, the optimal policy is the script's: always approach.
    trained = run_marl_json("train", *experiment, "learner.actions=behaviours", "--out", "run")
    scripted = run_marl_json("eval", *experiment, "world=twin", "policy=scripted", "episodes=100")
    assert trained["total"] > 0.9 * scripted["total"] > 3

    frozen = ("run", "world=twin", "learn=false", *SHORT_RUN)
    team_result = run_marl_json("team", *frozen, "--out", "team")
    assert team_result["trajectory_sha256"] == run_marl_json("eval", *frozen)["trajectory_sha256"]
    assert run_marl_json("bag", "verify", "team", "--plugin=my lab/beacon.py")["checked"] == 302
    without_plugin = run_marl("eval", "foraging", "robots=2", "policy=run")
    assert "needs the algorithm 'linear_q'; name its file in `plugins`" in without_plugin.stderr


@pytest.mark.gazebo
def test_example_plugins_run_in_gazebo():
    check_example_team("gazebo")
