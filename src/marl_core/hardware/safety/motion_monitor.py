"""Compares a robot's commanded motion with its measured motion while it drives.

Positions and position errors are complex numbers, x + iy, in m. `v` is a forward speed in m/s, and
`w` a turn rate in rad/s. A *rigid body* is a robot's set of motion capture markers.
"""

import cmath
import math

import numpy as np

from marl_core.hardware.array_types import YAW, Array, X, Y
from marl_core.hardware.safety.odometry_monitor import OdometryMonitor
from marl_core.hardware.safety.velocity_log import VelocityLog
from marl_core.hardware.stop_reason import Fault, StopReason
from marl_core.hardware.timing import CONTROL_PERIOD_S, STALE_TIMEOUT_S
from marl_core.scene import se2
from marl_core.scene.se2 import Pose

# The latencies are spaced evenly from 0 to one control period more than the reaction time.
LATENCY_HYPOTHESIS_COUNT = 4
TYPICAL_LATENCY_INDEX = 1  # the hypothesis that `unmeasured_displacement` uses
MIN_SPEED_RATIO = 0.5  # of the command, if odometry confirms that the base has slowed down
MIN_MEASUREMENT_INTERVAL_S = CONTROL_PERIOD_S / 10  # a shorter one is a repeated measurement

MAX_POSITION_ERROR_M = 0.07
FAULT_MEASUREMENT_COUNT = 3  # consecutive mismatched measurements that make a fault
# The error decays over this distance and this time, so a speed error of a third is tolerated.
ERROR_DECAY_DISTANCE_M = 0.2
ERROR_DECAY_TIME_S = 10.0

POSITION_JUMP_M = 0.1  # of unexplained displacement between two measurements
HEADING_JUMP_RAD = 0.8  # of unexplained rotation, as when symmetric markers are confused
CONTACT_HOLD_DURATION_S = 0.5  # for which a contact still counts after it was last detected
MAX_SKID_DURATION_S = 1.5  # from a contact to a mismatch that may be a skid

# A change of pose counts as progress if it exceeds one of these, which noise does not.
PROGRESS_DISTANCE_M = 0.05
PROGRESS_ROTATION_RAD = 0.3
MIN_PROGRESS_COSINE = 0.25  # between a displacement and the commanded direction
STALL_DISTANCE_M = 0.15  # commanded in one direction without progress
STALL_ROTATION_RAD = math.tau  # commanded without progress

MAX_ODOMETRY_ERROR_M = MAX_POSITION_ERROR_M / 2  # below which the pose agrees with odometry
DIAGNOSIS_WINDOW_S = 2 * STALE_TIMEOUT_S  # of recent commands, from which a cause is inferred


class MotionMonitor:
    """Accumulates the error between measured and expected displacement under several hypotheses.

    Each hypothesis but the last is one latency of the base. The last is that the base drives more
    slowly than commanded, as far as its odometry confirms it. The pose agrees with the commands
    if it does so under any hypothesis.

    A contact explains any error. So that a wrong pose that shows a contact cannot suppress the
    comparison indefinitely, `is_stalled` bounds the distance commanded without progress. An impact
    can make a robot skid beyond the contact, which counts as a jump.

    Attributes:
        odometry: The monitor of the base's odometry.
        has_jumped: Whether the pose has jumped since `reset`. The safety filter then repeats the
            pose check, in which the robot turns in place to verify that the pose is its own.
    """

    def __init__(self, reaction_time_s: float, has_independent_odometry: bool) -> None:
        """Start without errors or measurements.

        Args:
            reaction_time_s: The maximum delay from a command to the base's response.
            has_independent_odometry: False if the poses themselves come from odometry.
        """
        self._commanded_speeds = VelocityLog()
        self._commanded_turn_rates = VelocityLog()
        self.odometry = OdometryMonitor(self._commanded_speeds, reaction_time_s)
        self._has_independent_odometry = has_independent_odometry
        max_latency_s = reaction_time_s + CONTROL_PERIOD_S
        self._latencies_s = np.linspace(0, max_latency_s, LATENCY_HYPOTHESIS_COUNT)
        self._last_time = -math.inf
        self._last_pose: Pose = (0.0, 0.0, 0.0)
        self._last_contact_time = -math.inf
        self._last_contact_position = 0j
        self.reset()

    def reset(self) -> None:
        """Clear all errors and faults, and continue from the latest measurement."""
        self.has_jumped = False
        self.odometry.has_uncommanded_motion = False
        self._heading_offset_rad = 0.0  # the sum of the heading's jumps
        self._mismatch_count = 0
        self._clear_position_errors()
        self._clear_stall_state()

    @property
    def unmeasured_displacement(self) -> complex:
        """The commanded displacement that the measured pose does not show yet."""
        return -complex(self._position_errors[TYPICAL_LATENCY_INDEX])

    def record_command(self, time: float, interval_s: float, v: float, w: float) -> None:
        """Record the command sent at `time`, which is `interval_s` after the previous one."""
        self._commanded_speeds.append(time, v)
        self._commanded_turn_rates.append(time, w)
        self._stalled_forward_m += max(v, 0) * interval_s
        self._stalled_backward_m += max(-v, 0) * interval_s
        self._stalled_rotation_rad += w * interval_s

    def add_measurement(self, time: float, pose: Pose, is_in_contact: bool) -> None:
        """Process the unfiltered `pose` that was measured at `time`."""
        if time - self._last_time < MIN_MEASUREMENT_INTERVAL_S:
            return
        if is_in_contact:
            self._last_contact_time = time
            self._last_contact_position = complex(pose[X], pose[Y])
        if math.isfinite(self._last_time):
            self._accumulate_position_errors(time, pose)
            self._accumulate_heading_offset(time, pose)
        has_gap = time - self._last_time > STALE_TIMEOUT_S
        self._last_time = time
        self._last_pose = pose
        if has_gap or self._has_recent_contact():
            self._clear_position_errors()
            self._stalled_rotation_rad = 0.0
        if abs(self._position_errors).min() > MAX_POSITION_ERROR_M or self._has_heading_offset():
            self._mismatch_count += 1
        else:
            self._mismatch_count = 0
        if self._mismatch_count >= FAULT_MEASUREMENT_COUNT and self._is_skidding():
            self.has_jumped = True
        self._update_stall_state()

    def is_stalled(self, v: float) -> bool:
        """Return whether the robot has pushed in the direction of `v` too far without progress."""
        stalled_distance_m = self._stalled_forward_m if v > 0 else self._stalled_backward_m
        return v != 0 and self._has_recent_contact() and stalled_distance_m > STALL_DISTANCE_M

    def find_fault(self) -> Fault | None:
        """Return the fault if the pose does not follow the commands, or else None."""
        if self._mismatch_count >= FAULT_MEASUREMENT_COUNT:
            return Fault(StopReason.POSE_MISMATCH, self._diagnose_mismatch())
        if abs(self._stalled_rotation_rad) > STALL_ROTATION_RAD:
            cause = "it does not turn, so it is probably jammed, or its pose follows another body"
            return Fault(StopReason.POSE_MISMATCH, cause)
        return None

    def _clear_position_errors(self) -> None:
        self._position_errors = np.zeros(LATENCY_HYPOTHESIS_COUNT + 1, complex)
        self._odometry_error = 0j  # of the pose against odometry; used only for the diagnosis

    def _clear_stall_state(self) -> None:
        self._last_progress_pose = self._last_pose
        # The motion that has been commanded since the last progress.
        self._stalled_forward_m = 0.0
        self._stalled_backward_m = 0.0
        self._stalled_rotation_rad = 0.0

    def _has_recent_contact(self) -> bool:
        return self._last_time - self._last_contact_time < CONTACT_HOLD_DURATION_S

    def _has_heading_offset(self) -> bool:
        return abs(se2.wrap_angle(self._heading_offset_rad)) > HEADING_JUMP_RAD

    def _can_use_odometry(self, time: float) -> bool:
        return self._has_independent_odometry and self.odometry.is_fresh(time)

    def _is_skidding(self) -> bool:
        """Return whether the robot has left a recent contact faster than any command allows."""
        elapsed_s = self._last_time - self._last_contact_time
        if elapsed_s > MAX_SKID_DURATION_S or self._has_heading_offset():
            return False
        start_time = self._last_contact_time - self._latencies_s[-1]
        min_speed, max_speed = self._commanded_speeds.get_range(start_time)
        position = complex(self._last_pose[X], self._last_pose[Y])
        max_distance_m = max(-min_speed, max_speed) * elapsed_s + MAX_POSITION_ERROR_M
        return abs(position - self._last_contact_position) > max_distance_m

    def _update_stall_state(self) -> None:
        x, y, yaw = self._last_pose
        start_x, start_y, start_yaw = self._last_progress_pose
        local_displacement = complex(x - start_x, y - start_y) * cmath.exp(-1j * yaw)
        if abs(se2.wrap_angle(yaw - start_yaw)) > PROGRESS_ROTATION_RAD:
            self._clear_stall_state()
        elif abs(local_displacement) > PROGRESS_DISTANCE_M:
            self._last_progress_pose = self._last_pose
            self._stalled_rotation_rad = 0.0
            forward_cosine = local_displacement.real / abs(local_displacement)
            if forward_cosine > MIN_PROGRESS_COSINE:
                self._stalled_forward_m = 0.0
            elif forward_cosine < -MIN_PROGRESS_COSINE:
                self._stalled_backward_m = 0.0

    def _integrate_commands(self, commands: VelocityLog, time: float) -> Array:
        """Return the commanded motion from the last measurement to `time`, for each latency."""
        return commands.integrate(self._last_time - self._latencies_s, time - self._latencies_s)

    def _accumulate_heading_offset(self, time: float, pose: Pose) -> None:
        """Sum the heading's jumps, so that one flipped measurement cancels with the flip back."""
        commanded_rotations = self._integrate_commands(self._commanded_turn_rates, time).tolist()
        residuals_rad = [
            se2.wrap_angle(pose[YAW] - self._last_pose[YAW] - commanded_rotation)
            for commanded_rotation in commanded_rotations
        ]
        smallest_residual_rad = min(residuals_rad, key=abs)
        if abs(smallest_residual_rad) > HEADING_JUMP_RAD:
            self._heading_offset_rad += smallest_residual_rad

    def _accumulate_position_errors(self, time: float, pose: Pose) -> None:
        last_x, last_y, last_yaw = self._last_pose
        displacement = complex(pose[X] - last_x, pose[Y] - last_y)
        mean_heading = cmath.exp(1j * (last_yaw + se2.wrap_angle(pose[YAW] - last_yaw) / 2))

        commanded_distances = self._integrate_commands(self._commanded_speeds, time)
        odometry_distance = self._get_odometry_distance(time, commanded_distances)
        bounds = np.append(commanded_distances, commanded_distances * MIN_SPEED_RATIO)
        slowed_distance = np.clip(odometry_distance, bounds.min(), bounds.max())
        expected_distances = np.append(commanded_distances, slowed_distance)
        residuals = displacement - expected_distances * mean_heading
        if abs(residuals).min() > POSITION_JUMP_M:
            self.has_jumped = True

        distance_exponent = abs(commanded_distances).mean() / ERROR_DECAY_DISTANCE_M
        time_exponent = (time - self._last_time) / ERROR_DECAY_TIME_S
        decay = math.exp(-(distance_exponent + time_exponent))
        self._position_errors = self._position_errors * decay + residuals
        self._odometry_error *= decay
        self._odometry_error += displacement - odometry_distance * mean_heading

    def _get_odometry_distance(self, time: float, commanded_distances: Array) -> float:
        """Return the odometry's distance since the last measurement, or else the mean command's."""
        if not self._can_use_odometry(time):
            return float(commanded_distances.mean())
        measured_speeds = self.odometry.measured_speeds
        return float(measured_speeds.integrate(np.array([self._last_time]), np.array([time]))[0])

    def _diagnose_mismatch(self) -> str:
        """Return the likely cause, for the operator."""
        if self._has_heading_offset():
            return "its heading jumped, so the markers of its rigid body are probably symmetric"
        agrees_with_odometry = abs(self._odometry_error) < MAX_ODOMETRY_ERROR_M
        if self._can_use_odometry(self._last_time) and agrees_with_odometry:
            return "its odometry agrees with its pose, so the base is probably not obeying"
        start_time = self._last_time - DIAGNOSIS_WINDOW_S
        if self._commanded_speeds.get_range(start_time) != (0, 0):
            return (
                "it is probably stuck, its pose follows another body, or its rigid body is not "
                "centred on the axle with an x axis that points ahead"
            )
        if self._commanded_turn_rates.get_range(start_time) != (0, 0):
            return "it moves when it turns, so its rigid body is probably not centred on the axle"
        return "it stood still, so it was probably moved, or its pose follows another body"
