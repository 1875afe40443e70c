"""Settings of Python's garbage collector for processes that import large libraries.

Importing numba and torch creates about a million objects that live until exit. At its default
threshold, the collector traverses them repeatedly during the imports, and again at exit.
"""

import atexit
import gc

ALLOCATION_THRESHOLD = 50_000  # net container allocations between two collections
DEFAULT_ALLOCATION_THRESHOLD = gc.get_threshold()[0]


def reduce_collections() -> None:
    """Raise the collector's threshold, and skip the collection of existing objects at exit.

    Call this at the start of a program, and not from a library function.
    """
    gc.set_threshold(ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)
