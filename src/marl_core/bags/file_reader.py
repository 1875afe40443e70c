"""Reads one file of a bag: detects its storage format, and undoes rosbag2's compression."""

import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path

import zstandard

from marl_core.bags.file_status import DamagedFileError, FileStatus
from marl_core.bags.mcap_reader import is_mcap_header, read_mcap_records
from marl_core.bags.messages import Record
from marl_core.bags.sqlite_reader import SQLITE_MAGIC, read_sqlite_records

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class UnknownFormatError(DamagedFileError):
    """The file starts with neither MCAP's magic nor SQLite's."""


def read_file_records(
    path: Path, status: FileStatus, skip_damage: bool
) -> Generator[Record, None, None]:
    """Yield the messages of an MCAP or sqlite3 file, and update `status`.

    The whole file, or each message, may be compressed with zstd.

    Args:
        path: The file.
        status: Receives the progress, and whether the file is truncated or damaged.
        skip_damage: Continue after a damaged MCAP chunk.

    Raises:
        DamagedFileError: The rest of the file cannot be read.
        NotABagError: The file is a database of something else.
    """
    has_sqlite_suffix = ".db3" in path.suffixes
    try:
        if not _read_header(path).startswith(ZSTD_MAGIC):
            yield from _read_uncompressed_file(path, has_sqlite_suffix, status, skip_damage)
            return
        with tempfile.TemporaryDirectory(prefix="marl-") as directory:
            copy_path = Path(directory) / "bag"
            with path.open("rb") as source, copy_path.open("wb") as destination:
                zstandard.ZstdDecompressor().copy_stream(source, destination)
            yield from _read_uncompressed_file(copy_path, has_sqlite_suffix, status, skip_damage)
    except zstandard.ZstdError as error:
        if not status.is_truncated:
            raise DamagedFileError from error


def _read_uncompressed_file(
    path: Path, has_sqlite_suffix: bool, status: FileStatus, skip_damage: bool
) -> Iterator[Record]:
    header = _read_header(path)
    if header == SQLITE_MAGIC or (has_sqlite_suffix and not header):
        records = read_sqlite_records(path, status)
    elif is_mcap_header(header):
        records = read_mcap_records(path, status, skip_damage)
    else:
        raise UnknownFormatError
    for record in records:
        if record.data.startswith(ZSTD_MAGIC):  # CDR data starts with a zero byte
            yield record._replace(data=zstandard.decompress(record.data))
        else:
            yield record


def _read_header(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(len(SQLITE_MAGIC))
