"""Modular Q-learning with a mediator (Ono and Fukumoto, 1996).

Each group of inputs is a module. By default, a module has the robot's inputs and those of one
neighbour. Every module applies Q-learning to the executed action. The mediator selects the action
with the *greatest mass*, which is the highest sum of Q over the modules.

A module's *active row* is the table row that the current observation selects.
"""

from typing import Any

import numpy as np

from marl_core.learners.spec import IncompatibleLearnerError, PolicySpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.blended_policy import BlendedTablePolicy
from marl_core.learners.tabular.settings import ActionValueSettings
from marl_core.learners.tabular.table_spec import POLICY_TABLE, TableSpec, TabularTraits
from marl_core.learners.tabular.td_update import FULL_ERROR_WEIGHT, apply_q_learning
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array


class ModularQ(TabularLearner):
    """Applies Q-learning to the one active row of each module.

    The policy acts on the mean of those rows, which ranks the actions as their sum does.
    """

    Settings = ActionValueSettings
    tabular_traits = TabularTraits(
        default_encoding="bins",
        default_grouping="neighbours",
        # Acting needs only the policy table, which holds Q.
        inference_tables=(POLICY_TABLE,),
        updates_rows_directly=True,
    )
    policy: BlendedTablePolicy

    @classmethod
    def check_algorithm(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> None:
        layout = table_spec.layout
        if layout is not None and layout.active_rows_per_group > 1:
            raise IncompatibleLearnerError(
                f"it needs one row for each module, but {layout.kind} activates "
                f"{layout.active_rows_per_group}; use bins, or modular_fuzzy_q"
            )

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        """Update every module. Return the sum of absolute TD errors, averaged over the modules."""
        # `rows` is [models, slots, modules]: the active table rows of each robot in each run, for
        # each buffered observation. A transition's `state` and `next_state` index the slots.
        rows = self.policy.features.rows
        module_count = rows.shape[2]
        module_transitions = np.repeat(transitions, module_count)
        for field in ("state", "next_state"):
            module_transitions[field] = rows[transitions["model_index"], transitions[field]].ravel()
        # `FULL_ERROR_WEIGHT` gives negative TD errors the same weight as positive ones.
        error_sum = apply_q_learning(
            module_transitions, self.tables[POLICY_TABLE], FULL_ERROR_WEIGHT
        )
        return float(error_sum / module_count)
