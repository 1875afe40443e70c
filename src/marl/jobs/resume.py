"""`marl resume`: validate an unfinished run's files, and restart its job in the same directory.

The run is either a training (`marl train`) or a team (`marl team`, which runs ROS 2 nodes).
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from marl.jobs.base import Job, check_device
from marl.jobs.finalize import RESUMABLE_COMMANDS
from marl.jobs.hooks import JobHooks
from marl.jobs.team import TeamJob
from marl.jobs.train import TrainingJob
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.errors import UserError
from marl_core.metrics.episode_csv import EPISODES_FILE, read_episodes, write_episodes
from marl_core.referee.referee import Referee
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage import resume_state
from marl_core.storage.checkpoint import get_checkpoint_path
from marl_core.storage.run_directory import (
    MUTABLE_SETTINGS,
    SETTINGS_FILE,
    SUMMARY_FILE,
    compute_stored_settings_digest,
    get_next_run_id,
    list_seed_directories,
    lock_run_directory,
    read_summary,
    unlock_run_directory,
    write_run_metadata,
)
from marl_core.storage.run_metadata import RUN_METADATA_FILE, RunMetadata, read_run_metadata
from marl_core.storage.trajectory_recording import TrajectoryRecorder

# The temporary files of atomic writes, which a crash leaves behind.
TEMPORARY_FILE_PATTERNS = (f"{resume_state.STATE_DIRECTORY}/.tmp*", "**/.*.safetensors.[0-9]*")


def resume_run(path: Path, hooks: JobHooks) -> dict[str, Any]:
    """Continue the training or the team whose run directory is `path`, and return its result.

    A finished run is not changed, and its stored summary is returned.

    Raises:
        UserError: The run cannot be resumed. None of its files has been changed.
    """
    run_directory = path.expanduser().absolute()
    metadata = read_run_metadata(run_directory)
    summary = read_summary(run_directory)
    if metadata.command == "eval":
        raise UserError(f"{path} is an evaluation; only `train` and `team` can be resumed")
    if metadata.command not in RESUMABLE_COMMANDS:
        raise UserError(
            f"{path} contains the runs of `marl {metadata.command}`; resume one of those"
        )
    # Only the summary of a whole job has `wall_s`. That of one seed of a training lacks it.
    if summary and not summary["interrupted"] and "wall_s" in summary:
        print(f"marl: {path} has finished, so there is nothing to resume", file=sys.stderr)
        return summary
    if _is_seed_directory(run_directory):
        raise UserError(f"{path} is one seed of several; resume {run_directory.parent}")

    job = _create_job(run_directory, metadata)
    hooks.ensure_libraries(job.libraries)
    check_device(job.experiment, job.libraries)
    lock_run_directory(run_directory, exclusive=True)
    try:
        if metadata.command == "train":
            _prepare_training(run_directory)
        else:
            _prepare_team(job.experiment, run_directory)
        _delete_stale_files(job.experiment, run_directory)
        return job.run_in_directory(run_directory, hooks)
    finally:
        unlock_run_directory(run_directory)


def _is_seed_directory(run_directory: Path) -> bool:
    """Return whether `run_directory` is one seed of a training with `runs` above 1."""
    parent = run_directory.parent
    return (
        run_directory.name.startswith("seed_")
        and (parent / RUN_METADATA_FILE).exists()
        and not (parent / EPISODES_FILE).exists()
    )


def _create_job(run_directory: Path, metadata: RunMetadata) -> Job:
    settings_path = run_directory / SETTINGS_FILE
    if compute_stored_settings_digest(run_directory) != metadata.settings:
        raise UserError(
            f"{settings_path} has changed since the run began. Undo the change, or name "
            f"{run_directory} as the experiment of a new run. Only these settings may change: "
            f"{', '.join(MUTABLE_SETTINGS)}"
        )
    try:
        if metadata.command == "train":
            # `strict=False` skips the checks for unused settings and for frozen robots without a
            # policy, which apply to a new run.
            return TrainingJob(str(settings_path), overrides=[], strict=False)
        run_id = get_next_run_id(metadata.id) if metadata.id else ""
        return TeamJob(
            str(settings_path), overrides=[], namespace=metadata.namespace, resumed_run_id=run_id
        )
    except UserError as error:  # such as a missing policy or plugin file, which the settings name
        raise UserError(f"{error}. If it has moved, correct {settings_path}") from error


def _prepare_training(run_directory: Path) -> None:
    has_checkpoint = any(run_directory.glob("**/checkpoints/*.safetensors"))
    _read_state_header(run_directory, resume_state.TRAINER_STATE_NAME, has_checkpoint)
    write_run_metadata(run_directory, "train")  # records the current release and plugin hashes


def _prepare_team(experiment: ExperimentSettings, run_directory: Path) -> None:
    """Truncate the episode log. The world node continues with the first episode that it lacks."""
    # The referee applies the task's rules. Here it only describes the task to the readers below.
    referee = Referee(experiment, seeds=np.zeros(1, np.int64))
    recorder = TrajectoryRecorder(referee, episode_count=0)
    recorder.load(run_directory)  # raises if the recording is damaged
    robot_names = experiment.robot_names
    episodes = sorted(read_episodes(run_directory, robot_names, referee.task.competing_teams))
    saved_episode_indices = _read_saved_episode_indices(experiment, run_directory)

    log_path = run_directory / EPISODES_FILE
    is_contiguous = [result.episode for result in episodes] == list(range(len(episodes)))
    if not is_contiguous or (any(saved_episode_indices) and not log_path.exists()):
        raise UserError(
            f"{log_path} no longer has one row for each episode, so the run cannot be resumed"
        )
    first_episode = min(len(episodes), experiment.episodes - 1)
    # The only batched world is the built-in 2D simulator. It repeats episodes exactly, so the run
    # continues from the oldest state that a robot saved.
    if experiment.world_traits.is_batched:
        first_episode = min([first_episode, *saved_episode_indices])
    if episodes:
        write_episodes(run_directory, robot_names, episodes[:first_episode])


def _read_saved_episode_indices(experiment: ExperimentSettings, run_directory: Path) -> list[int]:
    """Return the episode in which each learning robot last saved its state on this host."""
    if experiment.is_onboard:  # each learner runs, and saves, on its robot's own computer
        return []
    episode_indices = []
    for policy in resolve_policies(experiment, "team"):
        if policy.is_learning:
            robot_name = policy.metadata.robot
            has_checkpoint = get_checkpoint_path(run_directory, robot_name).exists()
            header = _read_state_header(run_directory, robot_name, has_checkpoint)
            episode_indices.append(int(header.get("episode", 0)))
    return episode_indices


def _read_state_header(run_directory: Path, name: str, has_checkpoint: bool) -> dict[str, Any]:
    """Validate a state file and return its header, which is empty if nothing was saved yet."""
    state_path = resume_state.get_state_path(run_directory, name)
    if state_path.exists():
        header, _ = resume_state.FORMAT.load(state_path)
        return header
    if has_checkpoint:
        raise UserError(
            f"{state_path} is missing. To continue from the checkpoints alone, name "
            f"{run_directory} as the experiment of a new run"
        )
    return {}


def _delete_stale_files(experiment: ExperimentSettings, run_directory: Path) -> None:
    for directory in {run_directory, *list_seed_directories(experiment, run_directory)}:
        (directory / SUMMARY_FILE).unlink(missing_ok=True)
    for pattern in TEMPORARY_FILE_PATTERNS:
        for temporary_file in list(run_directory.glob(pattern)):
            temporary_file.unlink()
