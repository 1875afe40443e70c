"""Checks that resumed runs share, on the twin, in Gazebo and in real time."""

import os
import signal
from pathlib import Path

import numpy as np

from marl_core.errors import EXIT_INTERRUPTED
from marl_core.storage import checkpoint, resume_state
from support.commands import MARL_COMMAND, run_marl, start_team, wait_for_result
from support.files import REPOSITORY_ROOT, count_episodes, read_directory_contents
from support.processes import start_process, wait_until

# The counters of a DQN robot's state: its steps, its replay buffer's and its optimizer's.
DQN_COUNTER_KEYS = (
    "adapter.agent.learner.schedule.period_count",
    "adapter.agent.learner.buffer.period_count",
    "adapter.agent.learner.optimizer.step_counts.0",
)
# It is appended to examples/linear_q.py. The weights overflow, as with too high a learning rate.
DIVERGING_LEARNER = """

class DivergingQ(LinearQ):
    step_count = 0

    def learn(self, timestep):
        metrics = super().learn(timestep)
        self.step_count += 1
        if self.step_count > 300:
            self.policy.weights[:] = np.inf
        return metrics


register("diverging_q", DivergingQ)
"""


def read_run_results(run_directory):
    """Return the bytes of the checkpoints and of the episode log, by relative path."""
    results = {
        path: content
        for path, content in read_directory_contents(run_directory).items()
        if "checkpoints" in path.parts or path.name == "episodes.csv"
    }
    assert len(results) > 1
    return results


def interrupt_process(process):
    """Send Ctrl-C to a command that was started with `--json`, and return its result."""
    os.killpg(process.pid, signal.SIGINT)
    return wait_for_result(process, EXIT_INTERRUPTED)


def check_team_resumes_learning(world, episode_steps):
    """Interrupt a one-robot team twice, and check that the second part continues the first."""

    def read_counters():
        arrays = resume_state.read_state(resume_state.get_state_path(Path("run"), "swift"))
        return np.array([arrays[key].item() for key in DQN_COUNTER_KEYS])

    overrides = (
        f"world={world}",
        f"task.episode_steps={episode_steps}",
        "learner.warmup=10",
        "robots=[{name: swift}]",
        "policy=untrained",
        "report=false",
    )
    with start_team("run", *overrides) as (process, _):
        wait_until(lambda: count_episodes("run") >= 2)
        first_result = interrupt_process(process)
    first_counters = read_counters()
    first_rows = Path("run/episodes.csv").read_text()
    with start_process([*MARL_COMMAND, "resume", "run", "--json"]) as process:
        wait_until(lambda: count_episodes("run") > first_result["episodes"])
        second_result = interrupt_process(process)
    assert [Path(bag).name for bag in second_result["bags"]] == ["bag", "bag_2"]
    assert Path("run/episodes.csv").read_text().startswith(first_rows)
    assert (first_counters > 0).all()
    assert (read_counters() > first_counters).all()


def check_divergence_keeps_finite_files(command, expected_state_file_count):
    """Run a learner that diverges, and check that the run stops without saving its parameters."""
    example = (REPOSITORY_ROOT / "examples/linear_q.py").read_text()
    Path("diverging.py").write_text(example + DIVERGING_LEARNER)
    overrides = (
        "world=twin",
        "policy=untrained",
        "plugins=diverging.py",
        "learner.algorithm=diverging_q",
        "checkpoint_every=0.1",
    )
    directory = Path("mon équipe")
    completed = run_marl(command, "foraging", *overrides, "--out", directory)
    assert completed.returncode == 1, completed.stderr
    assert "learning diverged" in completed.stderr.splitlines()[-1]
    assert "Traceback" not in completed.stderr
    state_paths = list(directory.glob("state/*"))
    assert len(state_paths) == expected_state_file_count
    for path in state_paths:
        arrays = resume_state.read_state(path)
        weights = [array for key, array in arrays.items() if key.endswith("weights")]
        assert weights
        assert all(np.isfinite(array).all() for array in weights)
    for robot_name in ("swift", "steady"):
        _, parameters = checkpoint.FORMAT.load(
            checkpoint.get_checkpoint_path(directory, robot_name)
        )
        assert np.isfinite(parameters["weights"]).all()
