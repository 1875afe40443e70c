"""Keep a library from importing an optional dependency that marl does not use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def hide_module(module_name: str) -> Iterator[None]:
    """Make `import module_name` raise ImportError in the block, unless it is already imported."""
    modules: dict[str, Any] = sys.modules
    is_hidden = modules.setdefault(module_name, None) is None  # None makes the import fail
    try:
        yield
    finally:
        if is_hidden:
            modules.pop(module_name, None)
