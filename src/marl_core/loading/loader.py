"""Load an experiment from a file, a run directory or a shipped name, with overrides.

A *shipped* experiment is a YAML file that is installed with marl. An *override* is a `key=value`
from the command line, a ROS parameter or a Python keyword. A *plugin* is a user's Python file or
module that registers tasks, algorithms or robot profiles.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from marl_core import inheritance
from marl_core.errors import UserError
from marl_core.loading.path_resolution import (
    list_policy_sections,
    resolve_paths,
    select_run_checkpoints,
)
from marl_core.loading.unused_settings import (
    UnusedSetting,
    find_unused_settings,
    report_unused_settings,
)
from marl_core.settings import migrations
from marl_core.settings.base import format_unknown_name, normalize_enum_value
from marl_core.settings.errors import SettingsError
from marl_core.settings.experiment import NAMED_POLICIES, ExperimentSettings
from marl_core.settings.overrides import AnyOverride, Override, apply_override, parse_override
from marl_core.settings.yaml_source import SettingsDocument, read_settings_file
from marl_core.storage.run_directory import CHECKPOINT_DIRECTORY, SETTINGS_FILE
from marl_core.storage.run_metadata import check_plugin_hashes
from marl_core.utils import plugins
from marl_core.utils.files import parse_path
from marl_core.utils.paths import list_shipped_experiments
from marl_core.validation import build_experiment

# The keys whose values are groups of settings. `floor` is the setup of a real-time arena, and
# `emulator` configures the emulation of physical robots.
SECTION_NAMES = (
    "task",
    "train",
    "learner",
    "shaping",
    "communication",
    "profile",
    "floor",
    "emulator",
    "teams",
)


class LoadedExperiment(NamedTuple):
    """An experiment, and the settings in its file and overrides that have no effect."""

    experiment: ExperimentSettings
    unused_settings: list[UnusedSetting]


def find_experiment_file(name: str) -> Path:
    """Return the settings file for a path, the name of a shipped experiment or a run directory."""
    path = parse_path(name, "experiment")
    if path.is_file():
        return path
    is_run_directory = (path / SETTINGS_FILE).is_file()
    shipped_experiments = list_shipped_experiments()
    shipped_name = normalize_enum_value(name).removesuffix(".yaml")
    if shipped_name in shipped_experiments:
        if is_run_directory:
            raise UserError(
                f"{name} is both a run directory here and a shipped experiment; write ./{name} "
                f"for the run, or {shipped_name}.yaml"
            )
        return shipped_experiments[shipped_name]
    if is_run_directory:
        return path / SETTINGS_FILE
    if len(path.parts) > 1 or path.suffix:
        raise UserError(f"there is no experiment file {name}")
    raise UserError(format_unknown_name("experiment", name, shipped_experiments))


def load_experiment(
    name: str, overrides: Sequence[AnyOverride] = (), import_plugins: bool = True
) -> ExperimentSettings:
    """Load and validate an experiment, and report the settings that have no effect.

    Args:
        name: A settings file, a shipped experiment's name, or a run directory. The robots of a run
            directory start from its checkpoints.
        overrides: Applied in order, after the file. Their paths are relative to the working
            directory, and those in the file to its directory.
        import_plugins: Commands that only read a run pass false, so that they run none of its
            code. A task or an algorithm that is not registered then keeps its settings unchecked.

    Raises:
        UserError: If a setting is invalid, or an override has no effect. The message starts with
            the file and the line, or with the override.
    """
    loaded = load_experiment_and_unused_settings(name, overrides, import_plugins)
    report_unused_settings(loaded.unused_settings)
    return loaded.experiment


def load_experiment_and_unused_settings(
    name: str, overrides: Sequence[AnyOverride] = (), import_plugins: bool = True
) -> LoadedExperiment:
    """As `load_experiment`, but return the unused settings instead of reporting them."""
    path = find_experiment_file(name)
    parsed_overrides = [parse_override(override) for override in overrides]
    document = read_settings_file(path)
    with _add_error_position(document):
        migrations.upgrade_document(document)
    is_run_directory = path.parent == Path(name).expanduser()
    if is_run_directory:
        select_run_checkpoints(document.data, path.parent)

    # Plugins come first, because the other settings may name what they register.
    _resolve_plugins(document, path.parent, parsed_overrides)
    if import_plugins:
        plugins.load_plugins(document.data["plugins"])
    if migrations.is_stored_settings(document.data):
        inheritance.restore_omitted_settings(document.data)
    _normalize_settings(document.data, path.parent)
    file_document = deepcopy(document)

    other_overrides = [override for override in parsed_overrides if override.key != "plugins"]
    _apply_overrides(document, other_overrides)
    _normalize_settings(document.data, Path.cwd())
    experiment = _validate_document(document, import_plugins)
    for directory in _list_source_runs(experiment, path):
        check_plugin_hashes(directory)
    if not import_plugins:
        return LoadedExperiment(experiment, [])

    override_texts = [str(override) for override in parsed_overrides]
    unused_settings = find_unused_settings(experiment, document, override_texts)
    unused_overrides = [setting for setting in unused_settings if setting.source in override_texts]
    unused_file_settings = [
        setting for setting in unused_settings if setting.source not in override_texts
    ]
    notices = _select_file_notices(unused_file_settings, file_document, path)
    return LoadedExperiment(experiment, unused_overrides + notices)


@contextmanager
def _add_error_position(document: SettingsDocument) -> Iterator[None]:
    """Prefix the message of a `SettingsError` with the position of its key."""
    try:
        yield
    except SettingsError as error:
        raise UserError(f"{document.get_position(error.key)}: {error}") from error


def _validate_document(document: SettingsDocument, import_plugins: bool) -> ExperimentSettings:
    try:
        return build_experiment(document.data, allow_unregistered=not import_plugins)
    except SettingsError as error:
        message = f"{document.get_position(error.key)}: {error}"
        if not import_plugins and document.data["plugins"]:
            message += ". Its plugins were not imported; if you trust them, name each with --plugin"
        raise UserError(message) from error


def _resolve_plugins(
    document: SettingsDocument, file_directory: Path, overrides: Sequence[Override]
) -> None:
    """Apply any override of `plugins`, and make the paths of plugin files absolute."""
    base_directory = file_directory
    for override in overrides:
        if override.key == "plugins":
            apply_override(document, override)
            base_directory = Path.cwd()
    named_plugins = document.data.get("plugins")
    document.data["plugins"] = plugins.resolve_plugin_paths(named_plugins, base_directory)


def _normalize_settings(data: dict[str, Any], base_directory: Path) -> None:
    """Remove empty sections, make paths absolute and set the default algorithm, in place."""
    for parent_section in list_policy_sections(data):
        for name in SECTION_NAMES:
            # YAML gives None for a section whose lines are all commented out.
            if name in parent_section and parent_section[name] is None:
                del parent_section[name]
    resolve_paths(data, base_directory)
    inheritance.set_default_algorithm(data)


def _apply_overrides(document: SettingsDocument, overrides: Sequence[Override]) -> None:
    keys = {override.key for override in overrides}
    # First remove the file's values that the overrides make obsolete.
    for override in overrides:
        new_key = migrations.upgrade_section_name(override.key)
        if new_key != override.key and new_key in keys:
            conflict = migrations.make_conflict_error((override.key,), (new_key,))
            raise UserError(f"{override}: {conflict}")
        inheritance.prepare_algorithm_override(document.data, override.key, override.value)
        if override.key == "task.game" and isinstance(document.data.get("task"), dict):
            document.data["task"].pop("payoffs", None)  # it would take precedence over `game`
    with _add_error_position(document):
        for override in overrides:
            apply_override(document, override)
        migrations.upgrade_overridden_keys(document, [str(override) for override in overrides])


def _select_file_notices(
    unused_settings: list[UnusedSetting], file_document: SettingsDocument, path: Path
) -> list[UnusedSetting]:
    """Return, as notices, those of a file's unused settings that no override disabled.

    They are not errors, because a file that a user has stored must keep opening. A run's file
    lists every setting, used or not, so it gets no notices.

    Args:
        unused_settings: The file's settings that have no effect, given the overrides.
        file_document: The file without overrides.
        path: The file's path.
    """
    is_run_file = path.name == SETTINGS_FILE and migrations.is_stored_settings(file_document.data)
    if is_run_file or not unused_settings:
        return []
    notices = [setting._replace(is_error=False) for setting in unused_settings]
    try:
        experiment = build_experiment(file_document.data, allow_unregistered=False)
    except UserError:  # the file is valid only with its overrides
        return notices
    unused_file_settings = find_unused_settings(experiment, file_document, overrides=())
    unused_keys = {setting.key for setting in unused_file_settings}
    return [notice for notice in notices if notice.key in unused_keys]


def _list_source_runs(experiment: ExperimentSettings, settings_path: Path) -> list[Path]:
    """Return the directories that may be the runs that the settings and policies come from."""
    directories = [settings_path.parent] if settings_path.name == SETTINGS_FILE else []
    for policy in dict.fromkeys(experiment.get_policy(robot) for robot in experiment.robots):
        if policy not in NAMED_POLICIES:  # a path, and not a keyword such as `random`
            path = Path(policy)
            is_checkpoint = path.parent.name == CHECKPOINT_DIRECTORY
            directories.append(path.parent.parent if is_checkpoint else path)
    return directories
