"""Generates an SROS2 access control policy that grants each node only the topics that it uses.

A team is the set of ROS nodes of one run. The world publishes the state, and the referee applies
the task's rules. Each robot has a learner, a driver that filters its velocity commands, and a
supervisor that is the driver's watchdog. The operator is the node of `marl arm`, `marl stop` and
`marl doctor`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from marl_core.communication.exchange import get_teammate_indices
from marl_core.settings.experiment import ExperimentSettings, RobotSettings
from marl_core.tasks.registry import get_task_spec
from marl_nodes.ros import topics
from marl_nodes.ros.recorded_topics import list_recorded_topics

POLICY_SCHEMA_VERSION = "0.2.0"
# Every rclpy node offers these services and publishes these topics.
STANDARD_SERVICES = (
    "describe_parameters",
    "get_parameter_types",
    "get_parameters",
    "list_parameters",
    "set_parameters",
    "set_parameters_atomically",
    "get_type_description",
)
STANDARD_PUBLISHED_TOPICS = ("/rosout", "/parameter_events", topics.DIAGNOSTICS)


class NodePermissions(NamedTuple):
    """The permissions of one node. Relative names are relative to the team's namespace.

    Attributes:
        node_name: The node, whose full name is also that of its enclave.
        published_topics: The topics that it may publish.
        subscribed_topics: The topics that it may subscribe to.
        called_services: The services that it may call.
    """

    node_name: str
    published_topics: Sequence[str]
    subscribed_topics: Sequence[str]
    called_services: Sequence[str] = ()


def generate_policy(experiment: ExperimentSettings, namespace: str = "") -> str:
    """Return the policy as XML, for a team that runs `experiment` in `namespace`."""
    team_namespace = f"/{namespace.strip('/')}"
    root = Element("policy", version=POLICY_SCHEMA_VERSION)
    enclaves = SubElement(root, "enclaves")
    for permissions in _list_permissions(experiment):
        _add_enclave(enclaves, team_namespace, permissions)
    indent(root)
    return tostring(root, "unicode", xml_declaration=True)


def _list_robot_topics(experiment: ExperimentSettings, topic: str) -> list[str]:
    return [f"{robot_name}/{topic}" for robot_name in experiment.robot_names]


def _list_sensor_topics(robot: RobotSettings) -> list[str]:
    sensor_topics = [robot.profile.get_topic("odom", robot.name)]
    if robot.profile.scan:
        sensor_topics.append(robot.profile.get_topic("scan", robot.name))
    return sensor_topics


def _list_checkpoint_topics(experiment: ExperimentSettings, robot: RobotSettings) -> list[str]:
    """Return the robot's checkpoint topic if it sends one to the world, or else no topic."""
    # Only a learner on the robot's own computer sends its checkpoint over the network.
    if experiment.is_onboard and experiment.has_trainable_policy(robot):
        return [f"{robot.name}/{topics.CHECKPOINT}"]
    return []


def _list_checked_topics(experiment: ExperimentSettings) -> list[str]:
    """Return the topics that the hardware checks of the doctor and the world subscribe to."""
    body_names = get_task_spec(experiment).arena.body_names
    checked_topics = topics.get_pose_topics(experiment, body_names)
    for robot in experiment.robots:
        checked_topics.append(robot.profile.get_topic("cmd_vel", robot.name))
        checked_topics.extend(_list_sensor_topics(robot))
    # A driver's report has the command that it sent to the base, and why.
    return checked_topics + _list_robot_topics(experiment, topics.REPORT)


def _list_permissions(experiment: ExperimentSettings) -> Iterator[NodePermissions]:
    checked_topics = _list_checked_topics(experiment)
    checkpoint_topics = []
    parameter_services = []
    for robot in experiment.robots:
        checkpoint_topics.extend(_list_checkpoint_topics(experiment, robot))
        # For reading the `safety_override` parameter of a base such as a Create 3.
        parameter_services.extend(topics.get_parameter_services(robot))
    yield NodePermissions(
        "world",
        published_topics=(
            topics.STATE,
            topics.RUN,  # the world's heartbeat
            topics.FLOOR,  # in real time: poses, and the tokens that permit robots to move
            topics.EXPERIMENT,
            topics.CLOCK,
            topics.CHECKS,  # the results of the hardware checks
        ),
        subscribed_topics=(
            topics.STATUS,  # the other nodes' heartbeats
            topics.CHANGES,  # settings that are changed during the run
            topics.EPISODE,
            topics.RESTART,  # new poses within an episode, as after a goal
            topics.STOP,
            topics.ARM,
            *checked_topics,
            *_list_robot_topics(experiment, topics.ACTION),
            *checkpoint_topics,
        ),
        called_services=parameter_services,
    )
    yield NodePermissions(
        "referee",
        published_topics=(
            topics.STATUS,
            topics.EPISODE,
            topics.RESTART,
            topics.SCENE,
            topics.MARKERS,
            *_list_robot_topics(experiment, topics.OBSERVATION),
        ),
        subscribed_topics=(topics.STATE, topics.RUN),
    )
    if experiment.record:
        recorded_topics = [recorded.topic for recorded in list_recorded_topics(experiment)]
        yield NodePermissions(
            "recorder",
            published_topics=(topics.STATUS,),
            subscribed_topics=(topics.RUN, *recorded_topics),
        )
    for robot_index, robot in enumerate(experiment.robots):
        yield _get_learner_permissions(experiment, robot_index)
        yield from _list_onboard_permissions(robot)
    yield NodePermissions(
        "/operator",
        published_topics=(topics.STOP, topics.ARM),
        subscribed_topics=(
            topics.FLOOR,
            topics.CHECKS,
            topics.MARKERS,
            topics.DIAGNOSTICS,
            *checked_topics,
        ),
        called_services=parameter_services,
    )
    yield NodePermissions("/stop_button", published_topics=(topics.STOP,), subscribed_topics=())


def _get_learner_permissions(experiment: ExperimentSettings, robot_index: int) -> NodePermissions:
    robot = experiment.robots[robot_index]
    share_topics = _list_robot_topics(experiment, topics.SHARE)  # messages between teammates
    teammate_indices = get_teammate_indices(experiment, robot_index)
    teammate_topics = [share_topics[teammate_index] for teammate_index in teammate_indices]
    published_topics = [topics.STATUS, topics.CHANGES, f"{robot.name}/{topics.ACTION}"]
    if teammate_topics:
        published_topics.append(share_topics[robot_index])
    published_topics.extend(_list_checkpoint_topics(experiment, robot))
    subscribed_topics = [topics.RUN, f"{robot.name}/{topics.OBSERVATION}", *teammate_topics]
    return NodePermissions(f"{robot.name}/learner", published_topics, subscribed_topics)


def _list_onboard_permissions(robot: RobotSettings) -> Iterator[NodePermissions]:
    """Yield the permissions of the driver and the supervisor, which alone may publish `cmd_vel`."""
    profile = robot.profile
    cmd_vel_topic = profile.get_topic("cmd_vel", robot.name)
    report_topic = f"{robot.name}/{topics.REPORT}"
    heartbeat_topic = f"{robot.name}/{topics.SUPERVISED}"
    input_topics = [
        topics.STOP,
        topics.FLOOR,
        topics.RUN,
        f"{robot.name}/{topics.ACTION}",
        heartbeat_topic,
        *_list_sensor_topics(robot),
    ]
    if profile.reflexes:  # such a base, like a Create 3, publishes its dock and wheel status
        input_topics.extend(f"{robot.name}/{topic}" for topic in topics.BASE_STATUS_TOPICS)
    services = [profile.get_topic("emergency_stop", robot.name)] if profile.emergency_stop else []
    yield NodePermissions(
        f"{robot.name}/driver",
        published_topics=(cmd_vel_topic, report_topic),
        subscribed_topics=input_topics,
        called_services=services,
    )
    yield NodePermissions(
        f"{robot.name}/supervisor",
        published_topics=(cmd_vel_topic, heartbeat_topic),
        subscribed_topics=(report_topic,),
    )


def _add_buffer_topics(topic_names: Sequence[str]) -> list[str]:
    """Return `topic_names` without duplicates, followed by their `_buf_cpu` topics.

    From ROS 2 Lyrical on, Fast DDS opens that second topic for each type that has a byte array.
    """
    byte_array_suffixes = (topics.MARKERS, f"/{topics.CHECKPOINT}")
    buffer_topics = [
        f"{topic}/_buf_cpu" for topic in topic_names if topic.endswith(byte_array_suffixes)
    ]
    return list(dict.fromkeys([*topic_names, *buffer_topics]))


def _add_enclave(enclaves: Element, team_namespace: str, permissions: NodePermissions) -> None:
    full_name = topics.resolve_topic(team_namespace, permissions.node_name)
    node_namespace, _, node_name = full_name.rpartition("/")
    profiles = SubElement(SubElement(enclaves, "enclave", path=full_name), "profiles")
    profile = SubElement(profiles, "profile", ns=node_namespace or "/", node=node_name)
    topics_by_operation = {
        "publish": (*permissions.published_topics, *STANDARD_PUBLISHED_TOPICS),
        "subscribe": (*permissions.subscribed_topics, topics.CLOCK),
    }
    for operation, topic_names in topics_by_operation.items():
        topic_rule = SubElement(profile, "topics", {operation: "ALLOW"})
        for topic in _add_buffer_topics(topic_names):
            SubElement(topic_rule, "topic").text = topics.resolve_topic(team_namespace, topic)
    reply_rule = SubElement(profile, "services", reply="ALLOW")
    for service in STANDARD_SERVICES:
        SubElement(reply_rule, "service").text = f"~/{service}"
    if permissions.called_services:
        request_rule = SubElement(profile, "services", request="ALLOW")
        for service in permissions.called_services:
            SubElement(request_rule, "service").text = topics.resolve_topic(team_namespace, service)
