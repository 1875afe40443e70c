"""A team's nodes are forked only from a process with a single thread, which leaves no file."""

import os
import subprocess
from pathlib import Path

import pytest

from support.commands import MARL_COMMAND, run_marl_json

# Python imports it at start-up, in every process that has its directory on PYTHONPATH.
FORK_LOGGER = """
import os

def log_thread_count():
    with open(os.environ["FORK_LOG"], "a") as log:
        print(len(os.listdir("/proc/self/task")), file=log)

os.register_at_fork(before=log_thread_count)
"""


@pytest.mark.parametrize(
    ("arguments", "expected_fork_count"),
    [
        ("foraging policy=untrained task.episode_steps=5", 5),
        ("chicken", None),  # the solvers start a thread if there are several cores
    ],
)
def test_no_other_thread_runs_at_a_fork(arguments, expected_fork_count):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(FORK_LOGGER)
    log_path = Path("forks.txt").absolute()
    log_path.touch()
    search_path = f"{Path('site').absolute()}:{os.environ.get('PYTHONPATH', '')}"
    environment = {"PYTHONPATH": search_path, "FORK_LOG": str(log_path)}
    overrides = ("world=twin", "episodes=1", "report=false")
    summary = run_marl_json("team", *arguments.split(), *overrides, **environment)
    thread_counts = log_path.read_text().split()
    assert summary["episodes"] == 1
    assert set(thread_counts) <= {"1"}
    assert expected_fork_count in (None, len(thread_counts))


def test_a_learning_team_leaves_no_file_in_shared_memory():
    overrides = ("world=twin", "policy=untrained", "episodes=1", "task.episode_steps=5")
    team_command = [*MARL_COMMAND, "team", "foraging", *overrides, "report=false"]
    # The private /dev/shm has only the files of this team.
    script = 'mount -t tmpfs tmpfs /dev/shm; "$@" >&2; ls /dev/shm'
    command = [
        "unshare",
        "--map-root-user",
        "--mount",
        "bash",
        "-ec",
        script,
        "team",
        *team_command,
    ]
    file_names = subprocess.check_output(command, text=True).split()
    # LTTng, the tracer of ROS, shares one file of a fixed name between all processes of a user.
    assert [name for name in file_names if not name.startswith("lttng-ust-wait")] == []
