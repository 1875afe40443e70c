"""Limits a robot's forward speed so that it can brake before the geofence and all obstacles.

The geofence is the boundary at the arena's edge that the robot must not cross. The *contact speed*
is the highest closing speed at which it may touch a wall, a pillar or a robot. Positions and
directions are complex numbers, x + iy. The *fence margin* is the minimum distance from the robot's
outline to an edge that has no wall. A *disc* is another robot or a pillar; the robots come first.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marl_core.hardware.array_types import VX, VY, YAW, Array, Points, X, Y
from marl_core.hardware.driver_config import DriverConfig
from marl_core.hardware.perception.pose_snapshot import PoseSnapshot
from marl_core.hardware.safety.known_geometry import KnownGeometry
from marl_core.hardware.stop_reason import StopReason
from marl_core.scene.se2 import Pose

OBSTACLE_CLEARANCE_M = 0.1  # a closer unknown obstacle could enter the lidar's minimum range
NO_CONTACT_CLEARANCE_M = 0.03  # from known surfaces, if the contact speed is 0
MAX_WALL_PENETRATION_M = 0.08  # the geofence lies this far behind a solid wall
MIN_SPEED_MPS = 0.01  # TurtleBots round a lower speed to zero
MIN_CENTRE_DISTANCE_M = 1e-9  # avoids a division by zero
# A robot that violates a clearance may only drive clearly away from the obstacle: the cosine of
# its direction towards the obstacle is raised in proportion to the violation, up to a maximum.
VIOLATION_COSINE_GAIN_PER_M = 5
MAX_VIOLATION_COSINE_BIAS = 0.3
# A robot is not pushed outwards if it is within this multiple of the fence margin from an edge.
NO_PUSH_MARGIN_FACTOR = 2


class Obstacles(NamedTuple):
    """Obstacles relative to a robot.

    Attributes:
        directions: [obstacles]. The unit vectors from the robot to each, in the arena's frame.
        gaps_m: [obstacles]. The free distance to each; negative if a clearance is violated.
    """

    directions: Points
    gaps_m: Array


class _Constraint(NamedTuple):
    """Obstacles that the robot may reach at `contact_speeds_mps`, and the reason to report."""

    reason: StopReason
    obstacles: Obstacles
    contact_speeds_mps: Array | float = 0.0


def get_disc_obstacles(
    position: complex, centres: Points, min_distances_m: Array | float
) -> Obstacles:
    """Return the obstacles formed by keeping `position` at `min_distances_m` from `centres`."""
    offsets = centres - position
    distances = np.maximum(abs(offsets), MIN_CENTRE_DISTANCE_M)
    return Obstacles(offsets / distances, distances - min_distances_m)


def compute_safe_speed(
    v: float,
    headings: Points,
    obstacles: Obstacles,
    deceleration: float,
    reaction_time_s: float,
    contact_speeds_mps: Array | float = 0,
) -> float:
    """Reduce the magnitude of `v` until the robot can brake for every obstacle.

    Args:
        v: The requested forward speed in m/s; negative for reversing.
        headings: [headings]. The unit vectors along which the robot may point. The worst counts.
        obstacles: The obstacles to brake for.
        deceleration: The base's deceleration in m/s^2.
        reaction_time_s: The delay before the base starts to brake.
        contact_speeds_mps: The closing speed that is allowed at any gap, for all obstacles or for
            each.

    Returns:
        The limited speed, with the sign of `v`; 0 if the limit is below `MIN_SPEED_MPS`.
    """
    if not v or not len(obstacles.gaps_m):
        return v
    travel_directions = math.copysign(1, v) * headings[:, None]
    cosines = (travel_directions * obstacles.directions.conj()).real.max(axis=0)
    cosines += np.clip(
        -VIOLATION_COSINE_GAIN_PER_M * obstacles.gaps_m, 0, MAX_VIOLATION_COSINE_BIAS
    )
    # Solve gap = speed * reaction_time_s + speed**2 / (2 * deceleration) for the speed.
    reaction_term = deceleration * reaction_time_s
    braking_terms = 2 * deceleration * np.maximum(obstacles.gaps_m, 0)
    stoppable_speeds = np.sqrt(reaction_term * reaction_term + braking_terms) - reaction_term
    max_closing_speeds = np.maximum(stoppable_speeds, contact_speeds_mps)
    is_ahead = cosines > 0
    speed_limits = max_closing_speeds[is_ahead] / np.minimum(cosines[is_ahead], 1)
    max_speed = speed_limits.min(initial=math.inf)
    if max_speed >= MIN_SPEED_MPS:
        return math.copysign(min(abs(v), max_speed), v)
    return 0.0


class SpeedLimiter:
    """Applies the speed limits of the geofence, the known geometry and the unknown obstacles."""

    def __init__(self, config: DriverConfig, geometry: KnownGeometry) -> None:
        self._config = config
        self._geometry = geometry
        self._radius_m = config.drive_parameters.radius
        self._deceleration = config.drive_parameters.acceleration
        self._clearance_m = 0.0 if config.contact_speed_mps else NO_CONTACT_CLEARANCE_M

    def limit_speed(
        self,
        velocity: tuple[float, float],
        target_speed: float,
        pose: Pose,
        position_error: complex,
        snapshots: Sequence[PoseSnapshot],
        unknown_points: Points,
    ) -> tuple[float, StopReason]:
        """Limit the forward speed of `velocity`.

        Args:
            velocity: The (v, w) on the acceleration ramp towards `target_speed`.
            target_speed: The forward speed that the action requests, in m/s.
            pose: The robot's predicted pose.
            position_error: The offset from `pose` at which the robot may be instead.
            snapshots: The last few snapshots, newest first. The geofence applies to the worst of
                them, since noise would otherwise let the robot cross it in small steps.
            unknown_points: The scan points of unknown obstacles, in the arena's frame.

        Returns:
            The limited speed in m/s, and the reason for the last reduction, or NONE.
        """
        config = self._config
        v, w = velocity
        position = complex(pose[X], pose[Y])
        # The current heading, and the heading after the reaction time.
        headings = np.exp(1j * (pose[YAW] + np.array([0, w * config.reaction_time_s])))

        wall_normals = self._geometry.wall_normals
        wall_gaps = self._get_wall_gaps(position, position_error, snapshots)
        fence_offset_m = (
            MAX_WALL_PENETRATION_M if config.has_solid_walls else -config.fence_margin_m
        )
        fence = Obstacles(wall_normals, wall_gaps + fence_offset_m)
        walls = Obstacles(wall_normals, wall_gaps - self._clearance_m)
        unknown_obstacles = get_disc_obstacles(
            position, unknown_points, self._radius_m + OBSTACLE_CLEARANCE_M
        )
        constraints = (
            _Constraint(StopReason.FENCE, fence),
            *self._get_disc_constraints(position, headings[0], target_speed, snapshots),
            _Constraint(StopReason.COLLISION, walls, config.contact_speed_mps),
            _Constraint(StopReason.UNKNOWN_OBSTACLE, unknown_obstacles),
        )
        reason = StopReason.NONE
        for constraint in constraints:
            limited_speed = compute_safe_speed(
                v,
                headings,
                constraint.obstacles,
                self._deceleration,
                config.reaction_time_s,
                constraint.contact_speeds_mps,
            )
            if limited_speed != v:
                v = limited_speed
                reason = constraint.reason
        return v, reason

    def _get_wall_gaps(
        self, position: complex, position_error: complex, snapshots: Sequence[PoseSnapshot]
    ) -> Array:
        """Return the worst-case distance in m from the robot's outline to each edge."""
        robot_index = self._config.robot_index
        recent_positions = [snapshot.get_position(robot_index) for snapshot in snapshots]
        positions = np.array([position, position + position_error, *recent_positions])
        min_distances = np.nanmin(self._geometry.get_wall_distances(positions), axis=0)
        return np.asarray(min_distances - self._radius_m - snapshots[0].drift_bounds_m[robot_index])

    def _get_disc_constraints(
        self,
        position: complex,
        heading: complex,
        target_speed: float,
        snapshots: Sequence[PoseSnapshot],
    ) -> tuple[_Constraint, _Constraint]:
        """Return the two constraints for the other robots and the pillars.

        The first stops the robot before each disc that its action would hit above the contact
        speed. The second slows it to the contact speed for all discs, allowing for odometry drift.
        """
        config = self._config
        geometry = self._geometry
        latest_snapshot = snapshots[0]
        directions, gaps = get_disc_obstacles(
            position,
            geometry.get_disc_centres(latest_snapshot),
            geometry.disc_radii + self._radius_m + self._clearance_m,
        )
        approach_speeds = self._get_approach_speeds(latest_snapshot, directions)
        gaps = gaps - approach_speeds * config.reaction_time_s
        if not config.contact_speed_mps:
            # Take the worst recent gaps, so that noise cannot lead to a contact in small steps.
            for snapshot in snapshots:
                recent_position = snapshot.get_position(config.robot_index)
                distances = abs(geometry.get_disc_centres(snapshot) - recent_position)
                recent_gaps = distances - geometry.disc_radii - self._radius_m - self._clearance_m
                gaps = np.fmin(gaps, recent_gaps)

        # An approaching robot's speed is deducted from the contact speed, down to half of it.
        contact_speeds = np.maximum(
            config.contact_speed_mps - approach_speeds, config.contact_speed_mps / 2
        )
        if not config.has_solid_walls:
            contact_speeds[self._find_robots_at_fence(latest_snapshot, directions)] = 0
        is_too_fast = target_speed * (heading * directions.conj()).real > contact_speeds

        # A lidar's beam may pass above another robot, so drift counts with or without a scan.
        drift_bounds = latest_snapshot.drift_bounds_m
        other_indices = geometry.other_robot_indices
        relative_drifts = np.full(len(geometry.disc_radii), drift_bounds[config.robot_index])
        relative_drifts[: len(other_indices)] += drift_bounds[other_indices]
        discs_to_stop_for = Obstacles(directions[is_too_fast], gaps[is_too_fast])
        discs_with_drift = Obstacles(directions, gaps - relative_drifts)
        return (
            _Constraint(StopReason.COLLISION, discs_to_stop_for),
            _Constraint(StopReason.COLLISION, discs_with_drift, contact_speeds),
        )

    def _get_approach_speeds(self, snapshot: PoseSnapshot, directions: Points) -> Array:
        """Return each disc's speed towards this robot in m/s, or 0 if it is not approaching."""
        states = snapshot.estimated_states[self._geometry.other_robot_indices]
        velocities = np.zeros(len(directions), complex)
        velocities[: len(states)] = states[:, VX] + 1j * states[:, VY]
        return np.asarray(np.maximum(-(velocities * directions.conj()).real, 0))

    def _find_robots_at_fence(self, snapshot: PoseSnapshot, directions: Points) -> Array:
        """Return the disc indices of the robots that a push would move across the geofence."""
        geometry = self._geometry
        other_count = len(geometry.other_robot_indices)
        centres = geometry.get_disc_centres(snapshot)[:other_count]
        drift_bounds = snapshot.drift_bounds_m[geometry.other_robot_indices]
        inflated_radii = geometry.disc_radii[:other_count] + drift_bounds
        wall_gaps = geometry.get_wall_distances(centres) - inflated_radii[:, None]
        is_near_wall = wall_gaps < NO_PUSH_MARGIN_FACTOR * self._config.fence_margin_m
        is_pushed_outward = (directions[:other_count, None] * geometry.wall_normals.conj()).real > 0
        return np.flatnonzero((is_near_wall & is_pushed_outward).any(axis=1))
