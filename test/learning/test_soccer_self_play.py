"""Training a soccer team against a pool of its own past policies."""

import numpy as np

from marl.training.experiment_runner import create_runner
from marl.training.training_run import train_experiment
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.loading.loader import load_experiment
from marl_core.storage.checkpoint import get_checkpoint_path
from marl_core.storage.run_directory import create_run_directory
from support.experiments import evaluate_on_twin

OUTPUT_WEIGHTS = "actor.2.weights"


def test_the_opponent_pool_holds_the_latest_policy_and_older_ones():
    pool_size = 4
    step_count = 100
    overrides = [
        "teams.red.policy=self_play",
        "learner.rollout_length=2",
        f"train.pool={pool_size}",
    ]
    experiment = load_experiment("soccer", overrides)
    rollout_spec = RolloutSpec(seeds=(0,), env_count=512, total_steps=step_count, is_training=True)
    runner = create_runner(experiment, resolve_policies(experiment, "train"), rollout_spec)
    learning_agent, opponent_agent = runner.agents
    weight_history = []
    for _ in range(step_count):
        runner.step()
        weight_history.append(learning_agent.get_parameters(0, 0)[OUTPUT_WEIGHTS].copy())

    snapshot_steps = []
    for pool_index in range(pool_size):
        pooled_weights = opponent_agent.get_parameters(pool_index, 0)[OUTPUT_WEIGHTS]
        matches = [np.array_equal(weights, pooled_weights) for weights in weight_history]
        snapshot_steps.append(np.flatnonzero(matches).max())
    assert snapshot_steps[0] == step_count - 1
    assert len(set(snapshot_steps)) > 2


def test_a_team_trained_only_by_self_play_beats_a_random_one():
    overrides = ["robots=2", "teams.red.policy=self_play", "train.steps=2e6"]
    experiment = load_experiment("soccer", overrides)
    run_directory = create_run_directory(experiment, "train")
    train_experiment(experiment, run_directory)
    assert get_checkpoint_path(run_directory, "robot2").exists()
    wins = evaluate_on_twin(str(run_directory), "teams.red.policy=random", "episodes=100")["wins"]
    decided_count = sum(wins.values())
    assert decided_count >= 70
    assert wins["blue"] > 0.85 * decided_count
