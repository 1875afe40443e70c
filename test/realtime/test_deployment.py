"""`world=robots` as a lab uses it, with the standalone emulator as its hardware."""

import os
import shutil
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import pytest
from marl_msgs.msg import Action, BaseStatus, Observation, Report

from marl_core.bags.reader import BagReader
from marl_core.storage.checkpoint import load_checkpoint
from marl_nodes.ros import qos_profiles
from marl_nodes.ros.interfaces import find_interface
from support.commands import (
    MARL_COMMAND,
    NODE_COMMAND,
    SHORT_RUN,
    run_marl,
    start_team,
    wait_for_result,
)
from support.files import read_directory_contents
from support.in_process import run_command, run_json
from support.processes import start_process
from support.topic_probe import TopicProbe

BURGER_EXPERIMENT = """
world: robots
policy: pretrained
task: {name: foraging, episode_steps: 100000}
learner: {warmup: 10}
robots:
  - {name: swift, address: on_swift}
  - {name: steady, max_speed: 0.11, address: on_steady}
"""
TURTLEBOT_4_EXPERIMENT = """
world: robots
policy: random
profile: turtlebot4
report: false
task: {name: foraging, episode_steps: 100000}
floor: {poses: odom, onboard: false}
robots: [{name: swift, start: [0.2, 0.1, 1]}]
"""
STATUS_TIMEOUT_S = 10


@pytest.fixture
def process_stack(listener):
    """Kills the processes that a test enters into it, before the listener is destroyed."""
    with ExitStack() as stack:
        yield stack


def start_emulator(process_stack):
    command = [*NODE_COMMAND, "emulator", "--ros-args", "-p", "experiment:=lab.yaml"]
    return process_stack.enter_context(start_process(command, MARL_NETWORK="1"))


def start_robot(process_stack, robot_name, *overrides):
    command = [*MARL_COMMAND, "robot", f"on_{robot_name}", robot_name, *overrides]
    return process_stack.enter_context(start_process(command))


def wait_until_driver_joins(probe, robot_name):
    reports = probe.messages[f"/{robot_name}/report"]
    probe.spin_until(lambda: any(report.run for report in reports))


def discard_reports(probe, robot_name):
    """Drop the reports of a driver that has exited, including those still queued."""
    probe.spin_for(0.5)
    probe.messages[f"/{robot_name}/report"].clear()


def check_robot_moves_only_after_arming(probe):
    """The team also starts without the robot that is still missing."""
    wait_until_driver_joins(probe, "swift")
    probe.get_commands("swift")  # which subscribes
    probe.spin_for(2)
    assert probe.get_commands("swift")
    assert not probe.has_moved("swift")
    completed = run_marl("arm", "swift")
    assert completed.returncode == 0, completed.stdout
    for expected_text in ("arena: 2 by 2 m", "swift is at x = ", "disk: "):
        assert expected_text in completed.stdout
    probe.spin_until(lambda: len(probe.messages["/swift/action"]) > 30)
    assert probe.has_moved("swift")


def check_mismatched_robot_is_rejected(process_stack):
    with_other_policy = start_robot(process_stack, "steady", "robots.steady.policy=scripted")
    assert "the policy of steady is scripted here" in wait_for_result(with_other_policy, 2)
    with_other_seed = start_robot(process_stack, "steady", "seed=5")
    assert "the experiment's hash is" in wait_for_result(with_other_seed, 2)


def check_late_robot_is_inactive_until_armed(probe):
    wait_until_driver_joins(probe, "steady")
    doctor = run_marl("doctor", "lab.yaml")
    assert doctor.returncode == 0, doctor.stdout
    probe.subscribe(Observation, "/swift/observation", "/steady/observation")
    probe.spin_for(1)
    assert all(message.benched for message in probe.messages["/steady/observation"][-5:])
    assert not all(message.benched for message in probe.messages["/swift/observation"][-5:])
    assert "run `marl stop` first" in run_marl("arm", "--at-start").stderr
    assert run_marl("arm").returncode == 0
    probe.wait_until_moving("steady")


def read_allowed_topics(profile, operation):
    """Return the topics that an SROS2 profile may "publish" or "subscribe" to."""
    topic_names = {element.text for element in profile.iterfind(f"topics[@{operation}]/topic")}
    return {topic for topic in topic_names if not topic.endswith("/_buf_cpu")}


def check_security_policy_matches_the_graph(listener):
    """It allows exactly what the nodes do, and only two nodes may command each base."""
    policy = ElementTree.fromstring(run_command("security", "lab.yaml").stdout)
    # The world has closed these subscriptions after the first arming.
    first_arming_topics = {
        f"/{robot_name}/{topic}"
        for robot_name in ("swift", "steady")
        for topic in ("cmd_vel", "odom", "scan")
    }
    cmd_vel_publishers = set()
    for profile in policy.iterfind(".//profile"):
        node_name = profile.get("node")
        namespace = profile.get("ns")
        if "/swift/cmd_vel" in read_allowed_topics(profile, "publish"):
            cmd_vel_publishers.add((node_name, namespace))
        if node_name in ("operator", "stop_button"):  # which are not running
            continue
        publications = listener.get_publisher_names_and_types_by_node(node_name, namespace)
        assert {topic for topic, _ in publications} == read_allowed_topics(profile, "publish")
        subscriptions = listener.get_subscriber_names_and_types_by_node(node_name, namespace)
        expected_topics = {topic for topic, _ in subscriptions} | {"/clock"}
        if node_name == "world":
            expected_topics |= first_arming_topics
        assert expected_topics == read_allowed_topics(profile, "subscribe")
    assert cmd_vel_publishers == {("driver", "/swift"), ("supervisor", "/swift")}


def replay_bag(probe):
    """Publish the run's bag so far, and its arming requests also on the live topic."""
    records = list(BagReader(Path("run")).read_records())
    records += [
        record._replace(topic=record.topic._replace(name="/marl/arm"))
        for record in records
        if record.topic.name == "/recorded/marl/arm"
    ]
    publishers = {
        topic.name: probe.node.create_publisher(
            find_interface(topic.type_name), topic.name, qos_profiles.DURABLE_FAN_IN
        )
        for topic in {record.topic for record in records}
    }
    assert {"/diagnostics", "/marl/floor"} <= publishers.keys()
    for hardware_topic in (
        "/swift/cmd_vel",
        "/swift/odom",
        "/swift/scan",
        "/vrpn_mocap/swift/pose",
    ):
        assert f"/recorded{hardware_topic}" in publishers
        assert hardware_topic not in publishers
    probe.spin_until(lambda: publishers["/marl/floor"].get_subscription_count() > 2)
    probe.spin_until(lambda: publishers["/marl/arm"].get_subscription_count() > 1)
    for record_index, record in enumerate(records):
        publishers[record.topic.name].publish(record.data)
        if record_index % 20 == 0:
            probe.spin_for(0.005)
    probe.spin_for(0.5)
    for publisher in publishers.values():
        probe.node.destroy_publisher(publisher)


def check_simulations_refuse_the_domain():
    for world in ("twin", "emulated"):
        completed = run_marl("team", "foraging", f"world={world}", "learn=false", *SHORT_RUN)
        assert completed.returncode == 2
        assert "change or unset ROS_DOMAIN_ID" in completed.stderr


def check_learned_checkpoints():
    """They reach the station at the end of the run, and again with `marl collect`."""
    received_checkpoints = read_directory_contents("run/checkpoints")
    assert len(received_checkpoints) == 2
    shutil.rmtree("run/checkpoints")
    assert run_command("collect", "run").returncode == 0
    assert read_directory_contents("run/checkpoints") == received_checkpoints
    _, sent_parameters = load_checkpoint(Path("on_swift/policies/swift.safetensors"))
    _, learned_parameters = load_checkpoint(Path("run/checkpoints/swift.safetensors"))
    weight_changes = learned_parameters["actor.0.weights"] - sent_parameters["actor.0.weights"]
    assert 0 < abs(weight_changes).max() < 0.1
    evaluation = run_json("eval", "run", "world=twin", "task.episode_steps=1000", "report=false")
    assert evaluation["total"] > 10


def test_deployment_from_sending_policies_to_collecting_checkpoints(process_stack, listener):
    Path("lab.yaml").write_text(BURGER_EXPERIMENT)
    start_emulator(process_stack)
    assert run_command("send", "lab.yaml").returncode == 0
    swift = start_robot(process_stack, "swift")
    station, _ = process_stack.enter_context(start_team("run", name="lab.yaml"))
    probe = TopicProbe(listener)
    probe.subscribe(Report, "/swift/report", "/steady/report")
    probe.subscribe(Action, "/swift/action")
    check_robot_moves_only_after_arming(probe)

    check_mismatched_robot_is_rejected(process_stack)
    discard_reports(probe, "steady")
    steady = start_robot(process_stack, "steady")
    check_late_robot_is_inactive_until_armed(probe)
    check_security_policy_matches_the_graph(listener)

    # One robot restarts, and so is disarmed, while the other continues.
    swift.send_signal(signal.SIGINT)
    wait_for_result(swift, 130)
    probe.wait_until_moving("steady")
    discard_reports(probe, "swift")
    restart_time = time.time()
    swift = start_robot(process_stack, "swift")
    wait_until_driver_joins(probe, "swift")

    # Neither a replay of the messages that armed and drove it, nor a simulation, moves it.
    replay_bag(probe)
    check_simulations_refuse_the_domain()
    probe.spin_for(0.5)
    assert not probe.has_moved("swift", restart_time)
    assert run_marl("arm").returncode == 0
    probe.wait_until_moving("swift")

    assert run_marl("stop").returncode == 0
    os.killpg(station.pid, signal.SIGINT)
    override_shares = wait_for_result(station, 130)["override_share"]
    assert (
        override_shares["steady"]["driver_silent"] > override_shares["swift"]["driver_silent"] > 0
    )
    assert 0 < sum(override_shares["swift"].values()) < 1
    assert "/recorded/marl/stop" in run_json("bag", "info", "run")["topics"]
    wait_for_result(swift)
    wait_for_result(steady)
    check_learned_checkpoints()


def test_turtlebot_4_is_checked_at_arming_and_a_stop_disables_its_wheels(process_stack, listener):
    """Its run is resumed on odometry, so the first arming also needs `--at-start`."""
    Path("lab.yaml").write_text(TURTLEBOT_4_EXPERIMENT)
    emulator = start_emulator(process_stack)
    probe = TopicProbe(listener)
    probe.subscribe(Report, "/swift/report")
    probe.subscribe(BaseStatus, "/swift/wheel_status")
    reports = probe.messages["/swift/report"]
    wheel_statuses = probe.messages["/swift/wheel_status"]
    with start_team("run", name="lab.yaml") as (station, _):
        probe.spin_until(lambda: reports and reports[-1].run)
        os.killpg(station.pid, signal.SIGINT)
        wait_for_result(station, 130)
    process_stack.enter_context(start_process([*MARL_COMMAND, "resume", "run"]))
    probe.spin_until(lambda: reports[-1].run.endswith(".2") and wheel_statuses)

    refused_arming = run_marl("arm")
    assert refused_arming.returncode == 1
    assert "run `marl arm --at-start`" in refused_arming.stdout
    assert refused_arming.stdout.count("FAIL") == 1
    assert not any(report.armed for report in reports)
    assert run_marl("arm", "--at-start").returncode == 0
    probe.wait_until_moving("swift")

    assert run_marl("stop").returncode == 0
    probe.spin_until(lambda: not wheel_statuses[-1].wheels_enabled, STATUS_TIMEOUT_S)
    assert run_marl("arm").returncode == 0
    probe.spin_until(lambda: wheel_statuses[-1].wheels_enabled, STATUS_TIMEOUT_S)

    dock_publisher = listener.create_publisher(BaseStatus, "/swift/dock_status", 1)
    listener.create_timer(0.02, lambda: dock_publisher.publish(BaseStatus(is_docked=True)))
    probe.spin_until(
        lambda: reports[-1].reason == reports[-1].base_reason == Report.DOCKED, STATUS_TIMEOUT_S
    )
    assert (reports[-1].v, reports[-1].w) == (0, 0)

    emulator.send_signal(signal.SIGSTOP)
    unconfirmed_stop = run_marl("stop")
    assert unconfirmed_stop.returncode == 1
    assert "/swift: NO ANSWER from its base's emergency stop" in unconfirmed_stop.stdout
