"""What a run displays and records while it runs and when it ends."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tomllib

import marl
from marl.cli.tables import print_run_summary
from marl.jobs.finalize import finalize_run
from marl.training.evaluation import evaluate_experiment
from marl.training.training_run import train_experiment
from marl_core.env.episode_result import EpisodeResult
from marl_core.metrics.summary import EpisodeStatistics, summarize_episodes
from marl_core.storage.run_directory import create_run_directory, read_summary
from marl_core.version import VERSION
from support.experiments import load_foraging
from support.files import REPOSITORY_ROOT
from support.in_process import run_command, run_json

ONE_EPISODE = ("world=twin", "episodes=1", "task.episode_steps=20", "report=false")
OVERRIDE_SHARE = {"swift": {"fence": 0.01, "stale_action": 0.5}, "steady": {}}


def test_the_version_flag_needs_no_library_and_no_runtime():
    command = [sys.executable, "-S", REPOSITORY_ROOT / "marl", "--version"]
    environment = os.environ | {"XDG_CACHE_HOME": str(Path("cache").absolute())}
    assert subprocess.check_output(command, env=environment, text=True) == f"marl {VERSION}\n"
    assert not os.listdir()


def test_all_packages_have_the_same_version():
    manifests = [REPOSITORY_ROOT / "package.xml", *REPOSITORY_ROOT.glob("src/*/package.xml")]
    versions = {ElementTree.parse(manifest).findtext("version") for manifest in manifests}
    pyproject = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())
    versions.add(pyproject["project"]["version"])
    assert versions == {marl.__version__}


def test_a_run_records_the_version():
    assert run_json("eval", "foraging", *ONE_EPISODE, "--out", "run")["version"] == VERSION
    metadata = json.loads(Path("run/run.json").read_text())
    assert (metadata["version"], metadata["marl_version"], metadata["plugins"]) == (1, VERSION, {})


def test_a_piped_table_keeps_each_name_on_one_line(monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    name = "a_robot_with_a_name_of_forty_characters1"
    evaluation = run_command("eval", "foraging", *ONE_EPISODE, f"robots=[{{name: {name}}}]")
    assert name in evaluation.stdout.split()
    bag_info = run_command("bag", "info", REPOSITORY_ROOT / "test/stored/1/team")
    assert {"/steady/observation", "marl_msgs/msg/Observation"} <= set(bag_info.stdout.split())


@pytest.mark.parametrize(
    ("command", "run_experiment"), [("train", train_experiment), ("eval", evaluate_experiment)]
)
def test_progress_advances_within_one_episode(command, run_experiment):
    experiment = load_foraging(
        *ONE_EPISODE, "train.envs=1", "train.steps=21", "train.eval_episodes=1"
    )
    fractions = []

    def record_fraction(fraction):
        fractions.append(fraction)
        return True

    run_experiment(experiment, create_run_directory(experiment, command), record_fraction)
    assert fractions[:21] == pytest.approx(np.arange(1, 22) / 21)


def create_team_run(name, override_share, *overrides):
    """Write a finished real-time run of one episode, with its report. Return its result."""
    experiment = load_foraging("world=emulated", *overrides)
    run_directory = create_run_directory(experiment, "team", Path(name))
    episode = EpisodeResult(episode=0, steps=10, returns=[1.0, 2.0], sha256="")
    statistics = EpisodeStatistics(experiment.robot_names, results=[episode])
    result = summarize_episodes("emulated", statistics, elapsed_s=1.0)
    result |= {"run": name, "wall_s": 1.0, "interrupted": False, "override_share": override_share}
    finalize_run(run_directory, result)
    return result


def test_the_table_the_summary_and_the_report_show_overridden_steps(capsys):
    print_run_summary(create_team_run("run", OVERRIDE_SHARE))
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    start = rows.index("overridden steps of swift 51.0%")
    expected_rows = ["stale_action 50.0%", "fence 1.0%", "overridden steps of steady 0.0%"]
    assert rows[start + 1 : start + 4] == expected_rows
    assert read_summary(Path("run"))["override_share"] == OVERRIDE_SHARE
    report = Path("run/report.html").read_text()
    assert "swift</th><td>51.0%</td><td>stale_action 50.0%, fence 1.0%</td>" in report
    assert "steady</th><td>0.0%</td>" in report


def test_a_lockstep_run_shows_no_overridden_steps(capsys):
    print_run_summary(create_team_run("run", None))
    assert "overridden" not in capsys.readouterr().out
    assert 'id="overrides"' not in Path("run/report.html").read_text()


def test_seeds_with_different_override_reasons_are_exported_as_medians():
    create_team_run("first", OVERRIDE_SHARE)
    create_team_run("second", {"swift": {"fence": 0.03}, "steady": {}}, "seed=1")
    assert run_command("report", "first", "second", "--export", "figures").returncode == 0
    with open("figures/results.csv") as file:
        (row,) = csv.DictReader(file)
    keys = ("swift", "swift.stale_action", "swift.fence", "steady")
    shares = [float(row[f"override_share.{key}"]) for key in keys]
    assert shares == pytest.approx([0.27, 0.25, 0.02, 0])
