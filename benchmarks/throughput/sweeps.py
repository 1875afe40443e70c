"""A sweep of 40 trials on one worker, on two, and on a local Ray cluster that loses a node."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

from benchmarks.common.arguments import add_overrides, add_work_directory, create_parser
from benchmarks.common.cli_runs import MARL_COMMAND
from benchmarks.common.paths import import_test_support
from benchmarks.common.results import BenchmarkResults, record_results

ray_cluster = import_test_support("ray_cluster")

SWEEP_ARGUMENTS = (
    "sweep",
    "foraging",
    "train.steps=4e5",
    "--vary=shaping.tau=1,2,3,4",
    "--seeds=10",
)
POLL_INTERVAL_S = 5


def start_sweep(
    directory: Path, arguments: list[str], environment: dict[str, str]
) -> subprocess.Popen[bytes]:
    command = [*MARL_COMMAND, *SWEEP_ARGUMENTS, *arguments, f"--out={directory}", "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment)


def finish_sweep(
    results: BenchmarkResults, label: str, process: subprocess.Popen[bytes]
) -> dict[str, Any]:
    """Wait for a sweep, and return its summary with its checkpoints' bytes as "checkpoints"."""
    stdout, _ = process.communicate()
    summary = json.loads(stdout)
    results.add_value(f"{label}, duration", summary["wall_s"], "s")
    results.add_value(f"{label}, finished", summary["finished"], f"of {summary['trials']} trials")
    checkpoint_paths = sorted(Path(summary["run"]).glob("variant_*/seed_*/checkpoints/*"))
    return summary | {"checkpoints": [path.read_bytes() for path in checkpoint_paths]}


def run_with_node_loss(
    results: BenchmarkResults, directory: Path, overrides: list[str]
) -> dict[str, Any]:
    """Kill the second node while it trains, once the first trial has been stored."""
    with ray_cluster.start_two_node_cluster() as (address, worker_node):
        arguments = [*overrides, f"--address={address}"]
        process = start_sweep(directory, arguments, ray_cluster.RAY_ENVIRONMENT)
        while process.poll() is None:
            if any(directory.glob("variant_*/seed_*")) and ray_cluster.is_training(worker_node):
                break
            time.sleep(POLL_INTERVAL_S)
        ray_cluster.kill_node(worker_node)
        return finish_sweep(results, "cluster with a lost node", process)


def main() -> None:
    parser = create_parser(__doc__)
    add_work_directory(parser)
    add_overrides(parser)
    arguments = parser.parse_args()
    with record_results("sweeps") as results:
        summaries = []
        for worker_count in (1, 2):
            directory = arguments.work_directory / f"workers_{worker_count}"
            process = start_sweep(
                directory, [*arguments.overrides, f"--workers={worker_count}"], {}
            )
            summaries.append(finish_sweep(results, f"workers={worker_count}", process))
        speedup = summaries[0]["wall_s"] / summaries[1]["wall_s"]
        results.add_value("speed-up of two workers", speedup, "times")
        cluster_directory = arguments.work_directory / "cluster"
        summaries.append(run_with_node_loss(results, cluster_directory, arguments.overrides))
        are_identical = all(
            summary[key] == summaries[0][key]
            for summary in summaries
            for key in ("variants", "checkpoints")
        )
        results.add_note("scores and checkpoints are identical", are_identical)


if __name__ == "__main__":
    main()
