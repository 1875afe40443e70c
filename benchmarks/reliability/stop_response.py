"""How soon a robot on `world=emulated` stops, measured by a node that only subscribes.

poses  the distance that `swift` drives on a wrong pose, and its least distance to the arena's edge,
       for faults that begin before arming and during an episode
stop   the time from starting `marl stop`, in a terminal without variables, to the final zero

The results go into stop_response_SCENARIO.json.
"""

import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise, product
from pathlib import Path
from typing import Any

from geometry_msgs.msg import TwistStamped
from marl_msgs.msg import Report
from nav_msgs.msg import Odometry

from benchmarks.common.arguments import add_work_directory, create_parser
from benchmarks.common.cli_runs import MARL_COMMAND
from benchmarks.common.paths import REPOSITORY_ROOT
from benchmarks.common.results import BenchmarkResults, record_results
from benchmarks.common.ros_probe import RosProbe
from benchmarks.reliability.real_time_safety import DEGRADED_LINK_OVERRIDES, MAX_CENTRE_OFFSET_M
from marl_core.loading.loader import load_experiment
from marl_core.referee.referee import compute_initial_poses
from marl_core.scene import se2

TEAM_OVERRIDES = (
    "world=emulated",
    "policy=scripted",
    "task.episode_steps=1e5",
    "emulator.walls=false",
    # With this much food, the robots keep driving.
    "task.food=8",
    "task.refill_steps=20",
)
FAULT_OVERRIDES = {
    "Y-up read as Z-up": "emulator.up=y",
    "swapped names": "emulator.pose_sources={swift: steady, steady: swift}",
    "follows another body": "emulator.pose_sources={swift: steady}",
}
FAULT_TIMES_S = (0, 8)
FAULT_TIME_MARGIN_S = 0.1  # the path is measured from this much earlier, which overestimates it
FAULT_REASONS = (Report.POSE_MISMATCH, Report.TILTED_POSE, Report.UNCOMMANDED_MOTION)
MIN_SPEED_BEFORE_STOP_MPS = 0.1


def get_stamp_seconds(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec * 1e-9


@contextmanager
def run_team(probe: RosProbe, run_directory: Path, overrides: Sequence[str]) -> Iterator[None]:
    command = [*MARL_COMMAND, "team", "foraging", *overrides, "--out", run_directory]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as launcher:
        try:
            yield
        finally:
            launcher.terminate()
            probe.spin_until(lambda: launcher.poll() is not None)


def compute_path(
    odometry: list[Odometry], overrides: Sequence[str], fault_time_s: float
) -> list[tuple[float, float]]:
    """Return the first robot's positions in the arena, from the fault on."""
    start_x, start_y, start_yaw = compute_initial_poses(load_experiment("foraging", overrides))[0]
    start_stamp_s = get_stamp_seconds(odometry[0]) + fault_time_s - FAULT_TIME_MARGIN_S
    path = []
    for message in odometry:
        if get_stamp_seconds(message) >= start_stamp_s:
            position = message.pose.pose.position
            x, y, _ = se2.compose_poses((start_x, start_y, start_yaw), (position.x, position.y, 0))
            path.append((x, y))
    return path


def measure_wrong_poses(results: BenchmarkResults, work_directory: Path, repeat_count: int) -> None:
    """The emulated odometry is made exact, so that it gives the robot's true path."""
    probe = RosProbe()
    reports = probe.collect_messages(Report, "/swift/report")
    odometry = probe.collect_messages(Odometry, "/swift/odom")

    def is_disarmed_by_fault() -> bool:
        return bool(reports) and not reports[-1].armed and reports[-1].reason in FAULT_REASONS

    for case_index, (fault_name, fault_time_s) in enumerate(
        product(FAULT_OVERRIDES, FAULT_TIMES_S)
    ):
        distances_m = []
        clearances_m = []
        diagnoses = set()
        for seed in range(repeat_count):
            overrides = (
                *TEAM_OVERRIDES,
                *DEGRADED_LINK_OVERRIDES,
                FAULT_OVERRIDES[fault_name],
                f"emulator.fault_time={fault_time_s}",
                "emulator.drift=0",
                f"seed={seed}",
            )
            reports.clear()
            odometry.clear()
            with run_team(probe, work_directory / f"{case_index}-{seed}", overrides):
                probe.spin_until(is_disarmed_by_fault)
                diagnoses.add(reports[-1].held)
                probe.spin_for(1)
            path = compute_path(odometry, overrides, fault_time_s)
            distances_m.append(sum(math.dist(start, end) for start, end in pairwise(path)))
            clearances_m.append(MAX_CENTRE_OFFSET_M - max(max(abs(x), abs(y)) for x, y in path))
        label = f"{fault_name}, from {fault_time_s} s"
        results.add_samples(f"{label}, distance driven", distances_m, "m")
        results.add_samples(f"{label}, least clearance", clearances_m, "m")
        results.add_note(f"{label}, diagnoses", sorted(diagnoses))


def find_final_zero_time(commands: list[TwistStamped], start_time: float) -> float:
    """Return the stamp of the first command after `start_time` that only zeros follow."""
    motion_times = [
        get_stamp_seconds(command)
        for command in commands
        if command.twist.linear.x or command.twist.angular.z
    ]
    last_motion_time = max(motion_times, default=start_time)
    return min(stamp for stamp in map(get_stamp_seconds, commands) if stamp > last_motion_time)


def measure_stop_command(
    results: BenchmarkResults, work_directory: Path, repeat_count: int
) -> None:
    probe = RosProbe()
    commands = probe.collect_messages(TwistStamped, "/swift/cmd_vel")
    stop_command = [sys.executable, "-S", REPOSITORY_ROOT / "marl", "stop"]
    empty_terminal = {"PATH": os.defpath, "HOME": str(work_directory)}
    latencies_s = []
    with run_team(probe, work_directory / "stop", TEAM_OVERRIDES):
        for _ in range(repeat_count):
            probe.spin_until(
                lambda: commands and commands[-1].twist.linear.x > MIN_SPEED_BEFORE_STOP_MPS
            )
            commands.clear()
            start_time = time.time()
            with subprocess.Popen(
                stop_command, env=empty_terminal, stdout=subprocess.DEVNULL
            ) as process:
                probe.spin_until(lambda process=process: process.poll() is not None)
            latencies_s.append(find_final_zero_time(commands, start_time) - start_time)
            subprocess.run([*MARL_COMMAND, "arm"], check=True, stdout=subprocess.DEVNULL)
    results.add_samples("time to zero on cmd_vel", latencies_s, "s")


def main() -> None:
    scenarios = {"poses": measure_wrong_poses, "stop": measure_stop_command}
    parser = create_parser(__doc__)
    parser.add_argument("scenario", choices=scenarios)
    add_work_directory(parser)
    parser.add_argument("repeat_count", type=int)
    arguments = parser.parse_args()
    with record_results(f"stop_response_{arguments.scenario}") as results:
        scenarios[arguments.scenario](results, arguments.work_directory, arguments.repeat_count)


if __name__ == "__main__":
    main()
