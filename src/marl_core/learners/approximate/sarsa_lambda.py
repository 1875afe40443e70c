"""Linear SARSA(lambda) over actions of k steps (Stone, Sutton and Kuhlmann, 2005).

    delta = r + gamma^k Q(x', a') - Q(x, a)        w <- w + learning_rate * delta * e

Q is the weighted mean of the table rows that an observation activates, such as its tiles, so
`learning_rate` is the step size of Q itself for any number of rows. The traces e accumulate, and
decay by gamma^k * lambda at each decision. A *model* is one robot's tables in one run (one seed's
training).
"""

from typing import ClassVar

from marl_core.encoders.kernels import SparseFeatures
from marl_core.learners.approximate.trace_learner import EligibilityTraceLearner
from marl_core.learners.spec import LearnerSpec
from marl_core.learners.tabular.blended_policy import BlendedTablePolicy
from marl_core.learners.tabular.eligibility_traces import (
    EligibilityTraces,
    TraceDecay,
    allocate_traces,
    append_action,
    apply_td_error,
)
from marl_core.learners.tabular.linear_adapter import compute_blended_value
from marl_core.learners.tabular.settings import LinearSettings
from marl_core.learners.tabular.table_spec import POLICY_TABLE, TabularTraits
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch


class SarsaLambdaSettings(LinearSettings):
    """The settings of `sarsa_lambda`."""

    # These replace the fields' defaults in a task with physics (not a matrix or grid game).
    robot_task_defaults: ClassVar = LinearSettings.robot_task_defaults | {"learning_rate": 0.05}

    trace_decay: TraceDecay = 0.5
    """The decay of the eligibility traces, lambda. A decay of 0 gives one-step SARSA."""


class SarsaLambda(EligibilityTraceLearner):
    """On-policy learning with eligibility traces, on tile coding by default."""

    Settings = SarsaLambdaSettings
    # POLICY_TABLE holds the weights w, which is all that acting needs.
    tabular_traits = TabularTraits(
        default_encoding="tiles", inference_tables=(POLICY_TABLE,), updates_rows_directly=True
    )
    settings: SarsaLambdaSettings
    policy: BlendedTablePolicy

    def __init__(self, settings: SarsaLambdaSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        model_count, _, active_row_count = self.policy.features.rows.shape
        self._traces = allocate_traces(
            model_count, spec.env_count, active_row_count, settings.trace_decay
        )
        self._flat_q_values = self.tables[POLICY_TABLE].reshape(model_count, -1)
        self._apply_sarsa_lambda = cache_numba_dispatch(_apply_sarsa_lambda)

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        """Update the weights, and return the sum of the absolute TD errors."""
        return self._apply_sarsa_lambda(
            transitions,
            self.tables[POLICY_TABLE],
            self._flat_q_values,
            self.policy.features,
            self.policy.update_gain,
            self._traces,
            self.settings.trace_decay,
        )


@no_alloc_kernel
def _apply_sarsa_lambda(
    transitions: Array,
    q_values: Array,
    flat_q_values: Array,
    features: SparseFeatures,
    update_gain: float,
    traces: EligibilityTraces,
    trace_decay: float,
) -> float:
    """Apply SARSA(lambda) to each transition. Return the sum of absolute TD errors.

    `flat_q_values` [models, entries] is a view of `q_values` [models, rows, actions]. A
    trace stores `entries`, which are indices into it, and their `shares` of an update: the row's
    weight times `update_gain`.
    """
    error_sum = 0.0
    for transition in transitions:
        model_index = transition.model_index
        next_value = compute_blended_value(
            q_values[:, :, transition.next_action], features, model_index, transition.next_state
        )
        value = compute_blended_value(
            q_values[:, :, transition.action], features, model_index, transition.state
        )
        td_error = transition.reward + transition.discount * next_value - value
        entries, shares = append_action(traces, transition)
        weights = features.weights[model_index, transition.state]
        for active_index, row in enumerate(features.rows[model_index, transition.state]):
            entries[active_index] = row * q_values.shape[2] + transition.action
            shares[active_index] = update_gain * weights[active_index]
        apply_td_error(traces, transition, flat_q_values, td_error, trace_decay)
        error_sum += abs(td_error)
    return error_sum
