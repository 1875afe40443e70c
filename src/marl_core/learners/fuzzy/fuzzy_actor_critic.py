"""A fuzzy actor-critic (Berenji and Vengerov, 2003).

The action is normally distributed around a blend of the rules' outputs theta. The critic is linear
TD(0), with a value for each rule, and an advantage w . psi that is linear in the action's score
function psi. With the TD error delta, the actor ascends that advantage:

    w <- w + learning_rate * (delta - w . psi) psi
    theta <- theta + learning_rate * actor_rate_ratio * (w . psi) psi

The paper's fuzzy sets are Gaussian, and are learned too. Here they are the fixed triangles of
`learner.features`.

A *model* is one robot's tables in one run (one seed's training). A *slot* is a buffer for one
encoded observation, and `state` is its index. A *query* names a slot to evaluate.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.encoders.kernels import SparseFeatures
from marl_core.learners.spec import LearnerSpec, PolicySpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.blended_policy import BlendedTablePolicy
from marl_core.learners.tabular.linear_adapter import compute_blended_value
from marl_core.learners.tabular.settings import ContinuousActionSettings
from marl_core.learners.tabular.table_spec import Shapes, TableDimensions, TableSpec, TabularTraits
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict

RULE_OUTPUTS_TABLE = "outputs"
RULE_VALUES_TABLE = "values"
ADVANTAGE_WEIGHTS_TABLE = "advantages"
AXIS_COUNT = 2  # the linear and the angular velocity


class FuzzyActorCriticSettings(ContinuousActionSettings):
    """The settings of `fuzzy_actor_critic`."""

    # A robot does not inherit these keys from the settings of another algorithm.
    specific_keys = ("action_std",)

    action_std: float = Field(0.5, ge=0.01, le=2)
    """The standard deviation of the linear and the angular velocity during learning, as a fraction
    of their maximum."""
    actor_rate_ratio: float = Field(3.0, gt=0, le=100)
    """The actor's learning rate divided by the critic's."""


class ActorCriticTables(NamedTuple):
    """The parameters of the rules.

    Attributes:
        outputs: [models, rules, axes]. The actor's theta.
        values: [models, rules].
        advantage_weights: [models, rules, axes]. The critic's w.
    """

    outputs: Array
    values: Array
    advantage_weights: Array


class GaussianFuzzyPolicy(BlendedTablePolicy):
    """Adds Gaussian noise, during training only, to the blend of the rules' outputs.

    Attributes:
        action_noise: [models, slots, axes]. The standard normal sample of each action.
    """

    def __init__(
        self, settings: FuzzyActorCriticSettings, spec: PolicySpec, table_spec: TableSpec
    ) -> None:
        super().__init__(settings, spec, table_spec)
        self._action_means = self.store.get_state_table(RULE_OUTPUTS_TABLE)
        self._action_std = settings.action_std if spec.is_training else 0.0
        self.action_noise = np.zeros_like(self._action_means)

    def _select_from_slots(self, queries: Array, timestep: AgentTimeStep) -> None:
        """Sample an action for each query, and write it to `decisions.actions`."""
        _sample_actions(
            queries,
            self._flatten_models(timestep.uniform_samples),
            self._action_means,
            self._action_std,
            self.action_noise,
            self._flatten_models(self.decisions.actions),
        )

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"action_noise": self.action_noise}


class FuzzyActorCritic(TabularLearner):
    """An actor-critic with compatible function approximation over fuzzy rules."""

    Settings = FuzzyActorCriticSettings
    tabular_traits = TabularTraits(
        default_encoding="fuzzy",
        inference_tables=(RULE_OUTPUTS_TABLE,),  # the tables that acting needs
        updates_rows_directly=True,  # `update_tables` writes the rules, and not their blend
        unused_settings=("epsilon", "initial"),  # `initial` is the tables' initial value
    )
    settings: FuzzyActorCriticSettings
    policy: GaussianFuzzyPolicy

    def __init__(self, settings: FuzzyActorCriticSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        self._rule_tables = ActorCriticTables(
            outputs=self.tables[RULE_OUTPUTS_TABLE],
            values=self.tables[RULE_VALUES_TABLE],
            advantage_weights=self.tables[ADVANTAGE_WEIGHTS_TABLE],
        )
        self._update_rules = cache_numba_dispatch(_update_rules)

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape of one rule's entry in each table."""
        return {
            RULE_OUTPUTS_TABLE: (AXIS_COUNT,),
            RULE_VALUES_TABLE: (),
            ADVANTAGE_WEIGHTS_TABLE: (AXIS_COUNT,),
        }

    @classmethod
    def build_policy(
        cls, settings: Any, spec: PolicySpec, table_spec: TableSpec
    ) -> GaussianFuzzyPolicy:
        return GaussianFuzzyPolicy(settings, spec, table_spec)

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        """Update the critic and the actor, and return the sum of the absolute TD errors."""
        return self._update_rules(
            transitions,
            self._rule_tables,
            self.policy.features,
            self.policy.update_gain,
            self.policy.action_noise,
            self.settings.actor_rate_ratio,
        )


@no_alloc_kernel
def compute_score(strength: float, noise: float) -> float:
    """Return the derivative of the action's log density by a rule's output, times `action_std`."""
    return strength * noise


@no_alloc_kernel
def _sample_actions(
    queries: Array,
    uniform_samples: Array,
    action_means: Array,
    action_std: float,
    action_noise: Array,
    actions: Array,
) -> None:
    """Write each query's `action_noise` by the Box-Muller transform, and its clipped `actions`.

    `uniform_samples` and `actions` are [models, envs, axes]. `action_means` and `action_noise` are
    [models, slots, axes].
    """
    for query in queries:
        samples = uniform_samples[query.model_index, query.env_index]
        radius = math.sqrt(-2 * math.log(1 - samples[0]))
        angle = math.tau * samples[1]
        noise = action_noise[query.model_index, query.state]
        noise[0] = radius * math.cos(angle)
        noise[1] = radius * math.sin(angle)
        for axis in range(AXIS_COUNT):
            action = action_means[query.model_index, query.state, axis] + action_std * noise[axis]
            actions[query.model_index, query.env_index, axis] = min(max(action, -1), 1)


@no_alloc_kernel
def _update_rules(
    transitions: Array,
    tables: ActorCriticTables,
    features: SparseFeatures,
    update_gain: float,
    action_noise: Array,
    actor_rate_ratio: float,
) -> float:
    """Update the critic and the actor for each transition. Return the sum of absolute TD errors."""
    error_sum = 0.0
    for transition in transitions:
        model_index = transition.model_index
        next_value = compute_blended_value(
            tables.values, features, model_index, transition.next_state
        )
        value = compute_blended_value(tables.values, features, model_index, transition.state)
        td_error = transition.reward + transition.discount * next_value - value
        error_sum += abs(td_error)

        # The table rows of the rules that fire in this state, and their firing strengths.
        rows = features.rows[model_index, transition.state]
        strengths = features.weights[model_index, transition.state]
        noise = action_noise[model_index, transition.state]
        advantage_weights = tables.advantage_weights[model_index]
        advantage = 0.0
        for rule_index, row in enumerate(rows):
            for axis in range(AXIS_COUNT):
                score = compute_score(strengths[rule_index], noise[axis])
                advantage += advantage_weights[row, axis] * score

        # `strengths` sum to 1 over all rule groups. `update_gain` restores a sum of 1 in each.
        rate = transition.learning_rate * update_gain
        outputs = tables.outputs[model_index]
        for rule_index, row in enumerate(rows):
            tables.values[model_index, row] += rate * strengths[rule_index] * td_error
            for axis in range(AXIS_COUNT):
                step = rate * compute_score(strengths[rule_index], noise[axis])
                advantage_weights[row, axis] += step * (td_error - advantage)
                output = outputs[row, axis] + actor_rate_ratio * step * advantage
                outputs[row, axis] = min(max(output, -1), 1)
    return error_sum
