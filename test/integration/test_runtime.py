"""The build cache, the choice of interpreter, and what a command imports."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from marl.runtime.managed_environment import LOCK_DIRECTORY
from marl_core.utils import dependencies
from support.commands import run_marl, wait_for_result
from support.files import REPOSITORY_ROOT
from support.processes import start_process, wait_until

# The build logs each start in `starts`, leaves `built/output`, and waits for the file `finish`.
BUILD_SCRIPT = """
import os
from pathlib import Path
from marl.runtime.build_cache import build_once

shell_script = '''
echo start >> ../starts
echo line >> output
until [ -e ../finish ]; do sleep 0.1; done
'''
build_once(
    Path("built").absolute(),
    lambda build: build.run_step("building", ["sh", "-c", shell_script], os.environ),
)
"""
BUILD_COMMAND = [sys.executable, "-c", BUILD_SCRIPT]


def run_python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True)


def test_concurrent_builds_run_once():
    with start_process(BUILD_COMMAND) as first_build:
        wait_until(Path("built/output").exists)
        with start_process(BUILD_COMMAND) as second_build:
            assert "waiting for another marl" in second_build.stderr.readline()
            Path("finish").touch()
            wait_for_result(first_build)
            wait_for_result(second_build)
    assert Path("starts").read_text() == "start\n"


def test_killed_build_restarts_in_an_empty_directory():
    with start_process(BUILD_COMMAND) as killed_build:
        wait_until(Path("built/output").exists)
        os.killpg(killed_build.pid, signal.SIGKILL)
    Path("finish").touch()
    subprocess.run(BUILD_COMMAND, check=True)
    assert Path("starts").read_text() == "start\nstart\n"
    assert Path("built/output").read_text() == "line\n"


def test_lock_files_pin_by_hash_and_contain_no_url():
    for lock_path in LOCK_DIRECTORY.iterdir():
        text = lock_path.read_text()
        assert "://" not in text
        for entry in text.replace("\\\n", "").splitlines():
            assert entry.startswith("#") or re.search(r"[0-9a-f]{64}$", entry), entry


def test_harmonic_is_detected_if_it_also_has_the_unversioned_modules():
    Path("gz").mkdir()
    for module_name in ("__init__", "sim", "math", "sim8", "math7"):
        Path(f"gz/{module_name}.py").touch()
    output = run_python(
        "from marl_core.utils.dependencies import find_gazebo_modules\n"
        "print(*find_gazebo_modules())"
    )
    assert output == "gz.sim8 gz.math7\n"


def test_sourced_ros_with_all_dependencies_gets_only_the_messages_built():
    # With another cache directory, the runtime that runs these tests counts as a sourced ROS 2.
    cache_directory = Path("cache").absolute()
    completed = run_marl(
        "shell",
        "--",
        sys.executable,
        "-c",
        "import marl_msgs; print(marl_msgs)",
        XDG_CACHE_HOME=str(cache_directory),
        MARL_GAZEBO="",
        PYTHONPATH=str(REPOSITORY_ROOT / "src"),
    )
    assert str(cache_directory) in completed.stdout, completed.stderr
    entry_prefixes = {path.name.split("-")[0] for path in (cache_directory / "marl").iterdir()}
    assert entry_prefixes == {"messages"}


def test_commands_import_only_core_libraries_before_choosing_their_runtime():
    command_modules = (
        "marl.api",
        "marl.cli.app",
        "marl.contracts",
        "marl.extend",
        "marl.fairness.search",
        "marl.jobs.demo",
        "marl.jobs.deploy",
        "marl.jobs.resume",
        "marl.sweep.runner",
    )
    output = run_python(f"import sys, {', '.join(command_modules)}; print(*sys.modules)")
    loaded_modules = set(output.split())
    assert "marl.jobs.base" in loaded_modules
    non_core_modules = {
        "jinja2",
        "vl_convert",
        "PIL",
        "tensorboardX",
        "mcap",
        "rosbags",
        "pyarrow",
        "torch",
    }
    assert not loaded_modules & (non_core_modules | dependencies.OPTIONAL.keys())
