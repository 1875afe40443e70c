"""Installs each peer library from PyPI into a separate virtual environment, and runs its script."""

import os
import subprocess
import sys
import venv
from pathlib import Path

from benchmarks.common.paths import PEER_SCRIPT_DIRECTORY, REPOSITORY_ROOT

# marl is installed here too, so that it is timed on VMAS with the same torch as BenchMARL.
VMAS_REQUIREMENTS = (
    "vmas==1.5.2",
    "benchmarl==1.5.2",
    "torch==2.13.0",
    "-e",
    f"{REPOSITORY_ROOT}[pettingzoo]",
)


def install_peer(work_directory: Path, name: str, *requirements: str) -> Path:
    """Create the environment `work_directory / name` if necessary, and return its interpreter."""
    prefix = work_directory / name
    python = prefix / "bin/python"
    completion_marker = prefix / "installed"
    if not completion_marker.exists():
        venv.create(prefix, with_pip=True, clear=True)
        pip_command = [python, "-I", "-m", "pip", "install", "-q", *requirements]
        subprocess.run(pip_command, check=True, stdout=sys.stderr)
        completion_marker.touch()
    return python


def run_peer_script(python: Path, script_name: str, *arguments: object) -> list[float]:
    """Run a script of benchmarks/peers, and return the numbers on its last line of output."""
    command = [python, "-I", PEER_SCRIPT_DIRECTORY / script_name, *map(str, arguments)]
    last_line = subprocess.check_output(command, text=True).splitlines()[-1]
    return [float(number) for number in last_line.split()]


def pin_to_one_core() -> None:
    """Restrict this process and its children to one core. Idle threads then cost no CPU time."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
