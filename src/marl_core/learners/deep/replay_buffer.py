"""A ring buffer of recent decision steps, sampled as n-step transitions.

A *row* is one stored step of one environment, and its *slot* is its index in the ring buffer. A
*period* is `learner.action_repeat` steps, as `TrainingSchedule` counts them. An environment is
*due* at a step that ends a transition and takes a new action. A *run* is one seed's training.
"""

import math
from typing import NamedTuple

import numpy as np

from marl_core.errors import MarlError
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.memory import check_memory
from marl_core.utils.state import StateDict, Stateful, StoredState

CONTINUING, TRUNCATED, TERMINATED = range(3)  # the values of `ReplayStorage.endings`
MAX_DRAWS = 10_000  # the attempts to find the start of one transition
MAX_PERIODS_WITHOUT_TRANSITION = 100  # after which `sample` reports their absence
NO_TRANSITION_CAUSE = (
    "nearly every stored step ends an episode or precedes lost observations. A transition needs "
    "two consecutive decisions of one episode, which are up to learner.action_repeat steps apart"
)
BYTES_PER_ROBOT_VALUE = 4  # a float32 feature or reward, or an int32 action
BYTES_PER_ENV_ROW = 9  # a float64 discount and an int8 ending
NO_SLOT = -1
# The first axis of `ReplayBuffer._observation_rows`.
OBSERVATION, NEXT_OBSERVATION = range(2)


class ReplayStorage(NamedTuple):
    """One row for each due step. Actions, rewards and discounts are those that led to the row."""

    observations: Array  # [length, runs, robots, envs, observation_size]
    actions: Array  # [length, runs, robots, envs]
    rewards: Array  # [length, runs, robots, envs]
    discounts: Array  # [length, runs, envs]
    endings: Array  # [length, runs, envs]: no transition starts at a row that is not CONTINUING


class ReplayBatch(NamedTuple):
    """Transitions. A run's robots get the same steps, so that their values can be combined."""

    observations: Array  # [runs, robots, batch, observation_size]
    actions: Array  # [runs, robots, batch]
    returns: Array  # [runs, robots, batch]: the discounted sum of up to n rewards
    next_observations: Array  # [runs, robots, batch, observation_size]
    discounts: Array  # [runs, 1, batch]: of the next value; 0 at a terminal state


class ReplayBuffer(Stateful):
    """Keeps a separate ring for each environment, since environments are due at different steps.

    Args:
        spec: The batch of robots.
        capacity: The number of rows for each robot, over all environments of a run.
        batch_size: The number of transitions in a sample, for each robot.
        n_step: The maximum number of rewards in a transition's return.
        nominal_discount: The discount to assume when loading a state saved in format 1, the older
            file format, which has no discounts.
    """

    def __init__(
        self, spec: PolicySpec, capacity: int, batch_size: int, n_step: int, nominal_discount: float
    ) -> None:
        min_length = 2 * (n_step + 1)  # twice the rows that one transition spans
        self._length = max(capacity // spec.env_count, min_length)
        self._n_step = n_step
        self._nominal_discount = nominal_discount
        robot_shape = (self._length, *spec.shape)
        env_shape = (self._length, spec.run_count, spec.env_count)
        values_per_row = spec.observation_size + 2  # with the action and the reward
        byte_count = BYTES_PER_ROBOT_VALUE * math.prod(robot_shape) * values_per_row
        byte_count += BYTES_PER_ENV_ROW * math.prod(env_shape)
        check_memory("the replay buffer", byte_count, "lower runs or learner.buffer_size")
        self._storage = ReplayStorage(
            observations=np.zeros((*robot_shape, spec.observation_size), np.float32),
            actions=np.zeros(robot_shape, np.int32),
            rewards=np.zeros(robot_shape, np.float32),
            discounts=np.zeros(env_shape),
            endings=np.zeros(env_shape, np.int8),
        )
        self._add_rows = cache_numba_dispatch(_add_rows)
        self._row_counts = np.zeros((spec.run_count, spec.env_count), np.int64)  # ever added
        self._period_count = 0  # a lower bound on `_row_counts` that is equal for all runs
        self._rng_states = np.array(
            [rng.make_key(seed, rng.LEARNER, spec.robot_indices[0]) for seed in spec.seeds],
            np.uint64,
        )
        batch_shape = (spec.run_count, spec.robot_count, batch_size)
        # Indices into the flattened observations, for `OBSERVATION` and `NEXT_OBSERVATION`.
        self._observation_rows = np.zeros((2, *batch_shape), np.int64)
        self._batch = ReplayBatch(
            observations=np.zeros((*batch_shape, spec.observation_size), np.float32),
            actions=np.zeros(batch_shape, np.int64),
            returns=np.zeros(batch_shape, np.float32),
            next_observations=np.zeros((*batch_shape, spec.observation_size), np.float32),
            discounts=np.zeros((spec.run_count, 1, batch_size), np.float32),
        )

    def add(self, timestep: AgentTimeStep, completes_period: bool = True) -> None:
        """Store the environments that are due. `completes_period` is from `TrainingSchedule`."""
        self._add_rows(timestep, self._storage, self._row_counts)
        if completes_period:
            self._period_count += 1

    def on_discontinuity(self) -> None:
        """Prevent transitions from starting at the newest rows, whose successors were lost."""
        run_indices, env_indices = np.indices(self._row_counts.shape)
        newest = ((self._row_counts - 1) % self._length, run_indices, env_indices)
        self._storage.endings[newest] = np.maximum(self._storage.endings[newest], TRUNCATED)

    def copy_from(self, run_index: int, source: "ReplayBuffer") -> None:
        """Split the newest rows of a buffer with one environment among this run's environments."""
        env_count = self._row_counts.shape[1]
        source_count = source._row_counts.item()
        row_count = min(min(source_count, source._length) // env_count, self._length)
        if row_count <= self._n_step + 1:
            row_count = 0
        source_rows = np.arange(source_count - row_count * env_count, source_count)
        slots = source_rows.reshape(env_count, row_count) % source._length
        for array, source_array in zip(self._storage, source._storage, strict=True):
            is_per_robot = array.ndim > self._storage.endings.ndim
            for env_index, env_slots in enumerate(slots):
                if is_per_robot:
                    array[:row_count, run_index, :, env_index] = source_array[env_slots, 0, :, 0]
                else:
                    array[:row_count, run_index, env_index] = source_array[env_slots, 0, 0]
        self._row_counts[run_index] = row_count
        self._period_count = row_count
        self.on_discontinuity()

    @property
    def is_ready(self) -> bool:
        """Whether to call `sample`. In the first steps, a run may still lack a transition."""
        if self._period_count <= self._n_step + 1:
            return False
        if self._period_count > MAX_PERIODS_WITHOUT_TRANSITION:
            return True
        oldest_row = max(self._period_count - self._length, 0)
        slots = np.arange(oldest_row, self._period_count - self._n_step) % self._length
        run_has_transition = (self._storage.endings[slots] == CONTINUING).any(axis=(0, 2))
        return bool(run_has_transition.all())

    def sample(self) -> ReplayBatch:
        """Draw transitions uniformly. The next call overwrites the returned arrays.

        Raises:
            MarlError: The buffer holds almost no valid transition.
        """
        batch, rows = self._batch, self._observation_rows
        if not _sample_transitions(
            self._storage, self._row_counts, self._n_step, self._rng_states, rows, batch
        ):
            raise MarlError(
                f"the replay buffer gave no transition in {MAX_DRAWS:,} draws: "
                f"{NO_TRANSITION_CAUSE}"
            )
        # A separate pass for the observations lets the processor overlap their cache misses.
        observations = self._storage.observations.reshape(-1, batch.observations.shape[-1])
        observations.take(rows[OBSERVATION], axis=0, out=batch.observations, mode="clip")
        observations.take(rows[NEXT_OBSERVATION], axis=0, out=batch.next_observations, mode="clip")
        return batch

    def state_dict(self) -> StateDict:
        filled = slice(self._row_counts.max())
        return {
            "period_count": self._period_count,
            "row_counts": self._row_counts,
            "observations": self._storage.observations[filled],
            "actions": self._storage.actions[filled],
            "rewards": self._storage.rewards[filled],
            "discounts": self._storage.discounts[filled],
            "endings": self._storage.endings[filled],
            "rng_states": self._rng_states,
        }

    def load_state_dict(self, state: StoredState) -> None:
        self._period_count = int(state["period_count"])
        if state["row_counts"].shape == self._row_counts.shape:
            self._row_counts[:] = state["row_counts"]  # they determine the other arrays' shapes
        # Format 1 has no discounts, and its migration does not know the settings.
        state.setdefault("discounts", np.full(state["endings"].shape, self._nominal_discount))
        super().load_state_dict(state)


@no_alloc_kernel
def _add_rows(timestep: AgentTimeStep, storage: ReplayStorage, row_counts: Array) -> None:
    """Append a row for each due environment, and count it in `row_counts` [runs, envs]."""
    length, _, robot_count, _, observation_size = storage.observations.shape
    for run_index, env_index in np.ndindex(row_counts.shape):
        if not timestep.due[run_index, env_index]:
            continue
        slot = row_counts[run_index, env_index] % length
        row_counts[run_index, env_index] += 1
        ending = CONTINUING
        if timestep.terminated[run_index, env_index]:
            ending = TERMINATED
        elif timestep.truncated[run_index, env_index]:
            ending = TRUNCATED
        storage.endings[slot, run_index, env_index] = ending
        storage.discounts[slot, run_index, env_index] = timestep.discounts[run_index, env_index]
        for robot_index in range(robot_count):
            index = (run_index, robot_index, env_index)
            row = (slot, run_index, robot_index, env_index)
            storage.actions[row] = timestep.executed_actions[index]
            storage.rewards[row] = timestep.rewards[index]
            observation = timestep.observations[index]
            stored_observation = storage.observations[row]
            for column in range(observation_size):
                stored_observation[column] = observation[column]


@no_alloc_kernel
def _draw_start(
    endings: Array, row_counts: Array, n_step: int, rng_states: Array, run_index: int
) -> tuple[int, int]:
    """Return the slot and the environment at which a transition starts.

    The slot is `NO_SLOT` if `MAX_DRAWS` draws find no transition.
    """
    length, _, env_count = endings.shape
    for _ in range(MAX_DRAWS):
        position = rng.uniform(rng_states, run_index, 0.0, 1.0)
        env_index = int(rng.uniform(rng_states, run_index, 0.0, float(env_count)))
        oldest_row = float(max(row_counts[run_index, env_index] - length, 0))
        row_limit = float(row_counts[run_index, env_index] - n_step)
        slot = int(oldest_row + (row_limit - oldest_row) * position) % length
        if endings[slot, run_index, env_index] == CONTINUING:
            return slot, env_index
    return NO_SLOT, -1


@no_alloc_kernel
def _sample_transitions(
    storage: ReplayStorage,
    row_counts: Array,
    n_step: int,
    rng_states: Array,
    observation_rows: Array,
    batch: ReplayBatch,
) -> bool:
    """Fill `batch` except for its observations, whose indices are written to `observation_rows`.

    Returns:
        False if no transition was found.
    """
    length, run_count, robot_count, env_count = storage.rewards.shape
    batch.returns[:] = 0
    for run_index, sample_index in np.ndindex(run_count, batch.actions.shape[2]):
        start, env_index = _draw_start(storage.endings, row_counts, n_step, rng_states, run_index)
        if start == NO_SLOT:
            return False

        end = start
        discount = 1.0
        for _ in range(n_step):
            end = (end + 1) % length
            for robot_index in range(robot_count):
                reward = storage.rewards[end, run_index, robot_index, env_index]
                batch.returns[run_index, robot_index, sample_index] += discount * reward
            discount *= storage.discounts[end, run_index, env_index]
            if storage.endings[end, run_index, env_index] != CONTINUING:
                break
        is_terminal = storage.endings[end, run_index, env_index] == TERMINATED
        batch.discounts[run_index, 0, sample_index] = 0.0 if is_terminal else discount

        slot_size = run_count * robot_count * env_count
        for robot_index in range(robot_count):
            action = storage.actions[(start + 1) % length, run_index, robot_index, env_index]
            batch.actions[run_index, robot_index, sample_index] = action
            offset = (run_index * robot_count + robot_index) * env_count + env_index
            start_row = start * slot_size + offset
            end_row = end * slot_size + offset
            observation_rows[OBSERVATION, run_index, robot_index, sample_index] = start_row
            observation_rows[NEXT_OBSERVATION, run_index, robot_index, sample_index] = end_row
    return True
