"""Parse YAML into plain data, and record the position of each value for error messages.

Scalars stay strings until validation gives them their types. YAML's implicit typing would read a
robot named `no` as false, and `3e-4` as a string.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from marl_core.errors import UserError
from marl_core.settings.errors import Key

MAX_FILE_BYTES = 256_000
MAX_VALUE_COUNT = 20_000  # aliases can expand a small file exponentially
MAX_DEPTH = 12
MERGE_KEY = "<<"
# Text that is copied from a web page has no-break spaces. One inside a word or a path is kept.
NO_BREAK_SPACE = re.compile(r"(?<![\w./])[\u00a0\u202f]|[\u00a0\u202f](?![\w./])")


class _SpaceNormalizingLoader(yaml.SafeLoader):
    def __init__(self, text: bytes | str) -> None:
        super().__init__(text)  # decodes the whole text into `buffer`
        self.buffer = NO_BREAK_SPACE.sub(" ", self.buffer)


@dataclass
class SettingsDocument:
    """Unvalidated settings, with the source of each value.

    Attributes:
        data: Nested dictionaries, lists and scalars.
        positions: For each key, either "FILE, line N" or the `KEY=VALUE` override that set it. A
            key is the path to a value, such as ("robots", 0, "name").
    """

    data: Any = None
    positions: dict[Key, str] = field(default_factory=dict)

    def parse_text(self, text: bytes | str, source: str, key: Key = ()) -> Any:
        """Return the value of the YAML `text`, and record the positions of its parts.

        Args:
            text: A whole file, or the value of an override.
            source: The file's name or the override, for messages.
            key: Where the caller will put the value in `data`. It is empty for a file.
        """
        has_line_numbers = not key
        node = _compose_yaml(text, source, has_line_numbers)
        self.set_position(key, source)
        if node is None:
            return None
        return self._convert_node(node, key, source, has_line_numbers)

    def get_position(self, key: Key) -> str:
        """Return the position of `key` or else of its closest parent, or an empty string."""
        while key and key not in self.positions:
            key = key[:-1]
        return self.positions.get(key, "")

    def set_position(self, key: Key, position: str) -> None:
        """Record that the value at `key`, with all that it contains, comes from `position`."""
        self.positions = {
            other_key: other_position
            for other_key, other_position in self.positions.items()
            if other_key[: len(key)] != key
        }
        self.positions[key] = position

    def move_positions(self, old_key: Key, new_key: Key) -> None:
        """Record that the value at `old_key` is now at `new_key`."""
        for key in list(self.positions):
            if key[: len(old_key)] == old_key:
                self.positions[(*new_key, *key[len(old_key) :])] = self.positions.pop(key)

    def _convert_node(self, node: yaml.Node, key: Key, source: str, has_line_numbers: bool) -> Any:
        """Return the plain data of `node`, which is at `key`, and record its positions."""
        if len(self.positions) > MAX_VALUE_COUNT or len(key) > MAX_DEPTH:
            raise UserError(
                f"{source}: over {MAX_VALUE_COUNT} values, or over {MAX_DEPTH} levels deep"
            )
        self.positions.setdefault(key, _format_position(source, node.start_mark, has_line_numbers))
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [
                self._convert_node(item_node, (*key, index), source, has_line_numbers)
                for index, item_node in enumerate(node.value)
            ]
        mapping: dict[str, Any] = {}
        for name_node, value_node in node.value:
            position = _format_position(source, name_node.start_mark, has_line_numbers)
            if not isinstance(name_node, yaml.ScalarNode):
                raise UserError(f"{position}: a key must be a plain name")
            name = name_node.value
            if name in mapping:
                raise UserError(f"{position}: '{name}' is set twice")
            self.positions[(*key, name)] = position
            mapping[name] = self._convert_node(value_node, (*key, name), source, has_line_numbers)
        return self._apply_merge_key(mapping, key)

    def _apply_merge_key(self, mapping: dict[str, Any], key: Key) -> dict[str, Any]:
        """Replace YAML's `<<` entry by the mappings that it names. Explicit keys override them."""
        merged = mapping.pop(MERGE_KEY, [])
        parents = merged if isinstance(merged, list) else [merged]
        for parent in parents:
            if not isinstance(parent, dict):
                position = self.get_position((*key, MERGE_KEY))
                raise UserError(f"{position}: only settings can be merged with {MERGE_KEY}")
            mapping = parent | mapping
        return mapping


def read_settings_file(path: Path) -> SettingsDocument:
    """Parse a YAML file whose top level is a mapping, and raise a `UserError` if it is not one."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path}: a settings file can be at most {MAX_FILE_BYTES // 1000} kB")
    document = SettingsDocument()
    document.data = document.parse_text(path.read_bytes(), str(path))
    if not isinstance(document.data, dict):
        raise UserError(f"{path}: expected settings as `key: value` lines")
    return document


def _compose_yaml(text: bytes | str, source: str, has_line_numbers: bool) -> yaml.Node | None:
    try:
        node: yaml.Node | None = yaml.compose(text, _SpaceNormalizingLoader)
    except yaml.MarkedYAMLError as error:
        position = _format_position(source, error.problem_mark, has_line_numbers)
        raise UserError(f"{position}: {_describe_syntax_error(error)}") from error
    except yaml.YAMLError as error:
        raise UserError(f"{source}: this is not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise UserError(f"{source}: values are nested too deeply") from error
    return node


def _describe_syntax_error(error: yaml.MarkedYAMLError) -> str:
    problem = f"{error.problem} ({error.context})" if error.context else str(error.problem)
    if "\\t" in problem:
        return "YAML does not allow a tab here; use spaces"
    if "character '`'" in problem:
        return "YAML does not allow a backtick here; remove Markdown's ``` lines"
    return problem


def _format_position(source: str, mark: Any, has_line_numbers: bool) -> str:
    if has_line_numbers and mark is not None:
        return f"{source}, line {mark.line + 1}"
    return source
