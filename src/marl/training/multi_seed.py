"""Train and evaluate many seeds in one batch, in memory. Studies and benchmarks use this.

A run is one seed's part of the batch. A frozen policy acts without exploration, and does not learn.
A shaping is the settings of diminishing reward, which reduces a robot's reward as its recent sum
grows.
"""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from marl.training.experiment_runner import ExperimentRunner, create_runner
from marl.training.trainer import Trainer
from marl.training.training_run import build_training_spec
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.env.episode_result import EpisodeResult
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.shaping import ShapingSettings
from marl_core.utils.jit import Array
from marl_core.utils.signals import ProgressCallback, ignore_progress


def train_seeds(
    experiment: ExperimentSettings,
    seeds: Sequence[int],
    shapings: Sequence[ShapingSettings] = (),
    progress_callback: ProgressCallback = ignore_progress,
    opponents: ExperimentRunner | None = None,
) -> ExperimentRunner:
    """Train one run for each seed. Each ends with the parameters that `marl train` would give.

    Args:
        experiment: The experiment.
        seeds: The seed of each run.
        shapings: If given, one for each run, which replaces the `shaping` of all robots.
        progress_callback: Called with the completed fraction. It cannot stop the training.
        opponents: If given, the runner whose parameters the frozen robots take, run by run.

    Returns:
        The runner, which holds the trained policies.
    """
    spec = replace(build_training_spec(experiment, seeds), shaping_by_run=tuple(shapings))
    runner = create_runner(experiment, resolve_policies(experiment, "train"), spec)
    if opponents is not None:
        frozen_indices = [
            index for index in runner.list_parameterized_robots() if experiment.robots[index].frozen
        ]
        _copy_parameters(opponents, range(len(seeds)), runner, frozen_indices)
    Trainer(runner, spec.total_steps).train_to_completion(progress_callback)
    return runner


def evaluate_returns(
    experiment: ExperimentSettings,
    trained: ExperimentRunner,
    shapings: Sequence[ShapingSettings] = (),
) -> Array:
    """Return the mean returns [runs, robots] of `evaluate_episodes`."""
    mean_returns = [
        np.mean([result.returns for result in results], axis=0)
        for results in evaluate_episodes(experiment, trained, shapings)
    ]
    return np.array(mean_returns)


def evaluate_episodes(
    experiment: ExperimentSettings,
    trained: ExperimentRunner,
    shapings: Sequence[ShapingSettings] = (),
) -> list[list[EpisodeResult]]:
    """Play each run's frozen policies for `train.eval_episodes` in the experiment's world.

    Args:
        experiment: The experiment to play. It may differ from the one that was trained.
        trained: The result of `train_seeds`.
        shapings: One for each run. By default, those of the training.

    Returns:
        Each run's episodes, in the order in which they ended.
    """
    run_indices = range(len(trained.spec.seeds))
    shapings = shapings or trained.spec.shaping_by_run
    # Only the built-in 2D simulator steps many environments at once. Gazebo plays the runs in turn.
    if experiment.world_traits.is_batched:
        env_count = experiment.train.eval_episodes
        return _play_runs(experiment, trained, run_indices, env_count, shapings)
    results = []
    for index in run_indices:
        run_shapings = shapings[index : index + 1]
        results += _play_runs(experiment, trained, [index], env_count=1, shapings=run_shapings)
    return results


def _copy_parameters(
    source: ExperimentRunner,
    source_run_indices: Sequence[int],
    target: ExperimentRunner,
    robot_indices: Iterable[int],
) -> None:
    """Give run `i` of `target` the parameters of run `source_run_indices[i]` of `source`."""
    for robot_index in robot_indices:
        for target_run_index, source_run_index in enumerate(source_run_indices):
            parameters = source.get_parameters(source_run_index, robot_index)
            target.set_parameters(target_run_index, robot_index, parameters)


def _play_runs(
    experiment: ExperimentSettings,
    trained: ExperimentRunner,
    run_indices: Sequence[int],
    env_count: int,
    shapings: Sequence[ShapingSettings],
) -> list[list[EpisodeResult]]:
    seeds = tuple(trained.spec.seeds[index] for index in run_indices)
    spec = RolloutSpec(seeds, env_count, shaping_by_run=tuple(shapings))
    episode_count = experiment.train.eval_episodes
    results_by_run: list[list[EpisodeResult]] = [[] for _ in run_indices]
    with closing(create_runner(experiment, resolve_policies(experiment, "eval"), spec)) as runner:
        _copy_parameters(trained, run_indices, runner, runner.list_parameterized_robots())
        while any(len(results) < episode_count for results in results_by_run):
            for run_index, result in runner.step():
                if result.episode < episode_count:
                    results_by_run[run_index].append(result)
    return results_by_run
