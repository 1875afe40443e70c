"""Select discrete actions from table rows, with epsilon-greedy, GLIE or Boltzmann exploration.

The samplers count the cumulative weights below a threshold, and do not stop at the first above it.
That avoids a branch that the processor cannot predict.

A *model* is one robot's tables in one run (one seed's training). A decision is *due* where the
previous action is not being repeated. A *legal row* lists the legal actions of a state.
"""

import math
from typing import NamedTuple

import numpy as np

from marl_core.learners.tabular.decisions import ActionLookup, Decisions, get_legal_row
from marl_core.learners.tabular.schedules import ExplorationSchedule
from marl_core.learners.tabular.table_spec import (
    POLICY_TABLE,
    STATE_VISITS_TABLE,
    TRANSITION_COUNT_TABLE,
    TableSpec,
)
from marl_core.learners.tabular.table_store import TableStore
from marl_core.learners.timestep import AgentTimeStep
from marl_core.learners.wrappers.semi_markov import REPEATING
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch

# The row formats: what a row of the policy table contains.
ACTION_VALUES, ACTION_PROBABILITIES, JOINT_ACTION_PROBABILITIES = range(3)
MIN_TEMPERATURE = 1e-300  # keeps a decayed temperature from underflowing to 0


class SelectionTables(NamedTuple):
    """The tables that action selection reads.

    Attributes:
        rows: [models, states, entries].
        row_format: `ACTION_VALUES`, `ACTION_PROBABILITIES` or `JOINT_ACTION_PROBABILITIES`.
        coalition_mask: For joint actions, a bit for each player that shares the random draw.
        transition_counts: [models]. The total number of transitions that each model has received.
            It may be empty unless exploration is Boltzmann.
        state_visits: [models, states]. It may be empty unless exploration is GLIE.
    """

    rows: Array
    row_format: int
    coalition_mask: int
    transition_counts: Array
    state_visits: Array


class Exploration:
    """Selects an action for each decision that is due. Outside training, `schedule` is all zero."""

    def __init__(
        self,
        schedule: ExplorationSchedule,
        table_spec: TableSpec,
        store: TableStore,
        action_lookup: ActionLookup,
        is_training: bool,
    ) -> None:
        self.schedule = schedule
        table_name = table_spec.traits.exploration_table if is_training else POLICY_TABLE
        self._tables = SelectionTables(
            rows=store.get_state_table(table_name),
            row_format=get_row_format(table_spec),
            coalition_mask=table_spec.coalition_mask or 0,
            transition_counts=store.tables.get(TRANSITION_COUNT_TABLE, np.zeros(0)),
            state_visits=store.get_optional_state_table(STATE_VISITS_TABLE, axis_count=2),
        )
        self._action_lookup = action_lookup
        self._select_actions = cache_numba_dispatch(_select_actions)

    def select_actions(self, timestep: AgentTimeStep, decisions: Decisions) -> None:
        """Overwrite `decisions.action_indices` and `decisions.actions` where a decision is due."""
        self._select_actions(
            timestep.uniform_samples,
            timestep.shared_rng_keys,
            self.schedule,
            self._tables,
            self._action_lookup,
            decisions,
        )


def get_row_format(table_spec: TableSpec) -> int:
    """Return `ACTION_VALUES`, `ACTION_PROBABILITIES` or `JOINT_ACTION_PROBABILITIES`."""
    if table_spec.coalition_mask is not None:
        return JOINT_ACTION_PROBABILITIES
    return ACTION_PROBABILITIES if table_spec.traits.is_stochastic else ACTION_VALUES


@no_alloc_kernel
def get_max_value(values: Array, count: int) -> float:
    """Return the maximum of the first `count` values."""
    max_value = values[0]
    for index in range(1, count):
        max_value = max(max_value, values[index])
    return float(max_value)


@no_alloc_kernel
def sample_from_weights(weights: Array, count: int, uniform_sample: float) -> int:
    """Return an index below `count`, with a probability that is proportional to its weight."""
    total_weight = 0.0
    for index in range(count):
        total_weight += weights[index]
    threshold = uniform_sample * total_weight
    cumulative_weight = 0.0
    sampled_index = 0
    for index in range(count - 1):
        cumulative_weight += weights[index]
        sampled_index += int(cumulative_weight <= threshold)
    return sampled_index


@no_alloc_kernel
def _compute_softmax_weight(value: float, max_value: float, temperature: float) -> float:
    if temperature:
        return math.exp((value - max_value) / temperature)
    return 1.0 if value == max_value else 0.0


@no_alloc_kernel
def sample_softmax(values: Array, count: int, temperature: float, uniform_sample: float) -> int:
    """Return an index below `count` from the softmax of `values`. Temperature 0 is greedy."""
    max_value = get_max_value(values, count)
    total_weight = 0.0
    for index in range(count):
        total_weight += _compute_softmax_weight(values[index], max_value, temperature)
    threshold = uniform_sample * total_weight
    cumulative_weight = 0.0
    sampled_index = 0
    for index in range(count - 1):
        cumulative_weight += _compute_softmax_weight(values[index], max_value, temperature)
        sampled_index += int(cumulative_weight <= threshold)
    return sampled_index


@no_alloc_kernel
def sample_greedy(values: Array, count: int, uniform_sample: float) -> int:
    """Return the index of a maximum of the first `count` values. The sample breaks ties."""
    return sample_softmax(values, count, 0.0, uniform_sample)


@no_alloc_kernel
def _compute_temperature(
    schedule: ExplorationSchedule, transition_counts: Array, model_index: int
) -> float:
    if not schedule.initial_temperature:
        return 0.0
    decay = math.exp(schedule.log_temperature_decay * transition_counts[model_index])
    return max(schedule.initial_temperature * decay, MIN_TEMPERATURE)


@no_alloc_kernel
def _prefetch_rows(table: Array, states: Array) -> float:
    """Read both ends of each state's row in a tight loop, so that the cache misses overlap."""
    checksum = 0.0
    for model_index in range(states.shape[0]):
        for env_index in range(states.shape[1]):
            row = table[model_index, states[model_index, env_index]]
            checksum += row[0] + row[len(row) - 1]
    return checksum


@no_alloc_kernel
def _select_actions(
    uniform_samples: Array,
    shared_rng_keys: Array,
    schedule: ExplorationSchedule,
    tables: SelectionTables,
    action_lookup: ActionLookup,
    decisions: Decisions,
) -> float:
    """Write an action to `decisions` wherever one is due.

    Returns:
        A checksum, whose only purpose is to keep the compiler from removing `_prefetch_rows`.
    """
    checksum = _prefetch_rows(tables.rows, decisions.states)
    robot_count = len(action_lookup.player_indices)
    for run_index, robot_index, env_index in np.ndindex(decisions.actions.shape):
        model_index = run_index * robot_count + robot_index
        if decisions.statuses[model_index, env_index] == REPEATING:
            continue
        player_index = int(action_lookup.player_indices[robot_index])
        state = decisions.states[model_index, env_index]
        legal_row = get_legal_row(action_lookup, state)
        action_count = action_lookup.counts[legal_row, player_index]
        row = tables.rows[model_index, state]
        exploration_sample = uniform_samples[run_index, robot_index, env_index, 0]
        action_sample = uniform_samples[run_index, robot_index, env_index, 1]
        epsilon = schedule.epsilon
        if schedule.is_glie:
            epsilon /= 1 + tables.state_visits[model_index, state]

        if exploration_sample < epsilon:
            index = int(action_sample * action_count)
        elif tables.row_format == JOINT_ACTION_PROBABILITIES:
            # All members of the coalition derive the same sample, and each takes its component.
            member_mask = tables.coalition_mask | (1 << player_index)
            shared_key = np.uint64(shared_rng_keys[run_index, env_index])
            coalition_key = rng.fold_in(shared_key, member_mask)
            strides = action_lookup.strides[legal_row]
            joint_action_count = strides[0]
            coalition_sample = rng.key_to_uniform(coalition_key)
            joint_action = sample_from_weights(row, joint_action_count, coalition_sample)
            # A joint action is a mixed-radix number, and a stride is the weight of a digit.
            index = joint_action // strides[player_index + 1] % action_count
        elif tables.row_format == ACTION_PROBABILITIES:
            index = sample_from_weights(row, action_count, action_sample)
        else:
            temperature = _compute_temperature(schedule, tables.transition_counts, model_index)
            index = sample_softmax(row, action_count, temperature, action_sample)
        decisions.action_indices[model_index, env_index] = index
        action = action_lookup.actions[legal_row, player_index, index]
        decisions.actions[run_index, robot_index, env_index] = action
    return checksum
