"""Sweeps in local worker processes."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from support.commands import MARL_COMMAND
from support.processes import is_process_alive, start_process, wait_until

FAULTY_LEARNER_PLUGIN = """
import os, signal, sys
from pathlib import Path
from marl.extend import register
from marl_core.learners.deep.value_based.dqn import Dqn

class FaultyDqn(Dqn):
    def __init__(self, settings, spec):
        super().__init__(settings, spec)
        self.trained_seeds = spec.seeds

    def learn(self, timestep):
        assert "ray" not in sys.modules
        assert 1 not in self.trained_seeds, "injected failure"
        if self.trained_seeds == (2,) and not Path("killed").exists():
            Path("killed").touch()
            print("this line must not corrupt the JSON", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return super().learn(timestep)

register("faulty_dqn", FaultyDqn)
"""


def monitor_process_tree(process):
    """Poll until `process` exits. Return the ids of its tree, and their network connections."""
    process_ids = set()
    connections = []
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            for member in (parent, *parent.children(recursive=True)):
                process_ids.add(member.pid)
                connections += member.net_connections("inet")
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
    return process_ids, connections


def test_local_sweep_opens_no_socket_and_survives_a_failed_trial_and_a_lost_worker():
    Path("faulty.py").write_text(FAULTY_LEARNER_PLUGIN)
    overrides = ["plugins=faulty", "learner.algorithm=faulty_dqn", "train.steps=500"]
    overrides += ["train.eval_episodes=4", "task.episode_steps=200"]
    options = ["--seeds=3", "--stack=3", "--workers=1", "--out=run", "--json"]
    with start_process([*MARL_COMMAND, "sweep", "foraging", *overrides, *options]) as process:
        process_ids, connections = monitor_process_tree(process)
        stdout, stderr = process.communicate()
        wait_until(lambda: not any(map(is_process_alive, process_ids)))
    assert len(process_ids) > 2
    assert connections == []
    assert process.returncode == 1
    assert (
        "1 of 3 trials failed. The first: base settings, seed 1: AssertionError: injected failure"
    ) in stderr
    assert Path("killed").exists()
    assert stderr.count("imported the plugin") == 1
    assert json.loads(stdout)["variants"][0]["seeds"] == [0, 2]


def test_missing_ray_gives_the_install_command():
    script = """
import sys
from marl.__main__ import main
from marl_core.utils import dependencies
dependencies.OPTIONAL["ray"] = (99, 0)
sys.prefix = "/not-the-managed-runtime"
main()
"""
    command = [sys.executable, "-c", script, "sweep", "foraging", "--address=auto"]
    environment = os.environ | {"MARL_GAZEBO": ""}
    completed = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (completed.returncode, os.listdir()) == (2, [])
    assert "-m pip install 'ray>=99.0'" in completed.stderr
