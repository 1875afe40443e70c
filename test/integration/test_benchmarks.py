"""The benchmarks import against the current code, and write their results as JSON."""

import json
import os
import subprocess
import sys

from support.files import REPOSITORY_ROOT


def run_python(*arguments, **environment):
    completed = subprocess.run(
        [sys.executable, *arguments],
        cwd=REPOSITORY_ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert completed.returncode == 0, completed.stderr


def test_every_benchmark_can_be_imported():
    module_names = [
        f"benchmarks.{group}.{path.stem}"
        for group in ("learning", "reliability", "throughput")
        for path in (REPOSITORY_ROOT / "benchmarks" / group).glob("[a-z]*.py")
    ]
    assert module_names
    run_python("-c", f"import {', '.join(module_names)}")


def test_results_have_the_measurements_the_command_and_the_machine(tmp_path):
    run_python("-m", "benchmarks.throughput.solvers", "3", MARL_BENCHMARK_RESULTS=str(tmp_path))
    results = json.loads((tmp_path / "solvers.json").read_text())
    assert results["command"] == "python -m benchmarks.throughput.solvers 3"
    assert results["machine"]["core_count"] >= 1
    assert results["measurements"]["nash, random, incorrect"] == {
        "unit": "of 3 games",
        "samples": [0],
        "median": 0,
        "min": 0,
        "max": 0,
    }
