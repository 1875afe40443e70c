"""Start or resume a sweep. Only this process writes trial directories, and each only once.

A variant is one combination of the `--vary` values, and a trial is one variant with one seed. A
seed batch is several trials of one variant, which one worker trains together.
"""

import json
import shutil
import time
from collections import deque
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from marl.jobs.hooks import JobHooks, ProgressTracker
from marl.jobs.process_pool import POLL_INTERVAL_S
from marl.jobs.train import check_training_bag, list_training_libraries
from marl.sweep import ray_cluster
from marl.sweep.executor import BatchExecutor, open_local_executor
from marl.sweep.worker import (
    BatchFailure,
    BatchRequest,
    DirectoryContents,
    compute_code_fingerprint,
)
from marl.training.training_run import validate_training
from marl_core.errors import UserError
from marl_core.loading.notices import warn_about_long_windows
from marl_core.storage.run_directory import (
    REPORT_FILE,
    RUNS_DIRECTORY,
    SUMMARY_FILE,
    append_timestamp,
    create_empty_directory,
    lock_run_directory,
)
from marl_core.storage.run_metadata import check_plugin_hashes
from marl_core.storage.sweep_grid import (
    SWEEP_FILE,
    SweepGrid,
    SweepTrial,
    read_grid,
    read_trial_summaries,
)
from marl_core.utils import plugins
from marl_core.utils.files import write_atomic, write_json
from marl_core.utils.signals import InterruptHandler


def start_sweep(
    grid: SweepGrid,
    output_directory: Path | None,
    address: str,
    worker_count: int | None,
    hooks: JobHooks,
) -> dict[str, Any]:
    """Train every trial of `grid`, and return the contents of the sweep's summary.

    Args:
        grid: The variants and seeds.
        output_directory: The sweep's directory. The default is a new one in ./runs.
        address: A Ray cluster, as HOST:PORT or "auto". With "", workers run on this host.
        worker_count: The maximum number of busy workers. The default is all cores.
        hooks: The caller's callbacks.
    """
    validate_sweep(grid, address, hooks)
    sweep_directory = create_empty_directory(
        output_directory or RUNS_DIRECTORY / append_timestamp("sweep"), SWEEP_FILE
    )
    lock_run_directory(sweep_directory)
    write_json(sweep_directory / SWEEP_FILE, grid.model_dump())
    return _run_sweep(grid, sweep_directory, address, worker_count, hooks)


def resume_sweep(
    path: Path, address: str, worker_count: int | None, hooks: JobHooks
) -> dict[str, Any]:
    """Train the trials that the sweep at `path` lacks. See `start_sweep` for the arguments."""
    sweep_directory = path.expanduser().absolute()
    grid = read_grid(sweep_directory)
    validate_sweep(grid, address, hooks)
    lock_run_directory(sweep_directory, exclusive=True)
    finished_directory_by_variant = {
        trial.variant_index: trial.get_directory(sweep_directory)
        for trial in grid.trials
        if trial.get_directory(sweep_directory).exists()
    }
    for trial_directory in finished_directory_by_variant.values():
        check_plugin_hashes(trial_directory)
    return _run_sweep(grid, sweep_directory, address, worker_count, hooks)


def validate_sweep(grid: SweepGrid, address: str, hooks: JobHooks) -> None:
    """Ensure the libraries, and raise `UserError` for an invalid variant or `address`."""
    libraries = {"ray"} if address else set()
    experiments = []
    for variant in grid.variants:
        try:
            experiment = variant.experiment
            validate_training(experiment)
            libraries.update(list_training_libraries(experiment))
        except UserError as error:
            if not variant.changes:
                raise
            raise UserError(f"{variant.label}: {error}") from error
        experiments.append(experiment)
    hooks.ensure_libraries(sorted(libraries))

    for experiment in experiments:
        check_training_bag(experiment)
        if experiment.device != "cpu":
            raise UserError(
                f"device={experiment.device}: a sweep's workers have no GPU; "
                "use `marl train` with runs=N"
            )
    if address:
        ray_cluster.check_address(address)
    for experiment in experiments:
        # The window is the number of steps over which reward shaping sums a robot's reward.
        warn_about_long_windows(experiment)


def _run_sweep(
    grid: SweepGrid, sweep_directory: Path, address: str, worker_count: int | None, hooks: JobHooks
) -> dict[str, Any]:
    from marl.sweep import summary  # SciPy is available only after `validate_sweep`

    start_time = time.perf_counter()
    failures: dict[SweepTrial, str] = {}
    if _find_missing_trials(grid, sweep_directory):
        with _open_executor(address, worker_count) as executor:
            failures = _train_missing_trials(executor, grid, sweep_directory, hooks.track_progress)

    trial_summaries = read_trial_summaries(grid, sweep_directory)
    is_interrupted = bool(_find_missing_trials(grid, sweep_directory) - failures.keys())
    has_report = any(variant.experiment.report for variant in grid.variants)
    result = summary.summarize_sweep(grid, trial_summaries, failures) | {
        "run": str(sweep_directory),
        "report": str(sweep_directory / REPORT_FILE) if has_report else None,
        "wall_s": time.perf_counter() - start_time,
        "interrupted": is_interrupted,
        "resumable": is_interrupted or bool(failures),
    }
    write_json(sweep_directory / SUMMARY_FILE, result)
    summary.write_trials_csv(grid, trial_summaries, result, sweep_directory)
    if has_report:
        from marl.sweep.report import write_sweep_report

        write_sweep_report(result, sweep_directory)
    return result


def _find_missing_trials(grid: SweepGrid, sweep_directory: Path) -> set[SweepTrial]:
    return {trial for trial in grid.trials if not trial.get_directory(sweep_directory).exists()}


def _open_executor(address: str, worker_count: int | None) -> AbstractContextManager[BatchExecutor]:
    if address:
        return ray_cluster.open_ray_executor(address, worker_count)
    return open_local_executor(worker_count)


def _train_missing_trials(
    executor: BatchExecutor, grid: SweepGrid, sweep_directory: Path, track_progress: ProgressTracker
) -> dict[SweepTrial, str]:
    """Train until all trials have ended or Ctrl-C. Return the error of each failed trial."""
    trial_count = len(grid.trials)
    missing_trials = _find_missing_trials(grid, sweep_directory)
    queued_batches = deque(
        batch for batch in grid.seed_batches if missing_trials.intersection(batch)
    )
    running_batches: dict[object, list[SweepTrial]] = {}
    failures = {}
    with (
        InterruptHandler() as interrupt,
        track_progress(f"Training {trial_count:,} trials") as on_progress,
    ):
        while (queued_batches or running_batches) and not interrupt.stop_requested:
            while queued_batches and len(running_batches) != executor.max_running:
                batch = queued_batches.popleft()
                running_batches[executor.submit(_build_request(grid, batch))] = batch
            for handle, batch_result in executor.wait(POLL_INTERVAL_S).items():
                batch = running_batches.pop(handle)
                if not isinstance(batch_result, BatchFailure):
                    for trial, contents in zip(batch, batch_result, strict=True):
                        if trial in missing_trials:
                            _write_trial_directory(contents, trial.get_directory(sweep_directory))
                            missing_trials.remove(trial)
                elif len(batch) > 1:  # retry seeds singly, so that one bad seed fails only itself
                    queued_batches.extend([trial] for trial in batch if trial in missing_trials)
                elif not interrupt.stop_requested:
                    failures[batch[0]] = batch_result.message
            pending_count = len(missing_trials) - len(failures)
            on_progress(1 - pending_count / trial_count)
    return failures


def _build_request(grid: SweepGrid, batch: list[SweepTrial]) -> BatchRequest:
    experiment = grid.variants[batch[0].variant_index].experiment
    return BatchRequest(
        settings=experiment.to_dict(),
        first_seed=batch[0].seed,
        seed_count=len(batch),
        code_fingerprint=compute_code_fingerprint(),
        plugin_hashes=plugins.get_hashes(experiment.plugins),
    )


def _write_trial_directory(contents: DirectoryContents, trial_directory: Path) -> None:
    """Write the directory atomically, since its existence marks the trial as complete."""
    staging_directory = trial_directory.with_name(f".{trial_directory.name}")
    shutil.rmtree(staging_directory, ignore_errors=True)
    for relative_path, content in contents.items():
        write_atomic(staging_directory / relative_path, content)
    trial_summary = json.loads(contents[SUMMARY_FILE]) | {"run": str(trial_directory)}
    write_json(staging_directory / SUMMARY_FILE, trial_summary)
    staging_directory.rename(trial_directory)
