"""Conversions between ROS messages and plain values: bodies, time stamps, poses and scans.

A body is a robot or the ball.
"""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Pose, Quaternion, Twist, TwistStamped
from marl_msgs.msg import Body
from numpy.typing import NDArray

from marl_core.hardware.array_types import POSE_SIZE
from marl_core.hardware.perception import laser_scan

NANOSECONDS_PER_SECOND = 10**9
BODY_STATE_SIZE = 6  # x, y, yaw, vx, vy and yaw rate


def array_to_bodies(names: Sequence[str], rows: NDArray[Any]) -> list[Body]:
    """Return one `Body` for each name, from poses [bodies, 3] or states [bodies, 6].

    The velocities of a body that is given as a pose are zero.
    """
    if rows.shape[-1] == BODY_STATE_SIZE:
        return [
            Body(name=name, x=x, y=y, yaw=yaw, vx=vx, vy=vy, yaw_rate=yaw_rate)
            for name, (x, y, yaw, vx, vy, yaw_rate) in zip(names, rows.tolist(), strict=True)
        ]
    return [
        Body(name=name, x=x, y=y, yaw=yaw)
        for name, (x, y, yaw) in zip(names, rows.tolist(), strict=True)
    ]


def bodies_to_rows(bodies: Sequence[Body], names: Sequence[str]) -> list[tuple[float, ...]]:
    """Return (x, y, yaw, vx, vy, yaw rate) of each body, in the order of `names`."""
    rows_by_name = {
        body.name: (body.x, body.y, body.yaw, body.vx, body.vy, body.yaw_rate) for body in bodies
    }
    return [rows_by_name[name] for name in names]


def bodies_to_poses(bodies: Sequence[Body], names: Sequence[str]) -> NDArray[np.float64]:
    """Return the poses [bodies, 3] as x, y and yaw, in the order of `names`."""
    states = np.reshape(bodies_to_rows(bodies, names), (-1, BODY_STATE_SIZE))
    return states[:, :POSE_SIZE].copy()


def nanoseconds_to_stamp(time_ns: int) -> Time:
    """Return `time_ns` as the `Time` message of a header stamp."""
    seconds, nanoseconds = divmod(time_ns, NANOSECONDS_PER_SECOND)
    return Time(sec=seconds, nanosec=nanoseconds)


def get_current_stamp() -> Time:
    """Return the time of the wall clock."""
    return nanoseconds_to_stamp(time.time_ns())


def get_stamp_age(stamp: Time) -> float:
    """Return the seconds since `stamp` on the wall clock; negative for a future stamp."""
    return float(time.time() - stamp.sec - stamp.nanosec * 1e-9)


def stamp_to_monotonic(stamp: Time) -> float:
    """Convert a wall-clock stamp to `time.monotonic()` seconds.

    A stamp that is zero (unset) or in the future gives the current time.
    """
    if stamp.sec == 0 and stamp.nanosec == 0:
        return time.monotonic()
    return time.monotonic() - max(get_stamp_age(stamp), 0.0)


def get_twist_type(is_stamped: bool) -> Any:
    """Return the message class of a base's command topic."""
    return TwistStamped if is_stamped else Twist


def yaw_to_quaternion(yaw: float) -> Quaternion:
    """Return the rotation by `yaw` rad about the z axis."""
    return Quaternion(z=math.sin(yaw / 2), w=math.cos(yaw / 2))


def unpack_pose(pose: Pose) -> tuple[tuple[float, float, float], tuple[float, ...]]:
    """Return the position (x, y, z) and the orientation as a quaternion (x, y, z, w)."""
    position = pose.position
    orientation = pose.orientation
    return (
        (position.x, position.y, position.z),
        (orientation.x, orientation.y, orientation.z, orientation.w),
    )


def convert_laser_scan(message: Any) -> laser_scan.Scan:
    """Convert a `sensor_msgs/LaserScan`. The result's stamp is in `time.monotonic()` seconds."""
    ranges = np.array(message.ranges)
    return laser_scan.Scan(
        stamp=stamp_to_monotonic(message.header.stamp),
        duration_s=laser_scan.get_sweep_duration(
            len(ranges), message.time_increment, message.scan_time
        ),
        ranges=ranges,
        angle_min=message.angle_min,
        angle_increment=message.angle_increment,
        range_min=message.range_min,
        range_max=message.range_max,
    )
