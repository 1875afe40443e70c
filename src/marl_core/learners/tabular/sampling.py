"""Random numbers for algorithms that need more than the two of `AgentTimeStep.uniform_samples`.

A *run* is one seed's training in a batch.
"""

from typing import Any

import numpy as np

from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel

# Robots that draw one joint action together fold their player bit mask into the same key. That mask
# is never 0, so this stream is independent of their draw.
PLAYER_STREAM = 0
FIRST_DRAW = 0  # the `draw_index` of an algorithm that needs only one sample


@no_alloc_kernel
def derive_uniform_sample(shared_rng_keys: Array, record: Any, draw_index: int) -> float:
    """Return a sample in [0, 1) that depends on the seed, the episode, the step and the robot.

    Args:
        shared_rng_keys: [runs, envs]. The timestep's random keys, which are equal for all robots.
        record: A record of `TRANSITION_DTYPE`, which gives the run, the env and the player.
        draw_index: Distinguishes the independent samples of one robot in one step.
    """
    step_key = np.uint64(shared_rng_keys[record.run_index, record.env_index])
    player_key = rng.fold_in(rng.fold_in(step_key, PLAYER_STREAM), record.player_index)
    return rng.key_to_uniform(rng.fold_in(player_key, draw_index))
