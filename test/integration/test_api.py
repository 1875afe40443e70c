"""Training and evaluation through the Python API."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import marl
from support.commands import SHORT_RUN
from support.files import count_episodes
from support.in_process import run_json
from support.processes import start_process, wait_until

SHORT_TRAINING = {"train": {"steps": 2e4, "eval_episodes": 2}, "task": {"episode_steps": 50}}


def test_evaluate_returns_what_the_command_prints():
    experiment = marl.load("foraging", world="twin", episodes=2, task={"episode_steps": 150})
    api_result = marl.evaluate(experiment)
    command_result = run_json("eval", "foraging", "world=twin", *SHORT_RUN)
    assert api_result["trajectory_sha256"] == command_result["trajectory_sha256"]
    assert api_result.keys() == command_result.keys() >= marl.Result.__required_keys__


def test_train_works_in_a_thread_and_leaves_no_file_open():
    with ThreadPoolExecutor(1) as executor:
        result = executor.submit(marl.train, "foraging", "run", **SHORT_TRAINING).result()
    assert Path(result["report"]).exists()
    open_paths = [file.path for file in psutil.Process().open_files()]
    assert not [path for path in open_paths if path.startswith(result["run"])]

    policy = marl.load_policy("run", "swift")
    observation = np.linspace(-1, 1, len(policy.features))
    assert marl.load_policy("run/checkpoints/swift.safetensors")(observation) == policy(observation)
    with pytest.raises(marl.UserError, match="did you mean 'swift'"):
        marl.load_policy("run", "swfit")
    with pytest.raises(marl.UserError, match="an observation"):
        policy([1, 2])


def test_tabular_policy_is_loaded_with_its_task():
    marl.train("cliff", "run", train={"steps": 2e4}, report=False)
    robot_name = marl.load("run").settings.robot_names[0]
    env = marl.parallel_env("cliff")
    policy = marl.load_policy("run", robot_name)
    observations, _ = env.reset(seed=0)
    episode_return = 0
    while env.agents:
        observations, rewards, *_ = env.step({robot_name: policy(observations[robot_name])})
        episode_return += rewards[robot_name]
    assert episode_return == marl.evaluate("run", episodes=1, report=False)["total"]
    with pytest.raises(marl.UserError, match="sarsa, which needs its task"):
        marl.load_policy(f"run/checkpoints/{robot_name}.safetensors")


def test_progress_goes_to_the_callback_and_nothing_is_displayed(capfd):
    fractions = []
    result = marl.train(
        "cliff", "run", train={"steps": 2e3}, report=False, on_progress=fractions.append
    )
    assert fractions == sorted(fractions)
    assert 0 < fractions[0] < fractions[-1] == 1
    assert capfd.readouterr() == ("", "")
    assert result["report"] is None
    assert not Path("run/report.html").exists()


def test_api_imports_no_command_line_code():
    script = "import sys, marl.api; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "marl.jobs.train" in modules
    assert not {"marl.cli", "marl.report", "rich", "typer"}.intersection(modules)


def test_ctrl_c_ends_a_loop_over_runs():
    script = (
        "import marl\n"
        "for out in 'ab': marl.train('foraging', out, train={'steps': 1e9}, report=False)"
    )
    with start_process([sys.executable, "-c", script]) as process:
        wait_until(lambda: count_episodes("a"))
        os.killpg(process.pid, signal.SIGINT)
        _, stderr = process.communicate(timeout=200)
    assert "Interrupted: the run is in" in stderr
    assert Path("a/checkpoints").exists()
    assert not Path("b").exists()
