"""Read, modify and write the records of bags."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from rosbags import rosbag2
from rosbags.highlevel import AnyReader

from marl_core.bags import messages
from marl_core.bags.reader import BagReader
from marl_core.bags.schemas import get_codec, read_step_key
from marl_core.bags.step_reader import StepReader
from marl_core.bags.writer import BagWriter
from marl_core.utils.signals import ignore_progress

CHUNK_MESSAGE_COUNT = 200
NO_STEP = ()  # compares as less than any (episode, step)


def read_records(path):
    return list(BagReader(Path(path)).read_records())


def get_step(record):
    """Return the record's (episode, step), or NO_STEP if its topic is not published each step."""
    if record.topic.type_name not in messages.STEP_TYPES:
        return NO_STEP
    _, episode, step = read_step_key(record)
    return episode, step


def replace_fields(record, **fields):
    """Return a copy of `record` whose message has other values."""
    codec = get_codec(record.topic)
    return record._replace(data=codec.encode(replace(codec.decode(record.data), **fields)))


def write_bag(records, directory="copy", split_bytes=1e9):
    """Write a bag with CHUNK_MESSAGE_COUNT messages in each chunk, and return its path."""
    writer = BagWriter(Path(directory), split_bytes)
    for message_count, record in enumerate(records, start=1):
        writer.write(record)
        if message_count % CHUNK_MESSAGE_COUNT == 0:
            writer.flush()
    writer.close()
    return Path(directory)


def write_with_rosbags(records, directory, storage="SQLITE3", compression="NONE"):
    """Write a bag with the `rosbags` package, which shares no code with `BagWriter`."""
    writer = rosbag2.Writer(directory, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {
            topic: writer.add_connection(
                topic.name, topic.type_name, msgdef=topic.schema.decode(), rihs01=topic.type_hash
            )
            for topic in {record.topic for record in records}
        }
        for record in records:
            writer.write(connections[record.topic], record.log_time_ns, record.data)
    return Path(directory)


def read_with_rosbags(bag):
    """Return the messages by topic, as `rosbags` decodes them. Check the metadata's counts."""
    messages_by_topic = defaultdict(list)
    with AnyReader([Path(bag)]) as reader:
        for connection, _, data in reader.messages():
            messages_by_topic[connection.topic].append(reader.deserialize(data, connection.msgtype))
        listed_counts = {connection.topic: connection.msgcount for connection in reader.connections}
    assert listed_counts == {topic: len(found) for topic, found in messages_by_topic.items()}
    return messages_by_topic


def export_rows(bag):
    """Return the rows of `marl bag export`, as dictionaries."""
    # If pyarrow is imported before NumPy, it loads a libstdc++ that is too old for numba.
    import pyarrow.parquet

    from marl_core.bags.export import export_transitions

    path = Path("rows.parquet")
    export_transitions(StepReader(Path(bag)), path, ignore_progress)
    rows = pyarrow.parquet.read_table(path).to_pylist()
    os.remove(path)
    return rows
