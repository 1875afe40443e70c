"""Transforms a robot's scans to the arena's frame, and keeps the points of unknown obstacles.

A point is the complex number x + iy, in m. A snapshot holds the tracked poses of all robots at one
time.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marl_core.hardware.array_types import POSE_SIZE, YAW, Array, Points
from marl_core.hardware.driver_config import DriverConfig
from marl_core.hardware.perception import laser_scan
from marl_core.hardware.perception.laser_scan import Scan
from marl_core.hardware.perception.pose_snapshot import PoseSnapshot
from marl_core.hardware.safety.known_geometry import KnownGeometry
from marl_core.hardware.stop_reason import StopReason
from marl_core.scene import se2
from marl_core.scene.se2 import Pose

SCAN_TIMEOUT_S = 0.9  # some lidars scan at only 5 Hz
# An unknown point is kept this long, in case it has entered the lidar's minimum range.
POINT_LIFETIME_S = 1.0
SURFACE_TOLERANCE_M = 0.07  # a point this close to a known surface belongs to that surface
SELF_HIT_DEPTH_M = 0.02  # a point this far inside the robot's outline is part of the robot
MIN_BEAM_TIME_TOLERANCE_S = 0.05


class _Trajectory(NamedTuple):
    """The robot's recent poses in the arena's frame. Each array has the shape [samples]."""

    times: Array
    positions: Points
    unwrapped_yaws: Array


class _UnknownPoints(NamedTuple):
    """The points of one scan that lie on no known surface."""

    scan_time: float
    points: Points


class ObstacleMap:
    """The recent scan points that no wall, pillar or robot explains.

    Attributes:
        unknown_points: [points], in the arena's frame.
    """

    def __init__(self, config: DriverConfig, geometry: KnownGeometry) -> None:
        self.unknown_points: Points = np.zeros(0, complex)
        self._config = config
        self._geometry = geometry
        self._scan_points: Points = np.zeros(0, complex)  # all hits of the last valid scan
        self._history: deque[_UnknownPoints] = deque()
        self._last_valid_scan_time = -math.inf
        self._last_blind_scan_time = -math.inf

    def add_scan(self, arrival_time: float, scan: Scan, snapshots: Sequence[PoseSnapshot]) -> None:
        """Process one scan, with each beam transformed by the robot's pose at that beam's time.

        Args:
            arrival_time: The time at which the scan arrived.
            scan: The scan.
            snapshots: The recent snapshots, oldest first.
        """
        end_time = scan.stamp
        if not self._config.is_scan_stamped_at_end:
            end_time += scan.duration_s
        end_time = min(end_time, arrival_time)
        if laser_scan.is_blind(scan):  # almost no beam reports a hit or free space
            self._last_blind_scan_time = end_time
            return

        beam_indices, local_points = self._get_hits_in_robot_frame(scan)
        beam_times = end_time - scan.duration_s * (1 - beam_indices / len(scan.ranges))
        trajectory = self._get_trajectory(snapshots)
        yaws = np.interp(beam_times, trajectory.times, trajectory.unwrapped_yaws)
        self._scan_points = np.interp(beam_times, trajectory.times, trajectory.positions)
        self._scan_points += local_points * np.exp(1j * yaws)

        # Not every lidar lists its beams in chronological order, so allow for half a sweep.
        time_tolerance_s = max(scan.duration_s / 2, MIN_BEAM_TIME_TOLERANCE_S)
        shifted_times = beam_times + np.array([[-time_tolerance_s], [time_tolerance_s]])
        shifted_yaws = np.interp(shifted_times, trajectory.times, trajectory.unwrapped_yaws)
        yaw_tolerances_rad = abs(shifted_yaws - yaws).max(axis=0)
        tolerances_m = SURFACE_TOLERANCE_M + abs(local_points) * yaw_tolerances_rad

        # A snapshot's states are predicted `command_lag_s` ahead of its time. That is the typical
        # delay from a command to the base's response.
        snapshot_time = end_time - scan.duration_s / 2 - self._config.command_lag_s
        nearest_snapshot = min(snapshots, key=lambda snapshot: abs(snapshot.time - snapshot_time))
        is_unknown = self._get_surface_distances(nearest_snapshot) > tolerances_m

        self._last_valid_scan_time = end_time
        self._history.append(_UnknownPoints(end_time, self._scan_points[is_unknown]))
        while self._history[0].scan_time < end_time - POINT_LIFETIME_S:
            self._history.popleft()
        self.unknown_points = np.concatenate([entry.points for entry in self._history])

    def get_stop_reason(self, current_time: float) -> StopReason:
        """Return why the lidar cannot be relied on, or NONE. A robot without a lidar gets NONE."""
        if not self._config.scan_topic:
            return StopReason.NONE
        if current_time - self._last_valid_scan_time <= SCAN_TIMEOUT_S:
            return StopReason.NONE
        if current_time - self._last_blind_scan_time <= SCAN_TIMEOUT_S:
            return StopReason.BLIND_LIDAR
        return StopReason.STALE_SCAN

    def get_sector_ranges(self, pose: Pose) -> list[float]:
        """Return the last valid scan's nearest range in m in each angular sector around `pose`.

        The list is empty if the policy takes no sectors from the scan, or if no scan has arrived.
        """
        config = self._config
        if not config.sector_count or math.isinf(self._last_valid_scan_time):
            return []
        points = laser_scan.transform_points(self._scan_points, se2.invert_pose(pose))
        ranges = laser_scan.compute_sector_ranges(
            points, config.sector_count, config.sector_range_m
        )
        return list(ranges.tolist())

    def _get_hits_in_robot_frame(self, scan: Scan) -> tuple[Array, Points]:
        """Return the beam indices and the points of the hits, without those on the robot itself."""
        scan_pose = self._config.scan_pose
        robot_radius = self._config.drive_parameters.radius
        beam_indices, points = laser_scan.get_hits(scan)
        points = laser_scan.transform_points(points, scan_pose)
        is_inside_robot = abs(points) <= robot_radius - SELF_HIT_DEPTH_M
        # A "too close" reading has no distance that could identify it as part of the robot, so it
        # is kept, and moved onto the robot's outline.
        is_too_close = np.isneginf(scan.ranges[beam_indices])
        directions = np.exp(1j * (laser_scan.get_beam_angles(scan, beam_indices) + scan_pose[YAW]))
        points = np.where(is_inside_robot, robot_radius * directions, points)
        is_kept = is_too_close | ~is_inside_robot
        return beam_indices[is_kept], points[is_kept]

    def _get_trajectory(self, snapshots: Sequence[PoseSnapshot]) -> _Trajectory:
        """Return the robot's measured poses, followed by its latest predicted pose."""
        robot_index = self._config.robot_index
        rows = []
        for snapshot in snapshots:
            age_s = snapshot.measurement_ages_s[robot_index]
            if math.isfinite(age_s):
                rows.append((snapshot.time - age_s, *snapshot.measured_poses[robot_index]))
        latest_snapshot = snapshots[-1]
        prediction_time = latest_snapshot.time + self._config.command_lag_s
        rows.append((prediction_time, *latest_snapshot.estimated_states[robot_index, :POSE_SIZE]))
        times, x, y, yaws = np.array(rows).T
        return _Trajectory(np.maximum.accumulate(times), x + 1j * y, np.unwrap(yaws))

    def _get_surface_distances(self, snapshot: PoseSnapshot) -> Array:
        """Return each scan point's distance in m from the nearest known robot, pillar or wall."""
        geometry = self._geometry
        centre_distances = abs(self._scan_points[:, None] - geometry.get_disc_centres(snapshot))
        distances: Array = (centre_distances - geometry.disc_radii).min(axis=1, initial=math.inf)
        if self._config.has_visible_walls:
            wall_distances = geometry.get_wall_distances(self._scan_points).min(axis=1)
            distances = np.minimum(distances, wall_distances)
        return distances
