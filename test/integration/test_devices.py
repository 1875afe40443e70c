"""The number of torch threads changes no result, and a missing GPU is reported."""

import os

import pytest
import torch

from marl.training.multi_seed import train_seeds
from marl_core.utils.threads import ThreadCountController
from support.commands import run_marl
from support.experiments import load_foraging


@pytest.mark.parametrize(
    ("algorithm", "seeds", "max_thread_count"),
    [
        ("qmix", [0], 1),
        ("mappo", [0], 1),
        ("qmix", [0, 1], 2),
        ("mappo", [0, 1], 2),
        ("ippo", [0], 2),
        ("dqn", [0], 2),
    ],
)
def test_one_and_two_threads_give_equal_parameters(algorithm, seeds, max_thread_count, monkeypatch):
    sizes = ("learner.hidden=[201,99]", "train.envs=333", "train.steps=7000")
    results = []
    for count in (2, 1):
        monkeypatch.setattr(ThreadCountController, "get_thread_count", lambda _, count=count: count)
        runner = train_seeds(load_foraging(f"learner.algorithm={algorithm}", *sizes), seeds)
        assert torch.get_num_threads() == min(count, max_thread_count)
        parameters = runner.agents[0].get_parameters(0, 0)
        results.append([array.tobytes() for array in parameters.values()])
    assert results[0] == results[1]


@pytest.mark.parametrize("command", ["train", "team"])
def test_missing_gpu_is_reported_before_a_run_is_created(command):
    completed = run_marl(command, "foraging", "device=CUDA", CUDA_VISIBLE_DEVICES="")
    assert (completed.returncode, os.listdir()) == (2, [])
    assert "set device=cpu" in completed.stderr
