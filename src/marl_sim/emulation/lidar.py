"""Emulated 2D lidars, with a scan plane at a given height and a separate time for each beam.

Planar positions and directions are complex numbers x + iy, so a product with a heading rotates.
"""

import math
from collections import deque

import numpy as np

from marl_core.hardware.array_types import Array, Points
from marl_core.scene.arena import WALL_NORMAL_X, WALL_NORMAL_Y, WALL_OFFSET, Arena
from marl_core.settings.real_time import EmulatorSettings
from marl_core.settings.robot_profile import Profile

# A physical lidar's beam count varies with its rotation speed.
MIN_BEAM_COUNT = 240
MAX_BEAM_COUNT = 260
MIN_RANGE_M = 0.12
MAX_RANGE_M = 3.5
LIDAR_HOUSING_RADIUS_M = 0.035
LIDAR_HOUSING_HEIGHT_M = 0.03  # from the top of a robot's full-width body up to its scan plane
ROOM_MARGIN_M = 1.0  # from an arena without walls to the walls of the surrounding room
POSE_HISTORY_LENGTH = 16  # emulator steps, which cover the longest sweep
MIN_WALL_COSINE = 1e-9  # gives a beam that points away from a wall a very long range


def _get_cross_section(profile: Profile, beam_height_m: float) -> tuple[complex, float]:
    """Return the centre, in the robot's frame, and the radius of a robot at `beam_height_m`."""
    if beam_height_m > profile.height:
        return 0j, 0.0
    # `profile.scan` is the lidar's topic, or None for a robot without a lidar.
    if profile.scan and beam_height_m > profile.scan_height - LIDAR_HOUSING_HEIGHT_M:
        lidar_x, lidar_y, _ = profile.scan_pose
        return complex(lidar_x, lidar_y), LIDAR_HOUSING_RADIUS_M
    return 0j, profile.radius


class EmulatedLidars:
    """The lidars of all robots. The ball lies below every scan plane.

    Of the settings, `noise` is a range's standard deviation in m, `loss` is the fraction of beams
    that are dropped, and `sweep` is the duration of a scan in s.
    """

    def __init__(self, arena: Arena, settings: EmulatorSettings, rng: np.random.Generator) -> None:
        self._profiles = [robot.profile for robot in arena.robots]
        self._settings = settings
        self._rng = rng
        self._pillars = arena.pillars
        walls = arena.walls
        self._wall_normals = walls[:, WALL_NORMAL_X] + 1j * walls[:, WALL_NORMAL_Y]
        wall_offsets = walls[:, WALL_OFFSET]
        self._wall_offsets = wall_offsets if arena.walled else wall_offsets + ROOM_MARGIN_M
        self._pose_history: deque[tuple[float, Array]] = deque(maxlen=POSE_HISTORY_LENGTH)

    def record_poses(self, time: float, robot_poses: Array) -> None:
        """Record the true `robot_poses` [robots, 3]. A sweep ends at the latest `time`."""
        self._pose_history.append((time, robot_poses.copy()))

    def measure_ranges(self, robot_index: int, is_blind: bool) -> Array:
        """Return one sweep's ranges in m, anticlockwise from the lidar's x axis.

        A miss is 0 or NaN at random. If `is_blind`, every range is NaN.
        """
        beam_count = int(self._rng.integers(MIN_BEAM_COUNT, MAX_BEAM_COUNT + 1))
        if is_blind:
            return np.full(beam_count, math.nan)
        true_ranges = self._cast_beams(robot_index, np.arange(beam_count) / beam_count)
        ranges: Array = self._rng.normal(true_ranges, self._settings.noise)
        is_missed = (true_ranges < MIN_RANGE_M) | (true_ranges >= MAX_RANGE_M)
        is_missed |= self._rng.random(beam_count) < self._settings.loss
        ranges[is_missed] = self._rng.choice([0.0, math.nan], is_missed.sum())
        return ranges

    def _cast_beams(self, robot_index: int, sweep_fractions: Array) -> Array:
        """Return the true range of each beam. `sweep_fractions` [beams] run from 0 to 1."""
        sweep_end_time, _ = self._pose_history[-1]
        beam_times = sweep_end_time - self._settings.sweep * (1 - sweep_fractions)
        lidar_x, lidar_y, lidar_yaw = self._profiles[robot_index].scan_pose
        positions, headings = self._interpolate_poses(robot_index, beam_times)
        origins = positions + complex(lidar_x, lidar_y) * headings
        directions = headings * np.exp(1j * (lidar_yaw + math.tau * sweep_fractions))

        conjugate_normals = self._wall_normals.conj()
        wall_distances = self._wall_offsets - (origins[:, None] * conjugate_normals).real
        cosines = np.maximum((directions[:, None] * conjugate_normals).real, MIN_WALL_COSINE)
        ranges: Array = (np.maximum(wall_distances, 0) / cosines).min(axis=1)

        for centres, radius in self._list_visible_discs(robot_index, beam_times):
            centres_in_beam_frame = (centres - origins) / directions
            half_chords_squared = radius**2 - centres_in_beam_frame.imag**2
            is_hit = (half_chords_squared > 0) & (centres_in_beam_frame.real > 0)
            hit_ranges = centres_in_beam_frame.real - np.sqrt(np.maximum(half_chords_squared, 0))
            ranges = np.where(is_hit, np.minimum(ranges, hit_ranges), ranges)
        return ranges

    def _list_visible_discs(
        self, robot_index: int, beam_times: Array
    ) -> list[tuple[Points, float]]:
        """Return the centre and the radius of each pillar and other robot in the scan plane.

        A robot has one centre for each of `beam_times`.
        """
        discs = [(x + 1j * y, radius) for x, y, radius in self._pillars]
        beam_height_m = self._profiles[robot_index].scan_height
        for other_index, profile in enumerate(self._profiles):
            centre_offset, radius = _get_cross_section(profile, beam_height_m)
            if other_index != robot_index and radius > 0:
                positions, headings = self._interpolate_poses(other_index, beam_times)
                discs.append((positions + centre_offset * headings, radius))
        return discs

    def _interpolate_poses(self, robot_index: int, times: Array) -> tuple[Points, Points]:
        """Return a robot's positions and unit heading vectors at `times`."""
        recorded_times = [time for time, _ in self._pose_history]
        x, y, yaws = np.array([poses[robot_index] for _, poses in self._pose_history]).T
        headings = np.exp(1j * np.interp(times, recorded_times, np.unwrap(yaws)))
        return np.interp(times, recorded_times, x + 1j * y), headings
