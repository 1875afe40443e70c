"""Bags are decoded with their embedded schemas, which may differ from the installed messages."""

from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from marl_core.bags import messages
from marl_core.bags.info import inspect_bag
from marl_core.bags.schemas import decode_record, read_step_key
from marl_core.bags.step_reader import StepReader
from marl_core.bags.verify import verify_bag
from marl_core.errors import UserError
from marl_core.utils.signals import ignore_progress
from support.bags import export_rows, read_records, write_bag, write_with_rosbags
from support.files import REPOSITORY_ROOT

STORED_RUN = REPOSITORY_ROOT / "test/stored/1/team"  # recorded by release 0.1.0
ADDED_VALUES = {"added_text": "abc", "added_ranges": np.array([1.0, 2.0]), "added_byte": 7}
SEPARATOR = "=" * 80 + "\n"


@pytest.fixture(scope="module")
def records():
    return read_records(STORED_RUN)


def convert_records(records, edit_fields, type_names=messages.STEP_TYPES, little_endian=True):
    """Return `records` as another release would write them.

    `edit_fields` maps the lines of a top-level message definition to those of that release.
    """
    conversions = {}  # the new topic and typestore, by old topic
    for topic in {record.topic for record in records if record.topic.type_name in type_names}:
        definition, separator, nested = topic.schema.decode().partition(SEPARATOR)
        schema = "\n".join(edit_fields(definition.splitlines())) + "\n" + separator + nested
        typestore = get_typestore(Stores.EMPTY)
        typestore.register(get_types_from_msg(schema, topic.type_name))
        type_hash = typestore.hash_rihs01(topic.type_name)
        conversions[topic] = topic._replace(schema=schema.encode(), type_hash=type_hash), typestore

    def convert_record(record):
        if record.topic not in conversions:
            return record
        topic, typestore = conversions[record.topic]
        message_class = typestore.types[topic.type_name]
        values = ADDED_VALUES | vars(decode_record(record))
        field_names = [field.name for field in fields(message_class) if field.name in values]
        message = message_class(**{name: values[name] for name in field_names})
        data = typestore.serialize_cdr(message, topic.type_name, little_endian=little_endian)
        return record._replace(topic=topic, data=bytes(data))

    return [convert_record(record) for record in records]


def assert_reads_like_stored_run(bag):
    assert export_rows(bag) == export_rows(STORED_RUN)
    result = verify_bag(StepReader(Path(bag)), ignore_progress)
    assert result == verify_bag(StepReader(STORED_RUN), ignore_progress)
    assert result["mismatches"] == 0
    expected_runs = inspect_bag(STORED_RUN, ignore_progress)["runs"]
    assert inspect_bag(Path(bag), ignore_progress)["runs"] == expected_runs


@pytest.mark.parametrize(
    "edit_fields",
    [
        pytest.param(lambda lines: [*lines, "float64[] added_ranges"], id="appended"),
        pytest.param(lambda lines: [*lines[:4], "uint8 added_byte", *lines[4:]], id="inserted"),
        pytest.param(lambda lines: ["string added_text", *lines], id="prepended"),
        pytest.param(lambda lines: lines[::-1], id="reversed"),
        pytest.param(
            lambda lines: [*lines[:2], lines[3], lines[2], *lines[4:]], id="step_before_episode"
        ),
        pytest.param(
            lambda lines: [line.replace("uint32", "uint64") for line in lines], id="widened"
        ),
    ],
)
def test_a_bag_with_added_or_reordered_fields_gives_the_same_results(records, edit_fields):
    converted = convert_records(records, edit_fields)
    assert [record.data for record in converted] != [record.data for record in records]
    assert_reads_like_stored_run(write_bag(converted))


def test_a_sqlite_bag_is_decoded_with_its_schemas(records):
    converted = convert_records(records, lambda lines: lines[::-1])
    assert_reads_like_stored_run(write_with_rosbags(converted, "sqlite"))


def test_big_endian_messages_are_decoded(records):
    assert_reads_like_stored_run(write_bag(convert_records(records, list, little_endian=False)))


def test_a_bag_without_schemas_is_decoded_with_the_installed_messages(records):
    stripped = [record._replace(topic=record.topic._replace(schema=b"")) for record in records]
    assert_reads_like_stored_run(write_bag(stripped))


def test_a_field_that_the_bag_lacks_has_its_zero_value(records):
    def remove_fields(lines):
        return [line for line in lines if not line.endswith(("idle_steps", "all_rewards"))]

    converted = convert_records(records, remove_fields, [messages.OBSERVATION])
    record = next(record for record in converted if record.topic.type_name == messages.OBSERVATION)
    assert b"idle_steps" not in record.topic.schema
    observation = decode_record(record)
    assert observation.idle_steps == 0
    assert len(observation.all_rewards) == 0
    assert read_step_key(record) == (observation.run, 0, 0)


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        (b"float32 reward\n", b"", "lacks the field marl_msgs/msg/Observation.reward"),
        (b"string run", b"uint32 run", "incompatible type for marl_msgs/msg/Observation.run"),
        (b"uint32 step", b"uint32 step\nOther other", "does not define the nested type"),
        (b"uint32 step", b"uint32 step\nObservation inner", "not a valid definition"),
        (b"uint32 step", b"uint32 st(ep)", "not a valid definition"),
        (b"uint32 step", b"uint32 \xff", "not a valid definition"),
        (b"uint32 step", b"uint32 step\nfloat64[999] padding", "does not match its schema"),
    ],
)
def test_an_unusable_schema_is_reported_with_its_topic(
    records, old_text, new_text, expected_message
):
    def edit_schema(record):
        if record.topic.name != "/swift/observation":
            return record
        schema = record.topic.schema.replace(old_text, new_text)
        return record._replace(topic=record.topic._replace(schema=schema))

    with pytest.raises(UserError, match=expected_message) as error:
        export_rows(write_bag(map(edit_schema, records)))
    assert "/swift/observation" in str(error.value)
