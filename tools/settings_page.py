"""Print docs/settings.md from the settings classes.

./marl shell -- python tools/settings_page.py > docs/settings.md
"""

import json
from collections.abc import Mapping
from typing import Any

from pydantic.fields import FieldInfo

from marl_core.learners.registry import ALGORITHMS
from marl_core.settings.base import SettingsSection
from marl_core.settings.communication import CommunicationSettings
from marl_core.settings.encoder import FeatureSettings
from marl_core.settings.experiment import (
    ExperimentSettings,
    RobotSettings,
    TeamSettings,
    TrainSettings,
)
from marl_core.settings.real_time import EmulatorSettings, FloorSettings
from marl_core.settings.robot_profile import Profile
from marl_core.settings.shaping import ShapingSettings
from marl_core.tasks.registry import TASKS

BOUND_SYMBOLS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def format_default(field: FieldInfo) -> str:
    if field.is_required() or field.default in (None, {}, []):
        return ""
    text = json.dumps(field.default).strip('"')
    return f"`{text}`"


def format_bounds(field: FieldInfo) -> str:
    return ", ".join(
        f"{symbol} {getattr(constraint, attribute):,.12g}"
        for constraint in field.metadata
        for attribute, symbol in BOUND_SYMBOLS.items()
        if hasattr(constraint, attribute)
    )


def print_table(
    title: str,
    settings_class: type[SettingsSection],
    base_class: type[SettingsSection] = SettingsSection,
) -> None:
    """Print the settings that `base_class` lacks, or has with another default or description."""
    rows = []
    for key, field in settings_class.model_fields.items():
        base = base_class.model_fields.get(key)
        if base and (base.default, base.description) == (field.default, field.description):
            continue
        if field.description:
            description = " ".join(field.description.split())
            rows.append(
                f"| `{key}` | {format_default(field)} | {format_bounds(field)} | {description} |"
            )
    if rows:
        print(f"\n## {title}\n\n| Key | Default | Range | Meaning |\n|---|---|---|---|")
        print("\n".join(rows))


def print_registry_tables(section: str, registry: Mapping[str, Any]) -> None:
    """Print one table for each settings class, titled with the entries that inherit from it."""
    names_by_class: dict[type[SettingsSection], list[str]] = {}
    for name, entry in registry.items():
        for settings_class in reversed(entry.Settings.__mro__):
            if issubclass(settings_class, SettingsSection):
                names_by_class.setdefault(settings_class, []).append(name)
    del names_by_class[SettingsSection]
    for settings_class, names in names_by_class.items():
        title = f"`{section}`"
        if len(names) < len(registry):
            title += f" for {', '.join(names)}"
        print_table(title, settings_class, settings_class.__mro__[1])


def main() -> None:
    print("# Settings\n\n`tools/settings_page.py` generates this page from the code.")
    print("[Experiments](experiments.md) says how to write and override settings.")
    print_table("Top level", ExperimentSettings)
    print_table("`robots`", RobotSettings)
    print_table("`teams.NAME`", TeamSettings)
    print_table("`profile`", Profile)
    print_table("`floor`, for `robots`, `emulated` and `ros_gz`", FloorSettings)
    print_table("`emulator`", EmulatorSettings)
    print_table("`shaping`", ShapingSettings)
    print_table("`communication`", CommunicationSettings)
    print_table("`train`", TrainSettings)
    print_registry_tables("task", TASKS)
    print_registry_tables("learner", ALGORITHMS)
    print_table("`learner.features`", FeatureSettings)


if __name__ == "__main__":
    main()
