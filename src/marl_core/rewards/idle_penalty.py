"""Detect and penalize a robot that does not move while reward is available.

A greedy policy without memory can alternate between turning left and right indefinitely. So the
robot observes how long it has been idle, which breaks such cycles, and long idle periods are
penalized. The referee, which applies the task's rules, counts the idle steps. With diminishing
reward, a robot may be idle while the sum of its recent rewards is at least `shaping.tau`. Those
steps are exempt, and only the robot knows which they are.

A robot is *idle* while it stays within its radius of one position. Reward is *available* while the
task sets `Verdict.on_offer`, as when a forager sees an item.
A *run* is one seed's training in a batch.
"""

from typing import NamedTuple

import numpy as np

from marl_core.scene.arena import STEP_S
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict, Stateful

# Counts of idle steps, from durations in seconds. The idleness feature rises linearly from 0 at
# PENALTY_START_STEPS to 1 at PENALTY_FULL_STEPS. STALL_STEPS marks the episode as stalled.
PENALTY_START_STEPS = round(3 / STEP_S)
PENALTY_FULL_STEPS = round(10 / STEP_S)
STALL_STEPS = round(20 / STEP_S)


class IdleMonitorState(NamedTuple):
    """The state that `IdleMonitor` carries from step to step."""

    reported_steps: Array  # [runs, robots, envs]: the referee's count at the previous step
    penalized_steps: Array  # [runs, robots, envs]: those of them that were not exempt
    stalled: Array  # [runs, envs]: whether a robot has reached STALL_STEPS in this episode


class IdleOutputs(NamedTuple):
    """Views of the arrays that the monitor writes, each [runs, robots, envs]."""

    idleness: Array  # the observation's idleness column
    rewards: Array  # the penalty is subtracted from these


class IdleMonitor(Stateful):
    """Computes the idleness feature and the idle penalty of a group of robots.

    Args:
        max_penalty: The penalty for each step at an idleness of 1.
        outputs: The arrays to write.

    Attributes:
        stalled: Whether a robot has stalled in the current episode, [runs, envs].
    """

    def __init__(self, max_penalty: float, outputs: IdleOutputs) -> None:
        run_count, _, env_count = outputs.rewards.shape
        self.stalled = np.zeros((run_count, env_count), bool)
        self._counters = IdleMonitorState(
            reported_steps=np.zeros(outputs.rewards.shape, np.int64),
            penalized_steps=np.zeros(outputs.rewards.shape, np.int64),
            stalled=self.stalled,
        )
        self._max_penalty = max_penalty
        self._outputs = outputs
        self._update_counters = cache_numba_dispatch(_update_counters)

    def update(self, steps: Array, idle_steps: Array, columns: Array, is_exempt: Array) -> None:
        """Process one step.

        Args:
            steps: The step indices [runs * envs].
            idle_steps: The referee's counts [runs * envs, columns].
            columns: The column of each of the group's robots in `idle_steps`.
            is_exempt: Whether a robot may be idle in this step, [runs, robots, envs].
        """
        self._update_counters(
            steps, idle_steps, columns, is_exempt, self._max_penalty, self._counters, self._outputs
        )

    def state_dict(self) -> StateDict:
        return {
            "stalled": self.stalled,
            "reported_steps": self._counters.reported_steps,
            "penalized_steps": self._counters.penalized_steps,
        }


@no_alloc_kernel
def _update_counters(
    steps: Array,
    idle_steps: Array,
    columns: Array,
    is_exempt: Array,
    max_penalty: float,
    counters: IdleMonitorState,
    outputs: IdleOutputs,
) -> None:
    """Advance `counters` by one step, and write `outputs`. See `IdleMonitor.update` for shapes."""
    env_count = is_exempt.shape[2]
    for run_index, robot_index, env_index in np.ndindex(is_exempt.shape):
        index = (run_index, robot_index, env_index)
        batch_index = run_index * env_count + env_index
        reported_steps = idle_steps[batch_index, columns[robot_index]]
        is_penalized = reported_steps > counters.reported_steps[index] and not is_exempt[index]
        counters.reported_steps[index] = reported_steps
        if reported_steps == 0:
            counters.penalized_steps[index] = 0
        elif is_penalized:
            counters.penalized_steps[index] += 1

        excess_steps = counters.penalized_steps[index] - PENALTY_START_STEPS
        idleness = min(max(excess_steps / (PENALTY_FULL_STEPS - PENALTY_START_STEPS), 0.0), 1.0)
        outputs.idleness[index] = idleness
        if is_penalized:
            outputs.rewards[index] -= max_penalty * idleness

        if steps[batch_index] == 0:
            counters.stalled[run_index, env_index] = False
        if counters.penalized_steps[index] >= STALL_STEPS:
            counters.stalled[run_index, env_index] = True
