"""Short runs of `marl fairness`."""

import json
import os
import signal
from pathlib import Path

from marl.fairness import search
from support.cli_checks import get_help_example
from support.commands import MARL_COMMAND
from support.files import count_episodes
from support.in_process import run_command
from support.processes import start_process, wait_until

TINY_SEARCH = ("train.steps=512", "train.eval_episodes=1", "task.episode_steps=20", "report=false")


def test_help_example_evaluates_every_tau_and_the_baseline():
    arguments = (*TINY_SEARCH, "shaping.tau_range=[2,3]", "--out", "run")
    completed = run_command(*get_help_example("fairness"), *arguments)
    assert completed.returncode == 0, completed.stderr
    summary = json.loads(Path("run/summary.json").read_text())
    assert list(summary["trials"]) == ["greedy", "tau_3", "tau_2", "summed"]
    assert summary["advice"][0] in completed.stdout
    assert Path("run/team_reward/checkpoints/swift.safetensors").exists()


def test_failure_of_the_baseline_training_names_its_cause(monkeypatch):
    create_run_directory = search.create_run_directory

    def create_with_occupied_baseline_directory(*arguments):
        run_directory = create_run_directory(*arguments)
        (run_directory / "team_reward").mkdir()
        (run_directory / "team_reward/notes.txt").touch()
        return run_directory

    monkeypatch.setattr(search, "create_run_directory", create_with_occupied_baseline_directory)
    completed = run_command("fairness", "foraging", *TINY_SEARCH)
    assert completed.returncode == 1
    error_line = completed.stderr.splitlines()[-1]
    assert "training with the summed team reward failed" in error_line
    assert "not empty" in error_line


def test_ctrl_c_leaves_both_trainings_resumable():
    arguments = ["foraging", *TINY_SEARCH, "train.steps=1e9", "--out", "run"]
    training_directories = [Path("run/dial"), Path("run/team_reward")]
    with start_process([*MARL_COMMAND, "fairness", *arguments]) as process:
        wait_until(lambda: all(map(count_episodes, training_directories)))
        os.killpg(process.pid, signal.SIGINT)
        _, stderr = process.communicate(timeout=200)
    assert (process.returncode, "Traceback" in stderr) == (130, False), stderr
    for directory in training_directories:
        assert json.loads((directory / "summary.json").read_text())["resumable"]
