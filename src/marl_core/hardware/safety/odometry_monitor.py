"""Records the motion that a base's odometry reports, and detects uncommanded motion."""

import cmath
import math

from marl_core.hardware.array_types import YAW, X, Y
from marl_core.hardware.safety.velocity_log import VelocityLog
from marl_core.hardware.timing import STALE_TIMEOUT_S
from marl_core.scene import se2
from marl_core.scene.se2 import Pose

SPEED_TOLERANCE_MPS = 0.03
SPEED_TOLERANCE_FACTOR = 1.25
# The duration for which the speed must lie outside the commanded range to count as uncommanded.
UNCOMMANDED_MOTION_TIMEOUT_S = 0.25
# After a gap in the odometry, the base may still execute delayed commands for this long.
GAP_RECOVERY_DURATION_S = 1.0


class OdometryMonitor:
    """Compares the odometry's forward speed with the range of the recent commands.

    Attributes:
        measured_speeds: The forward speed in m/s, differentiated from the odometry's poses.
        total_rotation_rad: The signed sum of the rotations between consecutive readings.
        has_uncommanded_motion: Whether the base has driven without a command. It stays true until
            the caller clears it.
    """

    def __init__(self, commanded_speeds: VelocityLog, reaction_time_s: float) -> None:
        """The base is expected to follow `commanded_speeds` within `reaction_time_s`."""
        self.measured_speeds = VelocityLog()
        self.total_rotation_rad = 0.0
        self.has_uncommanded_motion = False
        self._commanded_speeds = commanded_speeds
        self._command_window_s = reaction_time_s + STALE_TIMEOUT_S
        self._last_time = -math.inf
        self._last_pose: Pose = (0.0, 0.0, 0.0)
        self._suppression_end_time = -math.inf  # until which all motion counts as commanded

    def is_fresh(self, current_time: float) -> bool:
        """Return whether the latest reading is at most `STALE_TIMEOUT_S` old."""
        return current_time - self._last_time <= STALE_TIMEOUT_S

    def add_reading(self, time: float, pose: Pose, speed_mps: float) -> None:
        """Process one reading, unless it is out of order or not finite.

        Args:
            time: The time of the reading.
            pose: The pose in the odometry's frame.
            speed_mps: The forward speed that the odometry reports.
        """
        if time <= self._last_time or not math.isfinite(sum(pose) + speed_mps):
            return
        if self.is_fresh(time):
            displacement = complex(pose[X] - self._last_pose[X], pose[Y] - self._last_pose[Y])
            distance_m = (displacement * cmath.exp(-1j * pose[YAW])).real
            self.measured_speeds.append(self._last_time, distance_m / (time - self._last_time))
            self.total_rotation_rad += se2.wrap_angle(pose[YAW] - self._last_pose[YAW])
        else:
            self._suppression_end_time = time + GAP_RECOVERY_DURATION_S
        self._last_time = time
        self._last_pose = pose
        if self._is_speed_commanded(time, speed_mps):
            self._suppression_end_time = max(self._suppression_end_time, time)
        elif time - self._suppression_end_time > UNCOMMANDED_MOTION_TIMEOUT_S:
            self.has_uncommanded_motion = True

    def _is_speed_commanded(self, time: float, speed_mps: float) -> bool:
        min_speed, max_speed = self._commanded_speeds.get_range(time - self._command_window_s)
        lower_bound = min_speed * SPEED_TOLERANCE_FACTOR - SPEED_TOLERANCE_MPS
        upper_bound = max_speed * SPEED_TOLERANCE_FACTOR + SPEED_TOLERANCE_MPS
        return lower_bound <= speed_mps <= upper_bound
