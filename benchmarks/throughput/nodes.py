"""Steps per second through the ROS nodes, of bare Gazebo, and of nodes that only echo messages.

The configurations run alternately, so that a change of load affects all of them.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial

from benchmarks.common.arguments import create_parser
from benchmarks.common.cli_runs import MARL_COMMAND
from benchmarks.common.paths import PEER_SCRIPT_DIRECTORY
from benchmarks.common.results import record_results
from marl_core.loading.loader import load_experiment
from marl_core.tasks.registry import get_task_spec
from marl_nodes.ros import discovery

EPISODE_COUNT = 2
STEP_COUNT = 2000  # of the peers, which equals `EPISODE_COUNT` episodes of foraging
# The label of each configuration, and that of the one that it is compared with.
BASELINES = {
    "Gazebo, frozen, no bag": "bare gz sim",
    "Gazebo, frozen, recording": "Gazebo, frozen, no bag",
    "Gazebo, learning and recording": "bare gz sim",
    "twin, frozen, no bag": "echo nodes",
}


def measure_team_rate(robot_count: int, *overrides: str) -> float:
    arguments = [
        "team",
        "foraging",
        f"robots={robot_count}",
        f"episodes={EPISODE_COUNT}",
        *overrides,
    ]
    with tempfile.TemporaryDirectory() as run_directory:
        command = [*MARL_COMMAND, *arguments, "--out", run_directory, "--json"]
        output = subprocess.check_output(command, stderr=subprocess.DEVNULL)
    return json.loads(output)["steps_per_s"]


def measure_bare_gazebo_rate(robot_count: int) -> float:
    script = PEER_SCRIPT_DIRECTORY / "bare_gazebo.py"
    return float(
        subprocess.check_output([sys.executable, script, str(robot_count), str(STEP_COUNT)])
    )


def measure_echo_rate(robot_count: int) -> float:
    experiment = load_experiment("foraging", [f"robots={robot_count}"])
    feature_count = get_task_spec(experiment).observation.size
    discovery.configure_discovery()
    environment = os.environ | {"ROS_DOMAIN_ID": str(discovery.reserve_free_domain())}
    with ExitStack() as stack:
        processes = {}
        for role in (*range(robot_count), "referee", "world"):
            arguments = map(str, (role, robot_count, feature_count, STEP_COUNT))
            command = [sys.executable, PEER_SCRIPT_DIRECTORY / "echo_node.py", *arguments]
            process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)
            processes[role] = stack.enter_context(process)
            stack.callback(process.kill)
        return float(processes["world"].stdout.readline())


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("robot_count", type=int, nargs="?", default=4)
    parser.add_argument("repeat_count", type=int, nargs="?", default=3)
    arguments = parser.parse_args()
    measure_team = partial(measure_team_rate, arguments.robot_count)
    configurations = {
        "bare gz sim": partial(measure_bare_gazebo_rate, arguments.robot_count),
        "Gazebo, frozen, no bag": partial(
            measure_team, "world=gazebo", "learn=false", "record=false"
        ),
        "Gazebo, frozen, recording": partial(measure_team, "world=gazebo", "learn=false"),
        "Gazebo, learning and recording": partial(measure_team, "world=gazebo"),
        "echo nodes": partial(measure_echo_rate, arguments.robot_count),
        "twin, frozen, no bag": partial(measure_team, "world=twin", "learn=false", "record=false"),
    }
    with record_results("nodes") as results:
        samples: dict[str, list[float]] = {label: [] for label in configurations}
        for _ in range(arguments.repeat_count):
            for label, measure_rate in configurations.items():
                samples[label].append(measure_rate())
        for label, rates in samples.items():
            results.add_samples(label, rates, "steps per second")
        for label, baseline in BASELINES.items():
            results.add_ratios(f"{label} / {baseline}", samples[label], samples[baseline])


if __name__ == "__main__":
    main()
