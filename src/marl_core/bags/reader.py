"""Reads a rosbag2 bag from start to end: MCAP or sqlite3, compressed, split or truncated.

The readers of the `rosbags` package need an index, which the bag of a crashed run lacks. One
sequential reader therefore serves both complete and incomplete bags.
"""

from collections.abc import Generator
from pathlib import Path

from marl_core.bags.bag_files import find_bag_files, list_bag_files
from marl_core.bags.file_reader import UnknownFormatError, read_file_records
from marl_core.bags.file_status import DamagedFileError, FileStatus
from marl_core.bags.messages import Record
from marl_core.bags.schemas import DecodeError
from marl_core.bags.sqlite_reader import NotABagError
from marl_core.bags.writer import METADATA_FILE
from marl_core.errors import UserError
from marl_core.storage import run_directory
from marl_core.utils.files import parse_path


class BagReader:
    """The serialized messages of a bag, or of all bags in the output directory of a run.

    Attributes:
        path: The bag as the user named it.
        files: Its existing files, in the order of recording.
        missing_files: The files that its metadata lists, and that do not exist.
        size: The total size of `files`, in bytes.
    """

    def __init__(self, path: Path, salvage: bool = False) -> None:
        """Find the bag's files.

        Args:
            path: A bag's directory, one of its files, or a run directory.
            salvage: Skip damaged parts instead of raising UserError.
        """
        self.path = parse_path(path, "bag")
        self._salvage = salvage
        if not self.path.exists():
            raise UserError(f"there is no bag {path}")
        if self.path.name == METADATA_FILE:
            self.path = self.path.parent
        expected_files = self._list_files()
        self.files = [file for file in expected_files if file.is_file()]
        self.missing_files = [file for file in expected_files if not file.is_file()]
        if not self.files:
            nested_bags = sorted(self.path.glob(f"*/{run_directory.BAG_DIRECTORY}"))
            hint = f"try {nested_bags[-1]}" if nested_bags else "no .mcap or .db3 file is in it"
            raise UserError(f"{path} holds no bag: {hint}")
        self.size = sum(file.stat().st_size for file in self.files)
        self._last_file = expected_files[-1]
        self._statuses: dict[Path, FileStatus] = {}
        self._current_status = FileStatus()
        self._current_file_size = 0
        self._finished_size = 0  # of the files before the current one

    def _list_files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        bag_directories = [self.path]
        if not find_bag_files(self.path):
            bag_directories = run_directory.list_bags(self.path) or bag_directories
        return [
            file
            for directory in bag_directories
            for file in list_bag_files(directory, ignore_damaged_metadata=self._salvage)
        ]

    @property
    def progress_fraction(self) -> float:
        """How much of the bag the current `read_records` has read, from 0 to 1."""
        current_size = self._current_file_size * self._current_status.progress_fraction
        return (self._finished_size + current_size) / max(self.size, 1)

    @property
    def truncated_files(self) -> set[Path]:
        """The files read so far that their writer did not close."""
        return {file for file, status in self._statuses.items() if status.is_truncated}

    @property
    def damaged_files(self) -> set[Path]:
        """The files read so far that have unreadable parts."""
        return {file for file, status in self._statuses.items() if status.is_damaged}

    @property
    def is_end_lost(self) -> bool:
        """Whether an unknown number of messages is lost after the last readable one."""
        return self._last_file in self.missing_files or self._last_file in self.damaged_files

    def read_records(self) -> Generator[Record, None, None]:
        """Yield all messages in the order of recording. Each call starts from the beginning."""
        self._finished_size = 0
        for file in self.files:
            status = FileStatus()
            self._statuses[file] = status
            self._current_status = status
            self._current_file_size = file.stat().st_size
            try:
                yield from read_file_records(file, status, skip_damage=self._salvage)
            except NotABagError as error:
                raise UserError(f"{file} is a database, but not a bag") from error
            except DamagedFileError as error:
                status.is_damaged = True
                self._handle_damage(file, error)
            self._finished_size += self._current_file_size
            self._current_file_size = 0

    def _handle_damage(self, file: Path, error: DamagedFileError) -> None:
        """Raise UserError, unless the rest of the bag is to be salvaged."""
        has_other_files = len(self.files) > 1
        if isinstance(error, UnknownFormatError) and not has_other_files:
            raise UserError(f"{file} is damaged, or is not an MCAP or sqlite3 bag") from error
        if self._salvage:
            return
        if has_other_files or self._statuses[file].may_have_readable_messages:
            message = f"{file} is damaged; `marl bag repair` saves what is left of it"
        else:
            message = f"{file} is damaged, and none of its messages can be read"
        raise UserError(message) from error

    def make_decode_error(self, cause: DecodeError) -> UserError:
        """Return the error to raise when one of this bag's records cannot be decoded."""
        return UserError(f"{self.path} is damaged or incompatible: {cause}")
