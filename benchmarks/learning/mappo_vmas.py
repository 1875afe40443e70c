"""The time for marl's and BenchMARL's MAPPO to reach a mean return of 0.85 on VMAS `navigation`.

Both have one core, the same torch and the same task. Both are timed from their first step, and
scored on their training episodes.
"""

from benchmarks.common.arguments import add_work_directory, create_parser
from benchmarks.common.peer_environments import (
    VMAS_REQUIREMENTS,
    install_peer,
    pin_to_one_core,
    run_peer_script,
)
from benchmarks.common.results import record_results

TARGET_RETURN = 0.85
SCRIPTS = {"marl": "mappo_time.py", "BenchMARL": "benchmarl_time.py"}


def main() -> None:
    parser = create_parser(__doc__)
    add_work_directory(parser, "the peers' virtual environment")
    parser.add_argument("first_seed", type=int, nargs="?", default=100)
    parser.add_argument("seed_count", type=int, nargs="?", default=5)
    arguments = parser.parse_args()
    python = install_peer(arguments.work_directory, "vmas", *VMAS_REQUIREMENTS)
    with record_results("mappo_vmas") as results:
        pin_to_one_core()
        # This exits at its first check. It compiles the kernels for the environment's numba.
        run_peer_script(python, SCRIPTS["marl"], "-inf", 0)
        durations_s: dict[str, list[float]] = {library: [] for library in SCRIPTS}
        step_counts: dict[str, list[float]] = {library: [] for library in SCRIPTS}
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seed_count):
            for library, script_name in SCRIPTS.items():
                duration_s, step_count = run_peer_script(python, script_name, TARGET_RETURN, seed)
                durations_s[library].append(duration_s)
                step_counts[library].append(step_count)
        for library in SCRIPTS:
            results.add_samples(f"{library}, time", durations_s[library], "s")
            results.add_samples(f"{library}, steps", step_counts[library], "steps")
        results.add_ratios("marl / BenchMARL", durations_s["marl"], durations_s["BenchMARL"])


if __name__ == "__main__":
    main()
