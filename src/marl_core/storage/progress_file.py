"""The completed fraction of a `marl team` run of ROS nodes.

The world node, which steps the run, writes it. The launcher, which started the nodes, reads it. It
only feeds a progress bar, so a failure to write or read it is ignored.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path

PROGRESS_FILE = ".progress"
_LAYOUT = struct.Struct("<d")  # one float64
_FILE_MODE = 0o666  # read and write permissions, before the umask is applied


def write_progress(run_directory: Path, fraction: float) -> None:
    """Store the completed `fraction` of the run, in [0, 1].

    The file is overwritten in place, since truncating or renaming could block the world node.
    """
    with suppress(OSError):
        descriptor = os.open(run_directory / PROGRESS_FILE, os.O_WRONLY | os.O_CREAT, _FILE_MODE)
        try:
            os.write(descriptor, _LAYOUT.pack(fraction))
        finally:
            os.close(descriptor)


def read_progress(run_directory: Path) -> float:
    """Return the fraction, or 0 until the world node has written it."""
    try:
        return float(_LAYOUT.unpack((run_directory / PROGRESS_FILE).read_bytes())[0])
    except (OSError, struct.error):
        return 0.0


def remove_progress(run_directory: Path) -> None:
    """Delete the progress file of `run_directory`, and ignore any `OSError`."""
    with suppress(OSError):
        (run_directory / PROGRESS_FILE).unlink()
