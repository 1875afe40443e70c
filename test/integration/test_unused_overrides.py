"""Commands and the Python API report the overrides that they would not use."""

import re
from pathlib import Path

import pytest

import marl
from marl.training import multi_seed
from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.agents.unused_overrides import check_overrides
from marl_core.errors import UserError
from marl_core.loading.loader import load_experiment
from marl_core.storage.run_directory import create_run_directory, unlock_run_directory
from marl_core.utils.printing import NOTICES_VARIABLE
from marl_nodes.launcher import process_plan
from support.in_process import run_command, run_json

SHORT_TRAINING = ("train.steps=400", "train.envs=2", "train.eval_episodes=1", "report=false")


@pytest.fixture(autouse=True)
def reset_printed_notices(monkeypatch):
    monkeypatch.setenv(NOTICES_VARIABLE, "")


def write_experiment(text, robots="[{name: swift}, {name: steady}]"):
    Path("lab.yaml").write_text(f"{text}\nrobots: {robots}")
    return "lab.yaml"


def test_tau_without_a_function_changes_what_is_learned():
    path = write_experiment("task: {food: 30}\nlearner: {algorithm: q}\nshaping: {window: 100}")

    def train_table(*overrides):
        experiment = load_experiment(path, [*SHORT_TRAINING, *overrides])
        runner = multi_seed.train_seeds(experiment, [0])
        return runner.get_parameters(0, 0)["policy"].tolist()

    table = train_table("shaping.tau=0.5")
    assert table == train_table("shaping.tau=0.5", "shaping.function=negative_step")
    assert table != train_table("shaping.tau=1000")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("eval foraging learner.epsilon=0.5", "plays a frozen policy"),
        (
            "team foraging learn=false robots.swift.learner.action_repeat=5",
            "swift plays a frozen policy",
        ),
        ("team pursuit robots.prey.learner.epochs=9", "on the policy `scripted`"),
        ("train foraging learner.cql_weight=0", "from_bag"),
    ],
)
def test_a_command_rejects_an_override_that_it_would_not_use(arguments, reason):
    key = arguments.split()[-1].partition("=")[0]
    completed = run_command(*arguments.split(), "--out", "run")
    assert completed.returncode == 2
    assert re.search(f"{key} has no effect .*{re.escape(reason)}", completed.stderr)
    assert not Path("run").exists()


def test_one_file_or_loaded_experiment_serves_every_command_and_world(capsys):
    path = write_experiment(
        "policy: pretrained\nfrom_bag: seen\ntrain: {steps: 9, pool: 2}\n"
        "emulator: {delay: 0.1}\nfloor: {up: y, drift: 0.1}\nlearner: {epsilon: 0.5}"
    )
    for world in ("twin", "emulated", "robots"):
        overrides = [f"world={world}", "learn=false"]
        check_overrides(load_experiment_for_execution(path, overrides, "team"), overrides, "team")
    loaded = marl.load("foraging", train={"steps": 9}, world="twin", episodes=1)
    assert marl.evaluate(loaded)["episodes"] == 1
    assert "has no effect" not in capsys.readouterr().err
    marl.evaluate(loaded, train={"steps": 9})
    assert "train.steps has no effect" in capsys.readouterr().err


def test_training_keeps_an_override_for_a_later_command_and_says_so():
    completed = run_command("train", "cliff", *SHORT_TRAINING, "episodes=3", "--out", "run")
    assert "episodes has no effect on training" in completed.stderr
    assert run_json("eval", "run")["episodes"] == 3


def test_train_on_rejects_an_unused_keyword():
    with pytest.raises(UserError, match="action_std has no effect"):
        marl.train_on(lambda: marl.parallel_env("nest"), 10, algorithm="ippo", action_std=0.1)


def test_each_command_reports_a_long_window_once(monkeypatch):
    path = write_experiment(
        "world: twin\nepisodes: 1\ntask: {episode_steps: 20}\nlearner: {algorithm: q}\n"
        "shaping: {window: 21, tau_range: [1, 1]}\nreport: false\n"
        "train: {steps: 40, envs: 2, eval_episodes: 1}"
    )

    def count_notices(*arguments):
        monkeypatch.setenv(NOTICES_VARIABLE, "")
        completed = run_command(*arguments)
        assert completed.returncode == 0, completed.stderr
        return completed.stderr.count("is longer than an episode")

    assert count_notices("train", path, "--out", "run") == 1
    assert count_notices("eval", "run") == 1
    unlock_run_directory(create_run_directory(load_experiment(path), "train", Path("crashed")))
    assert count_notices("resume", "crashed") == 1
    assert (
        count_notices("sweep", path, "--vary", "shaping.tau=1,2", "--seeds=1", "--workers=1") == 1
    )
    assert count_notices("fairness", path) == 1


def test_the_launch_path_reports_a_long_window(capsys):
    experiment = load_experiment("foraging", ["task.episode_steps=20"])
    process_plan.plan_team(experiment, create_run_directory(experiment, "team"))
    assert capsys.readouterr().err.count("is longer than an episode") == 1
