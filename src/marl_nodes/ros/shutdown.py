"""Exit a process that has used ROS with the right exit status, even if DDS hangs.

The teardown of Fast DDS 2.14 sometimes loops forever if another participant leaves at the same
time, as the nodes of one run do. It holds the GIL meanwhile, so the timeout is a POSIX timer that
calls the C function `_exit`.
"""

import ctypes
import signal
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NoReturn

from marl_core.errors import run_with_exit_status
from marl_core.utils.signals import STOP_SIGNALS

TEARDOWN_TIMEOUT_S = 3
SIGEV_THREAD = 2  # from <signal.h>: notify by calling a function in a new thread

# Cleanup that `run_and_exit` performs after its job has ended and any error has been reported.
teardown_stack = ExitStack()


class _SignalEvent(ctypes.Structure):
    """C's `struct sigevent`."""

    _fields_ = (
        ("sigev_value", ctypes.c_long),
        ("sigev_signo", ctypes.c_int),
        ("sigev_notify", ctypes.c_int),
        ("sigev_notify_function", ctypes.c_void_p),
        ("padding", ctypes.c_byte * 64),
    )


def _schedule_forced_exit(exit_status: int) -> None:
    """Call `_exit(exit_status)` after TEARDOWN_TIMEOUT_S."""
    libc = ctypes.CDLL(None)
    event = _SignalEvent(
        sigev_value=exit_status,
        sigev_notify=SIGEV_THREAD,
        sigev_notify_function=ctypes.cast(libc._exit, ctypes.c_void_p),
    )
    timer_id = ctypes.c_void_p()
    if libc.timer_create(time.CLOCK_MONOTONIC, ctypes.byref(event), ctypes.byref(timer_id)) == 0:
        # C's `struct itimerspec`: the interval and the delay, each as seconds and nanoseconds.
        timer_spec = (ctypes.c_long * 4)(0, 0, TEARDOWN_TIMEOUT_S, 0)
        libc.timer_settime(timer_id, 0, timer_spec, None)


def run_and_exit(job: Callable[[], int | None]) -> NoReturn:
    """Run `job`, report its error if any, unwind `teardown_stack`, and exit the process."""
    try:
        exit_status = run_with_exit_status(job)
    except Exception as error:  # a bug: print its traceback before the teardown can hang
        exit_status = 1
        sys.excepthook(type(error), error, error.__traceback__)
    for signal_number in STOP_SIGNALS:  # an interrupted teardown would leak DDS's shared memory
        signal.signal(signal_number, signal.SIG_IGN)
    _schedule_forced_exit(exit_status)
    with suppress(OSError):  # the terminal may be closed
        sys.stdout.flush()
    teardown_stack.close()
    sys.exit(exit_status)
