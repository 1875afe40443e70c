"""How whole teams of nodes stop, and when they refuse to start."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from geometry_msgs.msg import TwistStamped

from marl_core.bags.step_reader import StepReader
from marl_core.storage.checkpoint import get_checkpoint_path, load_checkpoint
from marl_nodes import LAUNCHER_PID_VARIABLE
from marl_nodes.ros.base_node import has_launcher_exited
from marl_nodes.ros.discovery import reserve_free_domain
from support.commands import (
    MARL_COMMAND,
    SHORT_RUN,
    UNBOUNDED_RUN,
    run_marl,
    run_marl_json,
    start_team,
    wait_for_result,
)
from support.experiments import evaluate_on_twin
from support.files import count_episodes
from support.nodes import FROZEN_TWIN, start_node
from support.processes import is_process_alive, start_process, wait_until

HANGING_TEARDOWN_SCRIPT = """
import ctypes
from marl_core.errors import UserError
from marl_nodes.ros.shutdown import run_and_exit, teardown_stack

def fail():
    raise UserError("an invalid setting")

teardown_stack.callback(ctypes.PyDLL(None).sleep, 1000)  # this holds the GIL
run_and_exit(fail)
"""


def assert_checkpoints_load(*robot_names):
    for robot_name in robot_names:
        assert load_checkpoint(get_checkpoint_path(Path("run"), robot_name))


def have_all_exited(pids):
    return not any(is_process_alive(pid) for pid in pids.values())


def is_in_session(pid, session_id):
    try:
        return is_process_alive(pid) and os.getsid(pid) == session_id
    except ProcessLookupError:
        return False


@pytest.mark.gazebo
def test_ctrl_c_saves_checkpoints_and_leaves_no_process():
    with start_team("run", *UNBOUNDED_RUN) as (process, pids):
        wait_until(lambda: count_episodes("run"))
        os.killpg(process.pid, signal.SIGINT)
        result = wait_for_result(process, 130)
        assert have_all_exited(pids)
    assert set(pids) == {"/world", "/referee", "/recorder", "/swift/learner", "/steady/learner"}
    assert result["interrupted"]
    assert result["episodes"] == count_episodes("run")
    assert_checkpoints_load("swift", "steady")
    assert not Path("run/processes.json").exists()


def test_ctrl_c_during_startup_leaves_no_process():
    domain = str(reserve_free_domain())  # on a given domain, the world first waits for discovery
    with start_team("run", *UNBOUNDED_RUN, ROS_DOMAIN_ID=domain) as (process, pids):
        wait_until(lambda: psutil.Process(pids["/steady/learner"]).num_threads() > 1)
        os.killpg(process.pid, signal.SIGINT)
        assert wait_for_result(process, 130)["episodes"] == 0
        assert have_all_exited(pids)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_nodes_save_and_exit_with_their_launcher(signal_number):
    with start_team("run", *FROZEN_TWIN, *UNBOUNDED_RUN, "report=false") as (process, pids):
        wait_until(lambda: count_episodes("run"))
        process.send_signal(signal_number)
        wait_until(lambda: have_all_exited(pids))
    assert_checkpoints_load("swift", "steady")


@pytest.mark.parametrize(
    ("signal_number", "expected_status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -signal.SIGKILL)],
)
def test_a_launcher_that_is_stopped_while_its_nodes_load_leaves_none(
    signal_number, expected_status
):
    command = [*MARL_COMMAND, "team", "foraging", *FROZEN_TWIN, *UNBOUNDED_RUN, "--json"]
    with start_process(command) as process:
        wait_until(psutil.Process(process.pid).children)
        process.send_signal(signal_number)
        wait_for_result(process, expected_status)
        wait_until(lambda: not any(is_in_session(pid, process.pid) for pid in psutil.pids()))
    (run_directory,) = Path("runs").iterdir()
    assert count_episodes(run_directory) == 0


def test_a_node_detects_the_exit_of_a_launcher_that_is_not_its_parent(monkeypatch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as launcher:
        monkeypatch.setenv(LAUNCHER_PID_VARIABLE, str(launcher.pid))
        assert launcher.pid != os.getppid()
        assert not has_launcher_exited()
        launcher.stdin.close()
        wait_until(has_launcher_exited, 10)  # while it is still a zombie
    assert has_launcher_exited()


@pytest.mark.parametrize("node_name", ["/steady/learner", "/referee", "/world", "/recorder"])
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_node_is_named_and_the_run_resumes(node_name, signal_number):
    run_length = ("episodes=70", "task.episode_steps=50")
    overrides = (*FROZEN_TWIN, *run_length, "step_timeout=3", "real_time_factor=50", "report=false")
    with start_team("run", *overrides) as (process, pids):
        wait_until(lambda: count_episodes("run") > 35)
        os.kill(pids[node_name], signal_number)
        assert node_name in wait_for_result(process, 1).splitlines()[-1]
        assert have_all_exited(pids)
    assert_checkpoints_load("swift")
    assert len(list(StepReader(Path("run")).read_steps())) > 10 * 51
    expected_hash = evaluate_on_twin("foraging", "seed=0", *run_length)["trajectory_sha256"]
    assert run_marl_json("resume", "run")["trajectory_sha256"] == expected_hash


def test_a_teardown_that_hangs_in_c_changes_neither_the_message_nor_the_status():
    with start_process([sys.executable, "-c", HANGING_TEARDOWN_SCRIPT]) as process:
        assert wait_for_result(process, 2) == "marl: an invalid setting\n"


def test_a_world_without_a_team_names_the_missing_nodes():
    with start_node("world", reserve_free_domain(), "world=twin", "start_timeout=2") as world:
        stderr = wait_for_result(world, 1)
    assert "waited 2 s for /referee, /recorder, /swift/learner, /steady/learner" in stderr


def test_nodes_with_different_settings_do_not_start():
    domain = reserve_free_domain()
    with (
        start_node("world", domain, "world=twin") as world,
        start_node("referee", domain, "world=twin", "seed=1") as referee,
    ):
        assert "give every node the same settings" in wait_for_result(referee, 2)
        assert "give every node the same settings" in wait_for_result(world, 2)


def test_a_learner_outside_a_robots_namespace_suggests_one():
    with start_node("learner", reserve_free_domain(), "world=twin") as learner:
        assert "-r __ns:=/swift" in wait_for_result(learner, 2)


def test_a_simulation_refuses_a_domain_on_which_a_base_subscribes(listener):
    listener.create_subscription(TwistStamped, "/swift/cmd_vel", print, 10)
    completed = run_marl("team", "foraging", *FROZEN_TWIN, *SHORT_RUN)
    assert completed.returncode == 2
    # Every node fails with this message, and the launcher prints it once.
    assert completed.stderr.count("a robot base listens on /swift/cmd_vel") == 1


def test_a_second_run_on_one_domain_is_refused_and_the_first_continues():
    domain = str(reserve_free_domain())
    overrides = (*FROZEN_TWIN, *UNBOUNDED_RUN, "real_time_factor=20")
    with start_team("run", *overrides, ROS_DOMAIN_ID=domain):
        wait_until(lambda: count_episodes("run"))
        second_run = run_marl("team", "foraging", *FROZEN_TWIN, ROS_DOMAIN_ID=domain)
        assert second_run.returncode == 2
        assert "another run" in second_run.stderr
        episode_count = count_episodes("run")
        wait_until(lambda: count_episodes("run") > episode_count)
