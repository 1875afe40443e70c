"""Runs `marl` commands in subprocesses, and keeps their run directories."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.common.results import BenchmarkResults

MARL_COMMAND = [sys.executable, "-P", "-m", "marl"]
EVALUATION_SEED = 1000  # no benchmark trains with it
EVALUATION_WORLDS = ("gazebo", "twin")

Summary = dict[str, Any]  # the content of a run's summary.json
Case = TypeVar("Case")
Result = TypeVar("Result")


def run_marl(run_directory: Path, *arguments: str) -> Summary:
    """Run a command, and return its summary with the peak resident memory as `peak_mb`.

    A finished run is read back and not repeated, so that an interrupted benchmark can continue.
    """
    summary_path = run_directory / "summary.json"
    peak_memory_path = run_directory / "peak_mb.txt"
    if not summary_path.exists():
        with subprocess.Popen(
            [*MARL_COMMAND, *arguments, "--out", run_directory],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            stderr = process.stderr.read()
            _, wait_status, resource_usage = os.wait4(process.pid, 0)
        if wait_status:
            sys.exit(f"{stderr}failed: marl {' '.join(arguments)} --out {run_directory}")
        peak_memory_path.write_text(str(resource_usage.ru_maxrss // 1000))
    summary = json.loads(summary_path.read_text())
    if summary["interrupted"]:
        sys.exit(f"{run_directory} was interrupted; delete it and start again")
    return summary | {"peak_mb": int(peak_memory_path.read_text())}


def evaluate_in_each_world(
    path_prefix: Path, experiment_name: str, episode_count: int, *overrides: str
) -> dict[str, Summary]:
    """Return the summary of `marl eval` by world. Its run directory is `PATH_PREFIX-WORLD`."""
    arguments = ("eval", experiment_name, f"seed={EVALUATION_SEED}", f"episodes={episode_count}")
    return {
        world: run_marl(Path(f"{path_prefix}-{world}"), *arguments, *overrides, f"world={world}")
        for world in EVALUATION_WORLDS
    }


def train_and_evaluate(
    run_directory: Path, experiment_name: str, seed: int, episode_count: int, *overrides: str
) -> dict[str, Summary]:
    """Return the result of `evaluate_in_each_world`, and the training's summary as "training"."""
    training = run_marl(run_directory, "train", experiment_name, f"seed={seed}", *overrides)
    print(f"{run_directory.name}: trained in {training['wall_s']:.0f} s", flush=True)
    evaluations = evaluate_in_each_world(
        run_directory, experiment_name, episode_count, f"policy={run_directory}", *overrides
    )
    return evaluations | {"training": training}


def map_on_all_cores(function: Callable[[Case], Result], cases: Iterable[Case]) -> list[Result]:
    """Call `function`, which should wait for a subprocess, in one thread for each core."""
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        return list(executor.map(function, cases))


def add_team_scores(
    results: BenchmarkResults, label: str, seed_results: Sequence[dict[str, Summary]]
) -> None:
    """Record the results of `train_and_evaluate` or `evaluate_in_each_world`, one for each seed."""
    if "training" in seed_results[0]:
        trainings = [seed_result["training"] for seed_result in seed_results]
        results.add_samples(f"{label}, training time", [run["wall_s"] for run in trainings], "s")
        results.add_samples(f"{label}, peak memory", [run["peak_mb"] for run in trainings], "MB")
    for world in EVALUATION_WORLDS:
        runs = [seed_result[world] for seed_result in seed_results]
        prefix = f"{label}, {world}"
        for robot_name in runs[0]["returns"]:
            returns = [run["returns"][robot_name] for run in runs]
            results.add_samples(f"{prefix}, return of {robot_name}", returns, "per episode")
        results.add_samples(
            f"{prefix}, total return", [run["total"] for run in runs], "per episode"
        )
        entropies = [run["entropy"] for run in runs if run["entropy"] is not None]
        if entropies:
            results.add_samples(f"{prefix}, entropy of the returns", entropies, "bits")
        for team_name in runs[0]["wins"] or ():
            win_counts = [run["wins"][team_name] for run in runs]
            results.add_samples(f"{prefix}, wins of {team_name}", win_counts, "episodes")
        stalled_shares = [run["stalled_share"] for run in runs]
        results.add_samples(f"{prefix}, stalled", stalled_shares, "of the episodes")
