"""Continuous-action Q-learning on an incremental topology-preserving map (Millan et al., 2002).

Each unit of the map covers the inputs around it, and has values for a few discrete levels of the
action. The action interpolates between the best level l and its neighbours j, with the weights
1 / (2 + (Q_l - Q_j)^2). TD(lambda) credits each level in proportion to its weight.

The paper has one action axis. Here the linear and the angular velocity have separate levels, and Q
is the mean over the two axes. A new unit starts with the nearest unit's values, not with prior
knowledge.

A *model* is one robot's tables in one run (one seed's training). A *slot* is a buffer for one
encoded observation, and `state` is its index. A *query* names a slot to evaluate.
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.encoders.layout import COORDINATES
from marl_core.learners.approximate.topology_map import TopologyMap, find_winners
from marl_core.learners.approximate.trace_learner import EligibilityTraceLearner
from marl_core.learners.spec import LearnerSpec, PolicySpec
from marl_core.learners.tabular.blended_policy import BlendedTablePolicy
from marl_core.learners.tabular.eligibility_traces import (
    EligibilityTraces,
    TraceDecay,
    allocate_traces,
    append_action,
    apply_td_error,
)
from marl_core.learners.tabular.exploration import sample_greedy
from marl_core.learners.tabular.sampling import derive_uniform_sample
from marl_core.learners.tabular.settings import ContinuousActionSettings
from marl_core.learners.tabular.table_spec import Shapes, TableDimensions, TableSpec, TabularTraits
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.base import Count
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict

UNIT_VALUES_TABLE = "values"
CENTRES_TABLE = "centres"
UNIT_COUNT_TABLE = "units"
LINKS_TABLE = "links"
LEVEL_COUNT = 5
# The levels of the linear and of the angular velocity, as fractions of their maximum.
LINEAR_VELOCITY_LEVELS = np.linspace(0, 1, LEVEL_COUNT)
ANGULAR_VELOCITY_LEVELS = np.linspace(-0.6, 0.6, LEVEL_COUNT)
ACTION_LEVELS = np.array([LINEAR_VELOCITY_LEVELS, ANGULAR_VELOCITY_LEVELS])  # [axes, levels]
AXIS_COUNT = len(ACTION_LEVELS)
ENTRIES_PER_AXIS = 3  # the selected level and both neighbours
ENTRIES_PER_ACTION = AXIS_COUNT * ENTRIES_PER_AXIS


class ContinuousQSettings(ContinuousActionSettings):
    """The settings of `continuous_q`."""

    # These replace the fields' defaults in a task with physics (not a matrix or grid game).
    robot_task_defaults: ClassVar = ContinuousActionSettings.robot_task_defaults | {
        "learning_rate": 0.2
    }

    units: Count = Field(512, ge=2, le=2048)
    """The maximum number of units. A unit stores the action values for the inputs around one
    point."""
    radius: float = Field(1.5, gt=0, le=50)
    """The distance that a unit covers, in bins of the inputs."""
    trace_decay: TraceDecay = 0.5
    """The decay of the eligibility traces, lambda."""


class ActionSources(NamedTuple):
    """The unit and the values from which each slot's action was computed.

    Attributes:
        winners: [models, slots]. The unit of the map that is nearest to the observation.
        entries: [models, slots, `ENTRIES_PER_ACTION`]. Indices into the model's flat values.
        shares: [models, slots, `ENTRIES_PER_ACTION`]. Their weights, which sum to 1 for each axis.
    """

    winners: Array
    entries: Array
    shares: Array


class ContinuousQPolicy(BlendedTablePolicy):
    """Finds the unit for each observation, and interpolates between its levels."""

    def __init__(
        self, settings: ContinuousQSettings, spec: PolicySpec, table_spec: TableSpec
    ) -> None:
        super().__init__(settings, spec, table_spec)
        self._topology = TopologyMap(
            centres=self.tables[CENTRES_TABLE],
            q_values=self.tables[UNIT_VALUES_TABLE],
            unit_counts=self.tables[UNIT_COUNT_TABLE],
            links=self.tables.get(LINKS_TABLE, np.zeros((0, 0, 0))),
            radius=settings.radius,
        )
        slot_shape = self.features.rows.shape[:2]
        self.sources = ActionSources(
            winners=np.zeros(slot_shape, np.int64),
            entries=np.zeros((*slot_shape, ENTRIES_PER_ACTION), np.int64),
            shares=np.zeros((*slot_shape, ENTRIES_PER_ACTION)),
        )
        self._find_winners = cache_numba_dispatch(find_winners)
        self._select_levels = cache_numba_dispatch(_select_levels)

    def _evaluate_states(self, queries: Array) -> None:
        self._find_winners(queries, self.features.coordinates, self._topology, self.sources.winners)

    def _select_from_slots(self, queries: Array, timestep: AgentTimeStep) -> None:
        self._select_levels(
            queries,
            self._flatten_models(timestep.uniform_samples),
            timestep.shared_rng_keys,
            self.exploration.schedule.epsilon,
            self._topology.q_values,
            self.sources,
            self._flatten_models(self.decisions.actions),
        )

    def state_dict(self) -> StateDict:
        return super().state_dict() | {
            "action_entries": self.sources.entries,
            "action_shares": self.sources.shares,
        }


class ContinuousQ(EligibilityTraceLearner):
    """Q(lambda) for a continuous linear and angular velocity."""

    Settings = ContinuousQSettings
    # The map takes the inputs' coordinates without discretising them. `inference_tables` are those
    # that acting needs, and `initial` is the setting for the initial Q value.
    tabular_traits = TabularTraits(
        default_encoding=COORDINATES,
        inference_tables=(UNIT_VALUES_TABLE, CENTRES_TABLE, UNIT_COUNT_TABLE),
        updates_rows_directly=True,
        supports_averaging=False,
        unused_settings=("initial",),
    )
    settings: ContinuousQSettings
    policy: ContinuousQPolicy

    def __init__(self, settings: ContinuousQSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        model_count = len(self.policy.player_indices)
        self._traces = allocate_traces(
            model_count, spec.env_count, ENTRIES_PER_ACTION, settings.trace_decay
        )
        self._flat_q_values = self.tables[UNIT_VALUES_TABLE].reshape(model_count, -1)
        self._update_values = cache_numba_dispatch(_update_values)

    @classmethod
    def get_unindexed_table_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape, for one model, of each table that is not indexed by state."""
        return {
            UNIT_VALUES_TABLE: (settings.units, AXIS_COUNT, LEVEL_COUNT),
            # A centre has one coordinate for each input, and one for the robot's recent reward.
            CENTRES_TABLE: (settings.units, dimensions.input_count + 1),
            LINKS_TABLE: (settings.units, settings.units),
            UNIT_COUNT_TABLE: (),
        }

    @classmethod
    def build_policy(
        cls, settings: Any, spec: PolicySpec, table_spec: TableSpec
    ) -> ContinuousQPolicy:
        return ContinuousQPolicy(settings, spec, table_spec)

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        """Apply Q(lambda), and return the sum of absolute TD errors."""
        return self._update_values(
            transitions,
            self.tables[UNIT_VALUES_TABLE],
            self._flat_q_values,
            self.policy.sources,
            self._traces,
            self.settings.trace_decay,
        )


@no_alloc_kernel
def _compute_level_weight(q_values: Array, best_level: int, level: int) -> float:
    """Return the weight of the best level or a neighbour. It is 0 beyond the first and last."""
    if level == best_level:
        return 1.0
    if not 0 <= level < len(q_values):
        return 0.0
    return float(1 / (2 + (q_values[best_level] - q_values[level]) ** 2))


@no_alloc_kernel
def interpolate_action(q_values: Array, levels: Array, best_level: int) -> tuple[float, float]:
    """Return the action of one axis and its value, from `q_values` and `levels` [levels]."""
    action = levels[best_level]
    weighted_value = 0.0
    total_weight = 0.0
    for level in range(max(best_level - 1, 0), min(best_level + 2, len(q_values))):
        weight = _compute_level_weight(q_values, best_level, level)
        action += weight * (levels[level] - levels[best_level])
        weighted_value += weight * q_values[level]
        total_weight += weight
    return action, weighted_value / total_weight


@no_alloc_kernel
def _select_levels(
    queries: Array,
    uniform_samples: Array,
    shared_rng_keys: Array,
    epsilon: float,
    all_q_values: Array,
    sources: ActionSources,
    actions: Array,
) -> None:
    """Write each query's `actions` and `sources`, with epsilon-greedy exploration on each axis.

    `uniform_samples` and `actions` are [models, envs, axes], and `all_q_values` is
    [models, units, axes, levels]. `shared_rng_keys` [runs, envs] seed the draw of each level.
    """
    for query in queries:
        model_index = query.model_index
        winner = sources.winners[model_index, query.state]
        entries = sources.entries[model_index, query.state]
        shares = sources.shares[model_index, query.state]
        for axis in range(AXIS_COUNT):
            q_values = all_q_values[model_index, winner, axis]
            is_exploring = uniform_samples[model_index, query.env_index, axis] < epsilon
            level_sample = derive_uniform_sample(shared_rng_keys, query, axis)
            if is_exploring:
                level = int(level_sample * LEVEL_COUNT)
                action = ACTION_LEVELS[axis, level]
                lower_weight = 0.0
                upper_weight = 0.0
            else:
                level = sample_greedy(q_values, LEVEL_COUNT, level_sample)
                action, _ = interpolate_action(q_values, ACTION_LEVELS[axis], level)
                lower_weight = _compute_level_weight(q_values, level, level - 1)
                upper_weight = _compute_level_weight(q_values, level, level + 1)
            actions[model_index, query.env_index, axis] = action

            total_weight = 1 + (lower_weight + upper_weight)
            first_entry = (AXIS_COUNT * winner + axis) * LEVEL_COUNT
            for offset, weight in enumerate((lower_weight, 1.0, upper_weight)):
                index = ENTRIES_PER_AXIS * axis + offset
                clipped_level = min(max(level + offset - 1, 0), LEVEL_COUNT - 1)
                entries[index] = first_entry + clipped_level
                shares[index] = weight / total_weight


@no_alloc_kernel
def _update_values(
    transitions: Array,
    q_values: Array,
    flat_q_values: Array,
    sources: ActionSources,
    traces: EligibilityTraces,
    trace_decay: float,
) -> float:
    """Apply Q(lambda) to each transition. Return the sum of absolute TD errors.

    `flat_q_values` [models, entries] is a view of `q_values` [models, units, axes, levels].
    """
    error_sum = 0.0
    for transition in transitions:
        model_index = transition.model_index
        next_winner = sources.winners[model_index, transition.next_state]
        td_error = transition.reward
        for axis in range(AXIS_COUNT):
            next_q_values = q_values[model_index, next_winner, axis]
            best_level = sample_greedy(next_q_values, LEVEL_COUNT, 0.0)  # ties go to the first
            _, next_value = interpolate_action(next_q_values, ACTION_LEVELS[axis], best_level)
            td_error += transition.discount * next_value / AXIS_COUNT
        entries, shares = append_action(traces, transition)
        for index in range(ENTRIES_PER_ACTION):
            entries[index] = sources.entries[model_index, transition.state, index]
            shares[index] = sources.shares[model_index, transition.state, index]
            td_error -= shares[index] * flat_q_values[model_index, entries[index]] / AXIS_COUNT
        apply_td_error(traces, transition, flat_q_values, td_error, trace_decay)
        error_sum += abs(td_error)
    return error_sum
