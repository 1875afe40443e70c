"""The state that the readers of MCAP and sqlite3 files report while they read."""

from dataclasses import dataclass


class DamagedFileError(Exception):
    """Part of a bag file cannot be read, and the cause is not just a missing end."""


@dataclass
class FileStatus:
    """What is known about one file of a bag so far.

    Attributes:
        progress_fraction: How much of it has been read, from 0 to 1.
        is_truncated: Its writer did not close it, so an incomplete last chunk is expected.
        is_damaged: Some of its messages are lost for another reason.
        may_have_readable_messages: `marl bag repair` might recover something from it.
    """

    progress_fraction: float = 0.0
    is_truncated: bool = False
    is_damaged: bool = False
    may_have_readable_messages: bool = True
