"""The topics that the recorder writes to a run's bag.

A team is the set of ROS nodes of one run. The operator's topics are those of `marl arm` and
`marl stop`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from marl_core.settings.experiment import ExperimentSettings
from marl_core.tasks.registry import get_task_spec
from marl_nodes.ros import topics

# The hardware's and the operator's topics have this prefix in a bag. If `ros2 bag play` published
# them under their own names, they would drive a base, or mislead or stop a running team.
RECORDED_PREFIX = "/recorded"


class RecordedTopic(NamedTuple):
    """A topic to record.

    Attributes:
        topic: Its name, relative to the team's namespace.
        type_name: Its message type.
        has_backlog: Its publishers use the QoS profile DURABLE_BACKLOG, a deep transient local
            history, so that the recorder loses no message.
        is_latched: `ros2 bag play` is to publish it as transient local.
        is_reliable: The recorder subscribes reliably, and not as best effort.
        is_prefixed: Its name in the bag starts with RECORDED_PREFIX.
    """

    topic: str
    type_name: str
    has_backlog: bool = False
    is_latched: bool = False
    is_reliable: bool = True
    is_prefixed: bool = False


def list_recorded_topics(experiment: ExperimentSettings) -> list[RecordedTopic]:
    """Return the team's topics and, in real time, those of the hardware and the operator."""
    latched_types = {
        topics.EXPERIMENT: "std_msgs/msg/String",
        topics.EPISODE: "marl_msgs/msg/Episode",
        topics.RESTART: "marl_msgs/msg/Restart",  # bodies are moved within an episode
        topics.CHANGES: "marl_msgs/msg/SettingChange",
        topics.SCENE: "marl_msgs/msg/Scene",  # the positions of food and the like, for display
    }
    recorded_topics = [
        RecordedTopic(topic, type_name, has_backlog=True, is_latched=True)
        for topic, type_name in latched_types.items()
    ]
    step_types = {topics.STATE: "marl_msgs/msg/State"}
    for robot_name in experiment.robot_names:
        step_types[f"{robot_name}/{topics.OBSERVATION}"] = "marl_msgs/msg/Observation"
        step_types[f"{robot_name}/{topics.ACTION}"] = "marl_msgs/msg/Action"
    for topic, type_name in step_types.items():
        recorded_topics.append(RecordedTopic(topic, type_name, has_backlog=True))
    if experiment.is_real_time:
        recorded_topics.extend(_list_real_time_topics(experiment))
    return recorded_topics


def _list_real_time_topics(experiment: ExperimentSettings) -> Iterator[RecordedTopic]:
    # `Floor` has the estimated poses, and each robot's permission to drive.
    yield RecordedTopic(topics.FLOOR, "marl_msgs/msg/Floor")
    yield RecordedTopic(topics.ARM, "marl_msgs/msg/Arm", is_prefixed=True)
    yield RecordedTopic(topics.STOP, "std_msgs/msg/Bool", is_reliable=False, is_prefixed=True)
    yield RecordedTopic(
        topics.DIAGNOSTICS, "diagnostic_msgs/msg/DiagnosticArray", is_reliable=False
    )
    for body_name in get_task_spec(experiment).arena.body_names:
        mocap_topic = experiment.floor.get_mocap_topic(body_name)
        yield _make_hardware_topic(mocap_topic, "geometry_msgs/msg/PoseStamped")
    for robot in experiment.robots:
        profile = robot.profile
        # A `Report` has the state of the robot's driver, the node that filters its commands.
        report_topic = f"{robot.name}/{topics.REPORT}"
        yield RecordedTopic(report_topic, "marl_msgs/msg/Report", is_reliable=False)
        twist_name = "TwistStamped" if profile.stamped else "Twist"
        command_topic = profile.get_topic("cmd_vel", robot.name)
        yield _make_hardware_topic(command_topic, f"geometry_msgs/msg/{twist_name}")
        yield _make_hardware_topic(profile.get_topic("odom", robot.name), "nav_msgs/msg/Odometry")
        if profile.scan:
            scan_topic = profile.get_topic("scan", robot.name)
            yield _make_hardware_topic(scan_topic, "sensor_msgs/msg/LaserScan")


def _make_hardware_topic(topic: str, type_name: str) -> RecordedTopic:
    return RecordedTopic(topic, type_name, is_reliable=False, is_prefixed=True)
