"""A short history of one component of a robot's velocity."""

from collections import deque

import numpy as np

from marl_core.hardware.array_types import Array

MAX_SAMPLE_COUNT = 128  # 2 s of odometry at 60 Hz
# By this time after a robot's last velocity command, its watchdog (`supervisor`) has sent zero.
SAMPLE_TIMEOUT_S = 0.3


class VelocityLog:
    """A piecewise-constant velocity. Each sample lasts until the next, or `SAMPLE_TIMEOUT_S`."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float]] = deque([(0.0, 0.0)], maxlen=MAX_SAMPLE_COUNT)

    def append(self, time: float, velocity: float) -> None:
        """Add the velocity that applies from `time` on."""
        self._samples.append((time, velocity))

    def integrate(self, start_times: Array, end_times: Array) -> Array:
        """Return the displacement in each interval. All three arrays have the shape [intervals]."""
        times, velocities = np.array(self._samples).T
        expiry_times = np.minimum(np.append(times[1:], np.inf), times + SAMPLE_TIMEOUT_S)
        overlap_starts = np.maximum(times, start_times[:, None])
        overlap_ends = np.minimum(expiry_times, end_times[:, None])
        return np.asarray(np.maximum(overlap_ends - overlap_starts, 0) @ velocities)

    def get_range(self, start_time: float) -> tuple[float, float]:
        """Return the minimum and the maximum of zero and all velocities since `start_time`."""
        min_velocity = max_velocity = 0.0
        for time, velocity in reversed(self._samples):
            if time < start_time - SAMPLE_TIMEOUT_S:
                break
            min_velocity = min(min_velocity, velocity)
            max_velocity = max(max_velocity, velocity)
            if time < start_time:
                break
        return min_velocity, max_velocity
