"""`marl train`: train on the twin into a run directory, and then evaluate the frozen policies.

The twin is the built-in 2D simulator. A frozen policy acts without exploration, and does not learn.
`runs` and `run_index` count the seeds that train together in one batch.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marl.training.callbacks import CheckpointCallback, EpisodeLogCallback
from marl.training.evaluation import evaluate_experiment
from marl.training.experiment_runner import create_runner
from marl.training.trainer import Trainer
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.policy_summary import summarize_policies
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.errors import UserError
from marl_core.metrics.episode_csv import EpisodeLog, read_episodes
from marl_core.metrics.step_counter import StepCounter, get_env_count
from marl_core.metrics.summary import EpisodeStatistics, compute_medians, summarize_episodes
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage import resume_state
from marl_core.storage.checkpoint import check_finite
from marl_core.storage.run_directory import (
    SUMMARY_FILE,
    list_seed_directories,
    write_run_metadata,
    write_settings,
)
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.files import write_json
from marl_core.utils.memory import check_memory
from marl_core.utils.signals import ProgressCallback, ignore_progress
from marl_core.utils.state import StateDict, Stateful, StoredState, flatten_state
from marl_core.version import VERSION

PRETRAINING_PROGRESS_SHARE = 0.3  # of the progress bar, for pretraining on a ROS bag (`from_bag`)
MAX_EVAL_EPISODES_AFTER_INTERRUPT = 100
REWARD_SIZE_BYTES = 4  # one float32 in a reward window, a robot's history of recent rewards


def validate_training(experiment: ExperimentSettings) -> None:
    """Raise `UserError` if no robot would learn, or if the reward windows exceed the memory."""
    if not any(policy.is_learning for policy in resolve_policies(experiment, "train")):
        raise UserError(
            "there is nothing to train: every robot is scripted, random, idle or frozen"
        )
    window_length = max(robot.shaping.window for robot in experiment.robots)
    window_count = len(experiment.robots) * experiment.runs * experiment.train.envs
    check_memory(
        "the reward windows",
        REWARD_SIZE_BYTES * window_length * window_count,
        "lower shaping.window, runs or train.envs",
    )


def build_training_spec(experiment: ExperimentSettings, seeds: Sequence[int]) -> RolloutSpec:
    """Return the spec that trains each of `seeds` for `train.steps` environment steps."""
    env_count = get_env_count(experiment)
    iteration_count = math.ceil(experiment.train.steps / env_count)
    task_spec = get_task_spec(experiment)
    if task_spec.markov_game is not None:
        # In a finite Markov game, as in `marl team`, the iteration of an episode's last observation
        # does not count as a step.
        iteration_count += math.ceil(iteration_count / task_spec.max_episode_steps)
    return RolloutSpec(tuple(seeds), env_count, iteration_count, is_training=True)


class TrainingRun(Stateful):
    """Trains an experiment's `runs` seeds in one batch, with logs, checkpoints and resume state.

    Args:
        experiment: The experiment.
        run_directory: Its run directory. If that holds resume state, the training continues it.
        resumable: Whether to write resume state. Checkpoints are always written.

    Attributes:
        seed_experiments: The experiment of each seed alone.
        seed_directories: The directory of each seed. With one seed, it is `run_directory`.
    """

    def __init__(
        self, experiment: ExperimentSettings, run_directory: Path, resumable: bool = True
    ) -> None:
        seeds = range(experiment.seed, experiment.seed + experiment.runs)
        self.seed_experiments = [experiment.replace(seed=seed, runs=1) for seed in seeds]
        self.seed_directories = list_seed_directories(experiment, run_directory)
        self._experiment = experiment
        self._resumable = resumable
        self._state_path = resume_state.get_state_path(
            run_directory, resume_state.TRAINER_STATE_NAME
        )

        spec = build_training_spec(experiment, seeds)
        self._runner = create_runner(experiment, resolve_policies(experiment, "train"), spec)
        self._trainer = Trainer(self._runner, spec.total_steps)
        if self._state_path.exists():
            resume_state.restore_state(self, self._state_path)
        is_finite_game = self._runner.env.task.markov_game is not None
        self._step_counter = StepCounter.from_experiment(experiment, is_finite_game)
        self._logs = self._open_logs(run_directory)

    def train(self, progress_callback: ProgressCallback) -> dict[str, Any] | None:
        """Train until `train.steps`, or until `progress_callback` returns False, and save.

        Returns:
            The `episodes`, `steps` and `steps_per_s` of the training, or None if it was stopped
            while it was still pretraining from a bag.
        """
        training_progress = progress_callback
        if self._experiment.from_bag and self._runner.iteration_count == 0:
            from marl.training.offline import pretrain_agents  # its bag reader is slow to import

            share = PRETRAINING_PROGRESS_SHARE
            pretraining_progress = _scale_progress(progress_callback, start=0.0, end=share)
            if not pretrain_agents(self._experiment, self._runner.agents, pretraining_progress):
                return None
            training_progress = _scale_progress(progress_callback, start=share, end=1.0)

        callbacks = [
            EpisodeLogCallback(self._logs, self._get_step_count),
            CheckpointCallback(self._save_state, self._experiment.checkpoint_every),
        ]
        self._trainer.train(training_progress, callbacks)
        self._save_state()
        for log in self._logs:
            log.close()

        spec = self._runner.spec
        batch_step_count = self._runner.iteration_count * spec.env_count * len(spec.seeds)
        elapsed_s = self._trainer.elapsed_s
        return {
            "episodes": int(self._runner.episode_counts.mean()),
            "steps": self._get_step_count(),
            "steps_per_s": batch_step_count / elapsed_s if elapsed_s > 0 else 0.0,
        }

    def state_dict(self) -> StateDict:
        return {"runner": self._runner, "elapsed_s": self._trainer.elapsed_s}

    def load_state_dict(self, state: StoredState) -> None:
        self._trainer.elapsed_s = float(state["elapsed_s"])
        super().load_state_dict(state)

    def _get_step_count(self) -> int:
        return self._step_counter.count_steps(self._runner.iteration_count)

    def _open_logs(self, run_directory: Path) -> list[EpisodeLog]:
        """Open each seed's log, without the episodes that it gained after the state was saved."""
        robot_names = self._experiment.robot_names
        team_names = self._runner.env.task.competing_teams
        # Opening a log rewrites it, so all must be valid before the first is opened.
        logged_results = [
            read_episodes(directory, robot_names, team_names) for directory in self.seed_directories
        ]
        logs = []
        for run_index, directory in enumerate(self.seed_directories):
            if directory != run_directory:
                write_settings(self.seed_experiments[run_index], directory)
                write_run_metadata(directory, "train")
            results = logged_results[run_index][: self._runner.episode_counts[run_index]]
            logs.append(EpisodeLog(directory, robot_names, results, self._step_counter))
        return logs

    def _save_state(self) -> None:
        """Write the resume state and the checkpoints, unless a learner has diverged."""
        for robot_index in self._runner.learners:
            for run_index in range(len(self.seed_directories)):
                parameters = self._runner.get_parameters(run_index, robot_index)
                check_finite(self._experiment.robot_names[robot_index], parameters)
        try:
            if self._resumable:
                resume_state.FORMAT.save(self._state_path, {}, flatten_state(self))
        finally:  # the checkpoints are small, and may still fit on a disk that the state filled
            for run_index, directory in enumerate(self.seed_directories):
                self._runner.save_checkpoints(run_index, directory)


def train_experiment(
    experiment: ExperimentSettings,
    run_directory: Path,
    progress_callback: ProgressCallback = ignore_progress,
    resumable: bool = True,
) -> dict[str, Any]:
    """Train an experiment, and evaluate each seed's frozen policies on the twin.

    Args:
        experiment: The experiment.
        run_directory: Its run directory. If that holds resume state, the training continues it.
        progress_callback: Called with the completed fraction. If it returns False, the training
            stops.
        resumable: Whether to write resume state.

    Returns:
        The run's summary, with medians over the seeds. Its `episodes`, `steps` and `steps_per_s`
        describe the training, and the other figures the evaluation.
    """
    training_run = TrainingRun(experiment, run_directory, resumable)
    policy_summary = summarize_policies(experiment, is_training=True)
    training_summary = training_run.train(progress_callback)
    if training_summary is None:
        no_episodes = EpisodeStatistics(experiment.robot_names)
        return summarize_episodes("twin", no_episodes, elapsed_s=0.0) | policy_summary
    seed_experiments = training_run.seed_experiments
    seed_directories = training_run.seed_directories
    del training_run  # frees the replay buffers

    is_interrupted = training_summary["steps"] < experiment.train.steps
    episode_count = experiment.train.eval_episodes
    # The progress stays at 100%, but `progress_callback` can still stop the evaluation.
    evaluation_progress = _scale_progress(progress_callback, start=1.0, end=1.0)
    if is_interrupted:
        # After Ctrl-C, a short evaluation that cannot be stopped still shows what was learned.
        episode_count = min(episode_count, MAX_EVAL_EPISODES_AFTER_INTERRUPT)
        evaluation_progress = ignore_progress
    summaries = []
    for seed_experiment, directory in zip(seed_experiments, seed_directories, strict=True):
        frozen_experiment = _derive_evaluation(seed_experiment, directory, episode_count)
        summary = evaluate_experiment(
            frozen_experiment, directory, evaluation_progress, log_episodes=False
        )
        summaries.append(summary | training_summary)

    is_interrupted = is_interrupted or not progress_callback(1.0)
    if len(summaries) > 1:
        for directory, summary in zip(seed_directories, summaries, strict=True):
            status = {"interrupted": is_interrupted, "version": VERSION}
            seed_summary = {"run": str(directory)} | summary | status | policy_summary
            write_json(directory / SUMMARY_FILE, seed_summary)
    medians: dict[str, Any] = compute_medians(summaries)
    return medians | {"world": "twin", "seeds": len(summaries)} | training_summary | policy_summary


def _scale_progress(
    progress_callback: ProgressCallback, start: float, end: float
) -> ProgressCallback:
    """Return a callback that passes a fraction to `progress_callback`, scaled to [start, end]."""
    return lambda fraction: progress_callback(start + (end - start) * fraction)


def _derive_evaluation(
    experiment: ExperimentSettings, directory: Path, episode_count: int
) -> ExperimentSettings:
    """Return the experiment that plays the checkpoints in `directory` on the twin, unpaced."""
    robots = [
        robot.replace(policy=str(directory)) if experiment.has_trainable_policy(robot) else robot
        for robot in experiment.robots
    ]
    return experiment.replace(
        robots=robots, world="twin", gui=False, real_time_factor=0, episodes=episode_count
    )
