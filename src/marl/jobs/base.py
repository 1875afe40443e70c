"""The life cycle that training, evaluation and team runs have in common.

A team run is `marl team`, which starts the experiment as ROS 2 nodes.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from marl.jobs.finalize import finalize_run
from marl.jobs.hooks import DEFAULT_HOOKS, JobHooks
from marl_core.agents.resolved_policy import ExecutionMode
from marl_core.agents.unused_overrides import check_overrides
from marl_core.errors import MarlError
from marl_core.loading.notices import warn_about_long_windows
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.overrides import AnyOverride
from marl_core.storage.run_directory import create_run_directory, unlock_run_directory
from marl_core.utils.signals import InterruptHandler, ProgressCallback


class Job(ABC):
    """Work that fills one run directory. Its constructor validates settings and starts nothing.

    Attributes:
        command: The command that the job implements.
        experiment: The validated settings.
        libraries: The libraries that the job needs in addition to the core ones.
        title: The label of its progress.
    """

    command: ClassVar[ExecutionMode]
    experiment: ExperimentSettings
    libraries: list[str]
    title: str

    def check_overrides(self, overrides: Sequence[AnyOverride]) -> None:
        """Report each override that the user gave to this command and that it would not use."""
        check_overrides(self.experiment, overrides, self.command)

    def check_inputs(self) -> None:
        """Raise `UserError` for an invalid input that cannot be checked without `libraries`."""
        return

    def run(self, output_directory: Path | None, hooks: JobHooks = DEFAULT_HOOKS) -> dict[str, Any]:
        """Create a run directory, run the job in it, and return the contents of its summary.

        Args:
            output_directory: The run directory. The default is a new one in ./runs.
            hooks: The caller's callbacks.
        """
        hooks.ensure_libraries(self.libraries)
        self.check_inputs()
        run_directory = create_run_directory(self.experiment, self.command, output_directory)
        try:
            return self.run_in_directory(run_directory, hooks)
        finally:
            unlock_run_directory(run_directory)

    def run_in_directory(self, run_directory: Path, hooks: JobHooks) -> dict[str, Any]:
        """Run the job in an existing run directory. After Ctrl-C, `interrupted` is True."""
        start_time = time.perf_counter()
        # The window is the number of steps over which reward shaping sums a robot's reward.
        warn_about_long_windows(self.experiment)
        with InterruptHandler() as interrupt:
            try:
                with hooks.track_progress(self.title) as on_progress:

                    def report_progress(fraction: float) -> bool:
                        on_progress(fraction)
                        return not interrupt.stop_requested

                    scores = self._execute_run(run_directory, report_progress)
            except (MarlError, OSError):
                with suppress(MarlError, OSError):  # a second error must not hide the first
                    finalize_run(run_directory, result=None, write_report=self.experiment.report)
                raise
            result = {"run": str(run_directory), **scores}
            result["wall_s"] = time.perf_counter() - start_time
            result.setdefault("interrupted", interrupt.stop_requested)
            finalize_run(run_directory, result, self.experiment.report)
        return result

    @abstractmethod
    def _execute_run(
        self, run_directory: Path, progress_callback: ProgressCallback
    ) -> dict[str, Any]:
        """Run until completion or until `progress_callback` returns False. Return the scores."""


def check_device(experiment: ExperimentSettings, libraries: Sequence[str]) -> None:
    """Raise `UserError` if a deep learner is to use a device that this host lacks."""
    if experiment.device != "cpu" and "torch" in libraries:
        from marl_core.learners.deep import optimizer

        optimizer.check_device(experiment.device)
