"""Restarts a command in another interpreter if this one lacks its dependencies.

The private runtime is the environment with ROS 2, Gazebo and torch that marl installs in its cache
directory. The variable MARL_GAZEBO selects its Gazebo release.
"""

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

from marl.runtime.build_cache import BuildContext, build_once
from marl.runtime.build_messages import build_and_add_message_paths
from marl.runtime.managed_environment import (
    ensure_runtime_installed,
    get_runtime_prefix,
    get_runtime_python,
)
from marl_core.errors import MarlError, UserError
from marl_core.utils import plugins
from marl_core.utils.dependencies import OPTIONAL, find_missing_dependencies, require_dependencies
from marl_core.utils.paths import (
    PACKAGES_DIRECTORY,
    SHARE_DIRECTORY,
    compute_fingerprint,
    get_cache_directory,
    prepend_search_paths,
)

SUPPORTED_ROS_DISTROS = ("jazzy", "kilted", "lyrical")
MARL_PACKAGE_NAMES = ("marl", "marl_core", "marl_nodes", "marl_sim")
RUNTIME_MIDDLEWARE = "rmw_fastrtps_cpp"
RESTARTED_VARIABLE = "_MARL_RESTARTED"  # prevents an endless loop of restarts


def ensure_runtime(dependencies: Iterable[str]) -> None:
    """Return if this interpreter has `dependencies`, or else restart the command in one that has.

    A restart replaces the process, so call this before the command has any effect. If only
    marl_msgs is missing, it is built for this interpreter. If more is missing, or if MARL_GAZEBO
    is set, the command moves to the private runtime.

    Raises:
        UserError: If only optional libraries are missing, which one pip command can install.
        MarlError: If the private runtime itself lacks a dependency.
    """
    dependencies = list(dependencies)
    needs_ros = "rclpy" in dependencies
    is_private_runtime = Path(sys.prefix).resolve() == get_runtime_prefix().resolve()
    ros_distro = os.environ.get("ROS_DISTRO")
    missing = find_missing_dependencies(dependencies)
    if needs_ros and ros_distro not in SUPPORTED_ROS_DISTROS:
        missing.append(f"ROS 2 {' or '.join(name.title() for name in SUPPORTED_ROS_DISTROS)}")

    if is_private_runtime or not os.environ.get("MARL_GAZEBO"):
        if not missing:
            if not (needs_ros and find_missing_dependencies(["marl_msgs"])):
                return
            if shutil.which("colcon"):
                _restart_command(Path(sys.executable), dict(os.environ))
        elif not is_private_runtime and all(name in OPTIONAL for name in missing):
            require_dependencies(missing)  # raises UserError with the pip command
        if is_private_runtime and RESTARTED_VARIABLE in os.environ:
            raise MarlError(
                f"the runtime lacks {', '.join(missing)}; delete {sys.prefix} and retry"
            )
        if ros_distro and not is_private_runtime:
            missing_text = ", ".join(missing or ["colcon"])
            _print_notice(
                f"ROS 2 {ros_distro} here lacks {missing_text}; using the private runtime"
            )

    middleware = os.environ.get("RMW_IMPLEMENTATION", RUNTIME_MIDDLEWARE)
    if needs_ros and middleware != RUNTIME_MIDDLEWARE:
        _print_notice(f"the private runtime uses Fast DDS, and not {middleware}")
    _restart_command(get_runtime_python(), ensure_runtime_installed())


def add_source_paths(environment: dict[str, str]) -> dict[str, str]:
    """Return `environment` with marl's packages and the installed plugins on PYTHONPATH.

    Installed packages are added through a directory of symbolic links, since their site-packages
    directory would also expose libraries that were built for another interpreter.
    """
    plugin_paths = plugins.list_source_paths()
    if plugin_paths:
        environment = prepend_search_paths(environment, PYTHONPATH=_link_packages(plugin_paths))
    # `SHARE_DIRECTORY` has marl's data files. In a git checkout it is the root, above `src`.
    is_checkout = PACKAGES_DIRECTORY.parent == SHARE_DIRECTORY
    if is_checkout:
        return prepend_search_paths(environment, PYTHONPATH=PACKAGES_DIRECTORY)
    package_paths = [PACKAGES_DIRECTORY / name for name in MARL_PACKAGE_NAMES]
    return prepend_search_paths(environment, PYTHONPATH=_link_packages(package_paths))


def exec_command(command: list[str]) -> NoReturn:
    """Replace this process with `command`, which can then import marl and the plugins.

    Raises:
        UserError: If the program cannot be started.
    """
    environment = add_source_paths(dict(os.environ))
    environment.pop(RESTARTED_VARIABLE, None)
    if (SHARE_DIRECTORY / "marl").is_file():  # the `marl` script of a checkout
        environment = prepend_search_paths(environment, PATH=SHARE_DIRECTORY)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        raise UserError(f"cannot run '{command[0]}' in the runtime: {error.strerror}") from error


def _print_notice(text: str) -> None:
    print(f"marl: {text}", file=sys.stderr)


def _link_packages(package_paths: list[Path]) -> Path:
    """Return a cached directory with a symbolic link to each of `package_paths`."""

    def create_links(build: BuildContext) -> None:
        paths_by_name = {path.name: path for path in package_paths}  # the last path of a name wins
        for name, path in paths_by_name.items():
            (build.directory / name).symlink_to(path.absolute())

    fingerprint = compute_fingerprint([], str(package_paths))
    return build_once(get_cache_directory() / f"links-{fingerprint}", create_links)


def _restart_command(python: Path, environment: dict[str, str]) -> NoReturn:
    """Build marl_msgs for `python` if necessary, and replace this process with the command."""
    environment = add_source_paths(build_and_add_message_paths(python, environment))
    environment[RESTARTED_VARIABLE] = "1"
    os.execve(python, [str(python), "-P", "-m", "marl", *sys.argv[1:]], environment)
