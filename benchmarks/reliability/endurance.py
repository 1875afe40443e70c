"""Whether long runs leak memory or lose steps, and whether the nodes can start in any order.

resets  COUNT one-step episodes in Gazebo (default: 10,000)
steps   COUNT steps on the twin (default: 1,000,000)
orders  COUNT teams whose nodes start in a random order (default: 50)

The results go into endurance_SCENARIO.json.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import product, zip_longest
from pathlib import Path

import psutil

from benchmarks.common.arguments import add_work_directory, create_parser
from benchmarks.common.cli_runs import MARL_COMMAND, run_marl
from benchmarks.common.results import BenchmarkResults, record_results
from marl_core.bags.step_reader import StepReader
from marl_core.metrics.episode_csv import EPISODES_FILE
from marl_nodes.ros.discovery import reserve_free_domain

DEFAULT_COUNTS = {"resets": 10_000, "steps": 1_000_000, "orders": 50}
LONG_EPISODE_STEP_COUNT = 1000
MEMORY_POLL_INTERVAL_S = 1
RECORDS_PER_STEP = 5  # the state, and each robot's observation and action
# The executable and the namespace of each node.
NODES = [
    ("world", "/"),
    ("referee", "/"),
    ("recorder", "/"),
    ("learner", "/swift"),
    ("learner", "/steady"),
]
SHORT_RUN = ("world=twin", "learn=false", "episodes=2", "task.episode_steps=50")
CONCURRENT_TEAM_COUNT = 3
DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def monitor_memory(
    launcher: subprocess.Popen[bytes], run_directory: Path, episode_count: int
) -> dict[str, dict[int, float]]:
    """Wait for the team, and return each node's resident MB after each quarter of the run."""
    memory_mb: dict[str, dict[int, float]] = defaultdict(dict)
    while launcher.poll() is None:
        time.sleep(MEMORY_POLL_INTERVAL_S)
        try:
            finished_count = (run_directory / EPISODES_FILE).read_bytes().count(b"\n") - 1
            if finished_count < episode_count:
                quarter = 4 * finished_count // episode_count
                for node, pid in json.loads((run_directory / "processes.json").read_text()).items():
                    memory_mb[node][quarter] = psutil.Process(pid).memory_info().rss / 1e6
        except (OSError, psutil.Error):  # the team is starting or exiting
            continue
    return memory_mb


def count_incorrect_steps(run_directory: Path, episode_count: int, episode_steps: int) -> int:
    """Return the number of steps in the bag that are missing, incomplete or out of order."""
    expected_steps = (
        (episode, step, RECORDS_PER_STEP)
        for episode, step in product(range(episode_count), range(episode_steps + 1))
    )
    recorded_steps = (
        (step.episode, step.step, len(step.records))
        for step in StepReader(run_directory).read_steps()
    )
    return sum(
        expected != recorded for expected, recorded in zip_longest(expected_steps, recorded_steps)
    )


def measure_long_run(
    results: BenchmarkResults,
    run_directory: Path,
    episode_count: int,
    episode_steps: int,
    *overrides: str,
) -> None:
    """Run a team that learns and records."""
    length_overrides = (f"episodes={episode_count}", f"task.episode_steps={episode_steps}")
    command = [
        *MARL_COMMAND,
        "team",
        "foraging",
        *length_overrides,
        *overrides,
        "--out",
        run_directory,
    ]
    with subprocess.Popen(command, **DISCARD_OUTPUT) as launcher:
        memory_mb = monitor_memory(launcher, run_directory, episode_count)
    if launcher.returncode:
        sys.exit(f"the team failed; see {run_directory}")
    for node, memory_by_quarter in memory_mb.items():
        results.add_samples(f"{node}, memory after each quarter", memory_by_quarter.values(), "MB")
    summary = json.loads((run_directory / "summary.json").read_text())
    results.add_value("episodes", summary["episodes"], "episodes")
    results.add_value("steps", summary["steps"], "steps")
    results.add_value("rate", summary["steps_per_s"], "steps per second")
    incorrect_count = count_incorrect_steps(run_directory, episode_count, episode_steps)
    results.add_value("missing or out of order in the bag", incorrect_count, "steps")


def run_nodes_in_order(
    run_directory: Path, nodes: list[tuple[str, str]], domain: int
) -> str | None:
    """Start each node once the previous one has a socket. Return the trajectory hash, or None."""
    parameter_arguments = []
    for override in ("experiment=foraging", f"out={run_directory}", *SHORT_RUN):
        parameter_arguments += ["-p", override.replace("=", ":=")]
    environment = os.environ | {"ROS_DOMAIN_ID": str(domain)}
    processes = []
    with ExitStack() as stack:
        for executable, namespace in nodes:
            ros_arguments = ["--ros-args", "-r", f"__ns:={namespace}", *parameter_arguments]
            command = [sys.executable, "-P", "-m", "marl_nodes", executable, *ros_arguments]
            process = stack.enter_context(psutil.Popen(command, env=environment, **DISCARD_OUTPUT))
            processes.append(process)
            while process.poll() is None and not process.net_connections("udp"):
                time.sleep(0.1)
    if any(process.returncode for process in processes):
        return None
    return json.loads((run_directory / "summary.json").read_text())["trajectory_sha256"]


def measure_start_orders(results: BenchmarkResults, directory: Path, team_count: int) -> None:
    evaluation = run_marl(directory / "offline", "eval", "foraging", *SHORT_RUN)
    run_directories = [directory / str(seed) for seed in range(team_count)]
    node_orders = [random.Random(seed).sample(NODES, len(NODES)) for seed in range(team_count)]
    domains = [reserve_free_domain() for _ in range(team_count)]
    with ThreadPoolExecutor(CONCURRENT_TEAM_COUNT) as executor:
        hashes = list(executor.map(run_nodes_in_order, run_directories, node_orders, domains))
    matching_count = hashes.count(evaluation["trajectory_sha256"])
    results.add_value("same trajectory as marl eval", matching_count, f"of {team_count} teams")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("scenario", choices=DEFAULT_COUNTS)
    add_work_directory(parser)
    parser.add_argument("count", type=int, nargs="?")
    arguments = parser.parse_args()
    count = arguments.count or DEFAULT_COUNTS[arguments.scenario]
    directory = arguments.work_directory / arguments.scenario
    with record_results(f"endurance_{arguments.scenario}") as results:
        if arguments.scenario == "resets":
            # A small replay buffer is full early, so that any later growth is a leak.
            measure_long_run(
                results, directory, count, 1, "world=gazebo", "learner.buffer_size=2000"
            )
        elif arguments.scenario == "steps":
            episode_count = count // LONG_EPISODE_STEP_COUNT
            overrides = ("world=twin", "learner.update_every=32")
            measure_long_run(results, directory, episode_count, LONG_EPISODE_STEP_COUNT, *overrides)
        else:
            measure_start_orders(results, directory, count)


if __name__ == "__main__":
    main()
