"""Converts a laser scan to points, and points to range sectors.

A point is the complex number x + iy, in m.
"""

import math
from typing import NamedTuple

import numpy as np

from marl_core.hardware.array_types import Array, Points
from marl_core.scene.se2 import Pose

MIN_VALID_BEAM_FRACTION = 0.05  # at or below which the lidar counts as blind
MAX_SWEEP_DURATION_S = 0.5


class Scan(NamedTuple):
    """The fields of a sensor_msgs/LaserScan that a robot's safety filter uses.

    Attributes:
        stamp: The header's stamp, converted to the monotonic clock.
        duration_s: The interval from the first beam to the last.
        ranges: [beams]. The measured distances in m.
        angle_min: The angle of the first beam, in rad.
        angle_increment: The angle between two beams, in rad.
        range_min: The smallest measurable distance, in m.
        range_max: The largest measurable distance in m, or 0 if the lidar does not declare one.
    """

    stamp: float
    duration_s: float
    ranges: Array
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float


def get_sweep_duration(beam_count: int, time_increment: float, scan_time: float) -> float:
    """Return a sweep's duration in s, or 0 if neither LaserScan field has a plausible value."""
    for duration_s in (beam_count * abs(time_increment), scan_time):
        if 0 < duration_s <= MAX_SWEEP_DURATION_S:
            return duration_s
    return 0.0


def _get_hit_mask(scan: Scan) -> Array:
    # By REP 117, -inf is a hit that is too close to measure. Many lidars report a miss as 0.
    is_measured = (scan.ranges > 0) & (scan.ranges < (scan.range_max or math.inf))
    return np.asarray(is_measured | np.isneginf(scan.ranges))


def is_blind(scan: Scan) -> bool:
    """Return whether almost no beam reports either a hit or free space."""
    is_free = scan.ranges >= (scan.range_max or math.inf)
    valid_count = np.count_nonzero(_get_hit_mask(scan) | is_free)
    return bool(valid_count <= MIN_VALID_BEAM_FRACTION * len(scan.ranges))


def get_beam_angles(scan: Scan, beam_indices: Array) -> Array:
    """Return the angles of the given beams in the lidar's frame, in rad."""
    return np.asarray(scan.angle_min + scan.angle_increment * beam_indices)


def get_hits(scan: Scan) -> tuple[Array, Points]:
    """Return the indices of the beams that hit something, and their points in the lidar's frame."""
    beam_indices = np.flatnonzero(_get_hit_mask(scan))
    ranges = scan.ranges[beam_indices]
    ranges = np.where(np.isneginf(ranges), scan.range_min, ranges)
    return beam_indices, ranges * np.exp(1j * get_beam_angles(scan, beam_indices))


def transform_points(points: Points, frame_pose: Pose) -> Points:
    """Transform `points` from a child frame to the parent frame in which it has `frame_pose`."""
    x, y, yaw = frame_pose
    return np.asarray(points * np.exp(1j * yaw) + complex(x, y))


def compute_sector_ranges(points: Points, sector_count: int, max_range_m: float) -> Array:
    """Return the distance to the nearest point in each angular sector.

    Args:
        points: [points], in the robot's frame.
        sector_count: Sector 0 is centred on the heading, and the others follow anticlockwise.
        max_range_m: The value of a sector that has no nearer point.

    Returns:
        [sector_count], in m.
    """
    sector_ranges = np.full(sector_count, max_range_m)
    sector_indices = np.round(np.angle(points) * sector_count / math.tau).astype(int) % sector_count
    np.minimum.at(sector_ranges, sector_indices, abs(points))
    return sector_ranges
