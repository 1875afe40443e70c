"""Decodes the messages of a bag with the schemas that are embedded in it.

Fields are identified by name, so a bag stays readable when a later release adds, removes or
reorders fields. A field of the installed message type that the bag lacks has its zero value,
unless it is in REQUIRED_FIELDS.
"""

import struct
from functools import lru_cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from marl_core.bags.messages import (
    ACTION,
    EPISODE,
    MSG_SCHEMA_ENCODING,
    OBSERVATION,
    STATE,
    STRING,
    Record,
    Topic,
    get_installed_typestore,
)

StepKey = tuple[str, int, int]  # run id, episode and step

_TIME = "builtin_interfaces/msg/Time"
_STEP_HEADER_FIELDS = ("stamp", "run", "episode", "step")
# A zero in place of one of these would silently give wrong results.
REQUIRED_FIELDS = {
    STATE: (*_STEP_HEADER_FIELDS, "bodies"),
    OBSERVATION: (*_STEP_HEADER_FIELDS, "features", "reward", "terminated", "truncated"),
    ACTION: (*_STEP_HEADER_FIELDS, "v", "w"),  # the linear and the angular velocity
    EPISODE: ("run", "episode"),
    STRING: ("data",),
    "marl_msgs/msg/Body": ("name", "x", "y", "yaw"),
    _TIME: ("sec", "nanosec"),
}

# If a schema begins with these fields, the step key is read without decoding the whole message,
# which takes ten times as long. Any other layout is decoded in full.
# In rosbags' type descriptors, the 0 means that a type has no length bound.
_COMMON_STEP_HEADER = [
    ("stamp", (Nodetype.NAME, _TIME)),
    ("run", (Nodetype.BASE, ("string", 0))),
    ("episode", (Nodetype.BASE, ("uint32", 0))),
    ("step", (Nodetype.BASE, ("uint32", 0))),
]
_COMMON_TIME_FIELDS = [
    ("sec", (Nodetype.BASE, ("int32", 0))),
    ("nanosec", (Nodetype.BASE, ("uint32", 0))),
]
_CDR_LITTLE_ENDIAN = 1
_CDR_UINT32_ALIGNMENT = 4  # in bytes
# The encapsulation identifier's second byte and, after the 8 bytes of `stamp`, the size of `run`
# with its terminating NUL.
_HEADER_PREFIX = struct.Struct("<xB2x8xI")
_EPISODE_AND_STEP = struct.Struct("<II")

_ZERO_VALUES_BY_BASE_TYPE = {
    "bool": False,
    "string": "",
    "wstring": "",
    "float32": 0.0,
    "float64": 0.0,
}


class DecodeError(Exception):
    """A message or its schema is invalid. The text names the topic, but not the bag."""


class MessageCodec:
    """Converts the messages of one topic between CDR bytes and dataclass instances."""

    def __init__(self, topic: Topic) -> None:
        """Parse the schema. Raises DecodeError if it is invalid or lacks a required field."""
        self._topic = topic
        try:
            self._typestore = _build_typestore(topic.type_name, topic.schema_encoding, topic.schema)
        except DecodeError as error:
            raise DecodeError(f"the schema of {topic.name} {error}") from error
        leading_fields = _get_fields(self._typestore, topic.type_name)[: len(_COMMON_STEP_HEADER)]
        self._has_common_step_header = (
            leading_fields == _COMMON_STEP_HEADER
            and _get_fields(self._typestore, _TIME) == _COMMON_TIME_FIELDS
        )

    def decode(self, data: bytes) -> Any:
        """Return the message. Its arrays of numbers are NumPy arrays."""
        try:
            return self._typestore.deserialize_cdr(data, self._topic.type_name)
        except (SerdeError, struct.error) as error:
            raise self._make_message_error(error) from error

    def encode(self, message: Any) -> bytes:
        """Return `message` serialized as CDR."""
        return bytes(self._typestore.serialize_cdr(message, self._topic.type_name))

    def read_step_key(self, data: bytes) -> StepKey:
        """Return the run id, episode and step of a state, observation or action message."""
        if self._has_common_step_header:
            try:
                byte_order, run_size = _HEADER_PREFIX.unpack_from(data)
                if byte_order == _CDR_LITTLE_ENDIAN:
                    run_end = _HEADER_PREFIX.size + run_size
                    padding_size = -run_end % _CDR_UINT32_ALIGNMENT
                    episode_offset = run_end + padding_size
                    episode, step = _EPISODE_AND_STEP.unpack_from(data, episode_offset)
                    return data[_HEADER_PREFIX.size : run_end - 1].decode(), episode, step
            except (struct.error, UnicodeDecodeError) as error:
                raise self._make_message_error(error) from error
        message = self.decode(data)
        return message.run, message.episode, message.step

    def _make_message_error(self, cause: Exception) -> DecodeError:
        return DecodeError(f"a message on {self._topic.name} does not match its schema ({cause})")


@lru_cache(maxsize=1024)
def get_codec(topic: Topic) -> MessageCodec:
    """Return the cached codec of `topic`. Raises DecodeError."""
    return MessageCodec(topic)


def decode_record(record: Record) -> Any:
    """Return the record's message. Raises DecodeError."""
    return get_codec(record.topic).decode(record.data)


def read_step_key(record: Record) -> StepKey:
    """Return the run id, episode and step of a state, observation or action. Raises DecodeError."""
    return get_codec(record.topic).read_step_key(record.data)


@lru_cache(maxsize=64)
def _build_typestore(type_name: str, schema_encoding: str, schema: bytes) -> Typestore:
    """Return the types that `schema` defines, or the installed ones if it has no .msg text."""
    if schema_encoding != MSG_SCHEMA_ENCODING or not schema:
        return get_installed_typestore()
    typestore = get_typestore(Stores.EMPTY)
    try:
        definitions = get_types_from_msg(schema.decode(), type_name)
        # Constants are not serialized, so they are dropped.
        typestore.register({name: ([], fields) for name, (_, fields) in definitions.items()})
        typestore.get_msgdef(type_name)  # fails if a nested type is undefined or recursive
    except KeyError as error:
        raise DecodeError(f"does not define the nested type {error}") from error
    except (TypesysError, UnicodeDecodeError, RecursionError, SyntaxError) as error:
        raise DecodeError(f"is not a valid definition of {type_name}") from error
    for name in definitions.keys() & get_installed_typestore().types.keys():
        _add_missing_fields(typestore, name)
    return typestore


def _add_missing_fields(typestore: Typestore, type_name: str) -> None:
    """Give the bag's class for `type_name` a default for each installed field that it lacks."""
    recorded_fields = dict(_get_fields(typestore, type_name))
    for field_name, field_type in _get_fields(get_installed_typestore(), type_name):
        zero_value = _make_zero_value(field_type)
        if field_name in recorded_fields:
            if not _is_compatible(recorded_fields[field_name], field_type):
                raise DecodeError(f"has an incompatible type for {type_name}.{field_name}")
        elif field_name in REQUIRED_FIELDS.get(type_name, ()):
            raise DecodeError(f"lacks the field {type_name}.{field_name}")
        else:
            setattr(typestore.types[type_name], field_name, zero_value)


def _get_fields(typestore: Typestore, type_name: str) -> list[tuple[str, Any]]:
    """Return the name and rosbags' type descriptor of each field, in serialization order."""
    _, fields = typestore.fielddefs[type_name]
    return list(fields)


def _is_compatible(recorded_type: Any, installed_type: Any) -> bool:
    """Return whether both decode to the same Python type, as float32 and float64 do."""
    recorded_category, recorded_detail = recorded_type
    installed_category, installed_detail = installed_type
    if Nodetype.NAME in (recorded_category, installed_category):
        return bool(recorded_type == installed_type)
    if Nodetype.BASE in (recorded_category, installed_category):
        return type(_make_zero_value(recorded_type)) is type(_make_zero_value(installed_type))
    recorded_element_type, _ = recorded_detail
    installed_element_type, _ = installed_detail
    return _is_compatible(recorded_element_type, installed_element_type)


def _make_zero_value(field_type: Any) -> Any:
    """Return the default value of a field. That of a nested message is None."""
    category, detail = field_type
    if category == Nodetype.NAME:
        return None
    if category == Nodetype.BASE:
        base_type, _ = detail
        return _ZERO_VALUES_BY_BASE_TYPE.get(base_type, 0)
    element_type, _ = detail
    element = _make_zero_value(element_type)
    if element is None or isinstance(element, str):
        return []
    return np.zeros(0, type(element))
