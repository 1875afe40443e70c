"""Atomic writes, and error messages for files that cannot be parsed or written.

`marl.runtime` imports this module before it has installed marl's dependencies, so the module needs
only the standard library of Python 3.10.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from marl_core.errors import UserError

# Linux's limits, less some bytes for a suffix.
MAX_PATH_BYTES = 4000
MAX_NAME_BYTES = 250
MAX_QUOTED_LENGTH = 60  # characters of an invalid path in a message
SPREADSHEET_FORMULA_PREFIXES = ("=", "+", "-", "@")


class ParseError(UserError):
    """Data does not have the expected structure. `translate_parse_errors` adds the file's name."""


def parse_path(text: str | Path, setting_name: str) -> Path:
    """Expand `~` in a user's path, and reject a path that the file system cannot look up.

    Args:
        text: The path as the user gave it.
        setting_name: The setting or the option that it came from, for the error message.
    """
    excerpt = repr(str(text)[:MAX_QUOTED_LENGTH])
    try:
        path = Path(text).expanduser()
    except (RuntimeError, ValueError) as error:
        raise UserError(f"{setting_name}: {excerpt} starts with an unknown user's `~`") from error
    encoded_path = str(path).encode(errors="replace")
    if b"\0" in encoded_path:
        raise UserError(f"{setting_name}: {excerpt} contains a null character")
    longest_name = max(len(name) for name in encoded_path.split(b"/"))
    if len(encoded_path) > MAX_PATH_BYTES or longest_name > MAX_NAME_BYTES:
        raise UserError(
            f"{setting_name}: {excerpt}... is too long; a path has at most {MAX_PATH_BYTES:,} "
            f"bytes, and each name in it at most {MAX_NAME_BYTES}"
        )
    return path


@contextmanager
def atomic_output_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block completes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield temporary_path
        with temporary_path.open("rb") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and temporary_path.name in str(error):  # name the file that the user knows
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_atomic(path: Path, content: bytes) -> None:
    """Replace the file at `path`. A reader sees either all of the old content or all of the new."""
    with atomic_output_path(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_json(path: Path, data: Any) -> None:
    """Write indented JSON atomically."""
    write_atomic(path, f"{json.dumps(data, indent=2)}\n".encode())


def parse_json_object(text: str | bytes) -> dict[str, Any]:
    """Parse JSON whose top level must be an object. Call it inside `translate_parse_errors`."""
    data = json.loads(text)
    if not isinstance(data, dict):
        raise ParseError(f"expected a JSON object, not a {type(data).__name__}")
    return data


@contextmanager
def translate_parse_errors(
    path: Path | str, description: str, *error_types: type[Exception]
) -> Iterator[None]:
    """Convert a parser's error into a `UserError` that names the file and the invalid field.

    It catches `ParseError`, and the errors of JSON, Unicode and pydantic. Any other exception is a
    programming error, and propagates.

    Args:
        path: The file that is being parsed.
        description: What the file should be, such as "a marl checkpoint".
        *error_types: The exceptions of any other parser that the block uses.
    """
    from pydantic import ValidationError  # not at the top: see the module's docstring

    error_types += (ParseError, json.JSONDecodeError, UnicodeError, RecursionError)
    prefix = f"{path} is damaged, or is not {description}"
    try:
        yield
    except ValidationError as error:
        details = error.errors()[0]
        field_name = ".".join(str(part) for part in details["loc"])
        problem = f"`{field_name}`: {details['msg']}" if field_name else details["msg"]
        raise UserError(f"{prefix}: {_convert_to_printable_line(problem)}") from error
    except error_types as error:
        problem = str(error) or type(error).__name__
        raise UserError(f"{prefix}: {_convert_to_printable_line(problem)}") from error


def _convert_to_printable_line(text: str) -> str:
    """Replace each run of whitespace and unprintable characters with one space.

    A parser's message may quote a damaged file, with its line breaks and control characters.
    """
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def check_version(path: Path | str, version: object, newest_version: int) -> None:
    """Reject a file whose format is newer than this release's, or whose `version` is no integer."""
    if not isinstance(version, int):
        raise ParseError(f"`version` should be an integer, not {version!r}")
    if version > newest_version:
        raise UserError(f"{path} has format {version}; upgrade marl to read it")


@contextmanager
def warn_on_os_error(description: str) -> Iterator[None]:
    """Print one warning if a write fails, so that a full disk does not stop running nodes.

    Args:
        description: What the block writes, such as a path.
    """
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        _print_warning_once(f"warning: cannot write {description} ({reason}); continuing")


@cache
def _print_warning_once(message: str) -> None:
    print(message, file=sys.stderr)


def escape_csv_cell(text: str) -> str:
    """Prefix text that a spreadsheet would evaluate as a formula with an apostrophe."""
    return f"'{text}" if text.lstrip().startswith(SPREADSHEET_FORMULA_PREFIXES) else text
