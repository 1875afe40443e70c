"""Make run directories whose episode logs have given values, and read their curves."""

from pathlib import Path

from marl.report.learning_curves import TEAM_TOTAL, compute_learning_curves
from marl.report.run_groups import load_run_groups
from marl_core.env.episode_result import EpisodeResult
from marl_core.loading.loader import load_experiment
from marl_core.metrics import episode_csv
from marl_core.storage import run_directory


def write_logged_run(name, command, episodes, *overrides):
    """Write a foraging run, and return its directory. An episode is its length and returns."""
    experiment = load_experiment("foraging", overrides)
    directory = run_directory.create_run_directory(experiment, command, Path(name))
    results = [
        EpisodeResult(index, length, returns, "")
        for index, (length, returns) in enumerate(episodes)
    ]
    episode_csv.write_episodes(directory, experiment.robot_names, results)
    return directory


def get_team_curve(*directories):
    """Return the team's mean return by step count, for seeds of one experiment."""
    (group,) = load_run_groups(directories)
    rows = compute_learning_curves(group)
    return {row["steps"]: row["mean"] for row in rows if row["robot"] == TEAM_TOTAL}
