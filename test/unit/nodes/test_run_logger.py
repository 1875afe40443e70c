"""The files that the world node writes, and the record of a run's effective settings."""

from pathlib import Path

import pytest

from marl_core.env.episode_result import EpisodeResult
from marl_core.errors import UserError
from marl_core.storage.effective_settings import (
    ChangeLog,
    SettingChange,
    apply_robot_settings,
    serialize_robot_settings,
)
from marl_core.storage.progress_file import read_progress
from marl_core.storage.run_directory import read_summary
from marl_core.tasks.registry import get_task_spec
from marl_nodes.nodes.world.run_logger import RunLogger
from support.experiments import load_foraging

EPISODE_HASH = "0" * 64


def create_logger(run_id):
    experiment = load_foraging("episodes=4", "task.episode_steps=100", "policy=scripted")
    return RunLogger(experiment, get_task_spec(experiment), Path("run").absolute(), run_id, "/")


def test_a_resumed_run_continues_the_log_and_a_new_run_refuses_it():
    logger = create_logger("first")
    logger.add_episode(EpisodeResult(0, 100, [3.0, 1.0], EPISODE_HASH))
    logger.close_episode_log()
    with pytest.raises(UserError, match="is not empty"):
        create_logger("second")

    logger = create_logger("first.2")
    assert (logger.first_episode, logger.first_step) == (1, 100)
    logger.add_episode(EpisodeResult(1, 100, [5.0, 1.0], EPISODE_HASH))
    logger.close_episode_log()
    summary = logger.write_summary(True, None, {"bag_error": None})
    assert summary == read_summary(Path("run"))
    assert (summary["episodes"], summary["steps"]) == (2, 200)
    assert summary["returns"] == {"swift": 4.0, "steady": 1.0}
    assert summary["resumable"]


def test_progress_includes_the_unfinished_episode():
    logger = create_logger("first")
    logger.write_progress(episode=1, step=50)
    logger.close_episode_log()
    assert read_progress(Path("run")) == 1.5 / 4


def test_learners_that_are_all_frozen_are_recorded_as_learn_false():
    frozen = load_foraging("learn=false")
    robot_settings = {name: serialize_robot_settings(frozen, name) for name in frozen.robot_names}
    effective = apply_robot_settings(load_foraging(), robot_settings)
    assert not effective.learn
    assert [robot.frozen for robot in effective.robots] == [False, False]


def test_only_actual_changes_are_logged_also_across_a_resume():
    experiment = load_foraging("shaping.tau=3")
    for step, value in enumerate([3, 5, 5, 3]):
        change = SettingChange(
            run="run", episode=0, step=step, robot="swift", name="shaping.tau", value=value
        )
        ChangeLog(Path()).add_change(experiment, change)
    changes = ChangeLog(Path()).changes
    assert [(change["step"], change["value"]) for change in changes] == [(1, 5), (3, 3)]
