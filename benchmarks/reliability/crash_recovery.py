"""How much data a `kill -9` of a whole team loses, measured by a node that only subscribes.

The team learns in Gazebo, and saves as often as it may, so that many kills interrupt a save. Every
checkpoint and resume state must load afterwards, and the bag must have no gap.
"""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from marl_msgs.msg import State

from benchmarks.common.arguments import add_overrides, add_work_directory, create_parser
from benchmarks.common.cli_runs import MARL_COMMAND
from benchmarks.common.results import record_results
from benchmarks.common.ros_probe import RosProbe
from marl_core.bags.step_reader import StepReader
from marl_core.loading.loader import load_experiment
from marl_core.storage.checkpoint import get_checkpoint_path, load_checkpoint
from marl_core.storage.resume_state import get_state_path, read_state
from marl_nodes.ros import qos_profiles

ROBOT_NAMES = ("swift", "steady")
EPISODE_STEPS = 100
STATES_PER_EPISODE = EPISODE_STEPS + 1
RECORDS_PER_STEP = 1 + 2 * len(ROBOT_NAMES)  # the state, and each robot's observation and action
TEAM_OVERRIDES = (
    "episodes=1e5",
    f"task.episode_steps={EPISODE_STEPS}",
    "checkpoint_every=0.1",
    "split_mb=0.2",
)
REFERENCE_STEP_KEY = (0, 2)  # the episode and the step from which the delay of the kill counts
MAX_KILL_DELAY_S = 4


def count_complete_steps(run_directory: Path) -> int:
    """Return the number of complete steps in the bag, which must be consecutive."""
    reader = StepReader(run_directory, experiment=load_experiment(str(run_directory)))
    step_keys = [
        (step.episode, step.step)
        for step in reader.read_steps()
        if len(step.records) == RECORDS_PER_STEP
    ]
    if step_keys != [divmod(index, STATES_PER_EPISODE) for index in range(len(step_keys))]:
        sys.exit(f"the bag in {run_directory} has a gap")
    return len(step_keys)


def run_trial(run_directory: Path, kill_delay_s: float, overrides: list[str]) -> float:
    """Return the seconds from the first step that the bag lacks to the kill."""
    command = [
        *MARL_COMMAND,
        "team",
        "foraging",
        *TEAM_OVERRIDES,
        *overrides,
        "--out",
        run_directory,
    ]
    with closing(RosProbe()) as probe:
        publish_times = probe.collect_publish_times(
            State, "/marl/state", qos_profiles.DURABLE_BACKLOG
        )
        with subprocess.Popen(
            command, stderr=subprocess.DEVNULL, start_new_session=True
        ) as launcher:

            def is_kill_due() -> bool:
                if launcher.poll() is not None:
                    sys.exit(f"the team in {run_directory} exited before the kill")
                reference_time = publish_times.get(REFERENCE_STEP_KEY)
                return reference_time is not None and time.time() >= reference_time + kill_delay_s

            try:
                probe.spin_until(is_kill_due)
            finally:
                if launcher.poll() is None:
                    os.killpg(launcher.pid, signal.SIGKILL)
            kill_time = time.time()
    for robot_name in ROBOT_NAMES:
        load_checkpoint(get_checkpoint_path(run_directory, robot_name))
        read_state(get_state_path(run_directory, robot_name))
    first_missing_key = divmod(count_complete_steps(run_directory), STATES_PER_EPISODE)
    return kill_time - publish_times.get(first_missing_key, kill_time)


def main() -> None:
    parser = create_parser(__doc__)
    add_work_directory(parser)
    parser.add_argument("trial_count", type=int)
    add_overrides(parser)
    arguments = parser.parse_args()
    rng = random.Random(0)
    with record_results("crash_recovery") as results:
        missing_durations_s = []
        for trial_index in range(arguments.trial_count):
            run_directory = arguments.work_directory / str(trial_index)
            missing_s = run_trial(
                run_directory, rng.uniform(0, MAX_KILL_DELAY_S), arguments.overrides
            )
            print(f"trial {trial_index}: {missing_s:.2f} s missing", flush=True)
            missing_durations_s.append(missing_s)
        results.add_samples("missing from the bag", missing_durations_s, "s")


if __name__ == "__main__":
    main()
