"""One short ROS 2 team in Gazebo, which shows that the runtime works."""

from pathlib import Path

import pytest

from support.commands import run_marl_json
from support.in_process import run_json

pytestmark = pytest.mark.gazebo


def test_pretrained_team_collects_food_and_records_a_valid_bag():
    settings = ("episodes=1", "task.episode_steps=300", "learn=false")
    result = run_marl_json("team", "foraging", *settings, "--out", "run")
    assert (result["world"], result["steps"]) == ("gazebo", 300)
    assert result["total"] >= 2
    assert Path(result["report"]).exists()
    assert run_json("bag", "verify", "run/bag")["checked"] == 301
