"""Array types and column indices for a robot's driver node, which must not load numba."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
# Planar points or vectors, each stored as the complex number x + iy.
Points = NDArray[Any]

# The leading columns of a pose or of a robot's or the ball's state. They equal those of
# `scene.arena`, which a driver cannot import.
X, Y, YAW, VX, VY = range(5)
POSE_SIZE = 3
