"""The statistics of a sweep's variants, and the table of its trials.

A variant is one combination of the `--vary` values, and a trial is one variant with one seed. The
entropy is that of the robots' shares of the team's reward, and is highest for equal shares.
"""

import csv
import io
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from marl_core.agents.policy_resolver import resolve_policies
from marl_core.metrics.statistics import (
    Estimate,
    estimate_improvement_probability,
    estimate_interquartile_mean,
)
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage.sweep_grid import (
    FORMAT_VERSION,
    SweepGrid,
    SweepTrial,
    TrialSummaries,
    Variant,
)
from marl_core.utils.files import escape_csv_cell, write_atomic
from marl_core.version import VERSION

TRIALS_FILE = "trials.csv"
METRICS = ("reward", "entropy")
# `stalled_share` is the fraction of episodes in which a robot stayed idle for too long.
TRIAL_SCORE_KEYS = ("total", "entropy", "stalled_share")

VariantSummary = dict[str, Any]
"""Has `label`, `changes`, `seeds` and one entry for each of `METRICS`. Such an entry is None if
the metric is undefined, and otherwise an `Estimate` with `samples` and `improvement` added.
`changes` has the varied settings, and `improvement` estimates the probability that a seed of this
variant scores higher than one of the first variant."""


def summarize_sweep(
    grid: SweepGrid, trial_summaries: TrialSummaries, failures: dict[SweepTrial, str]
) -> dict[str, Any]:
    """Return the statistics of each variant, and the error of each failed trial."""
    variant_summaries: list[VariantSummary] = []
    for variant_index, variant in enumerate(grid.variants):
        summaries_by_seed = {
            trial.seed: summary
            for trial, summary in trial_summaries.items()
            if trial.variant_index == variant_index
        }
        baseline = variant_summaries[0] if variant_summaries else None
        variant_summaries.append(_summarize_variant(variant, summaries_by_seed, baseline))
    failed_trials = [
        {"variant": grid.variants[trial.variant_index].label, "seed": trial.seed, "error": error}
        for trial, error in sorted(failures.items())
    ]
    return {
        "version": VERSION,
        "format_version": FORMAT_VERSION,
        "sweep": grid.name,
        "trials": len(grid.trials),
        "finished": len(trial_summaries),
        "variants": variant_summaries,
        "failed": failed_trials,
    }


def _summarize_variant(
    variant: Variant, summaries_by_seed: dict[int, dict[str, Any]], baseline: VariantSummary | None
) -> VariantSummary:
    team_robot_names = _find_learning_team(variant.experiment)
    summaries = summaries_by_seed.values()
    samples_by_metric = {
        "reward": [
            sum(summary["returns"][robot] for robot in team_robot_names) for summary in summaries
        ],
        "entropy": [summary["entropy"] for summary in summaries],
    }
    variant_summary: VariantSummary = {
        "label": variant.label,
        "changes": variant.changes,
        "seeds": list(summaries_by_seed),
    }
    for metric, samples in samples_by_metric.items():
        if not samples or None in samples:
            variant_summary[metric] = None
            continue
        improvement = None
        if baseline and baseline[metric]:
            improvement = estimate_improvement_probability(
                np.array(samples), np.array(baseline[metric]["samples"])
            )
        variant_summary[metric] = {
            **estimate_interquartile_mean(np.array(samples)),
            "samples": samples,
            "improvement": improvement,
        }
    return variant_summary


def _find_learning_team(experiment: ExperimentSettings) -> list[str]:
    """Return the names in the first learning robot's team. In a match, all returns sum to 0."""
    policy = next(policy for policy in resolve_policies(experiment, "train") if policy.is_learning)
    team_name = experiment.robots[policy.robot_index].team
    return [robot.name for robot in experiment.robots if robot.team == team_name]


def format_variant_table(variant_summaries: list[VariantSummary], metric: str) -> list[list[str]]:
    """Return a row of headings, and one row for each variant in which `metric` is defined."""
    number_format = "z.3f" if metric == "entropy" else "z.2f"
    rows = [["Variant", "seeds", f"{metric}: IQM (95% interval)", "chance to beat the first"]]
    for summary in variant_summaries:
        if summary[metric]:
            interquartile_mean = _format_estimate(summary[metric], number_format)
            improvement = _format_estimate(summary[metric]["improvement"], ".0%")
            seed_count = str(len(summary["seeds"]))
            rows.append([summary["label"], seed_count, interquartile_mean, improvement])
    return rows


def _format_estimate(estimate: Estimate | None, number_format: str) -> str:
    if estimate is None:
        return ""
    value = format(estimate["value"], number_format)
    if estimate["low"] is None:
        return value
    return f"{value} ({estimate['low']:{number_format}} to {estimate['high']:{number_format}})"


def write_trials_csv(
    grid: SweepGrid, trial_summaries: TrialSummaries, result: dict[str, Any], sweep_directory: Path
) -> None:
    """Write one row for each complete trial. `result` comes from `summarize_sweep`."""
    varied_keys = [escape_csv_cell(key) for key in grid.variants[0].changes]
    robot_names = list(
        dict.fromkeys(robot for summary in trial_summaries.values() for robot in summary["returns"])
    )
    team_rewards = chain.from_iterable(
        variant["reward"]["samples"] for variant in result["variants"] if variant["reward"]
    )
    text = io.StringIO()
    writer = csv.writer(text)
    return_columns = [f"return.{robot}" for robot in robot_names]
    writer.writerow(["run", *varied_keys, "seed", "reward", *TRIAL_SCORE_KEYS, *return_columns])
    for (trial, summary), team_reward in zip(trial_summaries.items(), team_rewards, strict=True):
        changes = grid.variants[trial.variant_index].changes
        writer.writerow(
            [
                trial.get_directory(Path()),
                *(escape_csv_cell(value) for value in changes.values()),
                trial.seed,
                team_reward,
                *(summary.get(key) for key in TRIAL_SCORE_KEYS),
                *(summary["returns"].get(robot) for robot in robot_names),
            ]
        )
    write_atomic(sweep_directory / TRIALS_FILE, text.getvalue().encode())
