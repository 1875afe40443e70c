"""Localises a robot in the arena from its odometry and its known start pose."""

import math

from marl_core.hardware.array_types import YAW, X, Y
from marl_core.hardware.timing import STALE_TIMEOUT_S
from marl_core.scene import se2
from marl_core.scene.se2 import Pose

# A step between two readings is plausible up to this multiple of the robot's maximum speed,
SPEED_TOLERANCE_FACTOR = 1.5
# plus this distance and this rotation.
STEP_TOLERANCE_M = 0.05
STEP_TOLERANCE_RAD = 0.1
# A robot's driver node stops it if its pose is stale, so a longer gap between readings allows no
# more travel than this one.
MAX_UNOBSERVED_DRIVE_S = 1.0
# Odometry that has just restarted is this close to its origin.
ORIGIN_TOLERANCE_M = 0.002
ORIGIN_TOLERANCE_RAD = 0.02
# Arriving at the origin from further away than this, across a gap, counts as a restart.
MIN_RESTART_DISTANCE_M = 0.02


def _has_odometry_restarted(
    previous_pose: Pose, current_pose: Pose, interval_s: float, max_turn_rate: float
) -> bool:
    """Return whether odometry was reset to its origin by a step too short to count as a jump."""
    if math.hypot(current_pose[X], current_pose[Y]) > ORIGIN_TOLERANCE_M:
        return False
    has_gap = interval_s > STALE_TIMEOUT_S
    if has_gap and math.hypot(previous_pose[X], previous_pose[Y]) > MIN_RESTART_DISTANCE_M:
        return True
    max_rotation_rad = STEP_TOLERANCE_RAD
    if not has_gap:
        max_rotation_rad += SPEED_TOLERANCE_FACTOR * max_turn_rate * interval_s
    rotation_rad = abs(se2.wrap_angle(current_pose[YAW] - previous_pose[YAW]))
    return abs(current_pose[YAW]) < ORIGIN_TOLERANCE_RAD and rotation_rad > max_rotation_rad


class OdometryLocalizer:
    """Transforms odometry to the arena's frame, and bounds the accumulated position error.

    Attributes:
        wheel_travel_m: The distance that the faster wheel has covered since `reset`.
        is_lost: Whether the odometry has jumped, as it does when the base restarts. Only `reset`
            clears it.
    """

    def __init__(self, start_pose: Pose, half_track_m: float) -> None:
        """`start_pose` is in the arena's frame. `half_track_m` is half the wheel separation."""
        self._start_pose = start_pose
        self._start_position = complex(start_pose[X], start_pose[Y])
        self._half_track_m = half_track_m
        self.reset()

    def reset(self) -> None:
        """Assume that the robot is at its start pose when the next reading is taken."""
        self.wheel_travel_m = 0.0
        self.is_lost = False
        self._last_reading: tuple[float, Pose] | None = None
        self._odometry_frame = self._start_pose  # in the arena's frame; set by the first reading
        self._position = self._start_position
        self._elapsed_s = 0.0
        self._position_integral = 0j  # over time, in m s

    def update_pose(self, time: float, odometry_pose: Pose, max_speed_mps: float) -> Pose | None:
        """Process one odometry reading.

        Args:
            time: The time of the reading.
            odometry_pose: The pose in the odometry's frame.
            max_speed_mps: The robot's maximum speed, which bounds a plausible step.

        Returns:
            The pose in the arena's frame, or None if the reading is not finite or `is_lost`.
        """
        if not math.isfinite(sum(odometry_pose)):
            return None
        if self._last_reading is None:
            inverse_pose = se2.invert_pose(odometry_pose)
            self._odometry_frame = se2.compose_poses(self._start_pose, inverse_pose)
        else:
            last_time, last_pose = self._last_reading
            self._accumulate_step(last_pose, odometry_pose, abs(time - last_time), max_speed_mps)
        self._last_reading = (time, odometry_pose)
        if self.is_lost:
            return None
        pose = se2.compose_poses(self._odometry_frame, odometry_pose)
        self._position = complex(pose[X], pose[Y])
        return pose

    def get_error_bound(self, drift: float, heading_error: float, heading_drift: float) -> float:
        """Return the bound on the position error, in m.

        An error in the start heading rotates the path about the start position. A heading that
        drifts at a constant rate rotates it about the time-averaged position.

        Args:
            drift: The position error in m for each metre of wheel travel (the setting
                `floor.drift`).
            heading_error: The error of the start heading in rad (`floor.heading_error`).
            heading_drift: The heading's drift rate in rad/s (`floor.heading_drift`).
        """
        distance_from_start = abs(self._position - self._start_position)
        # The distance from the time-averaged position, multiplied by the elapsed time.
        offset_integral = abs(self._position * self._elapsed_s - self._position_integral)
        return (
            drift * self.wheel_travel_m
            + heading_error * distance_from_start
            + heading_drift * offset_integral
        )

    def _accumulate_step(
        self, last_pose: Pose, pose: Pose, interval_s: float, max_speed_mps: float
    ) -> None:
        rotation_rad = abs(se2.wrap_angle(pose[YAW] - last_pose[YAW]))
        travel_m = math.dist(pose[:2], last_pose[:2]) + rotation_rad * self._half_track_m
        drive_duration_s = min(interval_s, MAX_UNOBSERVED_DRIVE_S)
        max_travel_m = STEP_TOLERANCE_M + SPEED_TOLERANCE_FACTOR * max_speed_mps * drive_duration_s
        max_turn_rate = max_speed_mps / self._half_track_m
        has_restarted = _has_odometry_restarted(last_pose, pose, interval_s, max_turn_rate)
        if travel_m > max_travel_m or has_restarted:
            self.is_lost = True
        self.wheel_travel_m += travel_m
        self._elapsed_s += interval_s
        self._position_integral += self._position * interval_s
