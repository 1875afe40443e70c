"""Domain randomisation: the command delay, wheel gains and pose noise of each episode."""

import numpy as np

from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_sim.twin.state_layout import SUBSTEP_COUNT

# The columns of one body's parameters.
DELAY_SUBSTEPS = 0  # the command delay; a value of 0 or less is no delay
LEFT_GAIN = 1  # the ratio of a wheel's ground speed to its nominal speed
RIGHT_GAIN = 2
POSE_NOISE = 3  # the half-width of the uniform measurement noise, in m and rad
PARAMETER_COUNT = 4
# The ball has no wheels. Its two gains, raised to these powers, scale its own dynamics.
RESTITUTION_GAIN = LEFT_GAIN
RESTITUTION_EXPONENT = 2
ROLLING_LOSS_GAIN = RIGHT_GAIN
ROLLING_LOSS_EXPONENT = 4

MAX_GAIN_ERROR = 0.04
MAX_POSE_NOISE = 0.006  # m and rad


def create_nominal_parameters(env_count: int, body_count: int) -> Array:
    """Return parameters [envs, bodies, PARAMETER_COUNT] with no delay, gain error or noise."""
    parameters = np.zeros((env_count, body_count, PARAMETER_COUNT))
    parameters[..., [LEFT_GAIN, RIGHT_GAIN]] = 1
    return parameters


@no_alloc_kernel
def sample_env(env_index: int, rng_states: Array, parameters: Array) -> None:
    """Sample the parameters of every body in one environment.

    Half of the samples have no delay, as in Gazebo, and the rest have up to one step. Likewise,
    half have no noise.
    """
    max_delay = float(SUBSTEP_COUNT)
    min_gain = 1 - MAX_GAIN_ERROR
    max_gain = 1 + MAX_GAIN_ERROR
    for body_index in range(parameters.shape[1]):
        row = parameters[env_index, body_index]
        row[DELAY_SUBSTEPS] = rng.uniform(rng_states, env_index, -max_delay, max_delay)
        row[LEFT_GAIN] = rng.uniform(rng_states, env_index, min_gain, max_gain)
        row[RIGHT_GAIN] = rng.uniform(rng_states, env_index, min_gain, max_gain)
        noise = rng.uniform(rng_states, env_index, -MAX_POSE_NOISE, MAX_POSE_NOISE)
        row[POSE_NOISE] = max(noise, 0.0)


@no_alloc_kernel
def sample_batch(env_mask: Array, rng_states: Array, parameters: Array) -> None:
    """Run `sample_env` for each environment in which `env_mask` [envs] is True."""
    for env_index in range(len(env_mask)):
        if env_mask[env_index]:
            sample_env(env_index, rng_states, parameters)
