"""Counter-based random numbers (SplitMix64). Plugins know this module as `marl.extend.chance`.

A key is derived from the seed, a purpose and the episode's number, and from nothing else. So an
episode draws the same numbers in a batch of 1,000 envs as in a ROS node, whatever ran before it.
"""

import numpy as np

from marl_core.utils.jit import Array, kernel

# The purposes, which give each consumer of a seed an independent stream. Results depend on these
# numbers, so they must not change.
TASK = 0  # initial poses and the task's events
TWIN = 1  # domain randomisation in the twin (the built-in 2D simulator)
ACTION = 2  # exploration and stochastic policies
TAU = 3  # `shaping.tau` (the threshold on a robot's recent reward), where training samples it
LEARNER = 4  # initial parameters and minibatches
SHARED = 5  # draws that all robots of an env have in common

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's increment


@kernel
def fold_in(key: np.uint64, number: int) -> np.uint64:
    """Return a new key that is derived from `key` and `number`, which is taken modulo 2^64."""
    state = np.uint64(key) + (np.uint64(number) + np.uint64(1)) * _GOLDEN_GAMMA
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def make_key(seed: int, purpose: int, number: int) -> np.uint64:
    """Return the key for a purpose constant, such as `TASK`. `number` is usually an episode."""
    return fold_in(fold_in(fold_in(np.uint64(0), seed), purpose), number)


@kernel
def key_to_uniform(key: np.uint64) -> float:
    """Map the top 53 bits of `key` to a number in [0, 1)."""
    return float(key >> np.uint64(11)) * 2.0**-53


@kernel
def uniform(rng_states: Array, env_index: int, low: float, high: float) -> float:
    """Draw a number in [low, high), and advance that env's state.

    Args:
        rng_states: [envs] uint64, such as `Situation.streams`, which a task's rules receive.
        env_index: The env whose state is used.
        low: The lower bound.
        high: The upper bound.
    """
    rng_states[env_index] = fold_in(rng_states[env_index], 0)
    return low + (high - low) * key_to_uniform(rng_states[env_index])


@kernel
def reseed_rng_states(
    rng_states: Array, env_mask: Array, seeds: Array, purpose: int, episodes: Array
) -> None:
    """Set the states of the envs in `env_mask` for their new episodes. All arrays are [envs]."""
    for env_index in range(len(env_mask)):
        if env_mask[env_index]:
            rng_states[env_index] = make_key(seeds[env_index], purpose, episodes[env_index])
