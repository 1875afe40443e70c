"""Training runs in which teammates communicate."""

from itertools import count
from pathlib import Path

import numpy as np
import pytest

from marl.training.multi_seed import evaluate_episodes, train_seeds
from marl.training.training_run import train_experiment
from marl_core.loading.loader import load_experiment
from marl_core.storage.run_directory import create_run_directory
from support.agents import FULL_COMMUNICATION, read_checkpoint_bytes


def stop_after(step_count):
    """Return a progress callback that interrupts training at its `step_count`-th call."""
    calls = count(1)
    return lambda progress: next(calls) < step_count


def train_hunters(output_directory, *overrides, interruptions=()):
    """Train to the end, after one partial session for each step count in `interruptions`."""
    experiment = load_experiment("hunter_grid", [*overrides, "train.eval_episodes=2"])
    run_directory = create_run_directory(experiment, "train", Path(output_directory))
    for step_count in interruptions:
        train_experiment(experiment, run_directory, stop_after(step_count))
    train_experiment(experiment, run_directory)


@pytest.mark.parametrize(("robot_count", "expected_steps"), [(1, 121), (2, 60.5)])
def test_random_hunters_need_the_expected_number_of_steps(robot_count, expected_steps):
    overrides = [
        f"robots={robot_count}",
        "policy=random",
        "train.steps=1",
        "train.eval_episodes=4000",
    ]
    experiment = load_experiment("hunter_grid", overrides)
    (episodes,) = evaluate_episodes(experiment, train_seeds(experiment, [0]))
    assert np.mean([episode.steps for episode in episodes]) == pytest.approx(
        expected_steps, rel=0.07
    )


def test_communication_gives_equal_tables_alone_in_a_batch_and_after_resuming():
    overrides = (*FULL_COMMUNICATION, "train.steps=1200", "train.envs=2", "communication.every=7")
    train_hunters("single", *overrides, "seed=1")
    train_hunters("resumed", *overrides, "runs=2", interruptions=(3, 98, 250))
    assert read_checkpoint_bytes("single") == read_checkpoint_bytes("resumed/seed_1")
