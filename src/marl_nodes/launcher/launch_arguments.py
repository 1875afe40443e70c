"""Separates a launch file's settings from its other arguments, without importing `launch`."""

from collections.abc import Mapping
from difflib import get_close_matches

from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.migrations import RENAMED_SECTIONS

MIN_TYPO_SIMILARITY = 0.8  # difflib's ratio, from which a name counts as a misspelt setting
# The launch configurations that `launch` and `launch_ros` use themselves start with one of these.
RESERVED_PREFIXES = (
    "anon",
    "emulate_tty",
    "global_params",
    "launch-prefix",
    "log_dir",
    "ros_namespace",
    "ros_remaps",
    "sigkill_timeout",
    "sigterm_timeout",
)


def split_arguments(arguments: Mapping[str, object]) -> tuple[list[str], list[str]]:
    """Return the settings as `key=value`, and the names inherited from an including file."""
    overrides = []
    ignored_names = []
    for name, value in arguments.items():
        if name.startswith(RESERVED_PREFIXES):
            continue
        if _resembles_setting(name):
            overrides.append(f"{name}={value}")
        else:
            ignored_names.append(name)
    return overrides, ignored_names


def _resembles_setting(name: str) -> bool:
    """Return whether `name` is a setting, or a misspelt one that loading should report."""
    if name == "robot":  # a common argument of bring-up files, and not a misspelling of `robots`
        return False
    matches = get_close_matches(name, ExperimentSettings.model_fields, cutoff=MIN_TYPO_SIMILARITY)
    return "." in name or name in RENAMED_SECTIONS or bool(matches)
