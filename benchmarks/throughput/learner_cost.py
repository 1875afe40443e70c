"""Each algorithm in its shipped experiment: its memory, its time to act, and its parity as nodes.

Each trains in a separate process, whose peak memory is reported. One robot's CPU time from
observation to command is then measured over its decision steps, while it continues to learn.
Finally the team runs in Gazebo as ROS nodes, whose trajectory must equal that of a single process.
"""

import json
import multiprocessing
import resource
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common.arguments import add_work_directory, create_parser
from benchmarks.common.cli_runs import MARL_COMMAND
from benchmarks.common.results import record_results
from marl.reproduce.studies.league import LEARNERS
from marl.training.evaluation import evaluate_experiment
from marl.training.experiment_runner import create_runner
from marl.training.training_run import train_experiment
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.loading.loader import load_experiment
from marl_core.storage.run_directory import create_run_directory

TIMED_STEP_COUNT = 3000
PARITY_OVERRIDES = ("learn=false", "record=false", "episodes=1", "task.episode_steps=300")


class LearnerCost(NamedTuple):
    peak_memory_mb: float
    action_times_ms: np.ndarray
    do_nodes_agree: bool


def measure_action_times(run_directory: Path) -> np.ndarray:
    """Return the first robot's CPU time in ms for each decision step but the first."""
    experiment = load_experiment(str(run_directory), ["world=twin"])
    first_policy, *other_policies = resolve_policies(experiment, "team")
    # A different source keeps the others out of the first robot's group, as in a learner node.
    frozen_policies = [
        replace(policy, is_learning=False, source="other") for policy in other_policies
    ]
    spec = RolloutSpec((0,), 1, TIMED_STEP_COUNT)
    durations_s = []
    with closing(create_runner(experiment, [first_policy, *frozen_policies], spec)) as runner:
        agent, _ = runner.agents_by_robot[0]
        untimed_act = agent.act

        def timed_act(timestep: Any, columns: np.ndarray) -> Any:
            start_time = time.thread_time()
            actions = untimed_act(timestep, columns)
            if timestep.step.item() % experiment.learner.action_repeat == 0:
                durations_s.append(time.thread_time() - start_time)
            return actions

        agent.act = timed_act
        for _ in range(TIMED_STEP_COUNT):
            runner.step()
    return 1e3 * np.array(durations_s[1:])


def check_node_parity(run_directory: Path) -> bool:
    """Return whether a team of nodes and a single process produce the same trajectory."""
    command = [
        *MARL_COMMAND,
        "team",
        run_directory,
        *PARITY_OVERRIDES,
        "--json",
        "--out",
        run_directory / "team",
    ]
    team_summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    evaluation = evaluate_experiment(load_experiment(str(run_directory), PARITY_OVERRIDES))
    return team_summary["trajectory_sha256"] == evaluation["trajectory_sha256"]


def measure_learner(algorithm: str, run_directory: Path) -> LearnerCost:
    """Call this in a new process, since it reports the process's peak memory."""
    experiment = load_experiment(algorithm, ["train.eval_episodes=2"])
    train_experiment(experiment, create_run_directory(experiment, "train", run_directory))
    action_times_ms = measure_action_times(run_directory)
    peak_memory_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return LearnerCost(peak_memory_mb, action_times_ms, check_node_parity(run_directory))


def main() -> None:
    parser = create_parser(__doc__)
    add_work_directory(parser)
    parser.add_argument("algorithms", nargs="*", default=LEARNERS, help="default: all")
    arguments = parser.parse_args()
    with record_results("learner_cost") as results:
        for algorithm in arguments.algorithms:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
                run_directory = arguments.work_directory / algorithm
                cost = executor.submit(measure_learner, algorithm, run_directory).result()
            median_ms, percentile_99_ms = np.percentile(cost.action_times_ms, [50, 99])
            results.add_value(f"{algorithm}, peak memory", cost.peak_memory_mb, "MB")
            results.add_value(f"{algorithm}, median time to act", median_ms, "ms")
            results.add_value(f"{algorithm}, 99th percentile", percentile_99_ms, "ms")
            results.add_note(f"{algorithm}, nodes agree", cost.do_nodes_agree)


if __name__ == "__main__":
    main()
