"""Which learner settings keep their meaning when another algorithm takes them over."""

from typing import Any, get_args

from marl_core.settings.base import normalize_enum_value
from marl_core.settings.learner import LearnerSettings

# Valid values that some algorithms do not accept, although they have the key.
RESTRICTED_VALUES = {
    "actions": ("primitives", "behaviours", "continuous"),
    "exploration": ("boltzmann",),
}


def find_redefined_keys(
    first_class: type[LearnerSettings], second_class: type[LearnerSettings]
) -> set[str]:
    """Return the keys that both settings classes have, with different meanings.

    A class lists a key in `specific_keys` if its meaning holds only for it and its subclasses.
    """
    specific_keys: set[str] = set()
    for unshared_base in set(first_class.__mro__) ^ set(second_class.__mro__):
        specific_keys.update(vars(unshared_base).get("specific_keys", ()))
    return specific_keys & first_class.model_fields.keys() & second_class.model_fields.keys()


def find_unsupported_keys(
    learner: dict[str, Any], settings_class: type[LearnerSettings]
) -> set[str]:
    """Return the keys of `learner` whose value is valid only for other algorithms."""
    unsupported_keys = set()
    for key, restricted_values in RESTRICTED_VALUES.items():
        value = normalize_enum_value(learner.get(key))
        field = settings_class.model_fields.get(key)
        if field and value in restricted_values and value not in get_args(field.annotation):
            unsupported_keys.add(key)
    return unsupported_keys
