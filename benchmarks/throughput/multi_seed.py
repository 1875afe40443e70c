"""Gradient steps per CPU second of batched DQN runs, and of a plain PyTorch loop with one network.

Both sample from a full replay buffer, with the network and the batch size of the experiment
`gathering`. The plain loop is the simplest DQN, with one forward pass fewer than double DQN.
"""

import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from benchmarks.common.arguments import create_parser
from benchmarks.common.peer_environments import pin_to_one_core
from benchmarks.common.results import record_results
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.learners.deep.value_based.dqn import Dqn
from marl_core.learners.spec import LearnerSpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.loading.loader import load_experiment

ACTION_COUNT = 4
FEATURE_DENSITY = 0.06  # the fraction of features that are 1
SAMPLE_COUNT = 5
SAMPLE_DURATION_S = 1
UNIT = "updates per CPU second"


def create_batched_update(
    settings: Any, feature_count: int, run_count: int
) -> Callable[[], object]:
    """Return a function that stores one step of every environment, and updates every run once."""
    spec = LearnerSpec(
        seeds=tuple(range(run_count)),
        robot_indices=(0,),
        env_count=settings.update_every,
        observation_size=feature_count,
        action_count=ACTION_COUNT,
        total_steps=10**6,
    )
    learner = Dqn(settings, spec)
    timestep = AgentTimeStep.allocate(spec, settings.gamma)
    rng = np.random.default_rng(0)
    for _ in range(settings.buffer_size // spec.env_count):
        timestep.observations[:] = rng.random(timestep.observations.shape) < FEATURE_DENSITY
        timestep.rewards[:] = rng.random(spec.shape, np.float32)
        timestep.executed_actions[:] = rng.integers(ACTION_COUNT, size=spec.shape)
        learner.learn(timestep)
    return lambda: learner.learn(timestep)


def create_plain_update(settings: Any, feature_count: int) -> Callable[[], object]:
    """Return a function that updates one network once."""
    torch.set_num_threads(1)
    layers = []
    for input_size, output_size in pairwise([feature_count, *settings.hidden, ACTION_COUNT]):
        layers += [torch.nn.Linear(input_size, output_size), torch.nn.ReLU()]
    network = torch.nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    observations = (torch.rand(settings.buffer_size + 1, feature_count) < FEATURE_DENSITY).float()
    rewards = torch.rand(settings.buffer_size)
    actions = torch.randint(ACTION_COUNT, (settings.buffer_size, 1))

    def update_network() -> None:
        indices = torch.randint(settings.buffer_size, (settings.batch_size,))
        with torch.no_grad():
            targets = rewards[indices] + settings.gamma * network(observations[indices + 1]).amax(1)
        q_values = network(observations[indices]).gather(1, actions[indices])[:, 0]
        optimizer.zero_grad()
        torch.nn.functional.huber_loss(q_values, targets).backward()
        optimizer.step()

    return update_network


def measure_call_rate(function: Callable[[], object]) -> float:
    """Return the calls per CPU second."""
    start_time = time.process_time()
    call_count = 0
    elapsed_s = 0.0
    while elapsed_s < SAMPLE_DURATION_S:
        function()
        call_count += 1
        elapsed_s = time.process_time() - start_time
    return call_count / elapsed_s


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("run_count", type=int, nargs="?", default=32)
    run_count = parser.parse_args().run_count
    with record_results("multi_seed") as results:
        pin_to_one_core()
        metadata = resolve_policies(load_experiment("gathering"), "train")[0].metadata
        batched_update = create_batched_update(metadata.learner, len(metadata.features), run_count)
        plain_update = create_plain_update(metadata.learner, len(metadata.features))
        batched_rates = []
        plain_rates = []
        for _ in range(SAMPLE_COUNT):
            batched_rates.append(run_count * measure_call_rate(batched_update))
            plain_rates.append(measure_call_rate(plain_update))
        results.add_note("run count", run_count)
        results.add_samples("batched", batched_rates, UNIT)
        results.add_samples("plain PyTorch", plain_rates, UNIT)
        results.add_ratios("batched / plain PyTorch", batched_rates, plain_rates)


if __name__ == "__main__":
    main()
