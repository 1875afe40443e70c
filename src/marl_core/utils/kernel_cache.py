"""The disk cache of compiled kernels, keyed on everything that the compiler reads.

Numba compiles the global constants and the callees of a kernel into it, but invalidates its cache
only when the kernel's source file changes. The key here follows the kernel's references into any
module, a plugin's included. It is computed when a signature is first called, not at import.
"""

import hashlib
import sys
from collections.abc import Callable, Iterator
from enum import Enum, EnumMeta
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import is_jitted

from marl_core.utils.paths import get_cache_directory

CACHE_DIRECTORY = get_cache_directory() / "kernels"
# A version number identifies the contents of these, so their references are not followed.
VERSIONED_PACKAGES = frozenset({"numba", "numpy", "quantecon", "scipy", *sys.stdlib_module_names})
LITERAL_TYPES = (int, float, complex, str, bytes, type(None), Enum, np.generic, np.dtype)
CACHE_KEY_LENGTH = 24  # hexadecimal digits


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Stores each version of a kernel in files that are named after its key.

    The key excludes the source's path, so checkouts and installations share their kernels.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        config: Any = numba.config
        previous_directory, config.CACHE_DIR = config.CACHE_DIR, str(CACHE_DIRECTORY)
        try:
            super().__init__(function)
        finally:
            config.CACHE_DIR = previous_directory
        self._function = function
        self._options = options

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        self._select_cache_file(signature)
        return super().load_overload(signature, target_context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._select_cache_file(signature)
        super().save_overload(signature, compiled)

    def _select_cache_file(self, signature: Any) -> None:
        """Use the cache file whose key covers `signature` and all that the kernel references."""
        parts = [
            sys.implementation.cache_tag,
            repr(self._options),
            *_list_tuple_fields(getattr(signature, "args", signature)),
            *_describe_value(self._function, names=(), visited=set()),
        ]
        key = hashlib.sha256(repr(parts).encode()).hexdigest()[:CACHE_KEY_LENGTH]
        name = f"{self._function.__module__}.{self._function.__name__}-{key}"
        self._cache_file = IndexDataCacheFile(str(CACHE_DIRECTORY), name, key)


def _list_tuple_fields(argument_types: Any) -> Iterator[str]:
    """Yield the class and field names of each named tuple in `argument_types`, at any depth.

    Numba identifies a named tuple by its class name, but compiles in the order of its fields.
    """
    for argument_type in argument_types:
        if isinstance(argument_type, numba.types.BaseNamedTuple):
            tuple_class = argument_type.instance_class
            yield f"{tuple_class.__module__}.{tuple_class.__qualname__}{tuple_class._fields}"
        if isinstance(argument_type, numba.types.BaseTuple):
            yield from _list_tuple_fields(argument_type.types)


def _describe_value(value: Any, names: tuple[str, ...], visited: set[object]) -> Iterator[str]:
    """Yield strings that change whenever code that reads `value` would compile differently.

    `names` are the global and attribute names in that code. `visited` stops reference cycles.
    """
    if is_jitted(value):
        yield repr(sorted(value.targetoptions.items()))
        value = value.py_func
    if isinstance(value, LITERAL_TYPES):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype!r}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    elif isinstance(value, frozenset):
        yield repr(sorted(map(repr, value)))
    elif isinstance(value, tuple):
        yield f"tuple{getattr(value, '_fields', len(value))}"
        for item in value:
            yield from _describe_value(item, names, visited)
    elif isinstance(value, CodeType):
        yield f"{value.co_code.hex()}{value.co_names}{value.co_varnames}"
        yield from _describe_value(value.co_consts, names, visited)
    else:
        yield from _describe_definition(value, names, visited)


def _describe_definition(value: Any, names: tuple[str, ...], visited: set[object]) -> Iterator[str]:
    """As `_describe_value`, for a module, a function or a class."""
    name = getattr(value, "__name__", type(value).__name__)
    module_name = name if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    package = str(module_name).partition(".")[0]
    yield f"{module_name}.{name}"
    if package in VERSIONED_PACKAGES:
        yield str(getattr(sys.modules.get(package), "__version__", ""))
    elif isinstance(value, ModuleType) and (value, names) not in visited:
        visited.add((value, names))
        yield from _describe_namespace(vars(value), names, visited)
    elif isinstance(value, FunctionType) and value not in visited:
        visited.add(value)
        referenced_names = tuple(_list_referenced_names(value.__code__))
        closure = tuple(cell.cell_contents for cell in value.__closure__ or ())
        yield from _describe_value(
            (value.__code__, value.__defaults__, closure), referenced_names, visited
        )
        yield from _describe_namespace(value.__globals__, referenced_names, visited)
    elif isinstance(value, EnumMeta):
        yield repr(value.__members__)
    elif hasattr(value, "_field_defaults"):
        defaults = tuple(value._field_defaults.values())
        yield from _describe_value((value._fields, defaults), names, visited)


def _describe_namespace(
    namespace: dict[str, Any], names: tuple[str, ...], visited: set[object]
) -> Iterator[str]:
    for name in names:
        if name in namespace:
            yield name
            yield from _describe_value(namespace[name], names, visited)


def _list_referenced_names(code: CodeType) -> Iterator[str]:
    """Yield the global and attribute names in `code` and in its nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_referenced_names(constant)
