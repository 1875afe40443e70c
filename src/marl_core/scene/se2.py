"""Planar rigid transforms. A pose is x and y in m, and yaw in rad."""

import math

Pose = tuple[float, float, float]


def wrap_angle(angle: float) -> float:
    """Return the equivalent angle in [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


def integrate_pose(
    pose: Pose, linear_velocity: float, angular_velocity: float, duration_s: float
) -> Pose:
    """Return the pose after a short time at a constant twist, by the midpoint rule."""
    x, y, yaw = pose
    midpoint_yaw = yaw + angular_velocity * duration_s / 2
    distance = linear_velocity * duration_s
    return (
        x + distance * math.cos(midpoint_yaw),
        y + distance * math.sin(midpoint_yaw),
        yaw + angular_velocity * duration_s,
    )


def compose_poses(frame: Pose, pose: Pose) -> Pose:
    """Transform `pose`, which is relative to `frame`, into the parent frame of `frame`."""
    frame_x, frame_y, frame_yaw = frame[0], frame[1], frame[2]
    x, y, yaw = pose[0], pose[1], pose[2]
    cos = math.cos(frame_yaw)
    sin = math.sin(frame_yaw)
    return (
        frame_x + x * cos - y * sin,
        frame_y + x * sin + y * cos,
        frame_yaw + yaw,
    )


def invert_pose(frame: Pose) -> Pose:
    """Return the pose of the parent frame of `frame`, relative to `frame`."""
    x, y, yaw = frame[0], frame[1], frame[2]
    return compose_poses((0.0, 0.0, -yaw), (-x, -y, 0.0))
