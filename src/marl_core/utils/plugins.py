"""Import plugins: users' files and modules that register tasks, learners or robot profiles.

A plugin is named by a file's path or by a module's name. An installed package can also offer one
through an entry point. This module needs only the standard library.
"""

import hashlib
import os
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module, metadata, util
from pathlib import Path
from types import ModuleType
from typing import Any

from marl_core.errors import UserError
from marl_core.utils.files import parse_path
from marl_core.utils.printing import print_once

ENTRY_POINT_GROUP = "marl.plugins"

_imported_module_names: set[str] = set()  # of the plugins that are modules, not files
_imported_hashes: dict[str, str] = {}  # SHA-256 at import time, by real path or module name
_recorded_hashes: dict[str, Mapping[str, str]] = {}  # the same, for each run or bag that is in use

SHORT_DIGEST_LENGTH = 12  # hexadecimal digits, in module names and in warnings


def is_file_plugin(plugin: str) -> bool:
    """Return whether `plugin` is a file's path. If not, it is a module's name."""
    return plugin.endswith(".py")


def resolve_plugin_path(plugin: str, base_directory: Path) -> str:
    """Return a file's absolute path, or a module's name unchanged.

    A module's name denotes a file too, if `base_directory` contains one of that name.
    """
    path = parse_path(plugin, "plugins")
    if is_file_plugin(plugin):
        return str((base_directory / path).absolute())
    module_file = base_directory / f"{path}.py"
    return str(module_file.absolute()) if module_file.is_file() else plugin


def resolve_plugin_paths(setting: Any, base_directory: Path) -> Any:
    """Resolve the unvalidated setting `plugins`, which is one name or a list, into a list.

    Malformed values are returned unchanged, for validation to report.
    """
    if not setting:
        return []
    entries = [setting] if isinstance(setting, str) else setting
    if not isinstance(entries, list):
        return entries
    return [
        resolve_plugin_path(entry, base_directory) if isinstance(entry, str) else entry
        for entry in entries
    ]


def load_plugins(setting: Any) -> None:
    """Import each entry of the unvalidated setting `plugins`, and skip what is malformed."""
    if not isinstance(setting, list):
        return
    for plugin in setting:
        if plugin and isinstance(plugin, str):
            load_plugin(plugin)


def load_plugin(plugin: str) -> None:
    """Import a file or a module, and say so on standard error the first time."""
    path = parse_path(plugin, "plugins")
    if is_file_plugin(plugin) and not path.is_file():
        raise UserError(f"plugins: there is no file {plugin}")
    canonical_name = _get_canonical_name(plugin)
    with _wrap_plugin_errors(plugin):
        module = (
            _import_file(Path(canonical_name)) if is_file_plugin(plugin) else import_module(plugin)
        )
    if not is_file_plugin(plugin):
        _imported_module_names.add(plugin)
    if canonical_name not in _imported_hashes:
        _imported_hashes[canonical_name] = _hash_sources(module)
        print_once(f"imported the plugin {canonical_name}")
        _warn_about_changes()


@cache
def get_entry_points() -> metadata.EntryPoints:
    """Return the plugins that installed packages offer. Each is named as what it registers."""
    return metadata.entry_points(group=ENTRY_POINT_GROUP)


def load_installed_plugin(name: str) -> None:
    """Import any installed plugin that offers a task, a learner or a profile of this name."""
    for entry_point in get_entry_points().select(name=name):
        load_plugin(entry_point.module)


def get_hashes(named_plugins: Iterable[str]) -> dict[str, str]:
    """Return the SHA-256 of those of `named_plugins` and the installed ones that are imported."""
    names = {_get_canonical_name(plugin) for plugin in named_plugins}
    names |= {entry_point.module for entry_point in get_entry_points()}
    return {name: digest for name, digest in _imported_hashes.items() if name in names}


def compare_hashes(source: Path, recorded_hashes: Mapping[str, str]) -> None:
    """Warn about each plugin, imported now or later, that differs from what `source` recorded.

    Plugins are matched by base name, so a file that has only moved gives no warning.
    """
    _recorded_hashes[str(source.absolute())] = recorded_hashes
    _warn_about_changes()


def list_source_paths() -> list[Path]:
    """Return what another interpreter needs on its path to import the same module plugins."""
    paths: set[Path] = set()
    installed_module_names = {entry_point.module for entry_point in get_entry_points()}
    for module_name in _imported_module_names | installed_module_names:
        spec = util.find_spec(module_name.partition(".")[0])
        if spec is not None:
            locations = spec.submodule_search_locations or [str(spec.origin)]
            paths.update(Path(location) for location in locations)
    for entry_point in get_entry_points():
        if entry_point.dist is None:
            continue
        for file in entry_point.dist.files or ():
            if file.name == "entry_points.txt":  # in the distribution's metadata directory
                paths.add(Path(str(file.locate())).parent)
    return sorted(paths)


def _get_canonical_name(plugin: str) -> str:
    """Return a plugin file's real path, or a module's name unchanged."""
    return os.path.realpath(os.path.expanduser(plugin)) if is_file_plugin(plugin) else plugin


def _import_file(path: Path) -> ModuleType:
    module_name = f"marl_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:SHORT_DIGEST_LENGTH]}"
    if module_name not in sys.modules:
        spec = util.spec_from_file_location(module_name, path)
        assert spec is not None
        assert spec.loader is not None
        module = util.module_from_spec(spec)
        sys.modules[module_name] = module
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[module_name]  # so that the corrected file can be imported again
            raise
    return sys.modules[module_name]


def _hash_sources(module: ModuleType) -> str:
    """Return the SHA-256 of a module's file, or of all Python files of a package."""
    directories = getattr(module, "__path__", ())
    paths = sorted(path for directory in directories for path in Path(directory).rglob("*.py"))
    if not paths:
        paths = [Path(getattr(module, "__file__", None) or "")]
    digest = hashlib.sha256()
    for path in paths:
        if path.is_file():
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _warn_about_changes() -> None:
    """Warn about each imported plugin whose hash differs from one that a run or a bag recorded."""
    for source, recorded_hashes in _recorded_hashes.items():
        for name, digest in _imported_hashes.items():
            expected_digests = [
                recorded_digest
                for recorded_name, recorded_digest in recorded_hashes.items()
                if Path(recorded_name).name == Path(name).name
            ]
            if expected_digests and digest not in expected_digests:
                print_once(
                    f"warning: the plugin {name} has changed since {source} used it: its "
                    f"SHA-256 starts with {digest[:SHORT_DIGEST_LENGTH]}, "
                    f"not {expected_digests[0][:SHORT_DIGEST_LENGTH]}"
                )


@contextmanager
def _wrap_plugin_errors(plugin: str) -> Iterator[None]:
    """Report any exception in a plugin's code as a `UserError`, with the plugin's line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        module_frames = [frame for frame in frames if frame.name == "<module>"]
        position = plugin
        if module_frames:
            position = f"{module_frames[0].filename}, line {module_frames[0].lineno}"
        type_prefix = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        raise UserError(f"plugins: {position}: {type_prefix}{error}") from error
