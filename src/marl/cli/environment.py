"""The commands that set up the runtime or run programs in it. Their docstrings are help texts.

The runtime is a Python environment with ROS 2, Gazebo and torch: the current one if it has them, or
else a private one that marl installs.
"""

import os
import sys
from typing import Annotated

import typer

from marl.runtime.interpreter import ensure_runtime, exec_command
from marl_core.errors import UserError
from marl_core.utils.dependencies import LIBRARIES, OPTIONAL
from marl_core.utils.paths import SHARE_DIRECTORY

# `LIBRARIES` are marl's Python dependencies, and `OPTIONAL` are those of its extras.
RUNTIME_LIBRARIES = ("rclpy", "gazebo", *LIBRARIES)
TEST_LIBRARIES = (
    "hatchling",
    "hypothesis",
    "importlinter",
    "onnx",
    "psutil",
    "pytest",
    "pytest_timeout",
    "selenium",
    "xdist",
)


def set_up_runtime() -> None:
    """Set up ROS 2, Gazebo and torch now, rather than on first use.

    Example: marl setup
    """
    ensure_runtime(RUNTIME_LIBRARIES)
    print(f"marl is ready, with ROS 2 {os.environ['ROS_DISTRO']} and the Python in {sys.prefix}")


def run_shell(command: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run a command, or your shell, inside the runtime.

    Example: marl shell -- python -c "import rclpy"
    """
    ensure_runtime(RUNTIME_LIBRARIES)
    exec_command(command or [os.environ.get("SHELL", "sh")])


def run_tests(arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run pytest in a checkout. With no path, it runs the unit tests and one short Gazebo team.

    Example: marl test -k shaping
    """
    if not (SHARE_DIRECTORY / "test").is_dir():
        raise UserError("the tests are not installed; run `./marl test` in a checkout")
    ensure_runtime((*RUNTIME_LIBRARIES, *OPTIONAL, *TEST_LIBRARIES))
    os.chdir(SHARE_DIRECTORY)  # pyproject.toml there selects the default tests
    exec_command([sys.executable, "-P", "-m", "pytest", *(arguments or [])])
