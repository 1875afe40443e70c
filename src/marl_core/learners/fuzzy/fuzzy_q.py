"""Fuzzy Q-learning (Glorennec and Jouffe, 1997).

    delta = r + gamma * V(x') - sum_i phi_i q(i, a_i)
    q(i, a_i) <- q(i, a_i) + learning_rate * phi_i * delta

Here phi_i is the firing strength of rule i. With discrete actions, all rules share one action, and
V is the maximum of the blended values. With continuous actions, each rule selects its own motion
primitive a_i. The action is the blend of those, and V is the blend of the rules' maxima.

A primitive is a fixed pair of wheel speeds. A *model* is one robot's tables in one run (one seed's
training). A *slot* is a buffer for one encoded observation, and `state` is its index. A *query*
names a slot to evaluate. A slot's `features` are the table rows and firing strengths of its
active rules. The stored strengths are divided by the number of groups of inputs, and `update_gain`
undoes that division in an update.
"""

from typing import Annotated, Any, Literal

import numpy as np

from marl_core.encoders.kernels import SparseFeatures
from marl_core.env.actions import PRIMITIVE_VELOCITIES
from marl_core.learners.spec import LearnerSpec, PolicySpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.blended_policy import BlendedTablePolicy
from marl_core.learners.tabular.exploration import get_max_value, sample_greedy
from marl_core.learners.tabular.linear_adapter import compute_blended_value
from marl_core.learners.tabular.settings import LinearSettings
from marl_core.learners.tabular.table_spec import (
    POLICY_TABLE,
    Shapes,
    TableDimensions,
    TableSpec,
    TabularTraits,
)
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.base import CaseInsensitive
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict

PRIMITIVE_COUNT = len(PRIMITIVE_VELOCITIES)
SAMPLE_TO_KEY_SCALE = 2.0**53  # turns the 53 random bits of a float64 in [0, 1) into an integer
FuzzyActionKind = Annotated[Literal["primitives", "behaviours", "continuous"], CaseInsensitive]


class FuzzyQSettings(LinearSettings):
    """The settings of `fuzzy_q`."""

    actions: FuzzyActionKind = "primitives"  # type: ignore[assignment]
    """The actions are motion `primitives`, named `behaviours`, or `continuous` blends of the
    primitives."""


class FuzzySteeringPolicy(BlendedTablePolicy):
    """Blends the motion primitives that the active rules select.

    Attributes:
        rule_actions: [models, slots, active rules]. The primitive of each rule.
    """

    def __init__(self, settings: FuzzyQSettings, spec: PolicySpec, table_spec: TableSpec) -> None:
        super().__init__(settings, spec, table_spec)
        self.rule_actions = np.zeros(self.features.rows.shape, np.int64)
        self._blend_primitives = cache_numba_dispatch(_blend_primitives)

    def _select_from_slots(self, queries: Array, timestep: AgentTimeStep) -> None:
        """Write an action for each query to `decisions`."""
        self._blend_primitives(
            queries,
            self._flatten_models(timestep.uniform_samples),
            self.exploration.schedule.epsilon,
            self.tables[POLICY_TABLE],
            self.features,
            self.rule_actions,
            self._flatten_models(self.decisions.actions),
        )

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"rule_actions": self.rule_actions}


class FuzzyQ(TabularLearner):
    """Q-learning over fuzzy rules. The policy table holds q, with one row for each rule."""

    Settings = FuzzyQSettings
    # Acting needs only the policy table, and the kernels below update the rules' rows themselves.
    tabular_traits = TabularTraits(
        default_encoding="fuzzy", inference_tables=(POLICY_TABLE,), updates_rows_directly=True
    )
    policy: BlendedTablePolicy

    def __init__(self, settings: FuzzyQSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        self._update_shared_action = cache_numba_dispatch(_update_shared_action)
        self._update_rule_actions = cache_numba_dispatch(_update_rule_actions)

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return a row of one value for each primitive, or {} for the default of one per action."""
        return {POLICY_TABLE: (PRIMITIVE_COUNT,)} if settings.has_continuous_actions else {}

    @classmethod
    def build_policy(
        cls, settings: Any, spec: PolicySpec, table_spec: TableSpec
    ) -> BlendedTablePolicy:
        if settings.has_continuous_actions:
            return FuzzySteeringPolicy(settings, spec, table_spec)
        return BlendedTablePolicy(settings, spec, table_spec)

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        """Apply the update rule, and return the sum of the absolute TD errors."""
        policy = self.policy
        q_values = self.tables[POLICY_TABLE]
        if isinstance(policy, FuzzySteeringPolicy):
            return self._update_rule_actions(
                transitions, q_values, policy.features, policy.update_gain, policy.rule_actions
            )
        return self._update_shared_action(
            transitions, q_values, policy.features, policy.update_gain
        )


@no_alloc_kernel
def _blend_primitives(
    queries: Array,
    uniform_samples: Array,
    epsilon: float,
    q_values: Array,
    features: SparseFeatures,
    rule_actions: Array,
    actions: Array,
) -> None:
    """Select an epsilon-greedy primitive for each rule, and write their blend to `actions`.

    `uniform_samples` and `actions` are [models, envs, 2]. An action is a linear and an angular
    velocity.
    """
    for query in queries:
        model_index = query.model_index
        # One sample gives the key from which each rule derives two samples.
        key = np.uint64(uniform_samples[model_index, query.env_index, 0] * SAMPLE_TO_KEY_SCALE)
        linear_velocity = 0.0
        angular_velocity = 0.0
        for rule_index, row in enumerate(features.rows[model_index, query.state]):
            action_sample = rng.key_to_uniform(rng.fold_in(key, 2 * rule_index))
            exploration_sample = rng.key_to_uniform(rng.fold_in(key, 2 * rule_index + 1))
            if exploration_sample < epsilon:
                primitive = int(action_sample * PRIMITIVE_COUNT)
            else:
                primitive = sample_greedy(
                    q_values[model_index, row], PRIMITIVE_COUNT, action_sample
                )
            rule_actions[model_index, query.state, rule_index] = primitive
            strength = features.weights[model_index, query.state, rule_index]
            linear_velocity += strength * PRIMITIVE_VELOCITIES[primitive, 0]
            angular_velocity += strength * PRIMITIVE_VELOCITIES[primitive, 1]
        actions[model_index, query.env_index, 0] = linear_velocity
        actions[model_index, query.env_index, 1] = angular_velocity


@no_alloc_kernel
def _update_shared_action(
    transitions: Array, q_values: Array, features: SparseFeatures, update_gain: float
) -> float:
    """Update the one action that all rules share. Return the sum of absolute TD errors."""
    error_sum = 0.0
    for transition in transitions:
        model_index = transition.model_index
        next_value = -np.inf
        for action in range(transition.next_action_count):
            action_value = compute_blended_value(
                q_values[:, :, action], features, model_index, transition.next_state
            )
            next_value = max(next_value, action_value)
        rows = features.rows[model_index, transition.state]
        strengths = features.weights[model_index, transition.state]
        rule_values = q_values[model_index, :, transition.action]
        td_error = transition.reward + transition.discount * next_value
        for rule_index, row in enumerate(rows):
            td_error -= strengths[rule_index] * rule_values[row]
        rate = transition.learning_rate * update_gain
        for rule_index, row in enumerate(rows):
            rule_values[row] += rate * strengths[rule_index] * td_error
        error_sum += abs(td_error)
    return error_sum


@no_alloc_kernel
def _update_rule_actions(
    transitions: Array,
    all_q_values: Array,
    features: SparseFeatures,
    update_gain: float,
    rule_actions: Array,
) -> float:
    """Update the primitive that each rule selected. Return the sum of absolute TD errors."""
    error_sum = 0.0
    for transition in transitions:
        model_index = transition.model_index
        q_values = all_q_values[model_index]
        next_strengths = features.weights[model_index, transition.next_state]
        next_value = 0.0
        for rule_index, row in enumerate(features.rows[model_index, transition.next_state]):
            next_value += next_strengths[rule_index] * get_max_value(q_values[row], PRIMITIVE_COUNT)
        rows = features.rows[model_index, transition.state]
        strengths = features.weights[model_index, transition.state]
        primitives = rule_actions[model_index, transition.state]
        td_error = transition.reward + transition.discount * next_value
        for rule_index, row in enumerate(rows):
            td_error -= strengths[rule_index] * q_values[row, primitives[rule_index]]
        rate = transition.learning_rate * update_gain
        for rule_index, row in enumerate(rows):
            q_values[row, primitives[rule_index]] += rate * strengths[rule_index] * td_error
        error_sum += abs(td_error)
    return error_sum
