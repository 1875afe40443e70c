"""Builds a cache directory exactly once, despite interruptions and concurrent processes."""

import fcntl
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from marl_core.errors import MarlError

COMPLETION_MARKER = ".complete"
PROGRESS_DOT_PERIOD_S = 2
LOG_TAIL_LINE_COUNT = 8  # quoted in the error message of a failed step


@dataclass
class BuildContext:
    """A build in progress.

    Attributes:
        directory: The directory to fill, which is also each step's working directory.
        log_file: Receives the output of the steps.
        lock_file: The locked file that excludes other builds of `directory`.
    """

    directory: Path
    log_file: IO[str]
    lock_file: IO[str]

    def run_step(
        self, title: str, command: Sequence[str | Path], environment: Mapping[str, str]
    ) -> None:
        """Run `command`, and show `title` and the elapsed time on stderr.

        Raises:
            MarlError: If the command fails.
        """
        start_time = time.monotonic()
        print(f"marl: {title} ", end="", file=sys.stderr, flush=True)
        # The child inherits the lock, so if it outlives this process, no other build can start.
        with subprocess.Popen(
            command,
            env=environment,
            cwd=self.directory,
            stdin=subprocess.DEVNULL,
            stdout=self.log_file,
            stderr=self.log_file,
            pass_fds=[self.lock_file.fileno()],
        ) as process:
            while process.returncode is None:
                try:
                    process.wait(PROGRESS_DOT_PERIOD_S)
                except subprocess.TimeoutExpired:
                    print(".", end="", file=sys.stderr, flush=True)
        print(f" {time.monotonic() - start_time:.0f} s", file=sys.stderr)
        if process.returncode:
            log_path = Path(self.log_file.name)
            log_lines = log_path.read_text(errors="replace").splitlines()
            log_tail = "\n".join(log_lines[-LOG_TAIL_LINE_COUNT:])
            raise MarlError(f"set-up failed while {title}:\n{log_tail}\nFull log: {log_path}")


def is_built(directory: Path) -> bool:
    """Return whether `build_once` has completed `directory`."""
    return (directory / COMPLETION_MARKER).exists()


def build_once(directory: Path, build_function: Callable[[BuildContext], None]) -> Path:
    """Fill `directory` with `build_function` unless it is complete, and return `directory`.

    This waits for a concurrent build, and deletes what an interrupted one has left.
    """
    if is_built(directory):
        return directory
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("marl: waiting for another marl to finish setting up", file=sys.stderr)
            fcntl.flock(lock_file, fcntl.LOCK_EX)
        if is_built(directory):
            return directory
        if directory.exists():
            shutil.rmtree(directory)
        directory.mkdir()
        with open(f"{directory}.log", "w") as log_file:
            build_function(BuildContext(directory, log_file, lock_file))
        os.sync()  # so that a power cut cannot leave the marker without the files
        (directory / COMPLETION_MARKER).touch()
    return directory
