"""Complete teams on emulated robots: how they stop, and that they perform their tasks."""

import json
import os
import signal
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from marl_msgs.msg import Observation, Report, State
from nav_msgs.msg import Odometry
from std_msgs.msg import Bool
from visualization_msgs.msg import MarkerArray

from marl_nodes.ros import qos_profiles
from support.commands import run_marl, run_marl_json, start_team, wait_for_result
from support.files import REPOSITORY_ROOT
from support.in_process import run_json
from support.processes import is_process_alive, start_process, wait_until
from support.topic_probe import TopicProbe

RANDOM_MOTION = ("world=emulated", "policy=random", "task.episode_steps=1e5", "report=false")
SINGLE_ROBOT = "robots=[{name: swift}]"
MAX_FAULT_STOP_LATENCY_S = 0.5
MAX_EMERGENCY_STOP_LATENCY_S = 0.1
# The world and both drivers subscribe to the stop with each reliability, and the recorder once.
# A best-effort publisher matches only the best-effort subscriptions.
RELIABLE_STOP_MATCH_COUNT = 7
BEST_EFFORT_STOP_MATCH_COUNT = 4


def create_probe_for_running_team(listener):
    """Wait for the first step: a simulation refuses to start if `cmd_vel` has a subscriber."""
    probe = TopicProbe(listener)
    probe.subscribe(State, "/marl/state")
    probe.spin_until(lambda: probe.messages["/marl/state"])
    return probe


def check_stop_on_frozen_nodes(probe, pids):
    for node in ("/swift/learner", "/swift/driver", "/referee", "/world", "/emulator"):
        freeze_node = partial(os.kill, pids[node], signal.SIGSTOP)
        assert probe.measure_stop_latency("swift", freeze_node) < MAX_FAULT_STOP_LATENCY_S, node
        os.kill(pids[node], signal.SIGCONT)


def check_reliable_stop_button_latches(probe):
    publisher = probe.node.create_publisher(Bool, "/marl/stop", 1)
    probe.spin_until(lambda: publisher.get_subscription_count() == RELIABLE_STOP_MATCH_COUNT)
    probe.wait_until_moving("steady")
    press_button = partial(publisher.publish, Bool(data=True))
    assert probe.measure_stop_latency("swift", press_button) < MAX_EMERGENCY_STOP_LATENCY_S
    publisher.publish(Bool(data=False))
    stopped_since = time.time() - 0.5
    probe.spin_for(2.5)
    assert not probe.has_moved("swift", stopped_since)
    assert not probe.has_moved("steady", stopped_since)
    assert run_marl("arm").returncode == 0
    probe.wait_until_moving("swift")
    probe.node.destroy_publisher(publisher)


def check_best_effort_stop_button(probe):
    publisher = probe.node.create_publisher(Bool, "/marl/stop", qos_profiles.BEST_EFFORT)
    probe.spin_until(lambda: publisher.get_subscription_count() == BEST_EFFORT_STOP_MATCH_COUNT)
    press_button = partial(publisher.publish, Bool(data=True))
    assert probe.measure_stop_latency("swift", press_button) < MAX_EMERGENCY_STOP_LATENCY_S
    assert run_marl("arm", ROS_DOMAIN_ID="").returncode == 0


def check_stop_from_a_new_terminal(probe):
    """That terminal has no ROS variable, an empty cache, and a Python without any library."""
    home_directory = Path("new_home").absolute()
    home_directory.mkdir()
    python_command = ["env", "-i", f"HOME={home_directory}", sys.executable, "-S"]
    with ExitStack() as stack:
        processes = []

        def start_stop_command():
            command = [*python_command, REPOSITORY_ROOT / "marl", "stop"]
            processes.append(stack.enter_context(start_process(command)))

        assert probe.measure_stop_latency("swift", start_stop_command, duration_s=1.5) < 1
        stdout, stderr = processes[0].communicate(timeout=60)
    assert processes[0].returncode == 0, stderr
    assert stdout.count(": stopped") == 3, stderr  # the world and both robots
    assert not list(home_directory.iterdir())
    assert run_marl("arm").returncode == 0


def check_stop_with_a_frozen_driver(probe, pids):
    os.kill(pids["/steady/driver"], signal.SIGSTOP)
    completed = run_marl("stop")
    assert completed.returncode == 1
    assert "/steady: NO ANSWER" in completed.stdout
    assert "/swift: stopped" in completed.stdout
    resume_time = time.time()
    os.kill(pids["/steady/driver"], signal.SIGCONT)
    probe.spin_for(1)
    assert not probe.has_moved("steady", resume_time)


def check_onboard_process_resources(pid):
    process = psutil.Process(pid)
    mapped_paths = [region.path for region in process.memory_maps()]
    assert process.memory_info().rss < 100e6
    assert not any("torch" in path for path in mapped_paths)
    # A frozen process could hold a lock in shared memory, and so delay a stop.
    assert not any("/dev/shm/fast" in path for path in mapped_paths)
    assert {connection.laddr.ip for connection in process.net_connections()} == {"127.0.0.1"}


def test_robots_stop_on_frozen_nodes_and_on_every_form_of_emergency_stop(listener):
    """The checks share one team, and all but the last two leave it armed."""
    with start_team("run", *RANDOM_MOTION) as (_, pids):
        probe = create_probe_for_running_team(listener)
        check_stop_on_frozen_nodes(probe, pids)
        check_reliable_stop_button_latches(probe)
        check_best_effort_stop_button(probe)
        check_stop_from_a_new_terminal(probe)
        check_stop_with_a_frozen_driver(probe, pids)
        for node in ("/swift/driver", "/swift/supervisor"):
            check_onboard_process_resources(pids[node])


@pytest.mark.parametrize(
    "target", ["/swift/learner", "/swift/driver", "/referee", "/world", "launcher", "process group"]
)
def test_robot_stops_when_a_process_is_killed(listener, target):
    with start_team("run", *RANDOM_MOTION, SINGLE_ROBOT) as (launcher, pids):
        target_pids = pids | {"launcher": launcher.pid, "process group": -launcher.pid}
        kill_target = partial(os.kill, target_pids[target], signal.SIGKILL)
        probe = create_probe_for_running_team(listener)
        assert probe.measure_stop_latency("swift", kill_target) < MAX_FAULT_STOP_LATENCY_S
        wait_until(lambda: not any(is_process_alive(pid) for pid in pids.values()))


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGQUIT])
def test_driver_sends_zero_before_it_exits_on_a_signal(listener, signal_number):
    with start_team("run", *RANDOM_MOTION, SINGLE_ROBOT) as (_, pids):

        def signal_unsupervised_driver():
            os.kill(pids["/swift/supervisor"], signal.SIGSTOP)
            os.kill(pids["/swift/driver"], signal_number)

        probe = create_probe_for_running_team(listener)
        latency_s = probe.measure_stop_latency("swift", signal_unsupervised_driver)
        os.kill(pids["/swift/supervisor"], signal.SIGKILL)
        assert latency_s < MAX_FAULT_STOP_LATENCY_S


def test_simulation_ends_when_a_physical_base_appears(listener):
    with start_team("run", *RANDOM_MOTION) as (launcher, _):
        advertise_odometry = partial(listener.create_publisher, Odometry, "/steady/odom", 1)
        probe = create_probe_for_running_team(listener)
        assert probe.measure_stop_latency("steady", advertise_odometry) < MAX_FAULT_STOP_LATENCY_S
        assert "real hardware has appeared on /steady/odom" in wait_for_result(launcher, 2)


def test_poses_that_swap_during_an_episode_disarm_the_robots_with_a_diagnosis(listener):
    fault_overrides = (
        "emulator.pose_sources={swift: steady, steady: swift}",
        "emulator.fault_time=6",
        "emulator.walls=false",
    )
    probe = TopicProbe(listener)
    probe.subscribe(Report, "/swift/report")
    reports = probe.messages["/swift/report"]
    with start_team("run", *RANDOM_MOTION, *fault_overrides) as (launcher, _):
        probe.spin_until(lambda: reports and reports[-1].reason == Report.POSE_MISMATCH)
        probe.spin_for(2)  # the world logs a problem once it has lasted for a second
        os.killpg(launcher.pid, signal.SIGINT)
        stdout, stderr = launcher.communicate(timeout=60)
    assert "the pose of steady follows it, so their names are probably swapped" in stderr
    assert not reports[-1].armed
    last_verified_index = max(index for index, report in enumerate(reports) if report.pose_verified)
    assert not any(report.v for report in reports[last_verified_index + 1 :])
    assert json.loads(stdout)["override_share"].keys() == {"swift", "steady"}


@pytest.mark.gazebo
def test_pretrained_robot_forages_and_learns_on_its_scan_and_drifting_odometry(listener):
    sensor_overrides = ("floor.poses=odom", "floor.ranges=scan", "emulator.loss=0.05")
    task_overrides = ("task.food=6", "shaping.tau=9", "task.episode_steps=250", "episodes=1")
    probe = TopicProbe(listener)
    probe.subscribe(Report, "/swift/report")
    probe.subscribe(Observation, "/swift/observation")
    probe.subscribe(DiagnosticArray, "/diagnostics")
    probe.subscribe(MarkerArray, "/marl/markers")
    with start_team(
        "run", "world=emulated", "learner.warmup=50", *sensor_overrides, *task_overrides
    ) as (launcher, _):
        probe.spin_until(lambda: launcher.poll() is not None)
        assert wait_for_result(launcher)["total"] >= 4

    sector_count = 8
    reported_ranges = {tuple(report.ranges) for report in probe.messages["/swift/report"]}
    has_scanned_ranges = [
        tuple(observation.features[-sector_count:]) in reported_ranges
        for observation in probe.messages["/swift/observation"]
    ]
    assert sum(has_scanned_ranges) > 0.9 * len(has_scanned_ranges) > 200
    diagnostic_names = {
        status.name for message in probe.messages["/diagnostics"] for status in message.status
    }
    for node in ("/world", "/referee", "/swift/learner", "/swift/driver"):
        assert f"marl: {node}" in diagnostic_names
    markers = probe.messages["/marl/markers"][-1].markers
    assert {marker.ns for marker in markers} == {"arena", "robots", "food", "score"}
    assert markers[-1].text.startswith("swift:")
    assert run_json("bag", "verify", "run")["checked"] == 251


def test_soccer_restarts_with_unstamped_commands_and_a_rotated_y_up_frame():
    lab_overrides = ("profile.stamped=false", "floor.up=y", "floor.origin=[3,-1,0.7]")
    game_overrides = ("robots=[{name: a, team: blue}]", "task.episode_steps=400", "episodes=2")
    result = run_marl_json(
        "team",
        "soccer",
        "world=emulated",
        "policy=scripted",
        "report=false",
        *lab_overrides,
        *game_overrides,
    )
    assert result["wins"]["blue"] >= 1
