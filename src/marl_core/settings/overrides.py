"""Overrides such as `shaping.tau=3`, from the command line, ROS parameters or Python keywords."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from marl_core.errors import UserError
from marl_core.settings import encoder
from marl_core.settings.base import format_unknown_name
from marl_core.settings.errors import Key, SettingsError
from marl_core.settings.experiment import MAX_ROBOTS
from marl_core.settings.migrations import upgrade_section_name
from marl_core.settings.robot_profile import expand_profile_shorthand
from marl_core.settings.yaml_source import SettingsDocument

# The values of these keys are not parsed as YAML, where commas, colons and hashes are syntax.
PATH_KEYS = ("policy", "base", "address", "from_bag")


@dataclass(frozen=True)
class Override:
    """A new value for one setting. `str(override)` is its form on the command line.

    Attributes:
        key: The dotted key, such as `robots.swift.shaping.tau`, with its old or its new name.
        value: A string, which is parsed as on the command line, or other JSON data.
        text: The override as the user typed it, if it came as text.
    """

    key: str
    value: Any
    text: str = field(default="", compare=False)

    def __str__(self) -> str:
        if self.text:
            return self.text
        if isinstance(self.value, str):
            return f"{self.key}={self.value}"
        return f"{self.key}={json.dumps(self.value, ensure_ascii=False)}"

    @property
    def is_null(self) -> bool:
        """Whether it unsets the setting."""
        if isinstance(self.value, str):
            return self.value.strip() in ("", "null")
        return self.value is None


AnyOverride = str | Override


def parse_override(override: AnyOverride) -> Override:
    """Parse `key=value`, or ROS's `key:=value`. An `Override` is returned unchanged."""
    if isinstance(override, Override):
        return override
    key, separator, value = override.partition("=")
    key = key.strip().removesuffix(":")
    if not separator or not all(key.split(".")):
        raise UserError(f"'{override}' is not a setting; write key=value, such as shaping.tau=3")
    return Override(key, value, text=override)


def flatten_overrides(values: Mapping[str, Any], key_prefix: str = "") -> list[Override]:
    """Return one override for each leaf of nested mappings, such as `{"shaping": {"tau": 3}}`."""
    overrides = []
    for name, value in values.items():
        if isinstance(value, Mapping):
            overrides += flatten_overrides(value, f"{key_prefix}{name}.")
        else:
            overrides.append(Override(f"{key_prefix}{name}", _convert_to_json_data(value)))
    return overrides


def apply_override(document: SettingsDocument, override: Override) -> None:
    """Set one value in `document`, and record the override as its position.

    A position is the source of a value that error messages name: a file's line, or an override.
    Missing sections are created. After `robots`, a robot is selected by its name or its index.
    """
    names = upgrade_section_name(override.key).split(".")
    container = document.data
    key: Key = ()
    for name in names[:-1]:
        key = (*key, _resolve_name(container, name, override))
        container = _get_or_create_section(document, container, key, override)
    key = (*key, _resolve_name(container, names[-1], override))

    document.set_position(key, str(override))
    if not isinstance(override.value, str):
        value = _copy_with_textual_booleans(override.value)
    elif names[-1] in PATH_KEYS and override.value != "null":
        value = override.value
    else:
        value = document.parse_text(override.value, str(override), key)
    container[key[-1]] = expand_profile_shorthand(value) if names[-1] == "profile" else value


def expand_robot_count(robots: Any) -> Any:
    """Convert `robots: 3` to a list of three named robots. Other values are unchanged."""
    if not isinstance(robots, int | str) or not re.fullmatch(r"[0-9]{1,9}", str(robots)):
        return robots
    robot_count = int(robots)
    if robot_count > MAX_ROBOTS:
        problem = f"at most {MAX_ROBOTS} robots can take part, not {robot_count}"
        raise SettingsError(("robots",), problem)
    return [{"name": f"robot{number}"} for number in range(1, robot_count + 1)]


def _resolve_name(container: Any, name: str, override: Override) -> str | int:
    """Return the subscript for `name` in a section, or in the list of robots."""
    if not isinstance(container, list):
        return name
    indices_by_name = {
        str(robot.get("name")): index
        for index, robot in enumerate(container)
        if isinstance(robot, dict)
    }
    indices = {str(index): index for index in range(len(container))} | indices_by_name
    if name not in indices:
        raise UserError(f"{override}: {format_unknown_name('robot', name, indices_by_name)}")
    return indices[name]


def _get_or_create_section(
    document: SettingsDocument, parent: Any, key: Key, override: Override
) -> Any:
    """Return the section at `key`, after creating it or expanding its shorthand in `parent`."""
    name = key[-1]
    section = parent.get(name) if isinstance(parent, dict) else parent[name]
    is_robot_list = key == ("robots",)
    if is_robot_list:
        section = expand_robot_count(section)
    elif name == "features" and isinstance(section, str):
        section = encoder.expand_features_shorthand(section)
    elif section is None and isinstance(parent, dict):
        section = {}
        document.set_position(key, str(override))
    if not isinstance(section, list if is_robot_list else dict):
        raise UserError(f"{override}: '{name}' has no settings inside it")
    parent[name] = section
    return section


def _convert_to_json_data(value: Any) -> Any:
    """Convert paths, tuples, NumPy values and other objects to JSON types."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _convert_to_json_data(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json_data(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _copy_with_textual_booleans(value: Any) -> Any:
    """Return a deep copy. Pydantic would accept `True` as the number 1, but rejects "true"."""
    if isinstance(value, dict):
        return {name: _copy_with_textual_booleans(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_copy_with_textual_booleans(item) for item in value]
    return str(value).lower() if isinstance(value, bool) else value
