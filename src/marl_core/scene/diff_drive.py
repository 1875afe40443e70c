"""Differential-drive kinematics and limits.

This module is plain Python, because the driver node, which filters a robot's velocity commands on
the robot's computer, must not load numba. `scene.dynamics` has the compiled versions.
"""

import math
from typing import NamedTuple

# The columns of a velocity command, in m/s and rad/s.
LINEAR, ANGULAR = range(2)


class DiffDriveParameters(NamedTuple):
    """A robot's geometry and limits: one row of `Arena.drive_parameters`.

    Attributes:
        max_speed: The speed limit of each wheel, in m/s.
        radius: The radius of the robot's footprint, in m.
        half_track: Half the distance between the wheels, in m.
        max_turn_rate: The angular velocity limit, in rad/s.
        acceleration: The acceleration limit of each wheel, in m/s^2.
        mass: The mass in kg.
        max_robot_radius: The radius of the arena's largest robot, in m.
        margin: The clearance from the walls that a driver's geofence enforces, in m.
    """

    max_speed: float
    radius: float
    half_track: float
    max_turn_rate: float
    acceleration: float
    mass: float
    max_robot_radius: float
    margin: float = 0.0


def compute_wheel_speeds(
    linear_velocity: float, angular_velocity: float, drive: DiffDriveParameters
) -> tuple[float, float]:
    """Return the left and right wheel speeds in m/s, for a command in m/s and rad/s.

    A command beyond the limits is scaled down, which preserves its curvature. A non-finite
    command stops the robot.
    """
    if not math.isfinite(linear_velocity + angular_velocity):
        return 0.0, 0.0
    differential = angular_velocity * drive.half_track
    limit_ratio = max(
        1.0,
        (abs(linear_velocity) + abs(differential)) / drive.max_speed,
        abs(angular_velocity) / drive.max_turn_rate,
    )
    left = (linear_velocity - differential) / limit_ratio
    right = (linear_velocity + differential) / limit_ratio
    return left, right


def ramp_wheel_speeds(
    left: float, right: float, target_left: float, target_right: float, max_change: float
) -> tuple[float, float]:
    """Move both wheel speeds towards their targets, so that neither changes by over `max_change`.

    Both move by the same fraction of their error, so they reach the targets together.
    """
    max_error = max(abs(target_left - left), abs(target_right - right))
    if max_error <= max_change:
        return target_left, target_right
    fraction = max_change / max_error
    return left + (target_left - left) * fraction, right + (target_right - right) * fraction


def compute_twist(left: float, right: float, drive: DiffDriveParameters) -> tuple[float, float]:
    """Return the linear (m/s) and angular (rad/s) velocity for two wheel speeds in m/s."""
    return (left + right) / 2, (right - left) / (2 * drive.half_track)
