"""Fingerprints of results, and their comparison with recorded ones.

A fingerprint has a `sha256` of everything that the run computed, and a numeric `summary`. BLAS,
torch and libm's trigonometry select their code by CPU model, so neural networks and robot motion
differ between machines in the last bits. The summary is therefore always compared, within a
tolerance. The hash is compared if the fingerprint is `portable`, or if `MARL_GOLDEN_EXACT=1`.

With `MARL_GOLDEN_UPDATE=1`, `check_fingerprint` records the fingerprint instead.
"""

import fcntl
import hashlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

RELATIVE_TOLERANCE = 1e-3
ABSOLUTE_TOLERANCE = 1e-4
EPISODE_COLUMNS = ("episode", "steps", "stalled", "winner", "return.")
ROBOT_TASKS = ("foraging", "keepaway", "pursuit", "soccer", "beacon")


def is_portable(run_directory):
    """Return whether a run has neither a neural network nor robot motion."""
    text = (Path(run_directory) / "experiment.yaml").read_text()
    return yaml.safe_load(text)["task"]["name"] not in ROBOT_TASKS and "hidden" not in text


class Fingerprint:
    """Accumulates results. `portable` says that they depend on no CPU-specific kernel."""

    def __init__(self, portable):
        self.portable = portable
        self.summary = {}
        self._hash = hashlib.sha256()

    @property
    def sha256(self):
        return self._hash.hexdigest()[:24]

    def add_array(self, name, array):
        array = np.ascontiguousarray(array)
        self._hash.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
        values = np.nan_to_num(array.astype(float).ravel(), posinf=0, neginf=0)
        weights = np.linspace(1, 2, len(values))  # so that a permutation changes the sum
        group = name.partition(":")[0]
        self.summary[group] = self.summary.get(group, 0) + float((abs(values) * weights).sum())

    def add_result(self, result):
        """Add what `marl.train` or `marl.evaluate` returned."""
        self._hash.update(json.dumps([result["trajectory_sha256"], result["returns"]]).encode())
        self.summary |= {"steps": result["steps"], "episodes": result["episodes"]}
        self.summary |= {f"return.{robot}": value for robot, value in result["returns"].items()}

    def add_run_directory(self, run_directory):
        """Add the episode logs and the checkpoint arrays of every seed."""
        for path in sorted(Path(run_directory).glob("**/episodes.csv")):
            name = str(path.relative_to(run_directory))
            header, *rows = (line.split(",") for line in path.read_text().splitlines())
            for index, column in enumerate(header):
                cells = [row[index] for row in rows]
                if column == "winner":
                    self._hash.update(",".join(cells).encode())
                elif column.startswith(EPISODE_COLUMNS):
                    self.add_array(f"{name}:{column}", np.array(cells, float))
        for path in sorted(Path(run_directory).glob("**/checkpoints/*.safetensors")):
            for key, array in sorted(load_file(path).items()):
                self.add_array(f"{path.relative_to(run_directory)}:{key}", array)


def check_fingerprint(fingerprint, records_path, case):
    """Assert that `fingerprint` matches the record of `case` in the JSON file `records_path`."""
    if os.environ.get("MARL_GOLDEN_UPDATE") == "1":
        record_fingerprint(fingerprint, records_path, case)
        return
    expected = json.loads(records_path.read_text())[case]
    assert fingerprint.summary == pytest.approx(
        expected["summary"], rel=RELATIVE_TOLERANCE, abs=ABSOLUTE_TOLERANCE
    )
    if fingerprint.portable or os.environ.get("MARL_GOLDEN_EXACT") == "1":
        assert fingerprint.sha256 == expected["sha256"]


def record_fingerprint(fingerprint, records_path, case):
    """Write one line for each case, so that a diff shows which cases changed."""
    summary = {key: float(f"{value:.7g}") for key, value in fingerprint.summary.items()}
    with records_path.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # pytest-xdist workers share the file
        file.seek(0)
        records = json.loads(file.read() or "{}")
        records[case] = {"sha256": fingerprint.sha256, "summary": summary}
        lines = [f"{json.dumps(key)}: {json.dumps(records[key])}" for key in sorted(records)]
        file.truncate(0)
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
