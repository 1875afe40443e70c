"""A pipe on which nodes send their final error message to the launcher, apart from their logs.

When one node fails, the others usually fail with the same message. The launcher prints only the
first. A node without such a launcher prints its error itself.
"""

import os
import threading
from collections.abc import Callable

from marl_core.errors import MarlError

DESCRIPTOR_VARIABLE = "_MARL_ERROR_DESCRIPTOR"  # the pipe's write end, which nodes inherit
_TERMINATOR = b"\0"  # a message may have several lines


class ErrorPipe:
    """The launcher's end of the pipe.

    Attributes:
        write_descriptor: The descriptor to pass to the nodes.
    """

    def __init__(self) -> None:
        read_descriptor, self.write_descriptor = os.pipe()
        self._received = b""
        self._thread = threading.Thread(target=self._read_pipe, args=(read_descriptor,))
        self._thread.start()

    def _read_pipe(self, descriptor: int) -> None:
        with open(descriptor, "rb") as pipe:
            self._received = pipe.read()

    def close_write_end(self) -> None:
        """Close the launcher's copy of `write_descriptor`. Call after starting the nodes."""
        os.close(self.write_descriptor)

    def read_first_message(self) -> str | None:
        """Wait until all nodes have closed the pipe, and return the first message if any."""
        self._thread.join()
        message, _, _ = self._received.partition(_TERMINATOR)
        return message.decode(errors="replace") or None


def get_inherited_descriptor() -> int | None:
    """Return the write end of the launcher's pipe, if this process has one."""
    text = os.environ.get(DESCRIPTOR_VARIABLE)
    return int(text) if text else None


def forward_errors(job: Callable[[], int | None]) -> int | None:
    """Run `job`. If it raises an error for users, send that to the launcher and return its status.

    Without a launcher, the error propagates.
    """
    try:
        return job()
    except (MarlError, OSError, MemoryError) as error:
        if not _send_message(str(error) or "out of memory"):
            raise
        return error.exit_status if isinstance(error, MarlError) else MarlError.exit_status


def _send_message(message: str) -> bool:
    """Return whether the message was sent."""
    descriptor = get_inherited_descriptor()
    if descriptor is None:
        return False
    try:
        os.write(descriptor, message.encode(errors="replace") + _TERMINATOR)
    except OSError:  # the launcher has exited
        return False
    return True
