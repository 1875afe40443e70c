"""Projects 3D poses onto the floor plane. Quaternions are (x, y, z, w)."""

import math

from marl_core.scene.se2 import Pose

MAX_TILT_RAD = 0.5  # from upright; the safety filter stops a robot whose pose is tilted further


def get_tilt(quaternion: tuple[float, ...], up_axis: str) -> float:
    """Return the angle in rad by which `quaternion` tilts `up_axis`, which is "y" or "z"."""
    qx, qy, qz, qw = quaternion
    if up_axis == "y":
        qy, qz = qz, qy
    return 2 * math.atan2(math.hypot(qx, qy), math.hypot(qz, qw))


def to_planar_pose(
    position: tuple[float, float, float], quaternion: tuple[float, ...], up_axis: str
) -> Pose:
    """Return the x, y and yaw of a 3D pose. The yaw is NaN if `quaternion` is all zeros.

    Args:
        position: The x, y and z in m.
        quaternion: The orientation.
        up_axis: The vertical axis, "y" or "z". With "y", the floor's y axis is the input's -z.
    """
    x, y, z = position
    qx, qy, qz, qw = quaternion
    if up_axis == "y":
        y = -z
        qy, qz = -qz, qy
    if not any(quaternion):
        return x, y, math.nan
    return x, y, math.atan2(2 * (qw * qz + qx * qy), qw * qw + qx * qx - qy * qy - qz * qz)
