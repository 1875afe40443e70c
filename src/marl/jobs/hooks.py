"""The callbacks through which a job talks to its caller. Jobs themselves display nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from marl_core.utils.dependencies import require_dependencies

ProgressListener = Callable[[float], None]
"""Receives the completed fraction of some work, from 0 to 1."""

ProgressTracker = Callable[[str], AbstractContextManager[ProgressListener]]
"""Takes the title of some work, and returns a context that lasts as long as that work."""


@contextmanager
def ignore_progress(_title: str) -> Iterator[ProgressListener]:
    """A `ProgressTracker` that reports nothing."""
    yield lambda _fraction: None


@dataclass(frozen=True)
class JobHooks:
    """What differs between a job under the command line and one under the Python API.

    Attributes:
        ensure_libraries: Receives the names of the libraries that the job needs, before the job
            has any effect. The default raises `UserError` if one is missing. The command line
            instead restarts the process in a Python environment that has them.
        track_progress: Is entered once for each stage of the job.
    """

    ensure_libraries: Callable[[Iterable[str]], None] = require_dependencies
    track_progress: ProgressTracker = ignore_progress


DEFAULT_HOOKS = JobHooks()
