"""The command line, from arguments to run directories."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from support.cli_checks import assert_rejected_at_start, get_help_example
from support.commands import MARL_COMMAND, RESULT_KEYS, SHORT_RUN, run_marl, wait_for_result
from support.files import REPOSITORY_ROOT, count_episodes
from support.in_process import run_command, run_json
from support.processes import start_process, wait_until

TINY_TRAINING = ("train.steps=512", "train.eval_episodes=1", "task.episode_steps=20")


def run_help_example(command, *extra_arguments):
    """Run the example in the help of `command`. Later arguments override the example's."""
    completed = run_command(*get_help_example(*command.split()), *extra_arguments)
    assert completed.returncode == 0, completed.stderr
    return completed.stdout


def test_shell_reports_a_missing_program():
    completed = run_marl("shell", "--", "no-such-program")
    assert_rejected_at_start(completed, "cannot run 'no-such-program'")


def test_run_directory_is_complete_and_never_overwritten():
    result = run_json("eval", "foraging", "world=twin", *SHORT_RUN, "--out", "my run")
    assert set(result) >= RESULT_KEYS
    assert (result["episodes"], result["steps"], count_episodes("my run")) == (2, 300, 2)
    second_run = run_command("eval", "foraging", "world=twin", "--out", "my run")
    assert second_run.returncode == 2
    assert "not empty" in second_run.stderr
    assert json.loads(Path("my run/summary.json").read_text()) == result


def test_list_shows_algorithms_tasks_and_experiments():
    catalogue = json.loads(run_help_example("list"))
    assert "foraging" in catalogue["algorithms"]["dqn"]
    assert all(catalogue["algorithms"].values())
    assert "foraging" in catalogue["tasks"]
    assert "foraging" in catalogue["experiments"]

    unchecked_algorithms = catalogue["not_checked_against_paper"]
    assert unchecked_algorithms
    assert "dqn" not in unchecked_algorithms
    text = run_command("list").stdout
    assert "dqn" in text
    assert all(f" {algorithm} *" in text for algorithm in unchecked_algorithms)
    assert "not checked against the paper" in text


def test_help_examples_of_train_eval_resume_and_report_run_in_sequence():
    assert "median of 5 seeds" in run_help_example("train", *TINY_TRAINING, "report=false")
    short_evaluation = ("world=twin", *SHORT_RUN, "report=false", "--out", "runs/greedy")
    assert "Episodes: 2, steps: 300" in run_help_example("eval", *short_evaluation)
    assert "median of 5 seeds" in run_help_example("resume")
    assert "Its figures are in figures" in run_help_example("report")
    assert list(Path("figures").glob("*.png"))


def test_help_example_of_sweep_runs():
    output = run_help_example("sweep", *TINY_TRAINING, "--seeds=1", "--workers=1")
    assert "6 of 6 trials have finished" in output
    assert "shaping.tau=4 learner.algorithm=ippo" in Path(output.split()[-1]).read_text()


def test_help_examples_of_bag_run():
    for name in ("team", "floor1"):
        shutil.copytree(REPOSITORY_ROOT / "test/stored/1/team", f"runs/{name}")
    assert "foraging on twin" in run_help_example("bag info")
    assert "with 0 mismatches" in run_help_example("bag verify")
    assert "transitions are in floor1.parquet" in run_help_example("bag export")
    assert "messages are in" in run_help_example("bag repair")


def test_ctrl_c_in_training_saves_usable_policies():
    arguments = ["train", "foraging", "train.steps=1e9", "--out", "run", "--json"]
    with start_process([*MARL_COMMAND, *arguments]) as process:
        wait_until(lambda: count_episodes("run"))
        os.killpg(process.pid, signal.SIGINT)
        assert wait_for_result(process, 130)["interrupted"]
    assert run_json("eval", "run", "world=twin", "report=false", *SHORT_RUN)["episodes"] == 2


@pytest.mark.parametrize(
    ("partial_line", "expected_completions"),
    [
        ("sw", ["sweep"]),
        ("train forag", ["foraging"]),
        ("train foraging shaping.tau", ["shaping.tau=", "shaping.tau_range="]),
        ("team soccer robots.blue", ["robots.blue1.", "robots.blue2."]),
        ("train no-such-thing shaping.", []),
    ],
)
def test_shell_completes_commands_experiments_and_settings(partial_line, expected_completions):
    completed = run_marl(
        _MARL_COMPLETE="complete_bash",
        COMP_WORDS=f"marl {partial_line}",
        COMP_CWORD=str(len(partial_line.split())),
    )
    assert completed.stdout.split() == expected_completions
