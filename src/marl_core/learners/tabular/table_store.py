"""The tables of all models of one learner or frozen policy.

A *model* is one robot's tables in one run (one seed's training in a batch). A *slot* is a scratch
row for one encoded observation. A *query* is a record that names a model and, in its field `state`,
a slot. A *state table* has one row for each state or slot, and is what an update rule reads and
writes. The *active rows* of an observation are the stored rows of its tiles or fuzzy rules.
"""

import numpy as np

from marl_core.learners.tabular.linear_adapter import LinearTableAdapter
from marl_core.learners.tabular.state_encoders import SlotStateEncoder
from marl_core.learners.tabular.table_spec import POLICY_TABLE, Q_TABLE, VISIT_TABLES, TableSpec
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict, Stateful


class TableStore(Stateful):
    """Tables in which each state has exactly one row.

    Attributes:
        tables: The arrays [models, ...] that checkpoints store, by name. They start at zero.
    """

    def __init__(self, table_spec: TableSpec, model_count: int) -> None:
        self.tables = {
            name: np.zeros((model_count, *shape)) for name, shape in table_spec.table_shapes.items()
        }

    def get_state_table(self, name: str) -> Array:
        """Return the array [models, states, ...] that `StateEncoder.states` indexes."""
        return self._get_state_tables()[name]

    def get_optional_state_table(self, name: str, axis_count: int) -> Array:
        """Return the state table `name`, or else an empty array with `axis_count` axes.

        A kernel then receives the same type in both cases.
        """
        return self._get_state_tables().get(name, np.zeros((0,) * axis_count))

    def _get_state_tables(self) -> dict[str, Array]:
        return self.tables

    def begin_update(self, transitions: Array) -> None:
        """Prepare the state tables for an update rule."""

    def end_update(self, transitions: Array) -> None:
        """Store the changes that an update rule made to the state tables."""

    def state_dict(self) -> StateDict:
        return {"tables": self.tables}


class BlendedTableStore(TableStore):
    """Tables in which a state's values are the weighted mean of several rows.

    Its state tables are not the stored tables. They have one row for each slot of the state
    encoder, which `read_slots` fills. A state table with no stored table is scratch space.
    """

    def __init__(
        self, table_spec: TableSpec, state_encoder: SlotStateEncoder, initial_value: float
    ) -> None:
        model_count, slot_count, _ = state_encoder.features.rows.shape
        super().__init__(table_spec, model_count)
        self._slot_tables = {
            name: np.zeros((model_count, slot_count, *shape))
            for name, shape in table_spec.row_shapes.items()
        }
        self._scratch_tables = [
            table for name, table in self._slot_tables.items() if name not in self.tables
        ]
        traits = table_spec.traits
        # An adapter blends a stored table into the slots, and distributes their changes back.
        # `inference_tables` names the tables that acting needs, with the learned one first.
        self._adapters = {
            name: LinearTableAdapter(
                self.tables[name],
                self._slot_tables[name],
                state_encoder.features,
                state_encoder.encoder.update_gain,  # scales each active row's share of an update
            )
            for name in (*traits.inference_tables, *VISIT_TABLES)
            if name in self.tables and name in self._slot_tables
        }
        self._visit_adapters = [
            self._adapters[name] for name in VISIT_TABLES if name in self._adapters
        ]
        learned_name = traits.inference_tables[0]
        self._learned_adapter: LinearTableAdapter | None = None
        if not traits.updates_rows_directly:  # otherwise the update rule bypasses the slots
            self._learned_adapter = self._adapters[learned_name]
        if learned_name in (POLICY_TABLE, Q_TABLE):
            self.tables[learned_name][:] = initial_value

    def _get_state_tables(self) -> dict[str, Array]:
        return self._slot_tables

    def read_slots(self, queries: Array) -> None:
        """Fill the slot `state` of each query from its active rows."""
        for adapter in self._adapters.values():
            adapter.read_slots(queries)

    def clear_scratch_slots(self, queries: Array) -> None:
        """Zero the slot `state` of each query, in the tables that are not stored."""
        for table in self._scratch_tables:
            table[queries["model_index"], queries["state"]] = 0

    def begin_update(self, transitions: Array) -> None:
        """Refresh the slot entries that are about to be updated, and count the visits."""
        if self._learned_adapter is not None:
            self._learned_adapter.begin_update(transitions)
        for adapter in self._visit_adapters:
            adapter.add_visits(transitions)

    def end_update(self, transitions: Array) -> None:
        """Distribute each slot entry's change over its active rows."""
        if self._learned_adapter is not None:
            self._learned_adapter.end_update(transitions)

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"slots": self._slot_tables}
