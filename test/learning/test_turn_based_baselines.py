"""The returns of random agents in Gathering and Hunter Prey."""

import numpy as np
import pytest

from marl.training.experiment_runner import create_runner
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.loading.loader import load_experiment

EPISODE_COUNT = 1000


@pytest.mark.parametrize(
    ("command", "expected_returns", "tolerance"),
    [
        ("gathering", [164.4, 303.0], 0.02),
        ("gathering robots=3", [172.0, 314.3, 447.4], 0.02),
        ("hunter_prey", [20.4, 36.5], 0.03),
    ],
)
def test_random_returns_match_an_independent_replication(command, expected_returns, tolerance):
    name, *overrides = command.split()
    experiment = load_experiment(name, [*overrides, "policy=random"])
    spec = RolloutSpec(seeds=(1000,), env_count=EPISODE_COUNT)
    runner = create_runner(experiment, resolve_policies(experiment, "eval"), spec)
    ended_episodes = []
    while len(ended_episodes) < EPISODE_COUNT:
        ended_episodes += runner.step()
    mean_returns = np.mean([episode.result.returns for episode in ended_episodes], axis=0)
    assert mean_returns == pytest.approx(expected_returns, rel=tolerance)
