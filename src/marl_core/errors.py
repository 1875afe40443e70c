"""The errors that users see as one message, with no traceback."""

import sys
from collections.abc import Callable

EXIT_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT, as shells report it


class MarlError(Exception):
    """A run failed."""

    exit_status = EXIT_FAILURE


class UserError(MarlError):
    """Invalid input that the user can correct, such as a setting, an argument or a file."""

    exit_status = EXIT_USAGE_ERROR


def run_with_exit_status(main: Callable[[], int | None]) -> int:
    """Call a program's `main` function, and return the exit status of the process.

    An expected error is printed to standard error as one line. Any other exception is a
    programming error, and propagates with its traceback.
    """
    try:
        return main() or 0
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except (MarlError, OSError, MemoryError) as error:
        message = str(error) or "out of memory"  # a MemoryError usually has no message
        print(f"marl: {message}", file=sys.stderr)
        return error.exit_status if isinstance(error, MarlError) else EXIT_FAILURE
