"""Lists the files of a bag in the order in which they were recorded."""

import math
import re
from contextlib import closing
from pathlib import Path

import yaml

from marl_core.bags.file_reader import read_file_records
from marl_core.bags.file_status import DamagedFileError, FileStatus
from marl_core.bags.sqlite_reader import NotABagError
from marl_core.bags.writer import METADATA_FILE, METADATA_KEY, METADATA_VERSION
from marl_core.errors import UserError
from marl_core.utils.files import check_version

BAG_FILE_PATTERN = re.compile(r"[^.].*\.(mcap|db3)(\.zstd)?")
SORT_MESSAGE_COUNT = 256  # read from each file, to order files that the metadata does not list
PADDED_NUMBER_WIDTH = 20  # digits, so that the numbers in file names sort numerically


def find_bag_files(directory: Path) -> dict[str, Path]:
    """Return the files by name without `.zstd`. A file is preferred to its compressed copy."""
    return {
        path.name.removesuffix(".zstd"): path
        for path in sorted(directory.iterdir(), reverse=True)
        if BAG_FILE_PATTERN.fullmatch(path.name)
    }


def list_bag_files(directory: Path, ignore_damaged_metadata: bool) -> list[Path]:
    """Return a bag's files in order, including those in its metadata that do not exist.

    Args:
        directory: The bag's directory.
        ignore_damaged_metadata: Treat unparsable metadata as absent, and do not raise UserError.
    """
    existing_files = find_bag_files(directory)
    listed_files = {
        name.removesuffix(".zstd"): directory / name
        for name in _read_listed_names(directory / METADATA_FILE, ignore_damaged_metadata)
    }
    if existing_files.keys() <= listed_files.keys():
        return [existing_files.get(name, path) for name, path in listed_files.items()]
    paths = list(existing_files.values())
    if len(paths) > 1:
        paths.sort(key=_read_sort_key)
    missing_paths = [path for name, path in listed_files.items() if name not in existing_files]
    return paths + missing_paths


def _read_listed_names(metadata_path: Path, ignore_damage: bool) -> list[str]:
    if not metadata_path.exists():
        return []
    try:
        metadata = yaml.safe_load(metadata_path.read_bytes())[METADATA_KEY]
        version = int(metadata["version"])
        names = [Path(name).name for name in metadata["relative_file_paths"]]
    except (yaml.YAMLError, RecursionError, KeyError, TypeError, ValueError) as error:
        # The built-in exceptions are from valid YAML that has another structure.
        if ignore_damage:
            return []
        raise UserError(
            f"{metadata_path} is damaged, or is not a bag's metadata; `marl bag repair` does not "
            "need it"
        ) from error
    check_version(metadata_path, version, METADATA_VERSION)
    return names


def _read_sort_key(path: Path) -> tuple[float, str]:
    """Return an early log time of the file, and its name with zero-padded numbers.

    The very first messages may be latched ones, whose log time is that of an earlier file.
    """
    padded_name = re.sub(r"\d+", lambda number: number[0].zfill(PADDED_NUMBER_WIDTH), path.name)
    log_times_ns = _read_first_log_times(path)
    return max(log_times_ns, default=math.inf), padded_name


def _read_first_log_times(path: Path) -> list[int]:
    log_times_ns = []
    try:
        with closing(read_file_records(path, FileStatus(), skip_damage=True)) as records:
            for record in records:
                log_times_ns.append(record.log_time_ns)
                if len(log_times_ns) == SORT_MESSAGE_COUNT:
                    break
    except (DamagedFileError, NotABagError):
        pass  # BagReader reports the error when it reaches this file
    return log_times_ns
