"""Call a kernel from Python without numba's type lookup.

On each call, numba infers the type of every argument in order to select a compiled version. That
takes about 2 microseconds for each named tuple, which is a tenth of a whole step of a small game.
"""

import pkgutil
from collections.abc import Callable
from operator import is_
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
# The flags that are part of numba's array type: C_CONTIGUOUS, F_CONTIGUOUS, ALIGNED and WRITEABLE.
TYPE_FLAGS = 0x001 | 0x002 | 0x100 | 0x400
INT64_LIMIT = 2**63  # numba types an integer of at least this value as unsigned


def cache_numba_dispatch(kernel: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Return a wrapper of `kernel` that keeps the compiled version for its first call's types.

    The wrapper is fastest when each argument is the same object as in the previous call, so create
    one for each call site and object, and reuse named tuples. Arguments of other types go through
    numba's normal dispatch.

    Args:
        kernel: A module-level compiled function without default arguments.

    Returns:
        A function for Python callers, which takes the arguments of `kernel` by position.
        It can be pickled.
    """
    if not is_jitted(kernel):  # NUMBA_DISABLE_JIT is set
        return kernel
    return cast(Callable[Parameters, Result], _CachedCall(kernel))


class _CachedCall:
    """The result of `cache_numba_dispatch`."""

    __slots__ = ("_dispatcher", "_entry_point", "_previous_arguments")

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        self._entry_point: Any = None
        self._previous_arguments: tuple[Any, ...] = ()

    def __call__(self, *arguments: Any) -> Any:
        if self._entry_point is None:
            self._entry_point = self._dispatcher.compile(tuple(map(numba.typeof, arguments)))
        elif not _have_same_types(arguments, self._previous_arguments):
            return self._dispatcher(*arguments)
        self._previous_arguments = arguments
        return self._entry_point(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the kernel by name, since numba's own pickling loses the disk cache."""
        return _import_kernel, (f"{self._dispatcher.__module__}:{self._dispatcher.__qualname__}",)


def _import_kernel(name: str) -> Callable[..., Any]:
    return cache_numba_dispatch(pkgutil.resolve_name(name))


def _have_same_types(values: tuple[Any, ...], references: tuple[Any, ...]) -> bool:
    """Return True only if numba infers the same types for `values` as for `references`."""
    if len(values) != len(references):
        return False
    if all(map(is_, values, references)):
        return True
    for value, reference in zip(values, references, strict=False):
        if value is not reference and not _has_same_type(value, reference):
            return False
    return True


def _has_same_type(value: Any, reference: Any) -> bool:
    value_type = type(value)
    if value_type is not type(reference):
        return False
    if value_type is np.ndarray:
        return bool(
            value.dtype is reference.dtype
            and value.ndim == reference.ndim
            and value.flags.num & TYPE_FLAGS == reference.flags.num & TYPE_FLAGS
        )
    if isinstance(value, tuple):
        return _have_same_types(value, reference)
    if value_type is int:
        return bool(max(value, reference) < INT64_LIMIT)
    return value_type is float or value_type is bool
