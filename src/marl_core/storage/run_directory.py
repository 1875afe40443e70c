"""A run's directory: its name, its lock, its settings and the locations of its other files.

A *run* is one training, one evaluation, or one session of `marl team`. A *team* here is the ROS
nodes that `marl team` starts.
"""

import fcntl
import hashlib
import json
import re
import secrets
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict

from marl_core import version
from marl_core.errors import UserError
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.yaml_source import read_settings_file
from marl_core.storage.effective_settings import SettingChange
from marl_core.storage.run_metadata import (
    RUN_METADATA_FILE,
    Command,
    RunMetadata,
)
from marl_core.utils import plugins
from marl_core.utils.files import (
    parse_json_object,
    translate_parse_errors,
    write_atomic,
    write_json,
)

RUNS_DIRECTORY = Path("runs")  # the default parent of run directories
# The entries of a run directory.
SETTINGS_FILE = "experiment.yaml"
SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"
LOCK_FILE = ".lock"
CHECKPOINT_DIRECTORY = "checkpoints"
BAG_DIRECTORY = "bag"
SEED_DIRECTORY_PREFIX = "seed_"

RANDOM_SUFFIX_BYTES = 2  # in a run id, as two hexadecimal digits each
STORED_DIGEST_LENGTH = 16  # hexadecimal digits of the settings digest in `run.json`
# The keys, at any depth, that a user may edit in a run's settings before resuming it.
MUTABLE_SETTINGS = (
    "plugins",
    "policy",
    "from_bag",
    "address",  # the remote directory on a robot's computer
    "record",
    "report",
    "split_mb",  # the size at which a bag continues in a new file
    "checkpoint_every",
    "gui",
    "real_time_factor",
    "start_timeout",
    "step_timeout",
    "device",
)

_open_lock_files: dict[Path, ExitStack] = defaultdict(ExitStack)  # by run directory


class _StoredTaskDifference(BaseModel):
    training: Any
    run: Any


class _StoredSummary(BaseModel):
    """The keys of `summary.json` that its readers rely on.

    Of these, release 0.1.0 wrote only `total`, `returns` and `interrupted`.
    """

    model_config = ConfigDict(strict=True, defer_build=True)

    total: float
    returns: dict[str, float]
    interrupted: bool
    # How often each robot's safety filter overrode its policy, by robot name and reason.
    override_share: dict[str, dict[str, float]] | None = None
    # By robot name: its policy's source, and the task settings that differ from its training.
    policies: dict[str, str] = {}
    task_differences: dict[str, dict[str, _StoredTaskDifference] | None] = {}
    changes: list[SettingChange] = []  # settings that were changed during the run


def make_run_id(experiment: ExperimentSettings) -> str:
    """Return a new id, such as `foraging-20260101-120000-3fa2`."""
    return append_timestamp(experiment.task.name)


def append_timestamp(name: str) -> str:
    """Append the local time, and a random suffix for runs that start in the same second."""
    timestamp = time.strftime("%Y%m%d-%H%M%S")
    return f"{name}-{timestamp}-{secrets.token_hex(RANDOM_SUFFIX_BYTES)}"


def get_base_run_id(run_id: str) -> str:
    """Return the id that the run had before it was resumed."""
    return run_id.partition(".")[0]


def get_next_run_id(run_id: str) -> str:
    """Return ID.2, then ID.3 and so on, so that a resumed team ignores its earlier messages."""
    base_id, _, attempt = run_id.partition(".")
    return f"{base_id}.{int(attempt or 1) + 1}"


def create_empty_directory(directory: Path, marker_file: str = SETTINGS_FILE) -> Path:
    """Reserve a new or empty directory for this process, and return its absolute path.

    Args:
        directory: The directory. If it contains anything, this raises a `UserError`.
        marker_file: A file to create in it exclusively, so that only one of two processes that
            start at the same time gets the directory.
    """
    directory = directory.expanduser().absolute()
    not_empty_message = f"{directory} exists and is not empty; choose another --out"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if any(directory.iterdir()):
            raise UserError(not_empty_message)
        (directory / marker_file).touch(exist_ok=False)
    except FileExistsError as error:
        raise UserError(not_empty_message) from error
    except OSError as error:
        raise UserError(f"cannot write to {directory}: {error.strerror}") from error
    return directory


def lock_run_directory(run_directory: Path, exclusive: bool = False) -> None:
    """Take a shared lock, which shows that the run is in progress, until this process ends.

    Args:
        run_directory: The run.
        exclusive: First check that no other process has the lock, and raise a `UserError` if so.
    """
    lock_path = run_directory / LOCK_FILE
    lock_file = _open_lock_files[run_directory].enter_context(lock_path.open("a+"))
    if exclusive:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise UserError(f"{run_directory} is still running") from error
    fcntl.flock(lock_file, fcntl.LOCK_SH)


def unlock_run_directory(run_directory: Path) -> None:
    """Release this process's locks on the run, for a process that outlives it."""
    _open_lock_files.pop(run_directory, ExitStack()).close()


def create_run_directory(
    experiment: ExperimentSettings, command: Command, output_directory: Path | None = None
) -> Path:
    """Create and lock a run directory with its settings and metadata, and return its path.

    Args:
        experiment: The run's settings.
        command: The command that creates the run.
        output_directory: The directory. By default it is a new one in `RUNS_DIRECTORY`.
    """
    directory = create_empty_directory(output_directory or RUNS_DIRECTORY / make_run_id(experiment))
    lock_run_directory(directory)
    write_settings(experiment, directory)
    write_run_metadata(directory, command)
    return directory


def write_settings(experiment: ExperimentSettings, directory: Path) -> None:
    """Write all settings, defaults included, to `SETTINGS_FILE`."""
    text = yaml.safe_dump(experiment.to_dict(), sort_keys=False, default_flow_style=None)
    write_atomic(directory / SETTINGS_FILE, text.encode())


def compute_stored_settings_digest(run_directory: Path) -> str:
    """Return a digest of the run's settings file, without `MUTABLE_SETTINGS`.

    It covers the keys and values as they are written, so that neither a later release's defaults
    nor a later settings format changes it.
    """
    data = _remove_mutable_settings(read_settings_file(run_directory / SETTINGS_FILE).data)
    text = json.dumps(data, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:STORED_DIGEST_LENGTH]


def write_run_metadata(
    run_directory: Path, command: Command, run_id: str = "", namespace: str = ""
) -> None:
    """Write `run.json` for the settings file that is in the directory.

    `run_id` and `namespace` are empty unless the run is a team of ROS nodes.
    """
    settings = read_settings_file(run_directory / SETTINGS_FILE).data
    named_plugins = plugins.resolve_plugin_paths(settings.get("plugins"), run_directory)
    metadata = RunMetadata(
        marl_version=version.VERSION,
        command=command,
        id=run_id,
        namespace=namespace,
        settings=compute_stored_settings_digest(run_directory),
        plugins=plugins.get_hashes(named_plugins),
    )
    write_json(run_directory / RUN_METADATA_FILE, metadata.model_dump())


def read_summary(run_directory: Path) -> dict[str, Any] | None:
    """Return the content of `SUMMARY_FILE`, or None if the run has not written it."""
    path = run_directory / SUMMARY_FILE
    if not path.exists():
        return None
    with translate_parse_errors(path, "a run's summary; the run can do without it"):
        summary = parse_json_object(path.read_bytes())
        _StoredSummary.model_validate(summary)
    return summary


def list_seed_directories(experiment: ExperimentSettings, run_directory: Path) -> list[Path]:
    """Return the run directory of each seed: a subdirectory, unless there is only one seed."""
    if experiment.runs == 1:
        return [run_directory]
    seeds = range(experiment.seed, experiment.seed + experiment.runs)
    return [run_directory / f"{SEED_DIRECTORY_PREFIX}{seed}" for seed in seeds]


def list_bags(run_directory: Path) -> list[Path]:
    """Return `bag`, and then `bag_2`, `bag_3` and so on for each time that the team was resumed."""
    bags_by_number = _find_numbered_bags(run_directory)
    return [bags_by_number[number] for number in sorted(bags_by_number)]


def describe_bags(run_directory: Path) -> dict[str, Any]:
    """Return the result keys `bags`, which lists all bags, and `bag`, which opens all of them."""
    paths = [str(path) for path in list_bags(run_directory)]
    if len(paths) > 1:  # `marl bag` and `from_bag` read all bags of a run directory as one
        return {"bags": paths, "bag": str(run_directory)}
    return {"bags": paths, "bag": paths[0] if paths else None}


def get_next_bag_path(run_directory: Path) -> Path:
    """Return the path for the bag that a new or resumed team records."""
    last_number = max(_find_numbered_bags(run_directory), default=0)
    return run_directory / (f"{BAG_DIRECTORY}_{last_number + 1}" if last_number else BAG_DIRECTORY)


def _find_numbered_bags(run_directory: Path) -> dict[int, Path]:
    bags_by_number = {}
    for path in run_directory.glob(f"{BAG_DIRECTORY}*"):
        match = re.fullmatch(rf"{BAG_DIRECTORY}(?:_(\d+))?", path.name)
        if match and path.is_dir():
            bags_by_number[int(match[1] or 1)] = path
    return bags_by_number


def _remove_mutable_settings(data: Any) -> Any:
    if isinstance(data, dict):
        return {
            key: _remove_mutable_settings(value)
            for key, value in data.items()
            if key not in MUTABLE_SETTINGS
        }
    if isinstance(data, list):
        return [_remove_mutable_settings(item) for item in data]
    return data
