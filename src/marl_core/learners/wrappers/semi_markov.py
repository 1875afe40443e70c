"""The clock of actions that last several steps, separately for each robot and environment.

An action that lasts k steps is one semi-Markov transition (Sutton, Precup and Singh, 1999). Its
reward is r_1 + gamma r_2 + ... + gamma^(k-1) r_k, and the next value is discounted by gamma^k.

A *run* is one seed's training in a batch. *Guidance* is the task's shaping reward, the change in
its potential. A *gap* is a break in the observation stream, as after lost messages. A *raw*
reward is the task's, without shaping, and `joint_rewards` are the raw rewards of all robots.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from marl_core.env.specs import NO_COLUMN
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict, Stateful, StoredState

InterruptEvent = Literal["reward", "change", "stall"]

# The values of `SemiMarkovTracker.statuses`. An inactive robot selects an action that has no
# effect, so no transition starts from it.
REPEATING, DECIDING, INACTIVE = range(3)
# The rows of `TrackerState.accumulators`.
ACCUMULATOR_COUNT = 3
DURATION, DISCOUNT, GUIDANCE_SUM = range(ACCUMULATOR_COUNT)
STALL_GRACE_STEPS = 5  # an action may make no progress for this long, as while the robot turns


class RepeatRules(NamedTuple):
    """The constant parameters of a `SemiMarkovTracker`, in the form that its kernel reads."""

    action_repeat: int  # the maximum duration of an action, in steps
    gamma: float
    ends_on_reward: bool
    ends_on_change: bool
    ends_on_stall: bool
    decision_column: int  # as in `SemiMarkovTracker`, or NO_COLUMN
    # If true, decisions fall on the episode's multiples of `action_repeat`, even after a gap.
    is_periodic: bool


class TrackerState(NamedTuple):
    """The arrays that a `SemiMarkovTracker` updates at each step."""

    statuses: Array  # [runs * robots, envs]: REPEATING, DECIDING or INACTIVE
    accumulators: Array  # [ACCUMULATOR_COUNT, runs * robots, envs], since the last decision
    rewards: Array  # [runs, robots, envs]: the discounted sums since the last decision
    joint_rewards: Array  # [runs, envs, joint_reward_count]: likewise


class SemiMarkovTracker(Stateful):
    """Determines which robots select a new action, and sums the rewards of their last one.

    An action ends after `action_repeat` steps, at an interrupt event, at the end of an episode and
    at a gap in the observation stream.

    Args:
        shape: The numbers of runs, robots and environments.
        action_repeat: The maximum duration of an action, in steps.
        gamma: The discount factor for one step.
        interrupt_events: Events that end an action early: any raw "reward", a "change" of the
            discrete state, or a "stall", in which the action has not increased the potential.
        joint_reward_count: The number of robots whose `joint_rewards` are summed too.
        decision_column: An observation column that is positive when the robot has a decision to
            make. Actions then end only at such steps.

    Attributes:
        statuses: REPEATING, DECIDING or INACTIVE, [runs * robots, envs].
        discounts: gamma to the power of the current action's duration, [runs * robots, envs].
        is_always_due: Whether every step is a decision: `action_repeat` is 1, and there is no
            `decision_column`. No rewards need summing then, so `advance` can be skipped.
    """

    def __init__(
        self,
        shape: tuple[int, int, int],
        action_repeat: int,
        gamma: float,
        *,
        interrupt_events: Collection[InterruptEvent] = (),
        joint_reward_count: int = 0,
        decision_column: int | None = None,
    ) -> None:
        run_count, robot_count, env_count = shape
        self._rules = RepeatRules(
            action_repeat=action_repeat,
            gamma=float(gamma),
            ends_on_reward="reward" in interrupt_events,
            ends_on_change="change" in interrupt_events,
            ends_on_stall="stall" in interrupt_events,
            decision_column=NO_COLUMN if decision_column is None else decision_column,
            is_periodic=not interrupt_events and decision_column is None,
        )
        self.statuses = np.full((run_count * robot_count, env_count), DECIDING, np.int8)
        self._state = TrackerState(
            statuses=self.statuses,
            accumulators=np.zeros((ACCUMULATOR_COUNT, *self.statuses.shape)),
            rewards=np.zeros(shape, np.float32),
            joint_rewards=np.zeros((run_count, env_count, joint_reward_count), np.float32),
        )
        self.discounts = self._state.accumulators[DISCOUNT]
        self.discounts[:] = gamma
        self.is_always_due = action_repeat == 1 and decision_column is None
        self._has_gap = True
        self._no_changes = np.zeros(self.statuses.shape, bool)
        self._last_input: AgentTimeStep | None = None
        self._last_output: AgentTimeStep
        self._advance_trackers = cache_numba_dispatch(_advance_trackers)

    def advance(self, timestep: AgentTimeStep, state_changed: Array | None = None) -> AgentTimeStep:
        """Process one step, and update `statuses` and `discounts`.

        Args:
            timestep: The step, with the rewards of that step alone.
            state_changed: For the "change" event, [runs * robots, envs].

        Returns:
            `timestep`, with the discounted sums of the rewards since each robot's last decision.
        """
        if state_changed is None:
            state_changed = self._no_changes
        self._advance_trackers(timestep, state_changed, self._has_gap, self._rules, self._state)
        self._has_gap = False
        if timestep is not self._last_input:  # An agent reuses one tuple, so this is rare.
            self._last_input = timestep
            self._last_output = timestep._replace(
                rewards=self._state.rewards, joint_rewards=self._state.joint_rewards
            )
        return self._last_output

    def on_discontinuity(self) -> None:
        """Mark a gap, which makes every robot decide at the next step."""
        self._has_gap = True

    def state_dict(self) -> StateDict:
        return {
            "due": self.statuses,  # the key is part of the stored format
            "accumulators": self._state.accumulators,
            "rewards": self._state.rewards,
            "joint_rewards": self._state.joint_rewards,
            "has_gap": self._has_gap,
        }

    def load_state_dict(self, state: StoredState) -> None:
        self._has_gap = bool(state["has_gap"])
        super().load_state_dict(state)


@no_alloc_kernel
def _advance_trackers(
    timestep: AgentTimeStep,
    state_changed: Array,
    has_gap: bool,
    rules: RepeatRules,
    state: TrackerState,
) -> None:
    """Add one step to the sums in `state`, and set the status of each robot in each environment."""
    robot_count = timestep.rewards.shape[1]
    for run_index, robot_index, env_index in np.ndindex(timestep.rewards.shape):
        index = (run_index, robot_index, env_index)
        model_index = run_index * robot_count + robot_index
        accumulators = state.accumulators[:, model_index, env_index]
        # Robots that observe joint rewards decide together, so the first one keeps the sums.
        joint_rewards = state.joint_rewards[run_index, env_index]
        joint_reward_count = len(joint_rewards) if robot_index == 0 else 0

        previous_status = state.statuses[model_index, env_index]
        if previous_status != REPEATING:  # an action began at the previous step
            # An inactive robot's action counts as expired, so that it decides as soon as it can.
            was_inactive = previous_status == INACTIVE
            accumulators[DURATION] = rules.action_repeat if was_inactive else 0
            accumulators[DISCOUNT] = 1
            accumulators[GUIDANCE_SUM] = 0
            state.rewards[index] = 0
            joint_rewards[:joint_reward_count] = 0

        state.rewards[index] += accumulators[DISCOUNT] * timestep.rewards[index]
        for other_index in range(joint_reward_count):
            other_reward = timestep.joint_rewards[run_index, env_index, other_index]
            joint_rewards[other_index] += accumulators[DISCOUNT] * other_reward
        accumulators[DURATION] += 1
        accumulators[DISCOUNT] *= rules.gamma
        accumulators[GUIDANCE_SUM] += timestep.guidance[index]

        step = timestep.step[run_index, env_index]
        if rules.is_periodic:
            has_expired = step % rules.action_repeat == 0
        else:
            has_expired = accumulators[DURATION] >= rules.action_repeat
        is_stalled = accumulators[DURATION] >= STALL_GRACE_STEPS and accumulators[GUIDANCE_SUM] <= 0
        is_interrupted = (
            (rules.ends_on_reward and timestep.raw_rewards[index] != 0)
            or (rules.ends_on_change and state_changed[model_index, env_index])
            or (rules.ends_on_stall and is_stalled)
        )
        has_decision = (
            rules.decision_column == NO_COLUMN
            or timestep.observations[run_index, robot_index, env_index, rules.decision_column] > 0
        )
        is_last_step = (
            timestep.terminated[run_index, env_index] or timestep.truncated[run_index, env_index]
        )
        if has_gap or step == 0 or is_last_step:
            state.statuses[model_index, env_index] = DECIDING if has_decision else INACTIVE
        elif has_decision and (has_expired or is_interrupted):
            state.statuses[model_index, env_index] = DECIDING
        else:
            state.statuses[model_index, env_index] = REPEATING
