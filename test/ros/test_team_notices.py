"""A team prints a notice once, although each of its nodes loads the settings."""

from marl_core.utils.printing import NOTICES_VARIABLE
from support.commands import run_marl


def test_a_team_reports_a_long_window_once():
    overrides = ("world=twin", "episodes=1", "task.episode_steps=20", "shaping.window=21")
    completed = run_marl(
        "team", "q", *overrides, "record=false", "report=false", **{NOTICES_VARIABLE: ""}
    )
    assert completed.returncode == 0, completed.stderr
    assert completed.stderr.count("is longer than an episode") == 1
