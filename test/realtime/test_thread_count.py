"""The thread count follows the measured load of the machine."""

import os
import sys
import time

from marl_core.utils import threads
from support.processes import start_process


def measure_thread_count(controller):
    """Keep this core busy for two polling intervals, and return the controller's result."""
    deadline = time.monotonic() + 2 * threads.POLL_INTERVAL_S
    while time.monotonic() < deadline:
        pass
    return controller.get_thread_count()


def test_second_core_is_used_only_while_it_is_idle(monkeypatch):
    monkeypatch.setenv(threads.THREAD_LIMIT_VARIABLE, "1")
    assert measure_thread_count(threads.ThreadCountController()) == 1
    monkeypatch.delenv(threads.THREAD_LIMIT_VARIABLE)
    allowed_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed_cores)[:2])
    try:
        controller = threads.ThreadCountController()
        with start_process([sys.executable, "-c", "while True: pass"]):
            assert measure_thread_count(controller) == 1
        expected_count = min(len(allowed_cores), 2)
        assert any(measure_thread_count(controller) == expected_count for _ in range(20))
    finally:
        os.sched_setaffinity(0, allowed_cores)
