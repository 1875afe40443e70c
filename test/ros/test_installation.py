"""A colcon workspace and a wheel, each of which must run a team without the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from marl_nodes.ros.discovery import reserve_free_domain
from support.commands import SHORT_RUN, wait_for_result
from support.files import REPOSITORY_ROOT
from support.in_process import run_json
from support.processes import start_process

TEAM_OVERRIDES = ("world=twin", "learn=false", *SHORT_RUN)
DEPENDENT_PACKAGE_XML = """<package format="3">
  <name>a_lab</name><version>1.0.0</version><description>A lab's nodes.</description>
  <maintainer email="lab@lab.example">A lab</maintainer><license>MIT</license>
  <buildtool_depend>ament_cmake</buildtool_depend><depend>marl</depend>
  <export><build_type>ament_cmake</build_type></export>
</package>"""
DEPENDENT_CMAKE_LISTS = """cmake_minimum_required(VERSION 3.20)
project(a_lab)
find_package(ament_cmake REQUIRED)
find_package(marl_msgs REQUIRED)
ament_package()
"""


def compute_expected_trajectory_hash():
    return run_json("eval", "foraging", *TEAM_OVERRIDES, "report=false")["trajectory_sha256"]


def get_search_paths_without_checkout():
    """Return the search path variables, without this checkout and its built messages."""
    variables = {}
    for name in ("PYTHONPATH", "LD_LIBRARY_PATH", "AMENT_PREFIX_PATH"):
        variables[name] = ":".join(
            path
            for path in os.environ.get(name, "").split(":")
            if "/messages-" not in path and path != str(REPOSITORY_ROOT / "src")
        )
    return variables


def run_colcon(search_paths, *arguments):
    completed = subprocess.run(
        ["colcon", *arguments],
        cwd="ws",
        env=os.environ | search_paths,
        capture_output=True,
        text=True,
    )
    assert completed.returncode == 0, completed.stdout + completed.stderr
    return completed.stdout


def build_workspace(clone_directory, *build_options):
    """Build a copy of the repository in the workspace `ws`, and return the search paths used."""
    ignored = shutil.ignore_patterns(".*", "build", "install", "log", "runs", "__pycache__")
    shutil.copytree(REPOSITORY_ROOT, clone_directory, ignore=ignored)
    search_paths = get_search_paths_without_checkout()
    run_colcon(search_paths, "build", *build_options)
    assert Path("ws/install/marl/share/marl/launch/team.launch.py").exists()
    assert Path("ws/install/marl/share/ament_index/resource_index/packages/marl_nodes").exists()
    return search_paths


def test_colcon_test_passes_in_a_workspace_with_a_dependent_package():
    Path("ws/src/a_lab").mkdir(parents=True)  # a user's package, which colcon must build after marl
    Path("ws/src/a_lab/package.xml").write_text(DEPENDENT_PACKAGE_XML)
    Path("ws/src/a_lab/CMakeLists.txt").write_text(DEPENDENT_CMAKE_LISTS)
    search_paths = build_workspace("ws/src/marl")
    run_colcon(search_paths, "test", "--packages-select", "marl")
    report = run_colcon(search_paths, "test-result", "--all", "--verbose")
    for name in ("unit_nodes", "unit_bags", "node_start"):  # the last runs the installed nodes
        pattern = rf"{name}.xunit.xml: [1-9]\d* tests?, 0 errors, 0 failures, 0 skipped"
        assert re.search(pattern, report), report
    command = ["bash", "-ec", ". ws/install/setup.bash; marl list"]
    subprocess.run(command, env=os.environ | search_paths, check=True)


def test_nodes_of_a_symlinked_colcon_workspace_reproduce_an_evaluation():
    search_paths = build_workspace("ws", "--symlink-install")
    parameters = " ".join(
        f"-p {override.replace('=', ':=')}" for override in ("experiment=foraging", *TEAM_OVERRIDES)
    )
    script = f"""
        . ws/install/setup.bash
        run_node() {{ ws/install/marl/lib/marl_nodes/$1 --ros-args -r __ns:=$2 {parameters} >&2; }}
        run_node referee / &
        run_node recorder / &
        run_node learner /swift &
        run_node learner /steady &
        run_node world /
        wait
        marl list >&2
        cat runs/*/summary.json
    """
    domain = str(reserve_free_domain())
    with start_process(["bash", "-ec", script], ROS_DOMAIN_ID=domain, **search_paths) as process:
        summary = wait_for_result(process)
    assert summary["trajectory_sha256"] == compute_expected_trajectory_hash()


def test_installed_wheel_trains_and_runs_a_team():
    wheel_directory = Path("wheels").absolute()
    build_command = [
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "-t",
        "wheel",
        "-d",
        wheel_directory,
    ]
    subprocess.run(build_command, cwd=REPOSITORY_ROOT, check=True)
    # The runtime provides the wheel's dependencies, so this needs no network.
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", "env"], check=True)
    environment = {
        "PATH": os.defpath,
        "HOME": str(Path.home()),
        "_ROS_WHEELS_BOOTSTRAP_COMPLETE": "1",
    }
    if "XDG_CACHE_HOME" in os.environ:
        environment["XDG_CACHE_HOME"] = os.environ["XDG_CACHE_HOME"]
    install_command = [
        "env/bin/pip",
        "install",
        "--no-index",
        "--no-deps",
        *wheel_directory.iterdir(),
    ]
    subprocess.run(install_command, env=environment, check=True)

    def run_installed_marl(*arguments):
        command = ["env/bin/marl", *arguments, "--json"]
        return json.loads(subprocess.check_output(command, env=environment))

    training = run_installed_marl("train", "foraging", "train.steps=1e4", "profile=waffle")
    assert training["steps"] >= 1e4
    summary = run_installed_marl("team", "foraging", *TEAM_OVERRIDES)  # in the private runtime
    assert summary["trajectory_sha256"] == compute_expected_trajectory_hash()
    assert str(REPOSITORY_ROOT) not in Path(summary["run"], "experiment.yaml").read_text()
