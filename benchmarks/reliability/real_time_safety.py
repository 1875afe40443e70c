"""Two measurements of a team on `world=emulated`, by a node that only subscribes.

reaction  the time from an observation to its action, while the robots learn
fence     the least distance to the edge of an arena without walls, in ten minutes of random actions

Both also report each node's memory. The results go into real_time_safety_SCENARIO.json.
"""

import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
from geometry_msgs.msg import PoseStamped
from marl_msgs.msg import Action, Observation

from benchmarks.common.arguments import add_overrides, add_work_directory, create_parser
from benchmarks.common.cli_runs import MARL_COMMAND
from benchmarks.common.results import BenchmarkResults, record_results
from benchmarks.common.ros_probe import RosProbe

ROBOT_NAMES = ("swift", "steady")
DEGRADED_LINK_OVERRIDES = ("emulator.delay=0.1", "emulator.noise=0.01", "emulator.loss=0.05")
SCENARIO_OVERRIDES = {
    "reaction": ("task.episode_steps=1500", "policy=untrained"),
    "fence": (
        "task.episode_steps=6000",
        "policy=random",
        "emulator.walls=false",
        *DEGRADED_LINK_OVERRIDES,
    ),
}
MEMORY_SAMPLE_STEP = 1400
MAX_CENTRE_OFFSET_M = 1 - 0.105  # along x or y, of a Burger that is entirely inside the arena
SMOOTHING_POSE_COUNT = 5  # their mean leaves 4.5 mm of the noise
NEAR_EDGE_DISTANCE_M = 0.05


def add_node_memory(results: BenchmarkResults, run_directory: Path) -> None:
    for node, pid in json.loads((run_directory / "processes.json").read_text()).items():
        results.add_value(f"{node}, memory", psutil.Process(pid).memory_info().rss / 1e6, "MB")


def add_reaction_times(
    results: BenchmarkResults,
    robot_name: str,
    observation_times: dict[tuple[int, int], float],
    action_times: dict[tuple[int, int], float],
) -> None:
    step_keys = observation_times.keys() & action_times.keys()
    latencies_ms = [1e3 * (action_times[key] - observation_times[key]) for key in step_keys]
    median_ms, percentile_99_ms = np.percentile(latencies_ms, [50, 99])
    results.add_value(f"{robot_name}, measured steps", len(step_keys), "steps")
    results.add_value(f"{robot_name}, median reaction time", median_ms, "ms")
    results.add_value(f"{robot_name}, 99th percentile", percentile_99_ms, "ms")


def add_edge_clearance(
    results: BenchmarkResults, robot_name: str, poses: list[PoseStamped]
) -> None:
    window = np.full(SMOOTHING_POSE_COUNT, 1 / SMOOTHING_POSE_COUNT)
    x = np.convolve([message.pose.position.x for message in poses], window, "valid")
    y = np.convolve([message.pose.position.y for message in poses], window, "valid")
    clearances_m = MAX_CENTRE_OFFSET_M - np.maximum(abs(x), abs(y))
    results.add_value(f"{robot_name}, least clearance", 1e3 * clearances_m.min(), "mm")
    near_fraction = np.mean(clearances_m < NEAR_EDGE_DISTANCE_M)
    results.add_value(f"{robot_name}, within 50 mm of the edge", near_fraction, "of the time")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("scenario", choices=SCENARIO_OVERRIDES)
    add_work_directory(parser, "the run")
    add_overrides(parser)
    arguments = parser.parse_args()
    run_directory = arguments.work_directory

    probe = RosProbe()
    observation_times = {}
    action_times = {}
    poses = {}
    for name in ROBOT_NAMES:
        observation_times[name] = probe.collect_publish_times(Observation, f"/{name}/observation")
        action_times[name] = probe.collect_publish_times(Action, f"/{name}/action")
        if arguments.scenario == "fence":
            poses[name] = probe.collect_messages(PoseStamped, f"/vrpn_mocap/{name}/pose")

    overrides = (
        "world=emulated",
        "episodes=1",
        *SCENARIO_OVERRIDES[arguments.scenario],
        *arguments.overrides,
    )
    command = [*MARL_COMMAND, "team", "foraging", *overrides, "--out", run_directory]
    with record_results(f"real_time_safety_{arguments.scenario}") as results:
        with subprocess.Popen(command) as launcher:

            def has_exited() -> bool:
                return launcher.poll() is not None

            probe.spin_until(
                lambda: has_exited() or len(action_times["swift"]) > MEMORY_SAMPLE_STEP, math.inf
            )
            if not has_exited():
                add_node_memory(results, run_directory)
            probe.spin_until(has_exited, math.inf)
        if launcher.returncode:
            sys.exit(f"the team failed; see {run_directory}")
        for name in ROBOT_NAMES:
            if arguments.scenario == "reaction":
                add_reaction_times(results, name, observation_times[name], action_times[name])
            else:
                add_edge_clearance(results, name, poses[name])


if __name__ == "__main__":
    main()
