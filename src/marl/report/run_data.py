"""What a report needs of one run, and how to read it from a run directory.

Nothing here imports a plugin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl.training import exact_evaluation
from marl_core.env.episode_result import EpisodeResult
from marl_core.errors import UserError
from marl_core.metrics import episode_csv
from marl_core.metrics.summary import EpisodeStatistics, summarize_episodes
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage import run_directory
from marl_core.storage.effective_settings import ChangeLog, SettingChange
from marl_core.storage.task_description import TaskDescription, advise_plugin_option, describe_task
from marl_core.storage.trajectory_recording import TrajectoryRecording, read_task_data

# `returns` has each robot's mean return, `total` is their sum, and `entropy` is that of the robots'
# shares of it. `stalled_share` is the fraction of episodes in which a robot was idle for too long.
SCORE_KEYS = ("episodes", "steps", "returns", "total", "entropy", "stalled_share", "wins")


@dataclass
class RunData:
    """The results of one seed."""

    name: str
    command: str  # the command that made the run, or "bag"
    experiment: ExperimentSettings
    task_description: TaskDescription
    episodes: list[EpisodeResult]
    scores: dict[str, Any]  # as in `summary.json`, with at least `SCORE_KEYS`
    recording: TrajectoryRecording
    is_finished: bool
    directory: Path | None = None  # None for a bag
    policy_digest: str = ""  # of a bag, whose settings hold only the policies' base names
    dropped_note: str = ""  # describes the steps of a bag that the report could not use
    plugin_note: str = ""  # describes what the report omits without the task's plugin
    changes: Sequence[SettingChange] = ()  # of settings, while the ROS nodes of `marl team` ran


def read_run(directory: Path, name: str, command: str, experiment: ExperimentSettings) -> RunData:
    """Read one seed's run directory. An unfinished run is scored by its logged episodes."""
    task = describe_task(experiment, read_task_data(directory))
    recording = TrajectoryRecording(task, experiment.episodes)
    if task.is_known:  # from its plugin, or from a description that the run stored
        recording.load(directory)
        team_names = list(task.competing_teams)
        plugin_note = ""
    else:
        team_names = _list_team_names(experiment)
        plugin_note = f"no replay or heat map, because {advise_plugin_option(experiment)}"
    episodes = episode_csv.read_episodes(directory, experiment.robot_names, team_names)

    scores = run_directory.read_summary(directory) or {}
    if scores.keys() >= set(SCORE_KEYS) and list(scores["returns"]) == experiment.robot_names:
        is_finished = not scores["interrupted"]
    else:
        scores = compute_scores(experiment, task, episodes)
        is_finished = False
    # The policies of a finite Markov game (`has_model`) are evaluated exactly from its model. A
    # run of `ros2 launch` lacks that evaluation in its summary.
    if is_finished and task.has_model and experiment.is_task_registered and "exact" not in scores:
        try:
            scores |= exact_evaluation.evaluate_run_exactly(directory)
        except UserError:
            if not experiment.plugins:  # otherwise a policy needs a plugin that was not imported
                raise

    return RunData(
        name=name,
        command=command,
        experiment=experiment,
        task_description=task,
        episodes=episodes,
        scores=scores,
        recording=recording,
        is_finished=is_finished,
        directory=directory,
        changes=ChangeLog(directory).changes,
        plugin_note=plugin_note,
    )


def compute_scores(
    experiment: ExperimentSettings, task: TaskDescription, episodes: Sequence[EpisodeResult]
) -> dict[str, Any]:
    """Summarize `episodes` as `summary.json` does."""
    team_names = list(task.competing_teams)
    winners = [episode.winner for episode in episodes if episode.winner]
    if winners:  # an unknown task names no competing teams
        team_names = list(dict.fromkeys([*(team_names or _list_team_names(experiment)), *winners]))
    statistics = EpisodeStatistics(experiment.robot_names, team_names, episodes)
    return summarize_episodes(world="", statistics=statistics, elapsed_s=0.0)


def _list_team_names(experiment: ExperimentSettings) -> list[str]:
    return list(dict.fromkeys(robot.team for robot in experiment.robots))
