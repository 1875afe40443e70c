"""The interface of a study: a set of trainings whose results fill tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from marl.jobs.hooks import ProgressTracker
from marl.jobs.process_pool import run_parallel_jobs
from marl.reproduce.tables import Table
from marl_core.utils.signals import ProgressCallback

Result = TypeVar("Result")


@dataclass(frozen=True)
class StudyRun:
    """The options of one `marl reproduce` command."""

    seeds: range
    is_quick: bool  # `--quick` selects fewer cases or shorter trainings
    track_progress: ProgressTracker

    def run_jobs(
        self, title: str, jobs: Sequence[Callable[[ProgressCallback], Result]]
    ) -> list[Result]:
        """Run picklable `jobs` on all cores, and return their results in the same order.

        Jobs start in order, so long ones should come first. `title` labels the progress bar.
        """
        return run_parallel_jobs(title, jobs, self.track_progress)


@dataclass(frozen=True)
class Study:
    """A study's description, and the function that carries it out."""

    title: str
    method: str  # shown below the title
    build_tables: Callable[[StudyRun], list[Table]]
    seed_count: int  # by default
    quick_seed_count: int  # by default with `--quick`
    libraries: tuple[str, ...] = ()  # beyond those that every command needs
