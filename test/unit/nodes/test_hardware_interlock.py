"""A simulation refuses a ROS domain that has a robot's base or another run."""

import pytest

from marl_core.errors import UserError
from marl_nodes.nodes.world.hardware_interlock import NODE_NAME_TIMEOUT_S, HardwareInterlock
from marl_nodes.ros.topics import resolve_topic
from support.experiments import load_foraging


class FakeGraph:
    def __init__(self):
        self.publisher_counts = {"/clock": 1}
        self.subscribed_topics = []

    def get_topic_names_and_types(self):
        return [(topic, []) for topic in [*self.publisher_counts, *self.subscribed_topics]]

    def resolve_topic_name(self, topic):
        return resolve_topic("/", topic)

    def count_publishers(self, topic):
        return self.publisher_counts.get(self.resolve_topic_name(topic), 0)

    def find_base_subscriptions(self, command_topic):
        return ["base"] if command_topic in self.subscribed_topics else []


@pytest.fixture
def graph():
    return FakeGraph()


def create_interlock(graph, *overrides):
    experiment = load_foraging(*overrides)
    return HardwareInterlock(graph, experiment, experiment.robot_names, domain_id=7)


@pytest.mark.parametrize("topic", ["/swift/drive", "/unrelated/cmd_vel_unstamped"])
def test_a_base_delays_the_start_and_then_fails_it(graph, topic):
    interlock = create_interlock(graph, "world=emulated", "profile.cmd_vel=drive")
    graph.subscribed_topics = ["/swift/scan", topic]
    assert not interlock.check_before_start(1.0)
    assert not interlock.check_before_start(NODE_NAME_TIMEOUT_S)
    with pytest.raises(UserError, match=f"a robot base listens on {topic} on ROS domain 7"):
        interlock.check_before_start(1.0 + NODE_NAME_TIMEOUT_S)


def test_a_subscriber_that_turns_out_to_be_passive_allows_the_start(graph):
    interlock = create_interlock(graph, "world=twin")
    graph.subscribed_topics = ["/swift/cmd_vel"]
    assert not interlock.check_before_start(0.0)
    graph.subscribed_topics = []
    assert interlock.check_before_start(10.0)


def test_a_run_on_physical_robots_expects_bases_and_their_sensors(graph):
    interlock = create_interlock(graph, "world=robots")
    graph.subscribed_topics = ["/swift/cmd_vel"]
    graph.publisher_counts["/swift/odom"] = 2
    assert interlock.check_before_start(0.0)
    interlock.check_while_running()


@pytest.mark.parametrize(("world", "publisher_count"), [("twin", 2), ("robots", 2), ("ros_gz", 1)])
def test_another_publisher_of_the_clock_fails_the_start(graph, world, publisher_count):
    graph.publisher_counts["/clock"] = publisher_count
    with pytest.raises(UserError, match="another run publishes /clock"):
        create_interlock(graph, f"world={world}").check_before_start(0.0)


@pytest.mark.parametrize("topic", ["/steady/odom", "/vrpn_mocap/swift/pose"])
def test_a_second_publisher_of_an_emulated_sensor_fails_the_run(graph, topic):
    interlock = create_interlock(graph, "world=emulated")
    graph.publisher_counts[topic] = 1
    interlock.check_while_running()
    graph.publisher_counts[topic] = 2
    with pytest.raises(UserError, match=f"real hardware has appeared on {topic}"):
        interlock.check_while_running()
