"""Writes the episode log, progress and summary of a `marl team` run. It does not depend on ROS."""

import time
from pathlib import Path
from typing import Any

from marl_core.agents.policy_summary import summarize_policies
from marl_core.env.episode_result import EpisodeResult
from marl_core.env.specs import TaskSpec
from marl_core.errors import UserError
from marl_core.loading.loader import load_experiment
from marl_core.metrics.episode_csv import EPISODES_FILE, EpisodeLog, read_episodes
from marl_core.metrics.summary import EpisodeStatistics, summarize_episodes
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage import progress_file
from marl_core.storage.run_directory import (
    SETTINGS_FILE,
    SUMMARY_FILE,
    create_run_directory,
    describe_bags,
    get_base_run_id,
    lock_run_directory,
    write_run_metadata,
)
from marl_core.utils.files import write_json
from marl_core.version import VERSION


class RunLogger:
    """The files that the world node, which coordinates the run, writes to the run directory.

    Attributes:
        first_episode: The number of episodes that were finished before a resume.
        first_step: The number of steps in those episodes.
    """

    def __init__(
        self,
        experiment: ExperimentSettings,
        task_spec: TaskSpec,
        run_directory: Path,
        run_id: str,
        namespace: str,
    ) -> None:
        """Lock `run_directory`, and create it unless a launcher has.

        Raises:
            UserError: The directory holds another run, and `run_id` is not that of a resume.
        """
        self._creation_time = time.perf_counter()
        self._experiment = experiment
        self._max_episode_steps = task_spec.max_episode_steps
        self._directory = run_directory
        # A resume appends a suffix such as `.2` to the run id.
        is_resumed = run_id != get_base_run_id(run_id)
        has_other_run = (run_directory / EPISODES_FILE).exists() and not is_resumed
        if has_other_run or not (run_directory / SETTINGS_FILE).exists():
            create_run_directory(experiment, "team", run_directory)  # fails unless it is empty
        lock_run_directory(run_directory)
        write_run_metadata(run_directory, "team", run_id, namespace)

        robot_names = experiment.robot_names
        earlier_results = read_episodes(run_directory, robot_names, task_spec.competing_teams)
        self._statistics = EpisodeStatistics(
            robot_names, task_spec.competing_teams, earlier_results
        )
        self._episode_log = EpisodeLog(run_directory, robot_names, earlier_results)
        self.first_episode = len(earlier_results)
        self.first_step = self._statistics.step_count
        self._last_episode_end_time: float | None = None

    def add_episode(self, result: EpisodeResult) -> None:
        """Append a finished episode to the episode log and the statistics."""
        self._last_episode_end_time = time.perf_counter()
        self._statistics.add_episode(result)
        self._episode_log.add_episodes([result])

    def write_progress(self, episode: int, step: int) -> None:
        """Update the completed fraction that the launcher shows."""
        episode_count = episode + step / self._max_episode_steps
        progress_file.write_progress(self._directory, episode_count / self._experiment.episodes)

    def remove_progress(self) -> None:
        progress_file.remove_progress(self._directory)

    def close_episode_log(self) -> None:
        self._episode_log.close()

    def write_summary(
        self, is_interrupted: bool, first_action_time: float | None, extra_fields: dict[str, Any]
    ) -> dict[str, Any]:
        """Write the run's summary file, and return its contents.

        Args:
            is_interrupted: Whether the run ended before its last episode.
            first_action_time: The `time.perf_counter()` from which the step rate is measured.
            extra_fields: The results of the other components of the world node.
        """
        stepping_duration_s = 0.0
        if first_action_time is not None and self._last_episode_end_time is not None:
            stepping_duration_s = self._last_episode_end_time - first_action_time
        summary = {
            "version": VERSION,
            "run": str(self._directory),
            **summarize_episodes(
                self._experiment.world, self._statistics, stepping_duration_s, self.first_step
            ),
            **summarize_policies(self._load_effective_settings()),
            **describe_bags(self._directory),
            **extra_fields,
            "report": None,  # a launcher writes it
            "wall_s": time.perf_counter() - self._creation_time,
            "interrupted": is_interrupted,
            "resumable": is_interrupted,
        }
        write_json(self._directory / SUMMARY_FILE, summary)
        return summary

    def _load_effective_settings(self) -> ExperimentSettings:
        """Return the stored settings, which include those set by the learners' ROS parameters."""
        try:
            return load_experiment(str(self._directory / SETTINGS_FILE), import_plugins=False)
        except (UserError, OSError):  # the summary must still be written
            return self._experiment
