"""Ctrl-C during `marl eval` in Gazebo."""

import os
import signal

import pytest

from support.commands import MARL_COMMAND, wait_for_result
from support.files import count_episodes
from support.processes import start_process, wait_until


@pytest.mark.gazebo
def test_ctrl_c_keeps_the_finished_episodes():
    overrides = ["episodes=1e5", "task.episode_steps=20", "report=false"]
    command = [*MARL_COMMAND, "eval", "foraging", *overrides, "--out", "run", "--json"]
    with start_process(command) as process:
        wait_until(lambda: count_episodes("run"))
        os.killpg(process.pid, signal.SIGINT)
        assert wait_for_result(process, 130)["episodes"] == count_episodes("run")
