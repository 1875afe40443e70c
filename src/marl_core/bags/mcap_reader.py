"""Reads an MCAP file sequentially, so that a missing index or a damaged chunk is tolerated."""

import struct
from collections.abc import Iterator
from pathlib import Path

import zstandard
from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from marl_core.bags.file_status import DamagedFileError, FileStatus
from marl_core.bags.messages import Record, Topic

# The mcap package does not validate lengths and ids, so corrupt ones raise built-in exceptions.
_PARSE_ERRORS = (
    McapError,
    zstandard.ZstdError,
    struct.error,
    ValueError,
    KeyError,
    RuntimeError,
    MemoryError,
    OverflowError,
)


def is_mcap_header(header: bytes) -> bool:
    """Return whether a file that starts with `header` is MCAP, possibly cut within its magic."""
    return MCAP0_MAGIC.startswith(header[: len(MCAP0_MAGIC)])


def read_mcap_records(path: Path, status: FileStatus, skip_damage: bool) -> Iterator[Record]:
    """Yield the CDR messages of an MCAP file, and update `status`.

    Args:
        path: The file, which is not compressed as a whole.
        status: Receives the progress, and whether the file is truncated or damaged.
        skip_damage: Continue with the chunk after a damaged one.

    Raises:
        DamagedFileError: The rest of the file cannot be read.
    """
    status.is_truncated = not _has_footer(path)
    try:
        yield from _read_chunks(path, status, skip_damage)
    except _PARSE_ERRORS as error:
        if not status.is_truncated:
            raise DamagedFileError from error


def _read_chunks(path: Path, status: FileStatus, skip_damage: bool) -> Iterator[Record]:
    file_size = path.stat().st_size
    schemas: dict[int, Schema] = {}
    topics: dict[int, Topic] = {}  # by channel id
    follows_unreadable_chunk = False
    with path.open("rb") as stream:
        reader = StreamReader(stream, emit_chunks=True, record_size_limit=file_size)
        for outer_record in reader.records:
            status.progress_fraction = stream.tell() / file_size
            inner_records = _unpack_chunk(outer_record)
            if status.is_truncated:
                # An unreadable chunk is damage only if it is not the last one.
                has_found_damage = follows_unreadable_chunk and bool(inner_records)
            else:
                has_found_damage = inner_records is None
            follows_unreadable_chunk = inner_records is None
            if has_found_damage and not status.is_damaged:
                if not skip_damage:
                    raise DamagedFileError
                status.is_damaged = True
                if not status.is_truncated:  # the lost chunk may have declared channels
                    topics = _read_summary_topics(path) | topics
            for item in inner_records or ():
                if isinstance(item, Message):
                    topic = topics.get(item.channel_id)
                    if topic is not None:
                        yield Record(topic, item.log_time, item.publish_time, item.data)
                elif isinstance(item, Schema):
                    schemas[item.id] = item
                elif isinstance(item, Channel):
                    topics |= _convert_channel(item, schemas)


def _has_footer(path: Path) -> bool:
    with path.open("rb") as stream:
        # Offset 0 is excluded, since a file also starts with the magic.
        stream.seek(max(path.stat().st_size - len(MCAP0_MAGIC), 1))
        return stream.read() == MCAP0_MAGIC


def _unpack_chunk(record: McapRecord) -> list[McapRecord] | None:
    """Return the records in a chunk, or None if it is unreadable. Other records pass through."""
    if not isinstance(record, Chunk):
        return [record]
    try:
        return breakup_chunk(record, validate_crc=True)
    except _PARSE_ERRORS:
        return None


def _convert_channel(channel: Channel, schemas: dict[int, Schema]) -> dict[int, Topic]:
    """Return {channel id: topic}, or nothing for a channel that is not CDR or has no schema."""
    schema = schemas.get(channel.schema_id)
    if schema is None or channel.message_encoding != "cdr":
        return {}
    topic = Topic(
        name=channel.topic,
        type_name=schema.name,
        schema_encoding=schema.encoding,
        schema=schema.data,
        qos=channel.metadata.get("offered_qos_profiles", ""),
        type_hash=channel.metadata.get("topic_type_hash", ""),
    )
    return {channel.id: topic}


def _read_summary_topics(path: Path) -> dict[int, Topic]:
    """Return the topics that the summary section at the end of the file lists, by channel id."""
    with path.open("rb") as stream:
        summary = SeekingReader(stream).get_summary()
    topics: dict[int, Topic] = {}
    if summary is not None:
        for channel in summary.channels.values():
            topics |= _convert_channel(channel, summary.schemas)
    return topics
