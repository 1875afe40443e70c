"""The transitions that tabular learners learn from: one record for each completed action.

A *model* is one robot's tables in one run (one seed's training in a batch). A *decision* is a step
at which a robot selects a new action. Its status is `REPEATING` between decisions, and `INACTIVE`
if its action has no effect. An *entry* of a table row is an action, or a joint action. An episode
may consist of repeated games, and `game_over` ends one of them.
"""

from typing import NamedTuple

import numpy as np

from marl_core.learners.tabular.decisions import (
    ActionLookup,
    Decisions,
    get_legal_index,
    get_legal_row,
)
from marl_core.learners.tabular.schedules import LearningRateSchedule, compute_learning_rate
from marl_core.learners.tabular.table_spec import (
    ACTION_VISITS_TABLE,
    STATE_VISITS_TABLE,
    TRANSITION_COUNT_TABLE,
)
from marl_core.learners.tabular.table_store import TableStore
from marl_core.learners.timestep import AgentTimeStep
from marl_core.learners.wrappers.semi_markov import INACTIVE, REPEATING
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict, Stateful

NO_STATE = -1

# The resume state of the algorithm `exorl` holds these records as bytes, so their order and types
# are a stored format. Actions are indices among the legal actions.
TRANSITION_DTYPE = np.dtype(
    [
        ("model_index", np.int64),
        ("run_index", np.int64),
        ("env_index", np.int64),
        ("player_index", np.int64),  # the robot's index in the task
        ("sequence_number", np.int64),  # the number of earlier transitions of the model
        ("state", np.int64),
        ("legal_row", np.int64),  # the row of `ActionLookup` with the state's legal actions
        ("action", np.int64),
        ("action_count", np.int64),
        ("next_state", np.int64),
        ("next_legal_row", np.int64),
        ("next_action", np.int64),
        ("next_action_count", np.int64),
        ("joint_action", np.int64),  # equal to `action` unless entries are joint actions
        ("joint_action_count", np.int64),
        ("action_stride", np.int64),  # the increase in `joint_action` for `action + 1`
        ("reward", np.float64),  # the discounted sum over the action's steps
        ("discount", np.float64),  # of the next state's value; 0 at the end of a game
        ("learning_rate", np.float64),
        ("is_last", np.int64),  # whether it ends an episode, or one of an episode's games
    ]
)


class TransitionCounters(NamedTuple):
    """What `TransitionBuilder` carries from step to step.

    Attributes:
        previous_states: [models, envs]. The state of the previous decision, or `NO_STATE`.
        transition_counts: [models]. The total number of transitions that each model has received.
        state_visits: [models, states], or empty if the algorithm needs none.
        action_visits: [models, states, entries], or empty if the algorithm needs none.
    """

    previous_states: Array
    transition_counts: Array
    state_visits: Array
    action_visits: Array


class TransitionBuilder(Stateful):
    """Pairs each decision with the previous one, counts visits and sets the learning rate."""

    def __init__(
        self,
        schedule: LearningRateSchedule,
        store: TableStore,
        action_lookup: ActionLookup,
        decisions: Decisions,
        has_joint_action_entries: bool,
    ) -> None:
        self._schedule = schedule
        self._action_lookup = action_lookup
        self._decisions = decisions
        self._has_joint_action_entries = has_joint_action_entries
        self._counters = TransitionCounters(
            previous_states=np.full(decisions.states.shape, NO_STATE, np.int64),
            transition_counts=store.tables[TRANSITION_COUNT_TABLE],
            state_visits=store.get_optional_state_table(STATE_VISITS_TABLE, axis_count=2),
            action_visits=store.get_optional_state_table(ACTION_VISITS_TABLE, axis_count=3),
        )
        self._buffer = np.zeros(decisions.states.size, TRANSITION_DTYPE)
        self._transitions = self._buffer[:0]
        self._build_transitions = cache_numba_dispatch(_build_transitions)

    def build_transitions(self, timestep: AgentTimeStep) -> Array:
        """Return the transitions that end at `timestep`. The next call overwrites them.

        Args:
            timestep: The latest step, with the rewards since each robot's previous decision.
        """
        count = self._build_transitions(
            timestep,
            self._decisions,
            self._action_lookup,
            self._has_joint_action_entries,
            self._schedule,
            self._counters,
            self._buffer,
        )
        if count != len(
            self._transitions
        ):  # an unchanged view is faster for `cache_numba_dispatch`
            self._transitions = self._buffer[:count]
        return self._transitions

    def discard_previous_states(self, models: int | slice = slice(None)) -> None:
        """Prevent the latest decisions of `models` from starting a transition."""
        self._counters.previous_states[models] = NO_STATE

    def state_dict(self) -> StateDict:
        return {"previous_states": self._counters.previous_states}


def allocate_queries(action_lookup: ActionLookup, run_count: int, env_count: int) -> Array:
    """Return a record [models, envs] for each decision, for legal actions that never change.

    A *query* is a record of `TRANSITION_DTYPE` that only names a state to evaluate, so that the
    same kernels serve learning and acting. The caller sets the field `state`.
    """
    robot_count = len(action_lookup.player_indices)
    player_indices = np.tile(action_lookup.player_indices, run_count)[:, None]
    queries = np.zeros((run_count * robot_count, env_count), TRANSITION_DTYPE)
    queries["model_index"], queries["env_index"] = np.indices(queries.shape)
    queries["run_index"] = queries["model_index"] // robot_count
    queries["player_index"] = player_indices
    queries["action_count"] = action_lookup.counts[0, player_indices]
    # A row of `strides` is the number of joint actions, and then each player's stride.
    queries["joint_action_count"] = action_lookup.strides[0, 0]
    queries["action_stride"] = action_lookup.strides[0, player_indices + 1]
    return queries


@no_alloc_kernel
def _compute_joint_action(actions: Array, action_lookup: ActionLookup, legal_row: int) -> int:
    """Return the index of the joint action that consists of `actions` [players]."""
    joint_action = 0
    for player_index, action in enumerate(actions):
        index = get_legal_index(action_lookup.indices[legal_row, player_index], action)
        joint_action = joint_action * action_lookup.counts[legal_row, player_index] + index
    return joint_action


@no_alloc_kernel
def _count_visits(
    transitions: Array, counters: TransitionCounters, schedule: LearningRateSchedule
) -> None:
    """Count the visits and set the learning rates. In short loops, cache misses overlap."""
    if len(counters.state_visits):
        for transition in transitions:
            counters.state_visits[transition.model_index, transition.state] += 1
    visits = counters.action_visits
    if len(visits):
        for transition in transitions:
            visits[transition.model_index, transition.state, transition.joint_action] += 1
    for transition in transitions:
        visit_count = 1.0
        if len(visits):
            visit_count = visits[transition.model_index, transition.state, transition.joint_action]
        transition.learning_rate = compute_learning_rate(
            schedule, transition.sequence_number, visit_count
        )


@no_alloc_kernel
def _build_transitions(
    timestep: AgentTimeStep,
    decisions: Decisions,
    action_lookup: ActionLookup,
    has_joint_action_entries: bool,
    schedule: LearningRateSchedule,
    counters: TransitionCounters,
    out: Array,
) -> int:
    """Write the transitions to the start of `out`, and return their number."""
    count = 0
    robot_count = len(action_lookup.player_indices)
    for run_index, robot_index, env_index in np.ndindex(timestep.rewards.shape):
        model_index = run_index * robot_count + robot_index
        status = decisions.statuses[model_index, env_index]
        if status == REPEATING:
            continue
        terminated = timestep.terminated[run_index, env_index]
        truncated = timestep.truncated[run_index, env_index]
        state = counters.previous_states[model_index, env_index]
        next_state = decisions.states[model_index, env_index]
        is_action_ignored = terminated or truncated or status == INACTIVE
        counters.previous_states[model_index, env_index] = (
            NO_STATE if is_action_ignored else next_state
        )
        if state == NO_STATE:
            continue

        transition = out[count]
        count += 1
        player_index = action_lookup.player_indices[robot_index]
        transition.model_index = model_index
        transition.run_index = run_index
        transition.env_index = env_index
        transition.player_index = player_index
        transition.sequence_number = counters.transition_counts[model_index]
        counters.transition_counts[model_index] += 1

        legal_row = get_legal_row(action_lookup, state)
        transition.state = state
        transition.legal_row = legal_row
        transition.action = get_legal_index(
            action_lookup.indices[legal_row, player_index],
            int(timestep.executed_actions[run_index, robot_index, env_index]),
        )
        transition.action_count = action_lookup.counts[legal_row, player_index]

        transition.next_state = next_state
        transition.next_legal_row = get_legal_row(action_lookup, next_state)
        transition.next_action = decisions.action_indices[model_index, env_index]
        transition.next_action_count = action_lookup.counts[transition.next_legal_row, player_index]

        transition.joint_action = transition.action
        if has_joint_action_entries:
            actions = timestep.joint_actions[run_index, env_index]
            transition.joint_action = _compute_joint_action(actions, action_lookup, legal_row)
        transition.joint_action_count = action_lookup.strides[legal_row, 0]
        transition.action_stride = action_lookup.strides[legal_row, player_index + 1]

        is_terminal = terminated or timestep.game_over[run_index, env_index]
        transition.reward = timestep.rewards[run_index, robot_index, env_index]
        transition.discount = 0.0 if is_terminal else decisions.discounts[model_index, env_index]
        transition.is_last = is_terminal or truncated
    _count_visits(out[:count], counters, schedule)
    return count
