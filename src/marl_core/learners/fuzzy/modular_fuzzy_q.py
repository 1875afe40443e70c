"""Modular-fuzzy Q-learning (Gultekin and Arslan, 2002).

Implemented from the description in Yang and Gu's survey; not checked against the paper.

Each group of inputs is a module m with a partner. The partners are the other robots, in the order
of the experiment. Each rule i of a module counts the partner's actions o, and has a value for each
pair of actions:

    EV_m(x, a) = sum_i phi_i sum_o p(o | i) q(i, a, o)        V_m(x) = max_a EV_m(x, a)

Each module is updated as in fuzzy Q-learning. The action with the highest sum of EVs is selected.

phi_i is the firing strength of rule i. A *model* is one robot's tables in one run (one seed's
training).
"""

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from marl_core.encoders.kernels import SparseFeatures
from marl_core.learners.spec import LearnerSpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.blended_policy import BlendedTablePolicy
from marl_core.learners.tabular.decisions import get_legal_index
from marl_core.learners.tabular.linear_adapter import compute_weighted_sum
from marl_core.learners.tabular.settings import LinearSettings
from marl_core.learners.tabular.table_spec import (
    POLICY_TABLE,
    Q_TABLE,
    Shapes,
    TableDimensions,
    TabularTraits,
)
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.learner import JOINT_ACTIONS
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch

PARTNER_ACTION_COUNTS_TABLE = "habits"


class ModularFuzzyQSettings(LinearSettings):
    """The settings of `modular_fuzzy_q`."""

    # The learner observes every robot's executed action.
    required_joint_fields: ClassVar[tuple[str, ...]] = JOINT_ACTIONS
    # These replace the fields' defaults in a task with physics (not a matrix or grid game).
    robot_task_defaults: ClassVar = LinearSettings.robot_task_defaults | {"learning_rate": 0.3}


class ModuleTables(NamedTuple):
    """The rules of all modules, and their partners.

    Attributes:
        q_values: [models, rules, actions, partner actions].
        partner_action_counts: [models, rules, partner actions], weighted by firing strength.
        expected_values: [models, rules, actions].
        partners: [players, modules]. The partner of each module of each player.
        legal_indices: [players, actions]. Each action's index among the legal ones, or -1.
    """

    q_values: Array
    partner_action_counts: Array
    expected_values: Array
    partners: Array
    legal_indices: Array


class ModularFuzzyQ(TabularLearner):
    """Fuzzy Q-learning in modules, each of which models the actions of one partner.

    The policy table holds each rule's expected values against its partner.
    """

    Settings = ModularFuzzyQSettings
    capabilities = replace(TabularLearner.capabilities, is_checked_against_paper=False)
    tabular_traits = TabularTraits(
        default_encoding="fuzzy",
        default_grouping="neighbours",  # one group of inputs for each nearby robot
        inference_tables=(POLICY_TABLE,),  # the only table that acting needs
        updates_rows_directly=True,
        has_joint_action_entries=False,
    )
    policy: BlendedTablePolicy

    def __init__(self, settings: ModularFuzzyQSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        self.tables[Q_TABLE][:] = settings.initial  # the initial value of every entry
        module_count = len(self.policy.state_encoder.encoder.layout.groups)
        players = np.arange(self.policy.table_spec.dimensions.player_count)
        # With more modules than other robots, the partners repeat.
        partners = [np.resize(np.delete(players, player), module_count) for player in players]
        self._module_tables = ModuleTables(
            q_values=self.tables[Q_TABLE],
            partner_action_counts=self.tables[PARTNER_ACTION_COUNTS_TABLE],
            expected_values=self.tables[POLICY_TABLE],
            partners=np.array(partners),
            legal_indices=self.policy.action_lookup.indices[0],
        )
        self._update_modules = cache_numba_dispatch(_update_modules)

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        return {
            Q_TABLE: (dimensions.action_count, dimensions.max_action_count),
            PARTNER_ACTION_COUNTS_TABLE: (dimensions.max_action_count,),
        }

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        """Apply the update rule, and return the sum of absolute TD errors (means over modules)."""
        return self._update_modules(
            transitions, timestep.joint_actions, self._module_tables, self.policy.features
        )


@no_alloc_kernel
def _update_expected_values(tables: ModuleTables, model_index: int, row: int) -> None:
    counts = tables.partner_action_counts[model_index, row]
    total_count = counts.sum()
    for action in range(tables.expected_values.shape[2]):
        expected_value = 0.0
        for partner_action, count in enumerate(counts):
            q_value = tables.q_values[model_index, row, action, partner_action]
            expected_value += count / total_count * q_value
        tables.expected_values[model_index, row, action] = expected_value


@no_alloc_kernel
def _update_module(
    transition: Any,
    tables: ModuleTables,
    features: SparseFeatures,
    module_index: int,
    partner_action: int,
) -> float:
    """Update one module, and return its TD error."""
    model_index = transition.model_index
    # The weights of all modules sum to 1, so a module's firing strengths are that many times more.
    module_count = tables.partners.shape[1]
    rule_count = features.rows.shape[2] // module_count
    rules = slice(module_index * rule_count, (module_index + 1) * rule_count)

    # `state` and `next_state` index the buffers of encoded observations in `features`.
    next_rows = features.rows[model_index, transition.next_state, rules]
    next_weights = features.weights[model_index, transition.next_state, rules]
    next_value = -np.inf
    for action in range(transition.next_action_count):
        expected_values = tables.expected_values[model_index, :, action]
        next_value = max(next_value, compute_weighted_sum(expected_values, next_rows, next_weights))
    rows = features.rows[model_index, transition.state, rules]
    weights = features.weights[model_index, transition.state, rules]
    rule_values = tables.q_values[model_index, :, transition.action, partner_action]
    value = compute_weighted_sum(rule_values, rows, weights)
    td_error = transition.reward + module_count * (transition.discount * next_value - value)

    for rule_index, row in enumerate(rows):
        strength = module_count * weights[rule_index]
        if strength:
            rule_values[row] += transition.learning_rate * strength * td_error
            tables.partner_action_counts[model_index, row, partner_action] += strength
            _update_expected_values(tables, model_index, row)
    return float(td_error)


@no_alloc_kernel
def _update_modules(
    transitions: Array, joint_actions: Array, tables: ModuleTables, features: SparseFeatures
) -> float:
    """Return the sum over transitions of the absolute TD error's mean over the modules."""
    error_sum = 0.0
    for transition in transitions:
        actions = joint_actions[transition.run_index, transition.env_index]
        for module_index, partner in enumerate(tables.partners[transition.player_index]):
            partner_action = get_legal_index(tables.legal_indices[partner], actions[partner])
            td_error = _update_module(transition, tables, features, module_index, partner_action)
            error_sum += abs(td_error)
    return float(error_sum / tables.partners.shape[1])
