"""Learning curves: the mean return over a run group's seeds, with a 95% confidence interval.

A run group is the runs that differ only in their seed.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from marl.report.chart_spec import DataRows
from marl.report.run_data import RunData
from marl.report.run_groups import RunGroup
from marl_core.metrics.step_counter import CurveSample, StepCounter, split_into_bins
from marl_core.utils.jit import Array

MAX_POINT_COUNT = 60  # of one curve
RETURN_DECIMALS = 4
UPPER_QUANTILE = 0.975  # of a two-sided 95% confidence interval
TEAM_TOTAL = "whole team"  # the label of the team's curve. No robot's name contains a space.


class SeedCurve(NamedTuple):
    """The learning curves of one run."""

    steps: Array  # [points]: environment step counts
    returns: Array  # [points, robots + 1]: mean returns, with the team's total last


def compute_learning_curves(group: RunGroup) -> DataRows:
    """Return one row for each curve and point, up to the end of the group's shortest run.

    A row has the keys `run`, `robot`, `steps`, `mean`, `low` and `high`. The last two bound the
    confidence interval, and are None for a single seed.
    """
    curves = []
    for run in group.runs:
        if samples := _locate_episodes(run):
            curves.append(_bin_returns(run, samples))
    if not curves:
        return []

    steps = _select_common_steps(curves)
    rows = []
    # The keys of `robot_colours` are the robots' names.
    for column, label in enumerate([*group.robot_colours, TEAM_TOTAL]):
        returns = np.array(
            [np.interp(steps, curve.steps, curve.returns[:, column]) for curve in curves]
        )
        means = returns.mean(axis=0)
        half_widths = _compute_interval_half_widths(returns) if len(curves) > 1 else None
        for point_index, step in enumerate(steps.tolist()):
            mean = means[point_index]
            row = {
                "run": group.name,
                "robot": label,
                "steps": step,
                "mean": round(mean, RETURN_DECIMALS),
            }
            row["low"] = row["high"] = None
            if half_widths is not None:
                row["low"] = round(mean - half_widths[point_index], RETURN_DECIMALS)
                row["high"] = round(mean + half_widths[point_index], RETURN_DECIMALS)
            rows.append(row)
    return rows


def _locate_episodes(run: RunData) -> list[CurveSample]:
    """Pair each episode with the environment step count at which it ended."""
    if run.command == "train":
        # `has_model` marks a finite Markov game, whose steps are counted differently.
        step_counter = StepCounter.from_experiment(run.experiment, run.task_description.has_model)
        return step_counter.locate_episodes(run.episodes)
    episodes = sorted(run.episodes)
    return list(zip(accumulate(episode.steps for episode in episodes), episodes, strict=True))


def _bin_returns(run: RunData, samples: list[CurveSample]) -> SeedCurve:
    bins = split_into_bins(samples, MAX_POINT_COUNT)
    steps = np.array([step for step, _ in bins])
    returns = np.array(
        [np.mean([episode.returns for episode in episodes], axis=0) for _, episodes in bins]
    )
    team_returns = returns
    # `scores` has the run's summary figures. `wins` has a key for each team that can win.
    if competing_teams := list(run.scores["wins"]):  # the total is then the first team's
        is_member = [robot.team == competing_teams[0] for robot in run.experiment.robots]
        team_returns = returns[:, is_member]
    return SeedCurve(steps, np.column_stack([returns, team_returns.sum(axis=1)]))


def _select_common_steps(curves: list[SeedCurve]) -> Array:
    """Return the shortest seed's steps, but none before every seed has its first measurement."""
    shortest = min(curves, key=lambda curve: curve.steps[-1])
    first_step = max(curve.steps[0] for curve in curves)
    return np.unique(np.maximum(shortest.steps, first_step))


def _compute_interval_half_widths(returns: Array) -> Array:
    """Return the half-widths of Student's 95% intervals for `returns` [seeds, points]."""
    from scipy.special import stdtrit

    seed_count = len(returns)
    standard_errors = returns.std(axis=0, ddof=1) / np.sqrt(seed_count)
    return np.asarray(stdtrit(seed_count - 1, UPPER_QUANTILE) * standard_errors)
