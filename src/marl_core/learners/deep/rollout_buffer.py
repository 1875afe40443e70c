"""The on-policy buffer, and generalized advantage estimation (Schulman et al., 2016).

A *run* is one seed's training. An environment is *due* at a step at which it takes a new action,
and does not repeat the last one.
"""

import math
from typing import NamedTuple

import numpy as np

from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array, kernel, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.memory import check_memory
from marl_core.utils.state import StateDict, Stateful, StoredState

TIME_AXIS = 2
ACTION_COLUMNS = 2  # a discrete action's index is in the first one
BYTES_PER_FEATURE = 16  # a float32, and an allowance for an update's copies of it


class ActionSamples(NamedTuple):
    """What a stochastic policy sampled at one step."""

    actions: Array  # [runs, robots, envs, ACTION_COLUMNS], not clipped
    log_probs: Array  # [runs, robots, envs]


class Rollout(NamedTuple):
    """One row for each due step. The reward and the discount at t + 1 are for the action at t."""

    observations: Array  # [runs, robots, time, envs, observation_size]
    actions: Array  # [runs, robots, time, envs, ACTION_COLUMNS]
    log_probs: Array  # [runs, robots, time, envs]
    rewards: Array  # [runs, robots, time, envs]
    discounts: Array  # [runs, 1, time, envs]
    terminated: Array  # [runs, 1, time, envs]
    is_last: Array  # [runs, 1, time, envs]: no transition starts at this row


class RolloutBuffer(Stateful):
    """Collects `length` transitions from each environment.

    With action repeat, an environment whose episodes end is due more often than the others, and
    fills its rows early. Its further steps are dropped until the next rollout.

    Args:
        spec: The batch of robots.
        length: The number of transitions. There is one more row, for the last next observation.
        nominal_discount: Gamma to the power of `learner.action_repeat`. It is assumed when loading
            a saved state in the older format 1, which has no discounts.
    """

    def __init__(self, spec: PolicySpec, length: int, nominal_discount: float) -> None:
        robot_shape = (spec.run_count, spec.robot_count, length + 1, spec.env_count)
        env_shape = (spec.run_count, 1, length + 1, spec.env_count)
        byte_count = BYTES_PER_FEATURE * math.prod(robot_shape) * spec.observation_size
        check_memory("a rollout", byte_count, "lower runs or train.envs")
        self._rollout = Rollout(
            observations=np.zeros((*robot_shape, spec.observation_size), np.float32),
            actions=np.zeros((*robot_shape, ACTION_COLUMNS), np.float32),
            log_probs=np.zeros(robot_shape, np.float32),
            rewards=np.zeros(robot_shape, np.float32),
            discounts=np.full(env_shape, nominal_discount, np.float64),
            terminated=np.zeros(env_shape, bool),
            is_last=np.zeros(env_shape, bool),
        )
        self._add_rows = cache_numba_dispatch(_add_rows)
        self._row_counts = np.zeros((spec.run_count, spec.env_count), np.int64)

    def add(self, timestep: AgentTimeStep, samples: ActionSamples) -> None:
        """Store the environments that are due, with the actions that were sampled for them."""
        self._add_rows(timestep, samples, self._rollout, self._row_counts)

    def on_discontinuity(self) -> None:
        """Prevent transitions from starting at the newest rows, whose next step is missing."""
        np.put_along_axis(self._rollout.is_last, self._get_newest_rows(), True, TIME_AXIS)

    def _get_newest_rows(self) -> Array:
        """Return time indices [runs, 1, 1, envs]."""
        return np.asarray(np.maximum(self._row_counts - 1, 0)[:, None, None])

    def take_rollout(self) -> Rollout:
        """Return a copy of the rows, and begin the next rollout with the newest one."""
        rollout = Rollout._make(array.copy() for array in self._rollout)
        newest_rows = self._get_newest_rows()
        time_indices = np.arange(rollout.is_last.shape[TIME_AXIS])[:, None]
        np.logical_or(rollout.is_last, time_indices >= newest_rows, out=rollout.is_last)

        run_indices, env_indices = np.indices(self._row_counts.shape)
        for array in self._rollout:
            newest = array[run_indices, :, newest_rows[:, 0, 0], env_indices]
            array[run_indices, :, 0, env_indices] = newest
        self._row_counts.fill(1)
        return rollout

    def state_dict(self) -> StateDict:
        return {
            "observations": self._rollout.observations,
            "actions": self._rollout.actions,
            "log_probs": self._rollout.log_probs,
            "rewards": self._rollout.rewards,
            "discounts": self._rollout.discounts,
            "terminated": self._rollout.terminated,
            "is_last": self._rollout.is_last,
            "row_counts": self._row_counts,
        }

    def load_state_dict(self, state: StoredState) -> None:
        # Format 1 has no discounts, and its migration does not know the settings.
        state.setdefault("discounts", self._rollout.discounts)
        super().load_state_dict(state)


@no_alloc_kernel
def _add_rows(
    timestep: AgentTimeStep, samples: ActionSamples, rollout: Rollout, row_counts: Array
) -> None:
    """Append a row for each due environment, and count it in `row_counts` [runs, envs]."""
    _, robot_count, capacity, _, observation_size = rollout.observations.shape
    for run_index, env_index in np.ndindex(row_counts.shape):
        if not timestep.due[run_index, env_index]:
            continue
        time_index = row_counts[run_index, env_index]
        if time_index == capacity:  # The step is dropped, so the last row has no successor.
            rollout.is_last[run_index, 0, capacity - 1, env_index] = True
            continue
        row_counts[run_index, env_index] += 1
        env_row = (run_index, 0, time_index, env_index)
        terminated = timestep.terminated[run_index, env_index]
        rollout.terminated[env_row] = terminated
        rollout.is_last[env_row] = terminated or timestep.truncated[run_index, env_index]
        rollout.discounts[env_row] = timestep.discounts[run_index, env_index]
        for robot_index in range(robot_count):
            index = (run_index, robot_index, env_index)
            row = (run_index, robot_index, time_index, env_index)
            rollout.rewards[row] = timestep.rewards[index]
            rollout.log_probs[row] = samples.log_probs[index]
            for column in range(ACTION_COLUMNS):
                rollout.actions[row][column] = samples.actions[index][column]
            observation = timestep.observations[index]
            stored_observation = rollout.observations[row]
            for column in range(observation_size):
                stored_observation[column] = observation[column]


@kernel
def compute_advantages(rollout: Rollout, values: Array, gae_lambda: float) -> Array:
    """Return the advantages for `values`, both [runs, robots, time, envs].

    The advantage is 0 in a row at which no transition starts.
    """
    run_count, robot_count, row_count, env_count = values.shape
    advantages = np.zeros(values.shape, np.float32)
    for run_index, robot_index in np.ndindex(run_count, robot_count):
        for time_index in range(row_count - 2, -1, -1):
            for env_index in range(env_count):
                if rollout.is_last[run_index, 0, time_index, env_index]:
                    continue
                row = (run_index, robot_index, time_index, env_index)
                next_row = (run_index, robot_index, time_index + 1, env_index)
                discount = rollout.discounts[run_index, 0, time_index + 1, env_index]
                is_terminal = rollout.terminated[run_index, 0, time_index + 1, env_index]
                next_value = 0.0 if is_terminal else values[next_row]
                td_error = rollout.rewards[next_row] + discount * next_value - values[row]
                advantages[row] = td_error + discount * gae_lambda * advantages[next_row]
    return advantages
