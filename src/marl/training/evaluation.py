"""`marl eval`: play frozen policies for a number of episodes.

A frozen policy acts without exploration, and does not learn.
"""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from marl.training.callbacks import RecordingCallback
from marl.training.experiment_runner import ExperimentRunner, create_runner
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.env.episode_result import EpisodeResult
from marl_core.metrics.episode_csv import EpisodeLog
from marl_core.metrics.summary import EpisodeStatistics, summarize_episodes
from marl_core.settings.experiment import ExperimentSettings
from marl_core.utils.signals import ProgressCallback, ignore_progress
from marl_sim.pacing import Pacer

MAX_ENV_COUNT = 256


def evaluate_experiment(
    experiment: ExperimentSettings,
    output_directory: Path | None = None,
    progress_callback: ProgressCallback = ignore_progress,
    log_episodes: bool = True,
) -> dict[str, Any]:
    """Play `experiment.episodes` episodes in the experiment's world.

    Args:
        experiment: The experiment.
        output_directory: If given, it receives the trajectory recording and the episode log.
        progress_callback: Called with the completed fraction. If it returns False, the
            evaluation stops.
        log_episodes: False leaves the episode log of `output_directory` as it is.

    Returns:
        The figures of `summarize_episodes` and, for a finite Markov game, those of
        `compute_exact_scores` under the key `exact`.
    """
    # Only the built-in 2D simulator steps many environments at once. Gazebo steps one.
    is_batched = experiment.world_traits.is_batched
    env_count = min(experiment.episodes, MAX_ENV_COUNT) if is_batched else 1
    spec = RolloutSpec((experiment.seed,), env_count)
    policies = resolve_policies(experiment, "eval")
    with closing(create_runner(experiment, policies, spec, hash_trajectories=True)) as runner:
        task = runner.env.task
        statistics = EpisodeStatistics(experiment.robot_names, task.competing_teams)
        recording_callback = None
        log = None
        if output_directory is not None:
            recording_callback = RecordingCallback(runner.env, experiment.episodes)
            if log_episodes:
                log = EpisodeLog(output_directory, experiment.robot_names)

        def add_episode(result: EpisodeResult) -> None:
            statistics.add_episode(result)
            if log is not None:
                log.add_episodes([result])

        with runner.attach_callbacks([] if recording_callback is None else [recording_callback]):
            elapsed_s = _play_episodes(experiment, runner, add_episode, progress_callback)

    summary = summarize_episodes(experiment.world, statistics, elapsed_s)
    if task.markov_game is not None:
        from marl.training.exact_evaluation import compute_exact_scores  # SciPy is slow to import

        summary["exact"] = compute_exact_scores(experiment, runner)
    if log is not None:
        log.close()
    if recording_callback is not None and output_directory is not None:
        recording_callback.recorder.save(output_directory)
    return summary


def _play_episodes(
    experiment: ExperimentSettings,
    runner: ExperimentRunner,
    add_episode: Callable[[EpisodeResult], None],
    progress_callback: ProgressCallback,
) -> float:
    """Pass the results to `add_episode` in the order of their numbers, not of their endings.

    Returns:
        The elapsed seconds, without the first iteration, in which the Numba kernels are loaded.
    """
    pacer = Pacer(experiment)  # sleeps between steps if the run's speed is limited, as with a GUI
    max_step_count = experiment.episodes * (runner.env.task.max_episode_steps + 1)
    pending_results: dict[int, EpisodeResult] = {}
    next_episode = 0
    start_time = 0.0
    while next_episode < experiment.episodes:
        for _, result in runner.step():
            pending_results[result.episode] = result
        if runner.iteration_count == 1:
            start_time = time.perf_counter()
        while next_episode in pending_results and next_episode < experiment.episodes:
            add_episode(pending_results.pop(next_episode))
            next_episode += 1

        # The share of steps advances within an episode, but lags if episodes end early.
        step_share = runner.iteration_count * runner.spec.env_count / max_step_count
        episode_share = next_episode / experiment.episodes
        completed_fraction = min(max(episode_share, step_share), 1)
        if not progress_callback(completed_fraction):
            break
        pacer.wait()
    return time.perf_counter() - start_time
