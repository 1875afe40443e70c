"""The state of all bodies (the robots and the ball), as one marl_msgs/Floor message carries it.

The world node, which tracks the bodies, sends it to each robot's driver node, which filters that
robot's velocity commands.
"""

from typing import NamedTuple

from marl_core.hardware.array_types import Array, X, Y


class PoseSnapshot(NamedTuple):
    """The estimated and the measured poses at one time, in the arena's frame.

    Attributes:
        time: The time at which the world took the snapshot.
        estimated_states: [bodies, 6]. The filtered x, y, yaw, vx, vy and yaw rate, predicted for
            one command latency (the setting `floor.lag`) after `time`. The ball, if any, is last.
        measured_poses: [robots, 3]. The latest unfiltered x, y and yaw.
        measurement_ages_s: [robots]. The interval from each measurement to `time`.
        tilts_rad: [robots]. The angle between each measured up axis and the vertical.
        drift_bounds_m: [robots]. The bound on each position's odometry error; 0 with mocap.
    """

    time: float
    estimated_states: Array
    measured_poses: Array
    measurement_ages_s: Array
    tilts_rad: Array
    drift_bounds_m: Array

    def get_position(self, body_index: int) -> complex:
        """Return a body's estimated position as x + iy."""
        return complex(self.estimated_states[body_index, X], self.estimated_states[body_index, Y])
