"""Prints the steps per second of `gz sim` without ROS: python bare_gazebo.py ROBOT_COUNT STEP_COUNT

It has marl's robots and physics time step. Each step sends every robot a command, requests 10 ticks
from the control service, and waits for the clock to reach them. It needs Jetty's Python bindings.
"""

import multiprocessing
import re
import sys
import tempfile
import time
from multiprocessing.synchronize import Semaphore
from pathlib import Path

import numpy as np
from gz.msgs.boolean_pb2 import Boolean
from gz.msgs.clock_pb2 import Clock
from gz.msgs.twist_pb2 import Twist
from gz.msgs.world_control_pb2 import WorldControl
from gz.transport import Node

from marl_core.loading.loader import load_experiment
from marl_core.referee.referee import compute_initial_poses
from marl_core.settings.experiment import ExperimentSettings
from marl_core.tasks.registry import get_task_spec
from marl_sim.gazebo import ros_gz, sdf, subprocesses

WARM_UP_STEP_COUNT = 100
TICKS_PER_STEP = 10
STEP_DURATION_NS = 10**8
MAX_COMMAND = np.array([0.22, 2])  # v in m/s and w in rad/s
START_TIMEOUT_S = 60
STEP_TIMEOUT_S = 10
REQUEST_TIMEOUT_MS = 5000
DISCOVERY_DURATION_S = 1
MAX_RUN_DURATION_S = 3600


def watch_clock(step_completed: Semaphore) -> None:
    """Release `step_completed` at the start, and after each step.

    This runs in a separate process, since a service request holds the GIL that a callback needs.
    """
    next_step_time_ns = 0

    def on_clock(clock: Clock) -> None:
        nonlocal next_step_time_ns
        if clock.sim.sec * 10**9 + clock.sim.nsec >= next_step_time_ns:
            next_step_time_ns += STEP_DURATION_NS
            step_completed.release()

    node = Node()
    node.subscribe(Clock, f"/world/{sdf.WORLD_NAME}/clock", on_clock)
    time.sleep(MAX_RUN_DURATION_S)


def build_unthrottled_world(experiment: ExperimentSettings) -> str:
    """Return the SDF without a real-time limit, and without publishers that nothing reads."""
    world = ros_gz.build_world_sdf(
        get_task_spec(experiment).arena, compute_initial_poses(experiment)
    )
    world = re.sub('<plugin filename="gz-sim-pose-publisher.*?</plugin>', "", world)
    world = world.replace(
        f"<odom_publish_frequency>{ros_gz.ODOM_RATE_HZ}<", "<odom_publish_frequency>0.01<"
    )
    return world.replace("<real_time_factor>1<", "<real_time_factor>0<")


def main(robot_count: int, step_count: int) -> None:
    experiment = load_experiment("foraging", [f"robots={robot_count}"])
    command_shape = (WARM_UP_STEP_COUNT + step_count, robot_count, 2)
    commands = np.random.default_rng(0).uniform(-MAX_COMMAND, MAX_COMMAND, command_shape)
    subprocesses.isolate_transport()
    context = multiprocessing.get_context("fork")
    step_completed = context.Semaphore(0)
    context.Process(target=watch_clock, args=(step_completed,), daemon=True).start()
    node = Node()

    def run_steps(publishers: list, step_commands: np.ndarray) -> None:
        for robot_commands in step_commands:
            for publisher, (v, w) in zip(publishers, robot_commands, strict=True):
                publisher.publish(Twist(linear={"x": v}, angular={"z": w}))
            request = WorldControl(pause=True, multi_step=TICKS_PER_STEP)
            service = f"/world/{sdf.WORLD_NAME}/control"
            node.request(service, request, WorldControl, Boolean, REQUEST_TIMEOUT_MS)
            if not step_completed.acquire(timeout=STEP_TIMEOUT_S):
                sys.exit(f"gz sim did not step within {STEP_TIMEOUT_S} s")

    with tempfile.TemporaryDirectory() as directory:
        world_path = Path(directory, "world.sdf")
        world_path.write_text(build_unthrottled_world(experiment))
        server_command = ["gz", "sim", "-s", str(world_path)]
        server = subprocesses.start_process(server_command, Path(directory, "gz.log"))
        publishers = [
            node.advertise(f"/model/{name}/cmd_vel", Twist) for name in experiment.robot_names
        ]
        if not step_completed.acquire(timeout=START_TIMEOUT_S):
            sys.exit(f"gz sim did not start within {START_TIMEOUT_S} s")
        time.sleep(DISCOVERY_DURATION_S)
        run_steps(publishers, commands[:WARM_UP_STEP_COUNT])
        start_time = time.perf_counter()
        run_steps(publishers, commands[WARM_UP_STEP_COUNT:])
        print(step_count / (time.perf_counter() - start_time))
        server.communicate()


if __name__ == "__main__":
    main(robot_count=int(sys.argv[1]), step_count=int(sys.argv[2]))
