"""Topic names.

`tools/topics_page.py` generates docs/topics.md from each constant's docstring, which has the form
"message type | publisher | description".

A team is the set of ROS nodes of one run. The world publishes the state of the bodies (the robots
and the ball), and the referee applies the task's rules. Each robot has a learner and, in real time,
a driver that filters its velocity commands and a supervisor that is the driver's watchdog. To arm
a robot is to permit it to move, and homing is driving to the start poses. The settings section
`floor` describes the physical setup, and a `profile` describes a robot model.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # drivers import this module, and must not load pydantic
    from marl_core.settings.experiment import ExperimentSettings, RobotSettings

# These are relative to the team's namespace, unless they start with a slash.
STATE = "marl/state"
"""marl_msgs/State | world | Each step: the bodies, and the actions that led to this state"""
EPISODE = "marl/episode"
"""marl_msgs/Episode | referee | Latched. The next start poses, and the previous episode's result"""
RESTART = "marl/restart"
"""marl_msgs/Restart | referee | Latched. New poses after a goal, a capture or a stuck ball"""
SCENE = "marl/scene"
"""marl_msgs/Scene | referee | Latched. The positions of the food and other regions"""
EXPERIMENT = "marl/experiment"
"""std_msgs/String | world | Latched. The run's id and effective settings, as JSON"""
CHANGES = "marl/changes"
"""marl_msgs/SettingChange | learners | At the first step, and when `shaping.tau` is set"""
RUN = "marl/run"
"""marl_msgs/Status | world | A latched heartbeat, at 2 Hz"""
STATUS = "marl/status"
"""marl_msgs/Status | referee, learners, recorder, emulator | A latched heartbeat, at least 2 Hz"""
MARKERS = "marl/markers"
"""visualization_msgs/MarkerArray | referee | Up to 10 Hz, in the frame `arena`"""
CLOCK = "/clock"
"""rosgraph_msgs/Clock | world | Each step"""
DIAGNOSTICS = "/diagnostics"
"""diagnostic_msgs/DiagnosticArray | all | Each second"""
FLOOR = "marl/floor"
"""marl_msgs/Floor | world | In real time, 20 Hz: poses, arming tokens and homing commands"""
ARM = "marl/arm"
"""marl_msgs/Arm | operator | In real time: a request to arm robots"""
CHECKS = "marl/checks"
"""diagnostic_msgs/DiagnosticArray | world | On `robots`, latched: the checks of a first arming"""
STOP = "/marl/stop"
"""std_msgs/Bool | operator | In real time: stops every team that receives it"""

# These are relative to a robot's namespace.
OBSERVATION = "observation"
"""marl_msgs/Observation | referee | Each step"""
ACTION = "action"
"""marl_msgs/Action | learner | In response to each observation"""
SHARE = "share"
"""marl_msgs/Share | learner | Each step, only with `communication`. The last 4 are kept"""
REPORT = "report"
"""marl_msgs/Report | driver | In real time, 20 Hz: the command sent to the base, and why"""
SUPERVISED = "supervised"
"""std_msgs/Empty | supervisor | In real time: in response to each report"""
CHECKPOINT = "checkpoint"
"""marl_msgs/Checkpoint | learner | With `floor.onboard`: once, when the learner exits"""

# The status topics of a base that moves by itself after a bump (`profile.reflexes`), as a Create 3
# publishes them.
BASE_STATUS_TOPICS = ("dock_status", "wheel_status")
# The node that has a Create 3's parameters: on a plain Create 3, and on a TurtleBot 4.
_MOTION_CONTROL_NODES = ("motion_control", "_do_not_use/motion_control")


def resolve_topic(namespace: str, topic: str) -> str:
    """Return `topic` prefixed with `namespace`, unless it is already absolute."""
    return topic if topic.startswith("/") else f"{namespace.rstrip('/')}/{topic}"


def get_pose_topics(experiment: "ExperimentSettings", body_names: list[str]) -> list[str]:
    """Return the topic that has each body's pose, relative to the team's namespace."""
    if experiment.floor.poses == "odom":
        return [robot.profile.get_topic("odom", robot.name) for robot in experiment.robots]
    return [experiment.floor.get_mocap_topic(name) for name in body_names]


def get_parameter_services(robot: "RobotSettings") -> list[str]:
    """Return the services that may have the base's `safety_override` parameter.

    The list is empty unless the profile states that the base's backup limit, its restriction on
    reversing, is disabled.
    """
    if not robot.profile.reflexes or robot.profile.backup_limit:
        return []
    return [f"{robot.name}/{node_name}/get_parameters" for node_name in _MOTION_CONTROL_NODES]
