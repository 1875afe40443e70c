"""A mapping from the names that users choose to classes or objects, which it imports lazily."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import TypeVar, cast

from marl_core.errors import UserError
from marl_core.utils import plugins

Entry = TypeVar("Entry")


class Registry(Mapping[str, Entry]):
    """The built-in entries of one category, and those that plugins have added.

    Looking up an unknown name imports the installed plugin that offers it, if there is one.

    Args:
        category: What the entries are, such as "task", for error messages.
        **import_paths: For each built-in name, its entry as `package.module:attribute`.
    """

    def __init__(self, category: str, **import_paths: str) -> None:
        self.category = category
        self._import_paths = import_paths
        self._plugin_entries: dict[str, Entry] = {}

    def add(self, name: str, entry: Entry) -> None:
        """Register a plugin's entry. It cannot replace a built-in one."""
        if name in self._import_paths:
            raise UserError(f"marl has a built-in {self.category} '{name}'; choose another name")
        self._plugin_entries[name] = entry

    def __getitem__(self, name: str) -> Entry:
        if name not in self:
            raise KeyError(name)
        if name in self._plugin_entries:
            return self._plugin_entries[name]
        return cast(Entry, resolve_name(self._import_paths[name]))

    def __contains__(self, name: object) -> bool:
        if name in self._import_paths:
            return True
        if name not in self._plugin_entries:
            plugins.load_installed_plugin(str(name))
        return name in self._plugin_entries

    def __iter__(self) -> Iterator[str]:
        return iter([*self._import_paths, *self._plugin_entries])

    def __len__(self) -> int:
        return len(self._import_paths) + len(self._plugin_entries)
