"""Verifies that a tracked pose belongs to this robot, before the robot may drive.

The robot turns in place, which is safe at any true position. Each turn eliminates the robots whose
poses did not follow it, and the check passes if only this robot's pose remains. Comparing motion
during an episode is not sufficient: two robots with swapped poses and equal commands would both
pass until one of them reached the arena's edge.
"""

import math
import random

import numpy as np

from marl_core.hardware.array_types import YAW, X, Y
from marl_core.hardware.driver_config import DriverConfig
from marl_core.hardware.perception.pose_snapshot import PoseSnapshot
from marl_core.hardware.safety.odometry_monitor import OdometryMonitor
from marl_core.hardware.stop_reason import Fault, StopReason
from marl_core.hardware.timing import STALE_TIMEOUT_S
from marl_core.scene import se2

TURN_ANGLE_RAD = 0.35
TURN_RATE_RAD_PER_S = 1.0
# A pose follows a turn if its measured rotation, divided by the commanded one, is in this range,
MIN_ROTATION_RATIO = 0.4
MAX_ROTATION_RATIO = 1.8
# and its position changes by less than this.
MAX_DISPLACEMENT_M = 0.08
MIN_TURN_COUNT = 2
MAX_RANDOM_TURN_COUNT = 4  # after the turns that encode the robot's index
MAX_ATTEMPT_COUNT = 2  # another robot may push this one during an attempt


class PoseCheck:
    """One run of the check. The directions of its first turns are the bits of the robot's index.

    Attributes:
        has_passed: Whether the pose has been verified.
        fault: The diagnosis if the check has failed, or else None.
    """

    def __init__(self, config: DriverConfig, odometry: OdometryMonitor, start_time: float) -> None:
        """The first turn begins one reaction time after `start_time`, when the base is at rest."""
        self.has_passed = False
        self.fault: Fault | None = None
        self._config = config
        self._odometry = odometry
        self._index_bit_count = (config.robot_count - 1).bit_length()
        self._rng = random.Random(config.robot_index)
        self._attempt_count = 0
        self._snapshot_before_turn: PoseSnapshot | None = None
        self._turn_direction = 0  # 1 for left, -1 for right, or 0 while the base comes to rest
        self._commanded_rotation_rad = 0.0  # in the current turn
        self._odometry_rotation_before_turn_rad = 0.0
        self._last_motion_time = start_time
        self._begin_attempt()

    def record_command(self, time: float, interval_s: float, w: float) -> None:
        """Record the turn rate sent at `time`, which is `interval_s` after the previous command."""
        self._commanded_rotation_rad += w * interval_s
        if w != 0:
            self._last_motion_time = time

    def compute_turn_rate(self, snapshot: PoseSnapshot) -> float:
        """Advance the check with the latest snapshot, and return the rate to command in rad/s."""
        measurement_time = snapshot.time - snapshot.measurement_ages_s[self._config.robot_index]
        if self._turn_direction:
            if abs(self._commanded_rotation_rad) >= TURN_ANGLE_RAD:
                self._turn_direction = 0
        elif measurement_time > self._last_motion_time + self._config.reaction_time_s:
            if self._snapshot_before_turn is not None:
                self._evaluate_turn(self._snapshot_before_turn, snapshot)
            if not self.has_passed and self.fault is None:
                self._begin_turn(snapshot)
        return self._turn_direction * TURN_RATE_RAD_PER_S

    def _begin_attempt(self) -> None:
        self._attempt_count += 1
        self._turn_count = 0
        # For each robot, whether its pose has followed every turn of this attempt.
        self._is_candidate = np.ones(self._config.robot_count, bool)

    def _begin_turn(self, snapshot: PoseSnapshot) -> None:
        if self._turn_count < self._index_bit_count:
            turns_left = bool((self._config.robot_index >> self._turn_count) & 1)
        else:
            # Random directions distinguish robots whose checks began at different times.
            turns_left = self._rng.random() < 0.5
        self._turn_direction = 1 if turns_left else -1
        self._snapshot_before_turn = snapshot
        self._commanded_rotation_rad = 0.0
        self._odometry_rotation_before_turn_rad = self._odometry.total_rotation_rad

    def _evaluate_turn(self, before: PoseSnapshot, after: PoseSnapshot) -> None:
        pose_changes = after.measured_poses - before.measured_poses
        rotations_rad = np.array([se2.wrap_angle(angle) for angle in pose_changes[:, YAW]])
        rotation_ratios = rotations_rad / self._commanded_rotation_rad
        self._is_candidate &= rotation_ratios > MIN_ROTATION_RATIO
        self._is_candidate &= rotation_ratios < MAX_ROTATION_RATIO
        self._is_candidate &= np.hypot(pose_changes[:, X], pose_changes[:, Y]) < MAX_DISPLACEMENT_M
        self._is_candidate &= after.measurement_ages_s <= STALE_TIMEOUT_S
        self._turn_count += 1

        candidate_count = self._is_candidate.sum()
        is_decided = self._turn_count >= MIN_TURN_COUNT and candidate_count <= 1
        if not is_decided and self._turn_count < self._index_bit_count + MAX_RANDOM_TURN_COUNT:
            return
        robot_index = self._config.robot_index
        if self._is_candidate[robot_index] and candidate_count == 1:
            self.has_passed = True
        elif self._attempt_count < MAX_ATTEMPT_COUNT:
            self._begin_attempt()
        else:
            # A tilt is the angle between a measured pose's up axis and the vertical.
            tilt_rad = max(before.tilts_rad[robot_index], after.tilts_rad[robot_index])
            cause = self._diagnose_failure(after.time, rotation_ratios[robot_index], tilt_rad)
            self.fault = Fault(StopReason.POSE_MISMATCH, cause)

    def _diagnose_failure(self, time: float, rotation_ratio: float, tilt_rad: float) -> str:
        """Return the likely cause. `rotation_ratio` and `tilt_rad` are those of the last turn."""
        config = self._config
        other_names = [
            config.body_names[candidate_index]
            for candidate_index in np.flatnonzero(self._is_candidate)
            if candidate_index != config.robot_index
        ]
        if other_names and self._is_candidate[config.robot_index]:
            return f"the pose of {other_names[0]} follows it too, so both probably track one body"
        if other_names:
            return f"the pose of {other_names[0]} follows it, so their names are probably swapped"
        min_rotation_rad = MIN_ROTATION_RATIO * TURN_ANGLE_RAD
        # The setting `floor.up` names the vertical axis of the motion capture frame.
        if tilt_rad > min_rotation_rad:
            return "it tilts when the robot turns, so floor.up is probably not the vertical axis"
        odometry_rotation_rad = math.fabs(
            self._odometry.total_rotation_rad - self._odometry_rotation_before_turn_rad
        )
        if self._odometry.is_fresh(time) and odometry_rotation_rad < min_rotation_rad:
            return "its odometry shows no turn either, so its motors are probably off"
        if MIN_ROTATION_RATIO < -rotation_ratio < MAX_ROTATION_RATIO:
            return "it turns the opposite way, so it probably follows another body or is mirrored"
        return "it probably follows another body, or floor.up is not the vertical axis"
