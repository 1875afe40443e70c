"""A running team, as other ROS nodes and tools observe it."""

import csv
import json
from array import array
from collections import defaultdict
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import psutil
import pytest
import rclpy
from marl_msgs.msg import Observation
from rclpy.parameter import Parameter
from rclpy.parameter_client import AsyncParameterClient
from rclpy.qos import QoSProfile
from rosgraph_msgs.msg import Clock

from support.commands import start_team
from support.files import count_episodes
from support.nodes import FROZEN_TWIN
from support.processes import wait_until

UNBOUNDED_QOS = QoSProfile(depth=100_000)
TEAM_TOPICS = {
    "/clock",
    "/diagnostics",
    "/marl/changes",
    "/marl/episode",
    "/marl/experiment",
    "/marl/markers",
    "/marl/restart",
    "/marl/run",
    "/marl/scene",
    "/marl/state",
    "/marl/status",
    "/parameter_events",
    "/rosout",
}


def spin_until(node, condition):
    def process_messages_and_check():
        for _ in range(200):
            rclpy.spin_once(node, timeout_sec=0)
        return condition()

    wait_until(process_messages_and_check)


def wait_for_response(node, future):
    spin_until(node, future.done)
    return future.result()


def flatten_message(value, path=""):
    """Yield the path and the value of each scalar in a message."""
    if hasattr(value, "get_fields_and_field_types"):
        for name in value.get_fields_and_field_types():
            yield from flatten_message(getattr(value, name), f"{path}.{name}")
    elif isinstance(value, list | array):
        for index, element in enumerate(value):
            yield from flatten_message(element, f"{path}.{index}")
    else:
        yield path, value


def select_episode(messages, episode):
    """Return the last copy of each step's message, in order; nothing for a topic without steps."""
    by_step = {
        message.step: message
        for message in messages
        if hasattr(message, "step") and message.episode == episode
    }
    return [by_step[step] for step in sorted(by_step)]


def record_all_topics(node, *overrides):
    """Run a team for two episodes, and return the messages of every topic."""
    messages_by_topic = {}

    def subscribe_and_check():
        for topic, (type_name,) in node.get_topic_names_and_types():
            if topic not in messages_by_topic:
                messages = messages_by_topic.setdefault(topic, [])
                message_type = resolve_name(type_name.replace("/", "."))
                node.create_subscription(message_type, topic, messages.append, UNBOUNDED_QOS)
        observations = messages_by_topic.get("/swift/observation")
        return observations and observations[-1].episode > 1

    with start_team("run", *overrides):
        spin_until(node, subscribe_and_check)
    return messages_by_topic


def test_no_topic_carries_the_window_sum_or_the_shaped_reward(listener):
    tau = 2.3
    window = 60
    state_count = 401
    messages_by_topic = record_all_topics(
        listener,
        "world=twin",
        "real_time_factor=15",
        "task.food=12",
        "task.refill_steps=60",
        f"task.episode_steps={state_count - 1}",
        "shaping.function=exponential",
        f"shaping.tau={tau}",
        f"shaping.window={window}",
    )
    robot_topic_suffixes = ("/observation", "/action")
    assert {
        topic for topic in messages_by_topic if not topic.endswith(robot_topic_suffixes)
    } == TEAM_TOPICS

    # Recompute the values that are private to swift's learner.
    observations = select_episode(messages_by_topic["/swift/observation"], 1)
    assert len(observations) == state_count
    rewards = np.array([observation.reward for observation in observations])
    window_sum = np.convolve(rewards, np.ones(window))[:state_count]
    factor = np.exp(-window_sum / tau)
    headroom = (tau - window_sum) / (abs(tau - window_sum) + 2)
    shaped_reward = rewards * np.roll(factor, 1)
    guided_reward = shaped_reward + [observation.guidance for observation in observations]
    assert window_sum.max() >= 3

    # No field of any message may be correlated with one of them.
    series_by_path = defaultdict(list)
    for topic, messages in messages_by_topic.items():
        episode_messages = select_episode(messages, 1)
        if len(episode_messages) == state_count:
            for message in episode_messages:
                for path, value in flatten_message(message, topic):
                    series_by_path[path].append(value)
    sample_paths = {"/swift/action.v", "/swift/observation.features.0", "/marl/state.bodies.0.x"}
    assert sample_paths <= series_by_path.keys()
    for path, series in series_by_path.items():
        if len(series) == state_count and not isinstance(series[0], str) and np.std(series) > 0:
            for private_series in (window_sum, factor, headroom, shaped_reward, guided_reward):
                correlation = np.corrcoef(np.array(series, float), private_series)[0, 1]
                assert abs(correlation) < 0.99, path

    # Nor may a distinctive private value appear in any number or text.
    private_values = np.unique([*factor[factor < 1], *headroom])
    all_values = [
        value
        for messages in messages_by_topic.values()
        for message in messages
        for _, value in flatten_message(message)
    ]
    numbers = np.array([value for value in all_values if isinstance(value, float)], np.float32)
    assert not np.isin(private_values.astype(np.float32), numbers).any()
    text = " ".join(value for value in all_values if isinstance(value, str))
    assert not any(f"{value:.6f}"[:5] in text for value in abs(private_values))


def wait_for_mean_return(first_episode, episode_count):
    """Return swift's mean return over those episodes, once they have been logged."""
    wait_until(lambda: count_episodes("run") >= first_episode + episode_count)
    with open("run/episodes.csv") as file:
        rows = list(csv.DictReader(file))[first_episode : first_episode + episode_count]
    return np.mean([float(row["return.swift"]) for row in rows])


def test_setting_tau_changes_the_behaviour_of_a_running_robot(listener):
    client = AsyncParameterClient(listener, "/swift/learner")

    def set_parameter(name, value):
        future = client.set_parameters([Parameter(name, value=value)])
        return wait_for_response(listener, future).results[0]

    with start_team("run", *FROZEN_TWIN, "episodes=1e4", "shaping.tau=1"):
        low_tau_return = wait_for_mean_return(0, 4)
        assert client.wait_for_services(60)
        for invalid_tau in (0, -1.0, float("nan"), "three", True):
            assert "shaping.tau" in set_parameter("shaping.tau", invalid_tau).reason
        assert not set_parameter("shaping.window", 5).successful
        assert set_parameter("shaping.tau", 5).successful  # an integer, as `ros2 param set` sends
        assert wait_for_mean_return(count_episodes("run") + 1, 4) > 2 * low_tau_return
        (change,) = json.loads(Path("run/changes.json").read_text())
        assert (change["robot"], change["name"], change["value"]) == ("swift", "shaping.tau", 5)
        assert 4 <= change["episode"] < count_episodes("run") - 3
        future = client.describe_parameters(["shaping.tau", "experiment"])
        descriptors = wait_for_response(listener, future).descriptors
        assert all(descriptor.description for descriptor in descriptors)


def test_a_namespaced_team_has_one_clock_and_a_frozen_learner_loads_no_torch(listener):
    clocks = []
    observations = []
    listener.create_subscription(Clock, "/clock", clocks.append, UNBOUNDED_QOS)
    topic = "/lab/steady/observation"
    listener.create_subscription(Observation, topic, observations.append, UNBOUNDED_QOS)
    overrides = (*FROZEN_TWIN, "episodes=1e4", "task.episode_steps=20", "real_time_factor=20")
    with start_team("run", *overrides, "--namespace", "lab") as (_, pids):
        spin_until(listener, lambda: len(clocks) > 100 and len(observations) > 100)
        assert listener.count_publishers("/clock") == 1
        memory_maps = psutil.Process(pids["/lab/steady/learner"]).memory_maps()

    times_ns = [message.clock.sec * 10**9 + message.clock.nanosec for message in clocks]
    assert set(np.diff(times_ns)) == {0, 10**8}  # an episode starts when the previous one ends
    for observation in observations:
        stamp_s = observation.stamp.sec + observation.stamp.nanosec / 1e9
        assert stamp_s == pytest.approx(2 * observation.episode + observation.step / 10)
    libraries = " ".join(memory_map.path for memory_map in memory_maps)
    assert "librcl" in libraries
    assert "libtorch" not in libraries
    assert "libgz" not in libraries
