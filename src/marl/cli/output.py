"""What the commands share in order to run a job and to print its result."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import typer

from marl.jobs.hooks import JobHooks, ProgressListener
from marl.runtime.interpreter import ensure_runtime
from marl_core.errors import EXIT_INTERRUPTED, MarlError


def _show_progress_bar(title: str) -> AbstractContextManager[ProgressListener]:
    from marl.cli.progress import show_progress_bar  # --help must work without rich

    return show_progress_bar(title)


# If a library is missing, `ensure_runtime` may restart the command in a Python that has it.
CLI_HOOKS = JobHooks(ensure_libraries=ensure_runtime, track_progress=_show_progress_bar)


def print_result(
    result: dict[str, Any], as_json: bool, print_text: Callable[[dict[str, Any]], None]
) -> None:
    """Print `result` as JSON or with `print_text`, then fail if it is interrupted or has failures.

    Raises:
        typer.Exit: With status 130, if the run was interrupted.
        MarlError: Trials of a sweep failed. A trial is one variant of the settings with one seed.
    """
    if as_json:
        print(json.dumps(result))
    else:
        print_text(result)
    if result.get("interrupted"):
        raise typer.Exit(EXIT_INTERRUPTED)
    failed_trials = result.get("failed")
    if failed_trials:
        first_failure = failed_trials[0]
        raise MarlError(
            f"{len(failed_trials):,} of {result['trials']:,} trials failed. The first: "
            f"{first_failure['variant']}, seed {first_failure['seed']}: {first_failure['error']}"
        )
