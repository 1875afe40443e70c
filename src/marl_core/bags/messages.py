"""The contents of a bag: topics, and their messages as CDR bytes."""

import json
from functools import cache
from typing import Any, NamedTuple

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from marl_core.utils.paths import SHARE_DIRECTORY

# The names of message types.
STATE = "marl_msgs/msg/State"
OBSERVATION = "marl_msgs/msg/Observation"
ACTION = "marl_msgs/msg/Action"
EPISODE = "marl_msgs/msg/Episode"
STRING = "std_msgs/msg/String"
# The types that are published once in each step. Each has the fields stamp, run, episode and step.
STEP_TYPES = (STATE, OBSERVATION, ACTION)

MSG_SCHEMA_ENCODING = "ros2msg"

_INFINITE_DURATION = {"sec": 9223372036, "nsec": 854775807}
# In rosbag2's notation. `ros2 bag play` publishes a topic with no profile as reliable and volatile.
_LATCHED_QOS = {
    "history": "keep_last",
    "depth": 1,
    "reliability": "reliable",
    "durability": "transient_local",
    "deadline": _INFINITE_DURATION,
    "lifespan": _INFINITE_DURATION,
    "liveliness": "automatic",
    "liveliness_lease_duration": _INFINITE_DURATION,
    "avoid_ros_namespace_conventions": False,
}


class Topic(NamedTuple):
    """A topic of a bag.

    Attributes:
        name: The absolute topic name.
        type_name: The message type, such as `marl_msgs/msg/State`.
        schema_encoding: The language of `schema`, usually `ros2msg`.
        schema: The definition of the type and of its nested types. It is empty in sqlite3 bags
            from before ROS 2 Iron.
        qos: The publishers' QoS profiles, as a YAML list.
        type_hash: The RIHS01 hash of the type, or empty.
    """

    name: str
    type_name: str
    schema_encoding: str
    schema: bytes
    qos: str
    type_hash: str


class Record(NamedTuple):
    """One message of a bag.

    Attributes:
        topic: The topic that it was published on.
        log_time_ns: When the recorder received it, on the wall clock.
        publish_time_ns: When it was published, on the wall clock.
        data: The message, serialized as CDR.
    """

    topic: Topic
    log_time_ns: int
    publish_time_ns: int
    data: bytes


@cache
def get_installed_typestore() -> Typestore:
    """Return the standard message types of ROS 2 Jazzy and this release's marl_msgs."""
    marl_types: dict[str, Any] = {}
    for path in (SHARE_DIRECTORY / "src/marl_msgs/msg").glob("*.msg"):
        marl_types |= get_types_from_msg(path.read_text(), f"marl_msgs/msg/{path.stem}")
    typestore = get_typestore(Stores.ROS2_JAZZY)
    typestore.register(marl_types)
    return typestore


def make_topic(name: str, type_name: str, is_latched: bool = False) -> Topic:
    """Return a topic whose schema is the installed definition of `type_name`."""
    typestore = get_installed_typestore()
    definition, _ = typestore.generate_msgdef(type_name, ros_version=2)
    return Topic(
        name=name,
        type_name=type_name,
        schema_encoding=MSG_SCHEMA_ENCODING,
        schema=definition.encode(),
        qos=json.dumps([_LATCHED_QOS] if is_latched else []),
        type_hash=typestore.hash_rihs01(type_name),
    )
