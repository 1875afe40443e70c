"""Shell completion of experiment names and setting keys."""

import glob
import io
from collections.abc import Iterator
from contextlib import redirect_stderr
from typing import Any

import typer

from marl_core.errors import MarlError
from marl_core.utils.paths import list_shipped_experiments

EXPERIMENT_PATH_PATTERNS = ("*.yaml", "*.yml", "*/")
DEFAULT_EXPERIMENT = "foraging"  # for `marl demo`, which has no experiment argument


def complete_experiment(incomplete: str) -> list[str]:
    """Return the shipped names, YAML files and directories that start with `incomplete`."""
    candidates = [name for name in list_shipped_experiments() if name.startswith(incomplete)]
    for pattern in EXPERIMENT_PATH_PATTERNS:
        candidates += glob.glob(glob.escape(incomplete) + pattern)
    return candidates


def complete_override(context: typer.Context, incomplete: str) -> list[str]:
    """Return the keys of the command's experiment. This imports none of its plugins."""
    from marl_core.loading.loader import load_experiment

    source = context.params.get("experiment") or DEFAULT_EXPERIMENT
    try:
        with redirect_stderr(io.StringIO()):  # a warning would garble the command line
            settings = load_experiment(source, import_plugins=False).model_dump()
    except (MarlError, OSError):
        return []
    settings["robots"] = {robot.pop("name"): robot for robot in settings["robots"]}
    return list(dict.fromkeys(_list_matching_keys(settings, prefix="", incomplete=incomplete)))


def _list_matching_keys(section: dict[str, Any], prefix: str, incomplete: str) -> Iterator[str]:
    """Yield the completions of `incomplete`: `key=` for a value and `key.` for a section.

    `prefix` is the dotted key of `section`. A nested section is expanded only if `incomplete`
    already starts with its key.
    """
    for key, value in section.items():
        is_section = isinstance(value, dict)
        candidate = f"{prefix}{key}." if is_section else f"{prefix}{key}="
        if is_section and incomplete.startswith(candidate):
            yield from _list_matching_keys(value, candidate, incomplete)
        elif candidate.startswith(incomplete):
            yield candidate
