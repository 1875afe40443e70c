"""The tau that `marl fairness` recommends on the twin also meets the goal in Gazebo."""

import shlex
from pathlib import Path

from support.commands import run_marl_json


def test_recommendation_for_foraging_holds_in_gazebo():
    search = run_marl_json("fairness", "foraging", "train.steps=1.5e6", "--min-share", "0.35")
    assert search["met"]
    assert search["warning"] is None
    assert search["trials"]["greedy"]["least_share"] < 0.3
    assert search["advice"][0] in Path(search["report"]).read_text()

    _, _, *team_arguments = shlex.split(search["command"])
    result = run_marl_json("eval", *team_arguments, "seed=1000", "episodes=12", "report=false")
    assert result["world"] == "gazebo"
    assert min(result["returns"].values()) >= 0.35 * result["total"]
