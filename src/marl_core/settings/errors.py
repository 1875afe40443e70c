"""Errors in a user's settings, each with the key that caused it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, PydanticCustomError

from marl_core.utils.files import ParseError

# The path to a value, such as ("robots", 0, "name").
Key = tuple[str | int, ...]

CUSTOM_ERROR_TYPE = "invalid_setting"
MAX_QUOTED_LENGTH = 60  # characters of an invalid value in a message


class SettingsError(ParseError):
    """An invalid setting. The loader prefixes the message with the key's position in its source.

    Attributes:
        key: The path to the setting.
        problem: What is wrong with it, such as "should be greater than 0".
    """

    def __init__(self, key: Key, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{format_key(self.key)}: {self.problem}" if self.key else self.problem


def format_key(key: Key) -> str:
    """Return `key` in dotted form, such as `robots.0.name`."""
    return ".".join(str(part) for part in key)


@contextmanager
def translate_validation_errors(section_key: Key = ()) -> Iterator[None]:
    """Convert pydantic's errors and those of `make_validation_error` into a `SettingsError`.

    Args:
        section_key: The path to the section that is being validated.
    """
    try:
        yield
    except ValidationError as error:
        details = error.errors()[0]
        key = (*section_key, *details["loc"], *details.get("ctx", {}).get("key", ()))
        raise SettingsError(key, _describe_problem(details)) from error
    except PydanticCustomError as error:
        key = (*section_key, *(error.context or {}).get("key", ()))
        raise SettingsError(key, error.message()) from error


def parse_value(value_type: Any, data: object) -> Any:
    """Validate `data` as any type that pydantic supports, and raise a `SettingsError` if not."""
    with translate_validation_errors():
        return TypeAdapter(value_type).validate_python(data)


def _describe_problem(details: ErrorDetails) -> str:
    message = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    value = details["input"]
    if details["type"] == CUSTOM_ERROR_TYPE:
        return message
    if details["type"] == "missing":
        return "is required"
    if details["type"] == "model_type":
        return "should be a group of settings, such as {key: value}"
    if value is None:
        return f"has no value; it {message}"
    if isinstance(value, str | float | int):
        requirement = message.partition(", unable to")[0]
        return f"{requirement} (got {str(value)[:MAX_QUOTED_LENGTH]!r})"
    return message
