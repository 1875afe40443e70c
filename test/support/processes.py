"""Start subprocesses and wait for conditions."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

POLL_INTERVAL_S = 0.02


def wait_until(condition, seconds=120):
    """Poll `condition`, and return its first true value. Fail after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {seconds} s waiting for {condition}"
        time.sleep(POLL_INTERVAL_S)
    return value


def is_process_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def start_process(command, **environment):
    """Start `command` in a new process group, as a terminal does. Kill the group on exit."""
    with subprocess.Popen(
        [str(argument) for argument in command],
        env=os.environ | environment,
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
