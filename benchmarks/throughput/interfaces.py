"""The time for one step through each interface with 2, 8 and 32 foragers, and the start-up times.

The policies are untrained networks. The overhead is all time outside the steps, such as starting
and writing the report. In a sourced workspace, `ros2 launch` is timed too.
"""

import multiprocessing
import shutil
import subprocess
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import NamedTuple

import marl
from benchmarks.common.arguments import create_parser
from benchmarks.common.cli_runs import MARL_COMMAND, run_marl
from benchmarks.common.results import BenchmarkResults, record_results

ROBOT_COUNTS = (2, 8, 32)
PARALLEL_ENV_STEP_COUNT = 900
SHORT_RUN = ("episodes=1", "task.episode_steps=10")
# In each command, {steps} stands for a step count that depends on the number of robots.
COMMANDS = {
    "marl train": "train train.steps={steps}00 train.eval_episodes=1 task.episode_steps=100",
    "marl eval, twin": "eval world=twin episodes=64 task.episode_steps={steps}",
    "marl eval, Gazebo": "eval episodes=1 task.episode_steps={steps}",
    "marl team, twin": "team world=twin learn=false episodes=1 task.episode_steps={steps}",
    "marl team, Gazebo": "team learn=false episodes=1 task.episode_steps={steps}",
}
TEAM_START_CASES = ("foraging robots=4", "foraging robots=4 learn=false", "soccer")


class StepCost(NamedTuple):
    step_duration_s: float
    overhead_s: float


def measure_command(command_template: str, robot_count: int) -> StepCost:
    command, *overrides = command_template.format(steps=max(2400 // robot_count, 200)).split()
    arguments = (command, "foraging", f"robots={robot_count}", "policy=untrained", *overrides)
    with tempfile.TemporaryDirectory() as run_directory:
        start_time = time.perf_counter()
        summary = run_marl(Path(run_directory), *arguments)
        duration_s = time.perf_counter() - start_time
    step_duration_s = 1 / summary["steps_per_s"]
    return StepCost(step_duration_s, duration_s - summary["steps"] * step_duration_s)


def measure_parallel_env(robot_count: int) -> StepCost:
    """Call this in a new process, so that the overhead includes the imports."""
    start_time = time.perf_counter()
    env = marl.parallel_env("foraging", robots=robot_count)
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, 1))
    ready_time = time.perf_counter()
    for step in range(PARALLEL_ENV_STEP_COUNT):
        env.step(dict.fromkeys(env.agents, step // 10 % 5))
    step_duration_s = (time.perf_counter() - ready_time) / PARALLEL_ENV_STEP_COUNT
    return StepCost(step_duration_s, ready_time - start_time)


def measure_time_to_first_action(*command_template: str) -> float:
    """Return the seconds from a command to the first action in its bag. {out} is its directory."""
    # Importing these at the top would shorten the overhead of `measure_parallel_env`.
    from marl_core.bags.messages import ACTION
    from marl_core.bags.reader import BagReader

    with tempfile.TemporaryDirectory() as run_directory:
        command = [argument.format(out=run_directory) for argument in command_template]
        start_time = time.time()
        subprocess.run(command, check=True, capture_output=True, cwd=run_directory)
        records = BagReader(Path(run_directory)).read_records()
        first_action = next(record for record in records if record.topic.type_name == ACTION)
        return first_action.publish_time_ns / 1e9 - start_time


def add_step_costs(
    results: BenchmarkResults, interface: str, robot_count: int, costs: list[StepCost]
) -> None:
    label = f"{interface}, {robot_count} robots"
    results.add_samples(f"{label}, step", [cost.step_duration_s * 1e6 for cost in costs], "µs")
    results.add_samples(f"{label}, overhead", [cost.overhead_s for cost in costs], "s")


def list_start_commands() -> dict[str, list[str]]:
    """Return the commands whose time to the first action is measured, by label."""
    commands = {
        f"marl team {case}": [*MARL_COMMAND, "team", *case.split(), *SHORT_RUN, "--out", "{out}"]
        for case in TEAM_START_CASES
    }
    if shutil.which("ros2"):
        overrides = ("robots=4", *SHORT_RUN, "out={out}")
        launch_arguments = [override.replace("=", ":=") for override in overrides]
        launch_command = ["ros2", "launch", "marl", "team.launch.py"]
        commands[" ".join([*launch_command, "robots:=4"])] = [*launch_command, *launch_arguments]
    return commands


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("repeat_count", type=int, nargs="?", default=3)
    repeat_count = parser.parse_args().repeat_count
    with record_results("interfaces") as results:
        for (interface, template), robot_count in product(COMMANDS.items(), ROBOT_COUNTS):
            costs = [measure_command(template, robot_count) for _ in range(repeat_count)]
            add_step_costs(results, interface, robot_count, costs)
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            for robot_count in ROBOT_COUNTS:
                costs = pool.map(measure_parallel_env, [robot_count] * repeat_count, chunksize=1)
                add_step_costs(results, "marl.parallel_env", robot_count, costs)
        for label, command in list_start_commands().items():
            durations_s = [measure_time_to_first_action(*command) for _ in range(repeat_count)]
            results.add_samples(f"{label}, first step", durations_s, "s")


if __name__ == "__main__":
    main()
