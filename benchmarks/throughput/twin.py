"""Steps per CPU second of the twin, and of comparable tasks of JaxMARL and VMAS.

Each simulator moves 4 agents at random, and computes observations and rewards. The twin resets each
episode when it ends, JaxMARL's `step` prepares a reset at every step, and VMAS never resets.
"""

import time
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.common.arguments import add_work_directory, create_parser
from benchmarks.common.peer_environments import (
    VMAS_REQUIREMENTS,
    install_peer,
    pin_to_one_core,
    run_peer_script,
)
from benchmarks.common.results import record_results
from marl_core.loading.loader import load_experiment
from marl_core.referee.observation_builder import ObservationBuilder
from marl_core.referee.referee import Referee
from marl_sim.twin.world import Twin

STEP_COUNT = 1000
REPEAT_COUNT = 3
MAX_COMMAND = np.array([0.22, 2])  # v in m/s and w in rad/s
UNIT = "steps per CPU second"
PEER_REQUIREMENTS = {"jaxmarl": ("jaxmarl==0.2.0",), "vmas": VMAS_REQUIREMENTS}


class Comparison(NamedTuple):
    experiment_name: str
    overrides: tuple[str, ...]
    peer_label: str
    peer_environment: str
    peer_command: tuple[str, ...]  # the script and its arguments


COMPARISONS = (
    Comparison(
        "pursuit", ("task.sectors=0",), "JaxMARL simple_tag", "jaxmarl", ("jaxmarl_rate.py",)
    ),
    Comparison(
        "pursuit", ("task.sectors=16",), "VMAS navigation", "vmas", ("vmas_rate.py", "navigation")
    ),
    Comparison("soccer", (), "VMAS football", "vmas", ("vmas_rate.py", "football")),
)


def measure_twin_rate(comparison: Comparison, env_count: int) -> float:
    """Return the environment steps per CPU second."""
    experiment = load_experiment(comparison.experiment_name, comparison.overrides)
    referee = Referee(experiment, np.zeros(env_count, int))
    observation_builder = ObservationBuilder(referee.task, experiment.task)
    twin = Twin(referee.task.arena, env_count)
    robot_count = len(experiment.robots)
    command_shape = (STEP_COUNT, env_count, robot_count, 2)
    commands = np.random.default_rng(0).uniform(-MAX_COMMAND, MAX_COMMAND, command_shape)
    choices = np.zeros((env_count, robot_count), int)

    def step(step_commands: np.ndarray) -> None:
        timestep = referee.step(twin.measured_state, choices)
        observation_builder.build(twin.measured_state, timestep.features)
        has_ended = timestep.terminated | timestep.truncated
        twin.step(step_commands)
        needs_poses = has_ended | timestep.restart
        if needs_poses.any():
            twin.set_poses(needs_poses, referee.reset(has_ended, timestep.episode + env_count))

    all_envs = np.ones(env_count, bool)
    twin.set_poses(all_envs, referee.reset(all_envs, np.arange(env_count)))
    step(commands[-1])  # loads the kernels
    start_time = time.process_time()
    for step_commands in commands:
        step(step_commands)
    return STEP_COUNT * env_count / (time.process_time() - start_time)


def main() -> None:
    parser = create_parser(__doc__)
    add_work_directory(parser, "the peers' virtual environments")
    parser.add_argument("env_count", type=int, nargs="?", default=1024)
    parser.add_argument("--no-peers", action="store_true", help="measure only the twin")
    arguments = parser.parse_args()
    peer_pythons = {}
    if not arguments.no_peers:
        for name, requirements in PEER_REQUIREMENTS.items():
            peer_pythons[name] = install_peer(arguments.work_directory, name, *requirements)
    with record_results("twin") as results:
        pin_to_one_core()
        for comparison in COMPARISONS:
            twin_rates = []
            peer_rates = []
            for _ in range(REPEAT_COUNT):  # alternately, so that a change of load affects both
                twin_rates.append(measure_twin_rate(comparison, arguments.env_count))
                if peer_pythons:
                    python = peer_pythons[comparison.peer_environment]
                    rates = run_peer_script(python, *comparison.peer_command, arguments.env_count)
                    peer_rates.append(median(rates))
            label = " ".join((comparison.experiment_name, *comparison.overrides))
            results.add_samples(label, twin_rates, UNIT)
            if peer_rates:
                results.add_samples(comparison.peer_label, peer_rates, UNIT)
                results.add_ratios(f"{label} / {comparison.peer_label}", twin_rates, peer_rates)


if __name__ == "__main__":
    main()
