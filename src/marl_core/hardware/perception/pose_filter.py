"""Estimates a body's current state from delayed and noisy pose measurements.

A body is a robot or the ball. `v` is a forward speed in m/s, and `w` a turn rate in rad/s.
"""

import math
from collections import deque
from typing import NamedTuple

from marl_core.hardware.array_types import YAW, X, Y
from marl_core.hardware.timing import STALE_TIMEOUT_S
from marl_core.scene import se2
from marl_core.scene.se2 import Pose

SMOOTHING_TIME_CONSTANT_S = 0.08
MAX_STEP_DISTANCE_M = 0.3  # between two measurements; a larger step reinitialises the filter
COMMAND_HISTORY_LENGTH = 32
# A command moves the robot if v exceeds this in m/s, or w in rad/s.
MIN_COMMAND_MAGNITUDE = 0.005
# The duration of commanded motion with an unchanged pose, after which that pose stays rejected.
FROZEN_POSE_TIMEOUT_S = 0.3


class _TimedCommand(NamedTuple):
    effective_time: float  # at which the base is expected to start following it
    v: float
    w: float


class PoseFilter:
    """An alpha-beta filter whose prediction step integrates the body's velocity commands.

    The filter's velocity state is the residual that the commands do not explain, such as wheel
    slip. For the ball, which has no commands, that is its whole velocity.

    Attributes:
        measurement_time: The time of the latest accepted measurement, or -inf.
        measurement: The latest accepted pose, unfiltered.
        tilt: The tilt of that measurement, in rad.
    """

    def __init__(self, command_lag_s: float) -> None:
        """`command_lag_s` is the typical delay from a command to the base's response."""
        self.measurement_time = -math.inf
        self.measurement: Pose = (0.0, 0.0, 0.0)
        self.tilt = 0.0
        self._command_lag_s = command_lag_s
        self._filtered_pose: Pose = (0.0, 0.0, 0.0)  # at `measurement_time`
        self._residual_velocity = [0.0, 0.0, 0.0]  # of x, y and yaw
        self._commands: deque[_TimedCommand] = deque(maxlen=COMMAND_HISTORY_LENGTH)
        self._last_raw_pose: Pose | None = None
        self._last_raw_time = -math.inf
        self._frozen_duration_s = 0.0

    @property
    def has_measurement(self) -> bool:
        """Whether any measurement has been accepted."""
        return math.isfinite(self.measurement_time)

    def record_command(self, time: float, v: float, w: float) -> None:
        """Record the command that was sent to the base at `time`, unless it is not finite."""
        if math.isfinite(v + w):
            self._commands.append(_TimedCommand(time + self._command_lag_s, v, w))

    def detect_frozen_pose(self, time: float, pose: Pose) -> bool:
        """Return whether `pose` is an exact repetition that must be discarded.

        Motion capture that loses a body may repeat its last pose with new stamps. Call this with
        every raw pose, since it keeps state.
        """
        v, w = self._get_command_at(time)
        is_commanded = max(abs(v), abs(w)) > MIN_COMMAND_MAGNITUDE
        is_repeated = pose == self._last_raw_pose
        if not is_repeated:
            self._frozen_duration_s = 0.0
        elif is_commanded:
            self._frozen_duration_s += time - self._last_raw_time
        self._last_raw_pose = pose
        self._last_raw_time = time
        return is_repeated and (is_commanded or self._frozen_duration_s > FROZEN_POSE_TIMEOUT_S)

    def clear_frozen_pose(self) -> None:
        """Accept a repeated pose again.

        Call it when the robot is armed (allowed to move). The robot then verifies its pose by
        turning in place.
        """
        self._frozen_duration_s = 0.0

    def add_measurement(self, time: float, pose: Pose, tilt: float = 0.0) -> None:
        """Correct the estimate. A measurement that is out of order or not finite is ignored.

        Args:
            time: The time of the measurement.
            pose: The measured pose in the arena's frame.
            tilt: The angle between the body's up axis and the vertical, in rad.
        """
        interval_s = time - self.measurement_time
        if interval_s <= 0 or not math.isfinite(sum(pose)):
            return
        step_distance_m = math.dist(pose[:2], self._filtered_pose[:2])
        if interval_s > STALE_TIMEOUT_S or step_distance_m > MAX_STEP_DISTANCE_M:
            self._filtered_pose = pose
            self._residual_velocity = [0.0, 0.0, 0.0]
        else:
            x, y, yaw = self._predict_pose(time)
            errors = (pose[X] - x, pose[Y] - y, se2.wrap_angle(pose[YAW] - yaw))
            alpha = 1 - math.exp(-interval_s / SMOOTHING_TIME_CONSTANT_S)
            beta = alpha * alpha / (2 - alpha)  # the Benedict-Bordner relation
            self._filtered_pose = (
                x + alpha * errors[X],
                y + alpha * errors[Y],
                yaw + alpha * errors[YAW],
            )
            for axis, error in enumerate(errors):
                self._residual_velocity[axis] += beta * error / interval_s
        self.measurement_time = time
        self.measurement = pose
        self.tilt = tilt

    def estimate_state(self, current_time: float) -> tuple[float, ...]:
        """Predict the state for the time at which a command sent at `current_time` takes effect.

        Returns:
            x, y, yaw, vx, vy and yaw rate. If the latest measurement is stale, this is the last
            filtered pose with zero velocity.
        """
        if current_time - self.measurement_time > STALE_TIMEOUT_S:
            x, y, yaw = self._filtered_pose
            return x, y, se2.wrap_angle(yaw), 0.0, 0.0, 0.0
        prediction_time = current_time + self._command_lag_s
        x, y, yaw = self._predict_pose(prediction_time)
        v, w = self._get_command_at(prediction_time)
        residual_vx, residual_vy, residual_yaw_rate = self._residual_velocity
        vx = v * math.cos(yaw) + residual_vx
        vy = v * math.sin(yaw) + residual_vy
        return x, y, se2.wrap_angle(yaw), vx, vy, w + residual_yaw_rate

    def _get_command_at(self, time: float) -> tuple[float, float]:
        """Return the (v, w) that is in effect at `time`. A stale command counts as zero."""
        for command in reversed(self._commands):
            if 0 <= time - command.effective_time < STALE_TIMEOUT_S:
                return command.v, command.w
        return 0.0, 0.0

    def _predict_pose(self, end_time: float) -> Pose:
        """Integrate the commands and the residual velocity from the latest measurement on."""
        command_times = [
            command.effective_time
            for command in self._commands
            if self.measurement_time < command.effective_time < end_time
        ]
        pose = self._filtered_pose
        segment_start_time = self.measurement_time
        for segment_end_time in (*command_times, end_time):
            v, w = self._get_command_at(segment_start_time)
            pose = se2.integrate_pose(pose, v, w, segment_end_time - segment_start_time)
            segment_start_time = segment_end_time
        duration_s = end_time - self.measurement_time
        return (
            pose[X] + self._residual_velocity[X] * duration_s,
            pose[Y] + self._residual_velocity[Y] * duration_s,
            pose[YAW] + self._residual_velocity[YAW] * duration_s,
        )
