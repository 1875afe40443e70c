"""Builds `marl_msgs` with colcon, once for each interpreter and ROS 2 distribution."""

import shutil
from pathlib import Path

from marl.runtime.build_cache import BuildContext, build_once, is_built
from marl_core.utils.paths import (
    SHARE_DIRECTORY,
    compute_fingerprint,
    get_cache_directory,
    prepend_search_paths,
)

MESSAGES_SOURCE_DIRECTORY = SHARE_DIRECTORY / "src/marl_msgs"


def build_and_add_message_paths(python: Path, environment: dict[str, str]) -> dict[str, str]:
    """Build the messages for `python` if necessary, and return `environment` with their paths."""

    def run_colcon(build: BuildContext) -> None:
        shutil.copytree(MESSAGES_SOURCE_DIRECTORY, build.directory / "src/marl_msgs")
        cmake_arguments = (
            f"-DPython3_EXECUTABLE={python}",
            "-DBUILD_TESTING=OFF",
            "-DCMAKE_BUILD_TYPE=Release",
        )
        command = ["colcon", "build", "--merge-install", "--cmake-args", *cmake_arguments]
        build.run_step("building the messages", command, environment)

    build_directory = build_once(_get_build_directory(python, environment), run_colcon)
    return _add_install_paths(build_directory, environment)


def add_message_paths_if_built(python: Path, environment: dict[str, str]) -> dict[str, str]:
    """Return `environment`, with the paths of the messages if they have already been built."""
    build_directory = _get_build_directory(python, environment)
    if is_built(build_directory):
        return _add_install_paths(build_directory, environment)
    return environment


def _get_build_directory(python: Path, environment: dict[str, str]) -> Path:
    source_files = [path for path in MESSAGES_SOURCE_DIRECTORY.rglob("*") if path.is_file()]
    fingerprint = compute_fingerprint(source_files, f"{python} {environment.get('ROS_DISTRO')}")
    return get_cache_directory() / f"messages-{fingerprint}"


def _add_install_paths(build_directory: Path, environment: dict[str, str]) -> dict[str, str]:
    install_prefix = build_directory / "install"
    package_directory = next(install_prefix.glob("**/python3*/*-packages/marl_msgs"))
    return prepend_search_paths(
        environment,
        AMENT_PREFIX_PATH=install_prefix,
        LD_LIBRARY_PATH=install_prefix / "lib",
        PYTHONPATH=package_directory.parent,
    )
