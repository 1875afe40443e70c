"""Writes a benchmark's measurements, its command and its machine as JSON.

The file is benchmarks/results/NAME.json, or in the directory $MARL_BENCHMARK_RESULTS:

    {"name": ..., "command": ..., "date": ..., "version": ..., "commit": ..., "machine": {...},
     "measurements": {LABEL: {"unit": ..., "samples": [...],
                              "median": ..., "min": ..., "max": ...}},
     "notes": {LABEL: ...}}

A number that is not finite is stored as null. tools/results_page.py makes tables of these files.
"""

import json
import math
import os
import platform
import shlex
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.common.paths import REPOSITORY_ROOT, RESULTS_DIRECTORY
from marl_core.version import VERSION

RESULTS_DIRECTORY_VARIABLE = "MARL_BENCHMARK_RESULTS"


class BenchmarkResults:
    """The measurements of one benchmark. Each is printed when it is added."""

    def __init__(self) -> None:
        self.measurements: dict[str, dict[str, Any]] = {}
        self.notes: dict[str, Any] = {}

    def add_samples(self, label: str, samples: Iterable[float], unit: str) -> None:
        """Record repeated measurements of one quantity."""
        values = [float(sample) for sample in samples]
        median_value = median(values)
        self.measurements[label] = {
            "unit": unit,
            "samples": [_replace_non_finite(value) for value in values],
            "median": _replace_non_finite(median_value),
            "min": _replace_non_finite(min(values)),
            "max": _replace_non_finite(max(values)),
        }
        line = f"{label}: {_format_number(median_value)} {unit}"
        if len(values) > 1:
            value_range = f"{_format_number(min(values))} to {_format_number(max(values))}"
            line += f" (median of {len(values)}; {value_range})"
        print(line, flush=True)

    def add_ratios(
        self, label: str, samples: Iterable[float], baseline_samples: Iterable[float]
    ) -> None:
        """Record the ratio of each sample to the baseline's sample of the same round."""
        pairs = zip(samples, baseline_samples, strict=True)
        self.add_samples(label, [sample / baseline for sample, baseline in pairs], "times")

    def add_value(self, label: str, value: float, unit: str) -> None:
        """Record a quantity that was measured once, or derived from others."""
        self.add_samples(label, [value], unit)

    def add_note(self, label: str, value: Any) -> None:
        """Record a result that is not a number. It must be serializable as JSON."""
        self.notes[label] = value
        print(f"{label}: {value}", flush=True)


@contextmanager
def record_results(name: str) -> Iterator[BenchmarkResults]:
    """Collect measurements, and write NAME.json unless the benchmark raises an exception."""
    header = {
        "name": name,
        "command": _get_command(),
        "date": date.today().isoformat(),
        "version": VERSION,
        "commit": _get_commit(),
        "machine": _describe_machine(),
    }
    results = BenchmarkResults()
    yield results
    directory = Path(os.environ.get(RESULTS_DIRECTORY_VARIABLE) or RESULTS_DIRECTORY)
    directory.mkdir(parents=True, exist_ok=True)
    content = header | {"measurements": results.measurements, "notes": results.notes}
    (directory / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


def _replace_non_finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _get_command() -> str:
    """Return the command line, with a placeholder for an absolute work directory."""
    module_spec = sys.modules["__main__"].__spec__
    program = ["-m", module_spec.name] if module_spec else [sys.argv[0]]
    arguments = ["DIRECTORY" if os.path.isabs(argument) else argument for argument in sys.argv[1:]]
    return shlex.join(["python", *program, *arguments])


def _get_commit() -> str | None:
    """Return the abbreviated commit hash, or None outside a git checkout."""
    command = ["git", "-C", REPOSITORY_ROOT, "rev-parse", "--short", "HEAD"]
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def _read_cpu_model() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == "model name":
            return value.strip()
    return platform.machine()


def _describe_machine() -> dict[str, Any]:
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return {
        "cpu": _read_cpu_model(),
        "core_count": len(os.sched_getaffinity(0)),
        "memory_gb": round(memory_bytes / 1e9, 1),
        "load_average_at_start": round(os.getloadavg()[0], 2),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }
