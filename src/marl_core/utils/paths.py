"""The locations of shipped files and caches. It needs only the standard library."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import marl_core

_CORE_DIRECTORY = Path(marl_core.__file__).resolve().parent
# The directory that contains the Python packages: `src` in a checkout, or site-packages.
PACKAGES_DIRECTORY = _CORE_DIRECTORY.parent
# An installation has a copy of the checkout's data directories inside this package.
_INSTALLED_SHARE_DIRECTORY = _CORE_DIRECTORY / "share"
SHARE_DIRECTORY = (
    _INSTALLED_SHARE_DIRECTORY if _INSTALLED_SHARE_DIRECTORY.is_dir() else PACKAGES_DIRECTORY.parent
)
CONFIG_DIRECTORY = SHARE_DIRECTORY / "config"
PROFILES_DIRECTORY = CONFIG_DIRECTORY / "profiles"
POLICIES_DIRECTORY = SHARE_DIRECTORY / "policies"
# The subdirectories of config/ with one experiment for each task or game.
TASK_EXPERIMENT_DIRECTORIES = (".", "games/matrix", "games/grid")
# The directory with one experiment for each algorithm, all on the same task.
LEARNER_EXPERIMENT_DIRECTORY = CONFIG_DIRECTORY / "learners"

FINGERPRINT_LENGTH = 12  # hexadecimal digits


def list_shipped_experiments() -> dict[str, Path]:
    """Return the experiment files in config/ by name: those of tasks, then those of learners."""
    task_paths = [
        path
        for directory in TASK_EXPERIMENT_DIRECTORIES
        for path in (CONFIG_DIRECTORY / directory).glob("*.yaml")
    ]
    task_paths.sort(key=lambda path: path.name)
    learner_paths = sorted(LEARNER_EXPERIMENT_DIRECTORY.glob("*.yaml"))
    return {path.stem: path for path in [*task_paths, *learner_paths]}


def has_pretrained_defaults(experiment_path: Path) -> bool:
    """Return whether this is a shipped experiment whose robots default to pretrained policies.

    Those in config/learners do not, because they exist to train one algorithm from scratch.
    """
    directories = [CONFIG_DIRECTORY / directory for directory in TASK_EXPERIMENT_DIRECTORIES]
    return experiment_path.resolve().parent in directories


def get_cache_directory() -> Path:
    """Return marl's directory under `XDG_CACHE_HOME`. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "marl"


def compute_fingerprint(paths: Iterable[Path], salt: str = "") -> str:
    """Return a short hexadecimal digest of `salt` and of the files' names and contents."""
    digest = hashlib.sha256(salt.encode())
    for path in sorted(paths):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:FINGERPRINT_LENGTH]


def prepend_search_paths(environment: dict[str, str], **directories: Path) -> dict[str, str]:
    """Return a copy of `environment` with a directory at the front of each named search path.

    For example, `prepend_search_paths(environment, PATH=directory)`. Duplicates are removed.
    """
    updated = dict(environment)
    for variable, directory in directories.items():
        entries = [str(directory), *environment.get(variable, "").split(":")]
        updated[variable] = ":".join(dict.fromkeys(entry for entry in entries if entry))
    return updated
