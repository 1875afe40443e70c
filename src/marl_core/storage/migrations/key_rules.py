"""Rename the dotted keys of stored state."""

import re
from collections.abc import Sequence

from marl_core.storage.tensor_file import Arrays

KeyRule = tuple[str, str]
"""A regular expression that matches whole segments of a key, and its replacement."""


def rename_keys(arrays: Arrays, rules: Sequence[KeyRule]) -> Arrays:
    """Apply every rule to every key, in order."""
    renamed = {}
    for key, array in arrays.items():
        for pattern, replacement in rules:
            # The lookarounds require a dot, or the start or end of the key, on each side.
            key = re.sub(rf"(?<![^.])(?:{pattern})(?![^.])", replacement, key)
        renamed[key] = array
    return renamed
