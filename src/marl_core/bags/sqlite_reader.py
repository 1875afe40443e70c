"""Reads a rosbag2 sqlite3 file, which may be truncated, without modifying it."""

import math
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from marl_core.bags.file_status import DamagedFileError, FileStatus
from marl_core.bags.messages import MSG_SCHEMA_ENCODING, Record, Topic

SQLITE_MAGIC = b"SQLite format 3\0"
_PAGE_SIZE_FIELD_BYTES = 2  # in the header, directly after the magic
_MAX_PAGE_SIZE = 65536
_ENCODED_MAX_PAGE_SIZE = 1  # since _MAX_PAGE_SIZE does not fit into that field


class NotABagError(Exception):
    """The file is a valid database, but lacks rosbag2's tables."""


def read_sqlite_records(path: Path, status: FileStatus) -> Iterator[Record]:
    """Yield the messages of a sqlite3 file in the order of recording, and update `status`.

    Raises:
        DamagedFileError: The rest of the file cannot be read.
        NotABagError: The database has no tables `topics` and `messages`.
    """
    status.may_have_readable_messages = False  # until one has been read
    journal_path = path.with_name(f"{path.name}-wal")
    complete_size = _get_size_of_complete_pages(path)
    if complete_size == 0:
        raise DamagedFileError
    if complete_size == path.stat().st_size and not journal_path.exists():
        yield from _read_database(path, "mode=ro&immutable=1", status)
        return
    # SQLite would merge the journal into the user's file. It would also fill a truncated page
    # with zeros, and return them as messages. So it gets a copy that has only complete pages.
    with tempfile.TemporaryDirectory(prefix="marl-") as directory:
        copy_path = Path(directory) / "bag"
        shutil.copyfile(path, copy_path)
        os.truncate(copy_path, complete_size)
        if journal_path.exists():
            shutil.copyfile(journal_path, f"{copy_path}-wal")
        yield from _read_database(copy_path, "mode=rw", status)


def _get_size_of_complete_pages(path: Path) -> int:
    with path.open("rb") as stream:
        stream.seek(len(SQLITE_MAGIC))
        page_size = int.from_bytes(stream.read(_PAGE_SIZE_FIELD_BYTES), "big")
    if page_size == 0:
        return 0
    if page_size == _ENCODED_MAX_PAGE_SIZE:
        page_size = _MAX_PAGE_SIZE
    return path.stat().st_size // page_size * page_size


def _read_database(path: Path, uri_query: str, status: FileStatus) -> Iterator[Record]:
    uri = f"{path.absolute().as_uri()}?{uri_query}"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            database.row_factory = sqlite3.Row
            # With this, a truncated file fails at its first missing page, not when it is opened.
            database.execute("PRAGMA writable_schema = ON")
            topics = _read_topics(database)
            last_message_id = _read_last_message_id(database)
            query = "SELECT id, topic_id, timestamp, data FROM messages ORDER BY id"
            for message_id, topic_id, log_time_ns, data in database.execute(query):
                status.progress_fraction = message_id / last_message_id
                status.may_have_readable_messages = True
                # The file stores no publish time, so the log time replaces it.
                yield Record(topics[topic_id], log_time_ns, log_time_ns, data)
    except (sqlite3.DatabaseError, KeyError, UnicodeDecodeError) as error:
        # A KeyError is from a message whose topic id is unknown, or from a missing column.
        raise DamagedFileError from error


def _read_topics(database: sqlite3.Connection) -> dict[int, Topic]:
    """Return the topics by id."""
    table_names = {row["name"] for row in database.execute("SELECT name FROM sqlite_master")}
    if not table_names >= {"topics", "messages"}:
        raise NotABagError
    schemas = {}
    if "message_definitions" in table_names:  # since ROS 2 Iron
        for row in database.execute("SELECT * FROM message_definitions"):
            definition = row["encoded_message_definition"].encode()
            schemas[row["topic_type"]] = (row["encoding"], definition)
    topics = {}
    for row in map(dict, database.execute("SELECT * FROM topics")):
        schema_encoding, schema = schemas.get(row["type"], (MSG_SCHEMA_ENCODING, b""))
        topics[row["id"]] = Topic(
            name=row["name"],
            type_name=row["type"],
            schema_encoding=schema_encoding,
            schema=schema,
            qos=row.get("offered_qos_profiles", ""),
            type_hash=row.get("type_description_hash", ""),
        )
    return topics


def _read_last_message_id(database: sqlite3.Connection) -> float:
    """Return the id that progress is measured against; infinite if the last page is lost."""
    try:
        (last_message_id,) = database.execute("SELECT max(id) FROM messages").fetchone()
    except sqlite3.DatabaseError:
        return math.inf
    return float(last_message_id or math.inf)
