"""Run `marl` commands in subprocesses. `support.in_process` is quicker where it applies."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support.processes import start_process, wait_until

MARL_COMMAND = [sys.executable, "-P", "-m", "marl"]
NODE_COMMAND = [sys.executable, "-P", "-m", "marl_nodes"]
SHORT_RUN = ("episodes=2", "task.episode_steps=150")
UNBOUNDED_RUN = ("episodes=100000", "task.episode_steps=50")
RESULT_KEYS = {
    "run",
    "world",
    "episodes",
    "steps",
    "wall_s",
    "steps_per_s",
    "returns",
    "total",
    "entropy",
    "stalled_share",
    "wins",
    "trajectory_sha256",
}


def run_marl(*arguments, **environment):
    """Run a command to its end, and return the `CompletedProcess`."""
    command = [*MARL_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def run_marl_json(*arguments, **environment):
    """Run a command that must succeed, and return its `--json` result."""
    completed = run_marl(*arguments, "--json", **environment)
    assert completed.returncode == 0, completed.stderr
    return json.loads(completed.stdout)


@contextmanager
def start_team(out, *arguments, name="foraging", **environment):
    """Start `marl team --out out`, and yield its process and its nodes' process ids by name."""
    command = [*MARL_COMMAND, "team", name, *arguments, "--out", out, "--json"]
    with start_process(command, **environment) as process:
        pids_path = Path(out) / "processes.json"
        wait_until(lambda: pids_path.exists() or process.poll() is not None)
        assert pids_path.exists(), process.stderr.read()
        yield process, json.loads(pids_path.read_text())


def wait_for_result(process, status=0):
    """Wait for the exit status `status`. Return the JSON result, or else the error output."""
    stdout, stderr = process.communicate(timeout=200)
    assert process.returncode == status, stderr
    assert "Traceback" not in stderr, stderr
    return json.loads(stdout) if stdout else stderr
