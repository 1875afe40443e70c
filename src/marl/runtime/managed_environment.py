"""The private runtime: Gazebo and torch from conda-forge, and ROS 2 Jazzy from wheels.

It is a Python environment that marl installs in its cache directory, for hosts that lack these.
The *installer* is py-rattler, the library with which `conda_install.py` installs conda packages. It
has its own small virtual environment.
"""

import json
import os
import platform
import subprocess
import sys
from functools import partial
from pathlib import Path

from marl.runtime.build_cache import BuildContext, build_once, is_built
from marl_core.errors import UserError
from marl_core.utils.paths import compute_fingerprint, get_cache_directory

CONDA_INSTALL_SCRIPT = Path(__file__).resolve().parent / "conda_install.py"
LOCK_DIRECTORY = Path(__file__).resolve().parent / "locks"
GAZEBO_RELEASES = ("jetty", "harmonic")  # the first is the default
MIN_GLIBC_VERSION = (2, 34)
VARIABLES_FILE_NAME = "environment.json"
# The ROS wheels' CMake files refer to the interpreter that they were built with.
WHEEL_BUILD_PREFIX = "/opt/python/cp311-cp311"
# Disables the ROS wheels' start-up hook, which restarts every Python with a much longer
# LD_LIBRARY_PATH.
SKIP_WHEEL_HOOK = {"_ROS_WHEELS_BOOTSTRAP_COMPLETE": "1"}
# Variables that would load the libraries of another ROS, Gazebo, Qt or Python installation.
EXCLUDED_VARIABLE_PREFIXES = (
    "AMENT_",
    "CMAKE_",
    "COLCON_",
    "CONDA_",
    "GZ_",
    "LD_LIBRARY_PATH",
    "PIP_PREFIX",
    "PIP_REQUIRE_VIRTUALENV",
    "PIP_TARGET",
    "PIP_USER",
    "PYTHONHOME",
    "PYTHONPATH",
    "QML",
    "QT_PLUGIN",
    "RMW_",
    "ROS_DISTRO",
    "ROS_PYTHON",
    "ROS_VERSION",
    "VIRTUAL_ENV",
)


def get_runtime_prefix() -> Path:
    """Return the runtime's directory, whose name changes with its lock files. It may not exist."""
    gazebo_release = _get_gazebo_release()
    lock_paths = [LOCK_DIRECTORY / f"{gazebo_release}.txt", LOCK_DIRECTORY / "pip.txt"]
    return get_cache_directory() / f"{gazebo_release}-{compute_fingerprint(lock_paths)}"


def get_runtime_python() -> Path:
    """Return the path of the runtime's interpreter. It may not exist."""
    return get_runtime_prefix() / "bin/python"


def ensure_runtime_installed() -> dict[str, str]:
    """Install the runtime if necessary, and return the environment variables to run in it.

    Raises:
        UserError: If this machine cannot run it.
        MarlError: If the installation fails.
    """
    _check_platform()
    prefix = build_once(get_runtime_prefix(), partial(_install_runtime, _get_gazebo_release()))
    return _read_runtime_variables(prefix)


def find_runtime_variables() -> dict[str, str] | None:
    """Return the environment variables to run in the runtime, or None if it is not installed."""
    prefix = get_runtime_prefix()
    return _read_runtime_variables(prefix) if is_built(prefix) else None


def _get_gazebo_release() -> str:
    release = (os.environ.get("MARL_GAZEBO") or GAZEBO_RELEASES[0]).lower()
    if release not in GAZEBO_RELEASES:
        raise UserError(f"MARL_GAZEBO is '{release}'; choose {' or '.join(GAZEBO_RELEASES)}")
    return release


def _get_isolated_variables() -> dict[str, str]:
    """Return the environment variables, without those that select another installation."""
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(EXCLUDED_VARIABLE_PREFIXES)
    }
    return variables | {"PYTHONNOUSERSITE": "1"} | SKIP_WHEEL_HOOK


def _read_runtime_variables(prefix: Path) -> dict[str, str]:
    variables = _get_isolated_variables()
    variables.update(json.loads((prefix / VARIABLES_FILE_NAME).read_text()))
    variables["PATH"] = f"{prefix / 'bin'}{os.pathsep}{variables.get('PATH', os.defpath)}"
    return variables


def _has_supported_glibc() -> bool:
    libc_name, version_text = platform.libc_ver()
    if libc_name != "glibc":
        return False
    return tuple(int(part) for part in version_text.split(".")[:2]) >= MIN_GLIBC_VERSION


def _check_platform() -> None:
    if sys.platform != "linux" or platform.machine() != "x86_64" or not _has_supported_glibc():
        raise UserError(
            "the private runtime needs x86-64 Linux with glibc 2.34 or later. On this machine, "
            "`pip install .` gives `marl train`, and the nodes need a ROS 2 installation. "
            "See docs/install.md."
        )
    if " " in str(get_cache_directory()):
        raise UserError(
            f"ROS cannot be built under a path with spaces ({get_cache_directory()}). "
            "Set XDG_CACHE_HOME to a directory without them."
        )


def _get_pip_command(python: Path, lock_name: str) -> list[str | Path]:
    options = ("--no-deps", "--require-hashes", "--no-build-isolation")
    return [python, "-m", "pip", "install", *options, "-r", LOCK_DIRECTORY / lock_name]


def _create_installer_environment(build: BuildContext) -> None:
    """Create the virtual environment in which `CONDA_INSTALL_SCRIPT` runs."""
    variables = _get_isolated_variables()
    build.run_step("making a virtual environment", [sys.executable, "-m", "venv", "."], variables)
    pip_command = _get_pip_command(build.directory / "bin/python", "bootstrap.txt")
    build.run_step("fetching the installer", pip_command, variables)


def _install_runtime(gazebo_release: str, build: BuildContext) -> None:
    cache_directory = get_cache_directory()
    print(
        f"marl: setting up ROS 2 and Gazebo {gazebo_release.title()} in {cache_directory}, once "
        "(1.3 GB to download, 7 GB on disk)",
        file=sys.stderr,
    )
    prefix = build.directory
    variables = _get_isolated_variables()
    installer_fingerprint = compute_fingerprint(
        [LOCK_DIRECTORY / "bootstrap.txt"], sys.version + sys.base_prefix
    )
    installer_prefix = build_once(
        cache_directory / f"installer-{installer_fingerprint}", _create_installer_environment
    )
    conda_command = [
        installer_prefix / "bin/python",
        CONDA_INSTALL_SCRIPT,
        LOCK_DIRECTORY / f"{gazebo_release}.txt",
        prefix,
        cache_directory / "downloads",
    ]
    build.run_step("installing Gazebo and torch", conda_command, variables)
    build.run_step(
        "installing ROS 2", _get_pip_command(prefix / "bin/python", "pip.txt"), variables
    )
    for cmake_path in prefix.glob("share/*/cmake/*.cmake"):
        text = cmake_path.read_text()
        if WHEEL_BUILD_PREFIX in text:
            cmake_path.write_text(text.replace(WHEEL_BUILD_PREFIX, str(prefix)))
    (prefix / VARIABLES_FILE_NAME).write_text(json.dumps(_capture_activation_variables(prefix)))


def _capture_activation_variables(prefix: Path) -> dict[str, str]:
    """Return the variables that activate the runtime. They are stored, so that starts are fast."""
    script = '. ./activate.sh >&2 && python -c "import json, os; print(json.dumps({**os.environ}))"'
    output = subprocess.check_output(
        ["bash", "-c", script], cwd=prefix, env={"PATH": os.defpath} | SKIP_WHEEL_HOOK
    )
    variables: dict[str, str] = json.loads(output)
    for shell_variable in ("PATH", "PWD", "SHLVL", "LC_CTYPE", "_"):
        variables.pop(shell_variable, None)
    # These libraries have unique names, so they cannot shadow those of the system's programs.
    library_directories = prefix.glob("lib/python3.11/*/ros_*.libs")
    return variables | {
        "AMENT_PREFIX_PATH": str(prefix),
        "CMAKE_PREFIX_PATH": str(prefix),
        "LD_LIBRARY_PATH": os.pathsep.join(str(directory) for directory in library_directories),
        "PROJ_NETWORK": "OFF",  # the PROJ geodesy library must not download map data
        "ROS_DISTRO": "jazzy",
        "ROS_VERSION": "2",
        "ROS_PYTHON_VERSION": "3",
    }
