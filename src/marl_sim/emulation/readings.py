"""The simulated sensor readings that stand in for those of physical hardware.

A body is a robot or the ball. Times are on the monotonic clock.
"""

from typing import NamedTuple

from marl_core.hardware.array_types import Array
from marl_core.scene.se2 import Pose


class MocapReading(NamedTuple):
    """A body's position (x, y, z) and quaternion (x, y, z, w) in the motion capture's frame."""

    time: float
    body_index: int
    position: tuple[float, float, float]
    quaternion: tuple[float, float, float, float]


class OdometryReading(NamedTuple):
    """A robot's pose in its odometry frame, with `v` in m/s and `w` in rad/s."""

    time: float
    body_index: int
    pose: Pose
    v: float
    w: float


class ScanReading(NamedTuple):
    """The ranges [beams] in m of a robot's full lidar sweep, which ended at `time`."""

    time: float
    body_index: int
    ranges: Array


Reading = MocapReading | OdometryReading | ScanReading
