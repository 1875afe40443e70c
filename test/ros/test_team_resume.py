"""A team in lockstep that is stopped and resumed loses nothing that it has learned."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from marl_core.storage import trajectory_recording
from support.commands import MARL_COMMAND, run_marl, run_marl_json, start_team
from support.files import REPOSITORY_ROOT, count_episodes
from support.in_process import run_command, run_json
from support.processes import start_process, wait_until
from support.resume_checks import (
    check_divergence_keeps_finite_files,
    check_team_resumes_learning,
    interrupt_process,
    read_run_results,
)

STORED_FORMATS = sorted((REPOSITORY_ROOT / "test/stored").iterdir())


def read_heat_map(run_directory):
    path = Path(run_directory) / trajectory_recording.RECORDING_FILE
    _, arrays = trajectory_recording.FORMAT.load(path)
    return arrays["heat"]


def test_a_resumed_team_on_the_twin_ends_exactly_as_an_uninterrupted_one():
    episode_count, episode_steps = 30, 150
    overrides = (
        "world=twin",
        f"episodes={episode_count}",
        f"task.episode_steps={episode_steps}",
        "checkpoint_every=1",
        "robots.swift.learner.algorithm=ippo",
        "learner.warmup=100",
        "policy=untrained",
        "report=false",
    )
    expected_result = run_marl_json("team", "foraging", *overrides, "--out", "reference")
    with start_team("run", *overrides, "--namespace", "lab") as (process, _):
        wait_until(lambda: count_episodes("run") >= 4)
        assert interrupt_process(process)["resumable"]
    with start_process([*MARL_COMMAND, "resume", "run"]):  # which kills it on exit
        wait_until(lambda: count_episodes("run") >= 17)
        os.kill(json.loads(Path("run/processes.json").read_text())["/lab/world"], signal.SIGSTOP)
        time.sleep(1.5)  # for the recorder to flush, so that the kill loses no message
    # The killed nodes may still have the run's lock.
    wait_until(lambda: "still running" not in run_marl("resume", "run").stderr)

    assert read_run_results("run") == read_run_results("reference")
    assert run_json("resume", "run")["trajectory_sha256"] == expected_result["trajectory_sha256"]
    # The kill may lose episodes from the heat map, but none is counted twice.
    assert (read_heat_map("run") <= read_heat_map("reference")).all()

    bag_info = run_json("bag", "info", "run")
    run_ids = list(bag_info["runs"])
    assert [run_id.partition(".")[2] for run_id in run_ids] == ["", "2", "3"]
    assert "/lab/marl/state" in bag_info["topics"]
    assert run_json("bag", "verify", "run")["checked"] >= episode_count * (episode_steps + 1)
    # An episode that was repeated after resuming is exported once.
    assert run_json("bag", "export", "run")["transitions"] == 2 * episode_count * episode_steps
    last_part = run_json("bag", "export", "run", "--run", run_ids[-1], "--out", "last.csv")
    Path("run/bag_2").rename("moved_bag")
    remaining_parts = run_json("bag", "export", "run", "--out", "remaining.csv")
    assert 0 < last_part["transitions"] < remaining_parts["transitions"]


@pytest.mark.gazebo
def test_a_resumed_team_in_gazebo_continues_learning():
    check_team_resumes_learning("gazebo", episode_steps=300)


def test_a_diverging_learner_stops_the_team_and_keeps_its_last_finite_state():
    check_divergence_keeps_finite_files("team", expected_state_file_count=2)


@pytest.mark.parametrize("stored_directory", STORED_FORMATS, ids=lambda path: path.name)
def test_runs_stored_in_each_format_open_and_resume(stored_directory):
    shutil.copytree(stored_directory, ".", dirs_exist_ok=True)
    # A user has sorted the log in a spreadsheet, and has changed a mutable setting.
    header, *rows = Path("team/episodes.csv").read_text().splitlines()
    Path("team/episodes.csv").write_text("\n".join([header, *reversed(rows)]), "utf-8-sig")
    settings_path = Path("team/experiment.yaml")
    settings_text = settings_path.read_text()
    settings_path.write_text(settings_text.replace("real_time_factor: 2.0", "real_time_factor: 0"))

    assert run_json("bag", "verify", "team")["checked"] > 20
    assert run_command("report", "train", "team").returncode == 0
    assert run_json("eval", "train", "world=twin", "report=false")["episodes"] == 20
    Path("train/report.html").write_text("my notes")
    assert run_json("resume", "train")["steps"] == 200
    assert Path("train/report.html").read_text() == "my notes"
    result = run_marl_json("resume", "team")
    assert result["episodes"] == 4
    assert [Path(bag).name for bag in result["bags"]] == ["bag", "bag_2"]
    assert run_json("bag", "export", result["bag"])["transitions"] == 2 * 4 * 15
