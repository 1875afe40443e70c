"""Run a tabular update rule on an encoding in which several rows are active at once.

A slot holds the weighted mean of the active rows, and the update rule treats it as a state of an
ordinary table. The change to the slot is then distributed over those rows. For Q-learning, that is
linear Q-learning. The equilibrium learners solve the stage game of the blended values, at exactly
the robot's state.

A *model* is one robot's tables in one run (one seed's training in a batch). A *slot* is a scratch
row for one encoded observation. An *entry* is a row's value for one action or joint action. A
*query* is a record that names a model and, in its field `state`, a slot.
"""

from typing import NamedTuple

import numpy as np

from marl_core.encoders.kernels import SparseFeatures
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch


class LinearTable(NamedTuple):
    """A table and its slots. A table without a player or an entry axis has size 1 there.

    Attributes:
        table: [models, rows, players, entries].
        slots: [models, slots, players, entries].
        active_rows: [models, slots, active rows].
        weights: [models, slots, active rows].
        update_gain: Multiplies a row's weight to give its fraction of an update.
    """

    table: Array
    slots: Array
    active_rows: Array
    weights: Array
    update_gain: float


class LinearTableAdapter:
    """Transfers values between one table and its slots.

    The `queries` and `transitions` of its methods are records of `TRANSITION_DTYPE`.
    """

    def __init__(
        self, table: Array, slots: Array, features: SparseFeatures, update_gain: float
    ) -> None:
        self._linear_table = LinearTable(
            _view_with_four_axes(table),
            _view_with_four_axes(slots),
            features.rows,
            features.weights,
            update_gain,
        )
        model_count, row_count, player_count, entry_count = self._linear_table.table.shape
        # The sum of one batch's learning rates for each entry, and each transition's value before
        # the update. A frozen policy never writes them, so their pages are never allocated.
        self._total_rates = np.zeros((model_count, row_count, entry_count), np.float32)
        self._old_values = np.zeros((model_count * slots.shape[1], player_count))
        self._read_slots = cache_numba_dispatch(_read_slots)
        self._add_visits = cache_numba_dispatch(_add_visits)
        self._begin_update = cache_numba_dispatch(_begin_update)
        self._end_update = cache_numba_dispatch(_end_update)

    def read_slots(self, queries: Array) -> None:
        """Fill the slot `state` of each query with the weighted mean of its active rows."""
        self._read_slots(queries, self._linear_table)

    def add_visits(self, transitions: Array) -> None:
        """Add each active row's share of a visit to a table of visit counts."""
        self._add_visits(transitions, self._linear_table)

    def begin_update(self, transitions: Array) -> None:
        """Refresh the slot entries to be updated, whose rows other envs may have changed."""
        self._begin_update(transitions, self._linear_table, self._total_rates, self._old_values)

    def end_update(self, transitions: Array) -> None:
        """Distribute each slot entry's change since `begin_update` over its active rows."""
        self._end_update(transitions, self._linear_table, self._total_rates, self._old_values)


def _view_with_four_axes(table: Array) -> Array:
    entry_count = table.shape[-1] if table.ndim > 2 else 1
    return table.reshape(table.shape[0], table.shape[1], -1, entry_count)


@no_alloc_kernel
def compute_weighted_sum(column: Array, rows: Array, weights: Array) -> float:
    """Return the sum of `column[rows]` times `weights`."""
    total = 0.0
    for active_index in range(len(rows)):
        total += weights[active_index] * column[rows[active_index]]
    return total


@no_alloc_kernel
def compute_blended_value(
    table: Array, features: SparseFeatures, model_index: int, slot: int
) -> float:
    """Return the weighted mean of `table` [models, rows] over the active rows of one slot."""
    rows = features.rows[model_index, slot]
    return compute_weighted_sum(table[model_index], rows, features.weights[model_index, slot])


@no_alloc_kernel
def _read_slots(queries: Array, linear: LinearTable) -> None:
    for query in queries:
        rows = linear.active_rows[query.model_index, query.state]
        weights = linear.weights[query.model_index, query.state]
        for player_index in range(linear.table.shape[2]):
            slot = linear.slots[query.model_index, query.state, player_index]
            for entry in range(len(slot)):
                slot[entry] = 0
            for active_index, row in enumerate(rows):
                row_values = linear.table[query.model_index, row, player_index]
                weight = weights[active_index]
                for entry in range(len(slot)):
                    slot[entry] += weight * row_values[entry]


@no_alloc_kernel
def _add_visits(transitions: Array, linear: LinearTable) -> None:
    for transition in transitions:
        model_index = transition.model_index
        entry = min(transition.joint_action, linear.table.shape[3] - 1)  # 0 for state visits
        weights = linear.weights[model_index, transition.state]
        for active_index, row in enumerate(linear.active_rows[model_index, transition.state]):
            linear.table[model_index, row, 0, entry] += linear.update_gain * weights[active_index]


@no_alloc_kernel
def _begin_update(
    transitions: Array, linear: LinearTable, total_rates: Array, old_values: Array
) -> None:
    for transition_index, transition in enumerate(transitions):
        model_index = transition.model_index
        entry = transition.joint_action  # the robot's own action, unless entries are joint actions
        rows = linear.active_rows[model_index, transition.state]
        weights = linear.weights[model_index, transition.state]
        for player_index in range(linear.table.shape[2]):
            column = linear.table[model_index, :, player_index, entry]
            value = compute_weighted_sum(column, rows, weights)
            old_values[transition_index, player_index] = value
            linear.slots[model_index, transition.state, player_index, entry] = value
        rate = transition.learning_rate * linear.update_gain
        for active_index, row in enumerate(rows):
            total_rates[model_index, row, entry] += rate * weights[active_index]


@no_alloc_kernel
def _end_update(
    transitions: Array, linear: LinearTable, total_rates: Array, old_values: Array
) -> None:
    for transition_index, transition in enumerate(transitions):
        model_index = transition.model_index
        entry = transition.joint_action
        slot = linear.slots[model_index, transition.state]
        weights = linear.weights[model_index, transition.state]
        for active_index, row in enumerate(linear.active_rows[model_index, transition.state]):
            # If many envs update one entry, their rates are scaled to sum to 1 to avoid overshoot.
            normalizer = max(total_rates[model_index, row, entry], 1.0)
            share = linear.update_gain * weights[active_index] / normalizer
            for player_index in range(linear.table.shape[2]):
                change = slot[player_index, entry] - old_values[transition_index, player_index]
                linear.table[model_index, row, player_index, entry] += share * change
    for transition in transitions:
        for row in linear.active_rows[transition.model_index, transition.state]:
            total_rates[transition.model_index, row, transition.joint_action] = 0
