"""Writes a rosbag2 directory of MCAP files, in the format of ROS 2 Jazzy."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from mcap.writer import Writer

from marl_core.bags.messages import Record, Topic
from marl_core.utils.files import write_atomic

METADATA_FILE = "metadata.yaml"
METADATA_KEY = "rosbag2_bagfile_information"
METADATA_VERSION = 9
SIZE_CHECK_INTERVAL_MESSAGES = 256


@dataclass
class _MessageRange:
    """The number of some messages, and the range of their log times."""

    message_count: int = 0
    start_ns: int = 0
    end_ns: int = 0

    def add_messages(self, message_count: int, start_ns: int, end_ns: int) -> None:
        if message_count == 0:
            return
        self.start_ns = min(self.start_ns, start_ns) if self.message_count else start_ns
        self.end_ns = max(self.end_ns, end_ns)
        self.message_count += message_count

    def to_metadata(self) -> dict[str, Any]:
        return {
            "starting_time": {"nanoseconds_since_epoch": self.start_ns},
            "duration": {"nanoseconds": self.end_ns - self.start_ns},
            "message_count": self.message_count,
        }


class _McapFile:
    """One open file of a bag."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self.message_range = _MessageRange()
        self._stream = path.open("xb")
        self._writer = Writer(self._stream)
        self._writer.start(profile="ros2")
        self._schema_ids: dict[tuple[str, str, bytes], int] = {}
        self._channel_ids: dict[Topic, int] = {}

    def write(self, record: Record) -> None:
        channel_id = self._channel_ids.get(record.topic)
        if channel_id is None:
            channel_id = self._register_topic(record.topic)
        self._writer.add_message(
            channel_id, record.log_time_ns, record.data, record.publish_time_ns
        )
        self.message_range.add_messages(1, record.log_time_ns, record.log_time_ns)

    def _register_topic(self, topic: Topic) -> int:
        schema_key = (topic.type_name, topic.schema_encoding, topic.schema)
        if schema_key not in self._schema_ids:
            self._schema_ids[schema_key] = self._writer.register_schema(
                name=topic.type_name, encoding=topic.schema_encoding, data=topic.schema
            )
        channel_id = self._writer.register_channel(
            topic=topic.name,
            message_encoding="cdr",
            schema_id=self._schema_ids[schema_key],
            metadata={"offered_qos_profiles": topic.qos, "topic_type_hash": topic.type_hash},
        )
        self._channel_ids[topic] = channel_id
        return channel_id

    def get_size(self) -> int:
        """Return the bytes written so far, without those of the open chunk."""
        return self._stream.tell()

    def flush(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]

    def close(self) -> None:
        with self._stream:
            self._writer.finish()  # type: ignore[no-untyped-call]
            self._stream.flush()
            os.fsync(self._stream.fileno())


class BagWriter:
    """Writes serialized messages to a new bag.

    Unlike the writer of the `rosbags` package, it can flush, so a crash loses little.
    """

    def __init__(self, directory: Path, split_bytes: float, name: str = "") -> None:
        """Create the bag.

        Args:
            directory: The bag's directory, which must not exist.
            split_bytes: A new file is started once the current one has this size.
            name: The prefix of the file names. By default, it is the directory's name.
        """
        directory.mkdir(parents=True)
        self._directory = directory
        self._split_bytes = split_bytes
        self._name = name or directory.name
        self._closed_files: dict[str, _MessageRange] = {}
        self._message_counts: Counter[Topic] = Counter()
        self._file = self._open_next_file()

    def write(self, record: Record) -> None:
        """Append `record`. The file size is checked only every SIZE_CHECK_INTERVAL_MESSAGES."""
        message_number = self._file.message_range.message_count + 1
        is_size_check_due = message_number % SIZE_CHECK_INTERVAL_MESSAGES == 0
        if is_size_check_due and self._file.get_size() >= self._split_bytes:
            self.start_next_file()
        self._file.write(record)
        self._message_counts[record.topic] += 1

    def flush(self) -> None:
        """End the open chunk, so that all messages so far survive a crash of this process."""
        self._file.flush()

    def start_next_file(self) -> None:
        """Close the current MCAP file, and continue in a new one."""
        self._close_file()
        self._file = self._open_next_file()

    def close(self) -> None:
        """Close the last file, and write the bag's metadata."""
        self._close_file()
        text = yaml.safe_dump({METADATA_KEY: self._build_metadata()}, sort_keys=False)
        write_atomic(self._directory / METADATA_FILE, text.encode())

    def _open_next_file(self) -> _McapFile:
        return _McapFile(self._directory / f"{self._name}_{len(self._closed_files)}.mcap")

    def _close_file(self) -> None:
        self._file.close()
        self._closed_files[self._file.name] = self._file.message_range

    def _build_metadata(self) -> dict[str, Any]:
        total_range = _MessageRange()
        for file_range in self._closed_files.values():
            total_range.add_messages(
                file_range.message_count, file_range.start_ns, file_range.end_ns
            )
        return {
            "version": METADATA_VERSION,
            "storage_identifier": "mcap",
            **total_range.to_metadata(),
            "topics_with_message_count": self._build_topic_metadata(),
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": list(self._closed_files),
            "files": [
                {"path": name, **file_range.to_metadata()}
                for name, file_range in self._closed_files.items()
            ],
            "custom_data": None,
            "ros_distro": os.environ.get("ROS_DISTRO", "jazzy"),
        }

    def _build_topic_metadata(self) -> list[dict[str, Any]]:
        """Return one entry for each name and type. A topic's QoS may change within a bag."""
        message_counts: Counter[tuple[str, str]] = Counter()
        topic_metadata = {}
        for topic, message_count in self._message_counts.items():
            key = (topic.name, topic.type_name)
            message_counts[key] += message_count
            topic_metadata[key] = {
                "name": topic.name,
                "type": topic.type_name,
                "serialization_format": "cdr",
                "offered_qos_profiles": yaml.safe_load(topic.qos) or [],
                "type_description_hash": topic.type_hash,
            }
        return [
            {"topic_metadata": topic_metadata[key], "message_count": message_counts[key]}
            for key in sorted(topic_metadata)
        ]
