"""`cache_numba_dispatch` gives the results of numba's own dispatch, whatever the argument types."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest

from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch


class Operands(NamedTuple):
    values: Array
    scale: float


@no_alloc_kernel
def scale_last_value(operands: Operands) -> float:
    return operands.scale * operands.values[-1]


def test_repeated_calls_read_the_current_contents_of_their_arguments():
    call = cache_numba_dispatch(scale_last_value)
    operands = Operands(np.array([1.0, 2.0]), 3.0)
    assert call(operands) == 6
    operands.values[-1] = 4
    assert call(operands) == 12
    assert call(Operands(np.array([1.0, 2.0, 5.0]), 2.0)) == 10


@pytest.mark.parametrize(
    "values", [np.arange(5), np.arange(6.0)[::2]], ids=["integer_dtype", "strided_layout"]
)
def test_an_array_of_another_type_selects_another_compiled_version(values):
    call = cache_numba_dispatch(scale_last_value)
    first_operands = Operands(np.arange(3.0), 2.0)
    assert call(first_operands) == 4
    assert call(Operands(values, 2.0)) == 8
    assert call(first_operands) == 4


def test_a_wrapper_that_has_been_called_can_be_pickled():
    call = cache_numba_dispatch(scale_last_value)
    operands = Operands(np.array([1.0, 2.0]), 3.0)
    assert call(operands) == pickle.loads(pickle.dumps(call))(operands) == 6
