"""Truncated accumulating eligibility traces, as a ring buffer of recent actions for each env.

A *model* is one robot's tables in one run (one seed's training).
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.utils.jit import Array, no_alloc_kernel

MIN_ELIGIBILITY = 0.01  # an action with a lower eligibility is not updated
MAX_TRACE_LENGTH = 32
TraceDecay = Annotated[float, Field(ge=0, le=1)]
# The trace length divides by log(decay), which must be finite and not 0.
MIN_DECAY_FOR_LENGTH = 1e-9
MAX_DECAY_FOR_LENGTH = 0.99


class EligibilityTraces(NamedTuple):
    """The table entries that the recent actions used.

    Attributes:
        entries: [models, envs, length, entries per action]. Indices into a model's flat table.
        shares: [models, envs, length, entries per action]. Each entry's share of an update.
        eligibilities: [models, envs, length].
        newest_index: [models, envs]. The position of the latest action in the ring buffer.
    """

    entries: Array
    shares: Array
    eligibilities: Array
    newest_index: Array


def allocate_traces(
    model_count: int, env_count: int, entries_per_action: int, trace_decay: float
) -> EligibilityTraces:
    """Return empty traces that are long enough to decay to `MIN_ELIGIBILITY`."""
    clipped_decay = min(max(trace_decay, MIN_DECAY_FOR_LENGTH), MAX_DECAY_FOR_LENGTH)
    length = 1 + int(math.log(MIN_ELIGIBILITY) / math.log(clipped_decay))
    shape = (model_count, env_count, min(length, MAX_TRACE_LENGTH))
    return EligibilityTraces(
        entries=np.zeros((*shape, entries_per_action), np.int64),
        shares=np.zeros((*shape, entries_per_action), np.float32),
        eligibilities=np.zeros(shape),
        newest_index=np.zeros((model_count, env_count), np.int64),
    )


@no_alloc_kernel
def append_action(traces: EligibilityTraces, transition: Any) -> tuple[Array, Array]:
    """Replace the oldest action, and return its entries and shares for the caller to fill."""
    model_index = transition.model_index
    env_index = transition.env_index
    position = (traces.newest_index[model_index, env_index] + 1) % traces.eligibilities.shape[2]
    traces.newest_index[model_index, env_index] = position
    traces.eligibilities[model_index, env_index, position] = 1
    entries = traces.entries[model_index, env_index, position]
    return entries, traces.shares[model_index, env_index, position]


@no_alloc_kernel
def apply_td_error(
    traces: EligibilityTraces,
    transition: Any,
    flat_table: Array,
    td_error: float,
    trace_decay: float,
) -> None:
    """Update `flat_table` [models, entries] along the transition's trace, and decay the trace."""
    model_index = transition.model_index
    env_index = transition.env_index
    change = transition.learning_rate * td_error
    # `is_last` marks the end of an episode, or of one of its repeated games. It clears the trace.
    decay = 0.0 if transition.is_last else transition.discount * trace_decay
    eligibilities = traces.eligibilities[model_index, env_index]
    for position, eligibility in enumerate(eligibilities):
        if eligibility >= MIN_ELIGIBILITY:
            shares = traces.shares[model_index, env_index, position]
            for index, entry in enumerate(traces.entries[model_index, env_index, position]):
                flat_table[model_index, entry] += change * eligibility * shares[index]
        eligibilities[position] *= decay
