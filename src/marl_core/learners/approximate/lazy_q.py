"""Pessimistic lazy Q-learning (Touzet, 2004).

A *situation* is an observation's coordinates with a value. For each action, the learner stores
the situations in which it took that action. To act, it finds each action's nearest situations, and
selects the action whose minimum value is highest.

The paper propagates values through the memory after a random walk. Here a situation gets its value
when it is stored, from the mean values of the next state's neighbours, and replaces the oldest one.
So there is no separate phase of learning.

A *model* is one robot's tables in one run (one seed's training). A *slot* is a buffer for one
encoded observation, and `state` is its index. A *query* names a slot to evaluate.
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.encoders.layout import COORDINATES
from marl_core.encoders.prototypes import compute_squared_distance, insert_if_nearer
from marl_core.learners.spec import PolicySpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.blended_policy import BlendedTablePolicy
from marl_core.learners.tabular.settings import (
    LEARNING_RATE_KEYS,
    ActionValueSettings,
    LinearSettings,
)
from marl_core.learners.tabular.table_spec import (
    POLICY_TABLE,
    Shapes,
    TableDimensions,
    TableSpec,
    TabularTraits,
)
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.base import Count
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch

SITUATIONS_TABLE = "store"
SITUATION_COUNTS_TABLE = "stored"
VALUE_COLUMN = -1  # of a situation, after its coordinates


class LazyQSettings(ActionValueSettings):
    """The settings of `lazy_q`."""

    # These replace the fields' defaults in a task with physics (not a matrix or grid game).
    robot_task_defaults: ClassVar = LinearSettings.robot_task_defaults | {"action_repeat": 30}

    memory: Count = Field(1000, ge=1, le=20_000)
    """The number of encoded observations, each with its value, that are stored for each action."""
    neighbours: Count = Field(4, ge=1, le=256)
    """The number of nearest stored observations that are compared for each action."""


class SituationMemory(NamedTuple):
    """A ring buffer of situations for each action.

    Attributes:
        situations: [models, actions, capacity, coordinates + 1].
        counts: [models, actions]. The number of situations stored so far, with overwritten ones.
    """

    situations: Array
    counts: Array


class NeighbourSearch(NamedTuple):
    """The scratch space and the results of `evaluate_neighbours`.

    Attributes:
        indices: [neighbours]. Scratch space.
        distances: [neighbours]. Scratch space.
        lower_bounds: [models, slots, actions]. The minimum value of each action's neighbours.
        state_values: [models, slots]. The maximum over actions of the neighbours' mean value.
    """

    indices: Array
    distances: Array
    lower_bounds: Array
    state_values: Array


class LazyQPolicy(BlendedTablePolicy):
    """Selects actions by the lower bounds of their values."""

    def __init__(self, settings: LazyQSettings, spec: PolicySpec, table_spec: TableSpec) -> None:
        super().__init__(settings, spec, table_spec)
        self.memory = SituationMemory(
            self.tables[SITUATIONS_TABLE], self.tables[SITUATION_COUNTS_TABLE]
        )
        lower_bounds = self.store.get_state_table(POLICY_TABLE)
        self.search = NeighbourSearch(
            indices=np.zeros(settings.neighbours, np.int64),
            distances=np.zeros(settings.neighbours),
            lower_bounds=lower_bounds,
            state_values=np.zeros(lower_bounds.shape[:2]),
        )
        self._initial_value = settings.initial
        self._evaluate_neighbours = cache_numba_dispatch(evaluate_neighbours)

    def _evaluate_states(self, queries: Array) -> None:
        """Compute each query's lower bounds, from which an action is then selected."""
        self._evaluate_neighbours(
            queries, self.features.coordinates, self.memory, self._initial_value, self.search
        )


class LazyQ(TabularLearner):
    """Instance-based learning with a pessimistic choice of action."""

    Settings = LazyQSettings
    # Acting needs the `inference_tables`. The mean of two robots' memories is not a valid one.
    tabular_traits = TabularTraits(
        default_encoding=COORDINATES,
        inference_tables=(SITUATIONS_TABLE, SITUATION_COUNTS_TABLE),
        updates_rows_directly=True,
        supports_averaging=False,
        unused_settings=LEARNING_RATE_KEYS,
    )
    policy: LazyQPolicy

    @classmethod
    def get_unindexed_table_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape, for one model, of each table that is not indexed by state."""
        # The inputs, one coordinate for the robot's recent reward, and the value.
        situation_size = dimensions.input_count + 2
        return {
            SITUATIONS_TABLE: (dimensions.action_count, settings.memory, situation_size),
            SITUATION_COUNTS_TABLE: (dimensions.action_count,),
        }

    @classmethod
    def build_policy(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> LazyQPolicy:
        return LazyQPolicy(settings, spec, table_spec)

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> None:
        policy = self.policy
        _store_situations(
            transitions, policy.features.coordinates, policy.search.state_values, policy.memory
        )


@no_alloc_kernel
def evaluate_neighbours(
    queries: Array,
    coordinates: Array,
    memory: SituationMemory,
    initial_value: float,
    search: NeighbourSearch,
) -> None:
    """Evaluate each query's slot of `coordinates`. An untried action has `initial_value`."""
    for query in queries:
        point = coordinates[query.model_index, query.state]
        state_value = -np.inf
        for action in range(query.action_count):
            situations = memory.situations[query.model_index, action]
            stored_count = min(int(memory.counts[query.model_index, action]), len(situations))
            for rank in range(len(search.distances)):
                search.distances[rank] = np.inf
            for index in range(stored_count):
                distance = compute_squared_distance(point, situations[index])
                insert_if_nearer(search.indices, search.distances, index, distance)

            lower_bound = initial_value
            mean_value = initial_value
            if stored_count > 0:
                neighbour_indices = search.indices[:stored_count]
                lower_bound = np.inf
                value_sum = 0.0
                for index in neighbour_indices:
                    lower_bound = min(lower_bound, situations[index, VALUE_COLUMN])
                    value_sum += situations[index, VALUE_COLUMN]
                mean_value = value_sum / len(neighbour_indices)
            search.lower_bounds[query.model_index, query.state, action] = lower_bound
            state_value = max(state_value, mean_value)
        search.state_values[query.model_index, query.state] = state_value


@no_alloc_kernel
def _store_situations(
    transitions: Array, coordinates: Array, state_values: Array, memory: SituationMemory
) -> None:
    """Store each transition's state, with its one-step return, in the memory of its action."""
    for transition in transitions:
        model_index = transition.model_index
        situations = memory.situations[model_index, transition.action]
        write_index = int(memory.counts[model_index, transition.action]) % len(situations)
        situation = situations[write_index]
        for axis, coordinate in enumerate(coordinates[model_index, transition.state]):
            situation[axis] = coordinate
        next_value = state_values[model_index, transition.next_state]
        situation[VALUE_COLUMN] = transition.reward + transition.discount * next_value
        memory.counts[model_index, transition.action] += 1
