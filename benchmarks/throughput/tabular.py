"""Learning steps per CPU second on grid soccer, and those of OpenSpiel on its `markov_soccer`.

Both players learn, in both libraries. For marl, this times the loop of `marl train`, including its
logs, after the tables have had time to fill. The libraries run alternately.
"""

import tempfile
import time
from pathlib import Path

from benchmarks.common.arguments import add_work_directory, create_parser
from benchmarks.common.peer_environments import install_peer, run_peer_script
from benchmarks.common.results import record_results
from marl.training.training_run import TrainingRun
from marl_core.loading.loader import load_experiment
from marl_core.storage.run_directory import create_run_directory

OPEN_SPIEL_REQUIREMENTS = ("open_spiel==2.0.2", "nashpy", "cvxpy", "ecos", "cvxopt", "matplotlib")
# For each of marl's algorithms, the one of OpenSpiel that it is compared with.
OPEN_SPIEL_ALGORITHMS = {
    "q": "q",
    "wolf_phc": "wolf_phc",
    "correlated_q": "correlated_q",
    "minimax_q": "q",
    "nash_q": "q",
}
WARM_UP_STEP_COUNT = 30_000
ROUND_COUNT = 3
STEPS_PER_SAMPLE_BY_RUN_COUNT = {128: 6_000, 1: 60_000}
UNIT = "steps per CPU second"


def measure_training_rate(algorithm: str, run_count: int) -> float:
    """Return the steps per CPU second, summed over `run_count` runs that train in one batch."""
    steps_per_sample = STEPS_PER_SAMPLE_BY_RUN_COUNT[run_count]
    total_steps = WARM_UP_STEP_COUNT + 2 * steps_per_sample  # the sample ends before the training
    experiment = load_experiment(
        "grid_soccer",
        [
            f"learner.algorithm={algorithm}",
            f"runs={run_count}",
            f"train.steps={total_steps}",
            "checkpoint_every=86400",
        ],
    )
    sample_boundaries: list[float] = []
    step_count = 0

    def on_step(_completed_fraction: float) -> bool:
        """Return whether to continue."""
        nonlocal step_count
        step_count += 1
        timed_step_count = step_count - WARM_UP_STEP_COUNT
        if timed_step_count >= 0 and timed_step_count % steps_per_sample == 0:
            sample_boundaries.append(time.process_time())
        return len(sample_boundaries) < 2

    with tempfile.TemporaryDirectory() as directory:
        run_directory = create_run_directory(experiment, "train", Path(directory))
        TrainingRun(experiment, run_directory).train(on_step)
    start_time, end_time = sample_boundaries
    return run_count * steps_per_sample / (end_time - start_time)


def main() -> None:
    parser = create_parser(__doc__)
    add_work_directory(parser, "OpenSpiel's virtual environment")
    parser.add_argument("--no-peers", action="store_true", help="measure only marl")
    arguments = parser.parse_args()
    peer_python = None
    if not arguments.no_peers:
        peer_python = install_peer(arguments.work_directory, "open_spiel", *OPEN_SPIEL_REQUIREMENTS)
    with record_results("tabular") as results:
        for algorithm, peer_algorithm in OPEN_SPIEL_ALGORITHMS.items():
            rates: dict[int, list[float]] = {count: [] for count in STEPS_PER_SAMPLE_BY_RUN_COUNT}
            peer_rates = []
            for _ in range(ROUND_COUNT):
                for run_count, samples in rates.items():
                    samples.append(measure_training_rate(algorithm, run_count))
                if peer_python:
                    peer_rates += run_peer_script(peer_python, "open_spiel_rate.py", peer_algorithm)
            for run_count, samples in rates.items():
                label = f"{algorithm}, runs={run_count}"
                results.add_samples(label, samples, UNIT)
                if peer_rates:
                    results.add_ratios(f"{label} / OpenSpiel", samples, peer_rates)
            if peer_rates:
                results.add_samples(f"{algorithm}, OpenSpiel", peer_rates, UNIT)
                results.add_note(f"{algorithm}, OpenSpiel's algorithm", peer_algorithm)


if __name__ == "__main__":
    main()
