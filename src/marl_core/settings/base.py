"""The base class of all settings sections, and the field types that they share."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from marl_core.settings.errors import CUSTOM_ERROR_TYPE, translate_validation_errors


def format_unknown_name(category: str, name: object, known_names: Iterable[str]) -> str:
    """Return the message for an unknown name, with the closest known name or else all of them.

    Args:
        category: What the name should denote, such as "algorithm".
        name: The name that the user gave.
        known_names: The valid names.
    """
    candidates = sorted(known_names)
    lowercase_name = str(name).lower()
    anagrams = [known for known in candidates if sorted(known) == sorted(lowercase_name)]
    matches = anagrams or get_close_matches(lowercase_name, candidates, n=1)
    hint = f"did you mean '{matches[0]}'?" if matches else f"choose from {', '.join(candidates)}"
    # `repr` makes invisible characters visible.
    quoted_name = f"'{name}'" if str(name).isprintable() else repr(name)
    return f"unknown {category} {quoted_name}; {hint}"


def make_validation_error(message: str, *key: str | int) -> PydanticCustomError:
    """Return an error for a validator or a task to raise.

    Args:
        message: What is wrong with the value.
        *key: The path to the setting, relative to the section or field that is being validated.
    """
    return PydanticCustomError(CUSTOM_ERROR_TYPE, "{message}", {"message": message, "key": key})


def normalize_enum_value(value: Any) -> Any:
    """Convert text such as `Negative-Step` to `negative_step`. Other types are unchanged."""
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _parse_scientific_notation(value: Any) -> Any:
    """Convert text such as `1e6` to a float, which pydantic accepts if it is a whole number."""
    if not isinstance(value, str) or "e" not in value.lower():
        return value
    try:
        return float(value)
    except ValueError:
        return value


Count = Annotated[int, BeforeValidator(_parse_scientific_notation)]
CaseInsensitive = BeforeValidator(normalize_enum_value)


class SettingsSection(BaseModel):
    """An immutable group of settings that rejects unknown keys.

    The docstring after each field becomes its description in docs/settings.md.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
        validate_default=True,  # so that a default equals its value after saving and loading
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        """Raise for an unknown key. Unlike pydantic's check, this suggests the closest key."""
        if cls.model_config["extra"] == "allow" or not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                message = format_unknown_name("setting", key, cls.model_fields)
                raise make_validation_error(message, key)
        return data

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with new values for some fields.

        For a whole experiment use `validation.derive_experiment`, which also checks the task.

        Raises:
            SettingsError: If a key is unknown or a value is invalid.
        """
        with translate_validation_errors():
            return self.model_validate(dict(self) | changes)

    def find_unused_keys(self) -> dict[str, str]:
        """Return the keys that the other values disable, each with its reason.

        A message puts the reason after "has no effect", so it reads like "unless X is Y".
        """
        return {}


def find_inapplicable_keys(
    selector: str, selected: object, choices_by_key: Mapping[str, tuple[str, ...]]
) -> dict[str, str]:
    """For `find_unused_keys`: return the keys that apply only to other values of a selector.

    Args:
        selector: The dotted key that selects a mode, such as `learner.schedule`.
        selected: The selector's value.
        choices_by_key: For each dependent key, the selector's values under which it applies.
    """
    return {
        key: f"unless {selector} is {' or '.join(choices)}; it is {selected}"
        for key, choices in choices_by_key.items()
        if selected not in choices
    }
