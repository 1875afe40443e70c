"""`marl reproduce` with a bad name, and when it is stopped."""

import os
import signal

import psutil
import pytest

from support.commands import MARL_COMMAND, wait_for_result
from support.in_process import run_command
from support.processes import is_process_alive, start_process, wait_until


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_a_study(signal_number):
    with start_process([*MARL_COMMAND, "reproduce", "wolf", "--out", "study"]) as process:
        assert "Training" in process.stderr.readline()
        workers = psutil.Process(process.pid).children()
        assert workers
        if signal_number == signal.SIGINT:
            os.killpg(process.pid, signal_number)  # as a terminal sends Ctrl-C
        else:
            os.kill(process.pid, signal_number)
        wait_until(lambda: not any(is_process_alive(worker.pid) for worker in workers), 60)
        if signal_number == signal.SIGINT:
            wait_for_result(process, 130)
            assert not os.listdir("study")


def test_unknown_study_gets_a_suggestion():
    completed = run_command("reproduce", "nashq")
    assert completed.returncode == 2
    assert "did you mean 'nash-q'" in completed.stderr
    assert not os.listdir()
