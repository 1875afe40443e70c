"""Diminishing reward (Sun, Chang, Wu and Lin, 2018).

A robot keeps the sum I of its positive raw rewards over its last `window` steps. It learns from
r * F(I), with the I that it observed when it acted.

| function      | F(I)                   |
|---------------|------------------------|
| none          | 1                      |
| step          | 1 if I < tau, else 0   |
| negative_step | 1 if I < tau, else -1  |
| exponential   | exp(-I / tau)          |

There are two differences from the paper. Negative rewards pass unchanged, because the negative step
would make them positive. And the robot observes tau - I, so that one policy can follow any tau.

A *run* is one seed's training in a batch. A *turn* is one step, or a robot's consecutive moves in a
turn-based game.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, get_args

import numpy as np

from marl_core.env.agent_features import HEADROOM_SCALE, SHAPING_FEATURES
from marl_core.env.turn_schedule import EVERY_STEP, TurnSchedule
from marl_core.settings.shaping import DiminishingFunction, ShapingSettings
from marl_core.utils import rng
from marl_core.utils.jit import Array, kernel, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict, Stateful

NONE, STEP, NEGATIVE_STEP, EXPONENTIAL = range(4)  # indices into `DiminishingFunction`
HEADROOM_COLUMN, FACTOR_COLUMN = range(2)  # indices into `SHAPING_FEATURES`
# With `tau_range`, these shares of the training episodes use `shaping.tau` and an infinite tau.
NOMINAL_TAU_SHARE = 0.4
INFINITE_TAU_SHARE = 0.2


class ShapingOutput(NamedTuple):
    """The result of one step. The arrays are reused in the next step."""

    reward: Array  # [runs, robots, envs]: the diminished reward
    inputs: Array  # [runs, robots, envs, 2]: the values of `SHAPING_FEATURES`
    above_threshold: Array  # [runs, robots, envs]: whether I >= tau
    factor: Array  # [runs, robots, envs]: the F(I) that was applied to this step's reward


class WindowParameters(NamedTuple):
    """The settings of a `RewardWindow`, in the form that its kernels read."""

    turn_end: int  # one past the last step of the robots' turn, counted from the start of a round
    turn_period: int  # the number of steps in a round, in which each player has one turn
    functions: Array  # [robots, runs]: NONE, STEP, NEGATIVE_STEP or EXPONENTIAL
    lengths: Array  # [robots, runs], in turns
    taus: Array  # [robots, runs]
    tau_ranges: Array  # [robots, runs, 2]: zeros if tau is not sampled


class WindowState(NamedTuple):
    """The state that a `RewardWindow` carries from step to step."""

    history: Array  # [runs, robots, envs, length]: a ring buffer of each turn's positive reward
    turn_rewards: Array  # [runs, robots, envs]: the positive reward of the current turn so far
    totals: Array  # [runs, robots, envs]: I
    factors: Array  # [runs, robots, envs]: the F(I) that the robot last observed
    sampled_taus: Array  # [runs, robots, envs]: this episode's tau, or 0 for `shaping.tau`


class RewardWindow(Stateful):
    """The private reward histories of a group of robots, in a batch of environments.

    Args:
        settings: The settings of each robot and run, indexed [robots][runs].
        env_count: The number of environments in each run.
        sample_tau: Whether to sample tau from `tau_range` for each episode, as in training.
        turn: When the robots move. The window advances once for each turn.

    Attributes:
        tau: The thresholds [robots, runs]. They may be changed in place at any step.
        above_threshold: Whether I >= tau, [runs, robots, envs].
    """

    def __init__(
        self,
        settings: Sequence[Sequence[ShapingSettings]],
        env_count: int,
        sample_tau: bool,
        turn: TurnSchedule = EVERY_STEP,
    ) -> None:
        def collect_values(get_value: Callable[[ShapingSettings], object]) -> Array:
            return np.array([[get_value(shaping) for shaping in by_run] for by_run in settings])

        def get_tau_range(shaping: ShapingSettings) -> tuple[float, float]:
            return shaping.tau_range if sample_tau and shaping.tau_range else (0.0, 0.0)

        function_names = get_args(DiminishingFunction)
        self.tau = collect_values(lambda shaping: shaping.tau)
        self.parameters = WindowParameters(
            turn_end=turn.end,
            turn_period=turn.period,
            functions=collect_values(lambda shaping: function_names.index(shaping.function)),
            lengths=collect_values(lambda shaping: shaping.window),
            taus=self.tau,
            tau_ranges=collect_values(get_tau_range),
        )
        shape = (len(settings[0]), len(settings), env_count)
        self.state = WindowState(
            history=np.zeros((*shape, self.parameters.lengths.max()), np.float32),
            turn_rewards=np.zeros(shape, np.float32),
            totals=np.zeros(shape),
            factors=np.zeros(shape),
            sampled_taus=np.zeros(shape),
        )
        self.output = ShapingOutput(
            reward=np.zeros(shape, np.float32),
            inputs=np.zeros((*shape, len(SHAPING_FEATURES)), np.float32),
            above_threshold=np.zeros(shape, bool),
            factor=np.zeros(shape, np.float32),
        )
        self.above_threshold = self.output.above_threshold
        self._update_windows = cache_numba_dispatch(_update_windows)

    def update(self, rewards: Array, steps: Array, rng_keys: Array) -> ShapingOutput:
        """Diminish one step's rewards, and add them to the window.

        Args:
            rewards: The raw rewards [runs, robots, envs].
            steps: The step indices [runs, envs]. Step 0 clears the window.
            rng_keys: Each episode's random key [runs, robots, envs], from which tau is sampled.
        """
        self._update_windows(rewards, steps, rng_keys, self.parameters, self.state, self.output)
        return self.output

    def skip_steps(self, steps: range, rng_keys: Array) -> None:
        """Advance through lost steps as if they had no reward. Step 0 begins a new episode."""
        window_steps = self.state.history.shape[-1] * self.parameters.turn_period
        if steps and (steps[0] == 0 or len(steps) >= window_steps):
            self.state.history[:] = 0
            steps = range(1)
        run_count, _, env_count = rng_keys.shape
        zero_rewards = np.zeros_like(self.output.reward)
        for step in steps:
            self.update(zero_rewards, np.full((run_count, env_count), step), rng_keys)

    def state_dict(self) -> StateDict:
        has_turns = self.parameters.turn_period > 1
        return {
            "history": self.state.history,
            "turn_rewards": self.state.turn_rewards if has_turns else None,
            "totals": self.state.totals,
            "factors": self.state.factors,
            "sampled_taus": self.state.sampled_taus,
        }


def shape_episode(settings: ShapingSettings, raw_rewards: Array) -> tuple[Array, Array]:
    """Return the diminished rewards [steps] and shaping features [steps, 2] of a whole episode."""
    rewards = raw_rewards.astype(np.float32)
    inputs = np.ones((len(rewards), len(SHAPING_FEATURES)), np.float32)
    if settings.function != "none":
        window = RewardWindow([[settings]], env_count=1, sample_tau=False)
        _shape_episode(rewards, inputs, window.parameters, window.state, window.output)
    return rewards, inputs


@kernel
def _shape_episode(
    rewards: Array,
    inputs: Array,
    parameters: WindowParameters,
    state: WindowState,
    output: ShapingOutput,
) -> None:
    """Diminish `rewards` [steps] in place, and write the shaping features to `inputs` [steps, 2].

    The other arguments belong to a window with one run, one robot and one environment.
    """
    rng_keys = np.zeros((1, 1, 1), np.uint64)
    steps = np.zeros((1, 1), np.int64)
    for step in range(len(rewards)):
        steps[0, 0] = step
        step_rewards = rewards[step : step + 1].reshape(1, 1, 1)
        _update_windows(step_rewards, steps, rng_keys, parameters, state, output)
        rewards[step] = output.reward[0, 0, 0]
        for column in range(inputs.shape[1]):
            inputs[step, column] = output.inputs[0, 0, 0, column]


@kernel
def compute_factor(function: int, total: float, tau: float) -> float:
    """Return F(I) for I = `total`. `function` is NONE, STEP, NEGATIVE_STEP or EXPONENTIAL."""
    if function == EXPONENTIAL:
        return math.exp(-total / tau)
    if function == NONE or total < tau:
        return 1.0
    return 0.0 if function == STEP else -1.0


@kernel
def _sample_tau(rng_key: np.uint64, low: float, high: float) -> float:
    """Return an episode's tau: in [low, high), infinite, or 0 if it is to use `shaping.tau`."""
    # The steps' draws fold non-negative numbers into the same key. `fold_in` wraps this negative
    # number to 2^64 - 1 - TAU, which no step reaches, so the draws cannot collide.
    sample = rng.key_to_uniform(rng.fold_in(rng_key, -1 - rng.TAU))
    if high == 0 or sample < NOMINAL_TAU_SHARE:
        return 0.0
    range_fraction = (sample - NOMINAL_TAU_SHARE) / (1 - NOMINAL_TAU_SHARE - INFINITE_TAU_SHARE)
    return low + (high - low) * range_fraction if range_fraction < 1 else math.inf


@no_alloc_kernel
def _update_windows(
    rewards: Array,
    steps: Array,
    rng_keys: Array,
    parameters: WindowParameters,
    state: WindowState,
    output: ShapingOutput,
) -> None:
    """Advance `state` by one step, and fill `output`. `RewardWindow.update` gives the shapes."""
    for run_index, robot_index, env_index in np.ndindex(rewards.shape):
        index = (run_index, robot_index, env_index)
        step = int(steps[run_index, env_index])
        window_length = int(parameters.lengths[robot_index, run_index])

        positive_reward = max(rewards[index], np.float32(0))
        output.reward[index] = positive_reward * state.factors[index] + min(rewards[index], 0)
        output.factor[index] = state.factors[index]
        state.turn_rewards[index] += positive_reward

        if step == 0:
            low, high = parameters.tau_ranges[robot_index, run_index]
            state.sampled_taus[index] = _sample_tau(np.uint64(rng_keys[index]), low, high)
            state.totals[index] = 0
            state.turn_rewards[index] = 0
        elif parameters.turn_period == 1:
            _end_turn(state, index, step, window_length)
        elif (step - parameters.turn_end) % parameters.turn_period == 0:
            turn_count = (step - parameters.turn_end) // parameters.turn_period + 1
            _end_turn(state, index, turn_count, window_length)

        function = int(parameters.functions[robot_index, run_index])
        if function == NONE:
            tau = math.inf
        elif state.sampled_taus[index] > 0:
            tau = float(state.sampled_taus[index])
        else:
            tau = float(parameters.taus[robot_index, run_index])
        total = float(state.totals[index])
        # The robot observes its headroom, tau - I, scaled into [-1, 1].
        headroom = tau - total
        scaled_headroom = 1.0 if tau == math.inf else headroom / (abs(headroom) + HEADROOM_SCALE)
        state.factors[index] = compute_factor(function, total, tau)
        output.inputs[run_index, robot_index, env_index, HEADROOM_COLUMN] = scaled_headroom
        output.inputs[run_index, robot_index, env_index, FACTOR_COLUMN] = state.factors[index]
        output.above_threshold[index] = total >= tau


@no_alloc_kernel
def _end_turn(
    state: WindowState, index: tuple[int, int, int], turn_count: int, window_length: int
) -> None:
    """Move the turn's reward into the window, in place of the oldest entry."""
    history = state.history[index]
    slot = turn_count % window_length
    expired_reward = history[slot] if turn_count > window_length else 0.0
    state.totals[index] = max(state.totals[index] + state.turn_rewards[index] - expired_reward, 0.0)
    history[slot] = state.turn_rewards[index]
    state.turn_rewards[index] = 0
