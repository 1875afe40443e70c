"""Compiled planar geometry."""

import math

from marl_core.scene.arena import X, Y
from marl_core.utils.jit import Array, kernel, no_alloc_kernel

MIN_NORM_M = 1e-9  # the lower limit of a length that is a divisor, to avoid division by zero


@kernel
def compute_norm(x: float, y: float) -> float:
    """Return the length of (x, y). This is several times faster than `math.hypot`."""
    return math.sqrt(x * x + y * y)


@no_alloc_kernel
def compute_distance(bodies: Array, first_index: int, second_index: int) -> float:
    """Return the distance in m between the centres of two rows of `bodies` [bodies, 6].

    Each row is the pose and the velocity of a robot or of the ball.
    """
    return compute_norm(
        bodies[first_index, X] - bodies[second_index, X],
        bodies[first_index, Y] - bodies[second_index, Y],
    )
