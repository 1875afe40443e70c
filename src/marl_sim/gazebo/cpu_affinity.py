"""Pins Gazebo's threads to the calling thread's core during a step.

The threads hand control to each other twice in each physics tick. Waking another core for each
hand-over costs about a third of the step's time.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

_CALLING_THREAD = 0  # as the thread ID in the affinity system calls
_get_current_core = ctypes.CDLL(None).sched_getcpu


def _list_thread_ids() -> set[int]:
    return {int(name) for name in os.listdir("/proc/self/task")}


class ThreadPinner:
    """Keeps a set of threads on whichever core the calling thread is running on."""

    def __init__(self) -> None:
        self._thread_ids: set[int] = set()
        self._pinned_core: int | None = None

    @contextmanager
    def capture_threads(self) -> Iterator[None]:
        """Add every thread that starts within the context to the set."""
        previous_ids = _list_thread_ids()
        yield
        self._thread_ids |= _list_thread_ids() - previous_ids

    @contextmanager
    def pin_to_core(self) -> Iterator[None]:
        """Pin the captured threads and the calling thread to the current core.

        On exit the calling thread is unpinned, so the scheduler can separate two worlds.
        """
        allowed_cores = os.sched_getaffinity(_CALLING_THREAD)
        core = _get_current_core()
        if core != self._pinned_core:
            self._move_threads(core)
        os.sched_setaffinity(_CALLING_THREAD, {core})
        try:
            yield
        finally:
            os.sched_setaffinity(_CALLING_THREAD, allowed_cores)

    def _move_threads(self, core: int) -> None:
        for thread_id in list(self._thread_ids):
            try:
                os.sched_setaffinity(thread_id, {core})
            except ProcessLookupError:  # the thread has exited
                self._thread_ids.remove(thread_id)
        self._pinned_core = core
