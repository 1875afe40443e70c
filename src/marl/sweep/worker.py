"""Train one seed batch (several seeds of one variant of the settings) in a worker process.

The run directories return to the sweep's process in memory, so a cluster needs no shared disk.
"""

import socket
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from marl.training.training_run import train_experiment
from marl_core.errors import MarlError
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage.run_directory import (
    SUMMARY_FILE,
    list_seed_directories,
    read_summary,
    write_run_metadata,
    write_settings,
)
from marl_core.utils import plugins
from marl_core.utils.files import write_json
from marl_core.utils.paths import PACKAGES_DIRECTORY, compute_fingerprint
from marl_core.validation import parse_experiment
from marl_core.version import VERSION

TRAINING_PACKAGES = ("marl_core", "marl_sim", "marl/training")

DirectoryContents = dict[str, bytes]
"""The content of each file, by relative path."""


class BatchRequest(NamedTuple):
    """A seed batch to train.

    Attributes:
        settings: The variant's complete experiment.
        first_seed: The first of the consecutive seeds.
        seed_count: The number of seeds.
        code_fingerprint: `compute_code_fingerprint()` in the sweep's process.
        plugin_hashes: The SHA-256 of each plugin, as the sweep's process imported it.
    """

    settings: dict[str, Any]
    first_seed: int
    seed_count: int
    code_fingerprint: str
    plugin_hashes: dict[str, str]


class BatchFailure(NamedTuple):
    """Why a seed batch failed. It is text, because a plugin's exception may not be picklable."""

    message: str

    @classmethod
    def from_exception(cls, error: BaseException) -> "BatchFailure":
        """Return the failure for `error`. Its message names the type of an unexpected exception."""
        if isinstance(error, MarlError | OSError | MemoryError):
            return cls(str(error) or "out of memory")
        return cls(f"{type(error).__name__}: {error}")


BatchResult = list[DirectoryContents] | BatchFailure
"""On success, the run directory of each seed."""


@cache
def compute_code_fingerprint() -> str:
    """Return a hash of the source files that determine a training's result."""
    return compute_fingerprint(
        path
        for package in TRAINING_PACKAGES
        for path in (PACKAGES_DIRECTORY / package).rglob("*.py")
    )


def train_seed_batch(request: BatchRequest) -> BatchResult:
    """Train and evaluate the seeds of `request`. Every error is returned, and none is raised."""
    start_time = time.perf_counter()
    try:
        experiment = _load_experiment(request)
        with tempfile.TemporaryDirectory(prefix="marl-") as temporary_directory:
            return _train_in_directory(experiment, Path(temporary_directory), start_time)
    except (Exception, SystemExit) as error:  # a plugin may raise anything; other trials continue
        return BatchFailure.from_exception(error)


def _load_experiment(request: BatchRequest) -> ExperimentSettings:
    """Return the experiment of `request`, with its seeds.

    Raises:
        MarlError: This host's code or plugins differ from those of the sweep.
    """
    host_name = socket.gethostname()
    if compute_code_fingerprint() != request.code_fingerprint:
        raise MarlError(f"{host_name} has another version of marl")
    experiment = parse_experiment(
        request.settings | {"seed": request.first_seed, "runs": request.seed_count}
    )
    for plugin, digest in plugins.get_hashes(experiment.plugins).items():
        if request.plugin_hashes.get(plugin, digest) != digest:
            raise MarlError(
                f"the plugin {plugin} on {host_name} differs from the one that the sweep "
                "started with"
            )
    return experiment


def _train_in_directory(
    experiment: ExperimentSettings, run_directory: Path, start_time: float
) -> list[DirectoryContents]:
    write_settings(experiment, run_directory)
    write_run_metadata(run_directory, "train")
    result = train_experiment(experiment, run_directory, resumable=False)
    batch_fields = {
        "wall_s": time.perf_counter() - start_time,
        "interrupted": False,
        "stack": experiment.runs,  # the stored name of the seed batch size
        "version": VERSION,
    }
    seed_directories = list_seed_directories(experiment, run_directory)
    for seed_directory in seed_directories:
        summary = read_summary(seed_directory) or result  # a single seed has no summary yet
        write_json(seed_directory / SUMMARY_FILE, summary | batch_fields)
    return [_read_directory(seed_directory) for seed_directory in seed_directories]


def _read_directory(directory: Path) -> DirectoryContents:
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}
