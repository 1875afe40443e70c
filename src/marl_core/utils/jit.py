"""Decorators that compile kernels with numba, and the array type that kernels share."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numpy.typing import NDArray

from marl_core.utils.kernel_cache import KernelCache

Array = NDArray[Any]
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def kernel(function: Callable[Parameters, Result], **options: bool) -> Callable[Parameters, Result]:
    """Compile `function` on its first call, and cache the machine code on disk.

    Args:
        function: A function in the subset of Python that `numba.njit` accepts.
        options: Further options of `numba.njit`.

    Returns:
        A function with the same signature, which Python and other kernels can call.
    """
    # Inlining lets numba drop the reference counts of the arrays that kernels pass to each other.
    compiler_options: dict[str, Any] = {"error_model": "numpy", "forceinline": True, **options}
    dispatcher = numba.njit(**compiler_options)(function)
    dispatcher._cache = KernelCache(function, compiler_options)
    return cast(Callable[Parameters, Result], dispatcher)


def no_alloc_kernel(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compile a kernel that allocates no array, without reference counting."""
    return kernel(function, _nrt=False)


def non_inlined_kernel(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compile a kernel that is too large to inline into its callers."""
    return kernel(function, forceinline=False)
