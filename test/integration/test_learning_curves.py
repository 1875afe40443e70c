"""Each point of a learning curve is at the environment step count of its measurement."""

import shutil
from pathlib import Path

import pytest

from marl.training.training_run import TrainingRun, train_experiment
from marl_core.loading.loader import load_experiment
from marl_core.metrics import episode_csv
from marl_core.metrics.episode_csv import EpisodeLog
from marl_core.metrics.step_counter import StepCounter
from marl_core.storage import run_directory
from support.files import REPOSITORY_ROOT
from support.logged_runs import get_team_curve
from support.tensorboard_events import read_points


def create_run(name, *overrides, experiment_name="foraging"):
    experiment = load_experiment(experiment_name, [*overrides, "train.eval_episodes=1"])
    return experiment, run_directory.create_run_directory(experiment, "train", Path(name))


@pytest.mark.parametrize(
    ("experiment_name", "overrides", "expected_steps"),
    [
        ("foraging", ["task.episode_steps=24"], [100, 200, 300, 400]),
        ("climbing", ["task.episode_steps=25"], [100, 200, 300, 400]),
    ],
)
def test_the_report_and_tensorboard_count_as_train_steps_does(
    experiment_name, overrides, expected_steps, monkeypatch
):
    monkeypatch.setattr(episode_csv, "TENSORBOARD_INTERVAL_S", 0)
    settings = ("train.envs=4", "train.steps=400", *overrides)
    experiment, directory = create_run("run", *settings, experiment_name=experiment_name)
    assert train_experiment(experiment, directory)["steps"] == expected_steps[-1]
    curve, points = get_team_curve(directory), read_points(directory)
    assert list(curve) == list(points) == expected_steps
    assert [values["team/total"] for values in points.values()] == pytest.approx([*curve.values()])


def test_episodes_of_unequal_length_are_located_where_they_ended_in_training(monkeypatch):
    monkeypatch.setattr(episode_csv, "TENSORBOARD_INTERVAL_S", 0)
    settings = ("train.envs=3", "train.steps=900", "task.games=1", "task.episode_steps=20")
    experiment, directory = create_run("run", *settings, experiment_name="grid_soccer")
    train_experiment(experiment, directory)
    episodes = episode_csv.read_episodes(directory, experiment.robot_names, ["blue", "red"])
    samples = StepCounter.from_experiment(experiment, is_finite_game=True).locate_episodes(episodes)
    assert len({episode.steps for episode in episodes}) > 3
    assert sorted({step for step, _ in samples}) == list(read_points(directory))


def test_a_stored_training_has_corrected_curves_and_resuming_corrects_its_tensorboard():
    directory = Path(shutil.copytree(REPOSITORY_ROOT / "test/stored/1/train", "train"))
    experiment = load_experiment("train/experiment.yaml")
    assert (experiment.train.envs, experiment.task.episode_steps) == (2, 15)
    assert list(get_team_curve(directory)) == [32, 64]
    episodes = episode_csv.read_episodes(directory, experiment.robot_names, [])
    sequential_log = EpisodeLog(directory, experiment.robot_names)
    sequential_log.add_episodes(episodes)
    sequential_log.close()
    assert list(read_points(directory)) == [60]
    TrainingRun(experiment, directory)
    assert list(read_points(directory)) == [32, 64]
