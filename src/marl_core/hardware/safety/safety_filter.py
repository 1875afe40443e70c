"""Decides which velocity a robot's driver node sends to its base for each action of the policy.

Robots are circular, so turning in place is always safe. Obstacles limit only the forward speed,
and a robot that has been stopped in front of one can turn and drive away.

An operator *arms* a robot to allow it to move. After each arming, the robot turns in place to
verify that the tracked pose is its own, which is the *pose check*.
"""

import math
from collections import deque
from itertools import islice

import numpy as np

from marl_core.hardware.array_types import POSE_SIZE, X, Y
from marl_core.hardware.driver_config import DriverConfig
from marl_core.hardware.perception.laser_scan import Scan
from marl_core.hardware.perception.planar_pose import MAX_TILT_RAD
from marl_core.hardware.perception.pose_snapshot import PoseSnapshot
from marl_core.hardware.safety.known_geometry import KnownGeometry
from marl_core.hardware.safety.motion_monitor import MotionMonitor
from marl_core.hardware.safety.obstacle_map import SCAN_TIMEOUT_S, ObstacleMap
from marl_core.hardware.safety.pose_check import PoseCheck
from marl_core.hardware.safety.speed_limits import SpeedLimiter
from marl_core.hardware.stop_reason import Fault, StopReason
from marl_core.hardware.timing import CONTROL_PERIOD_S, STALE_TIMEOUT_S
from marl_core.scene import diff_drive, se2
from marl_core.scene.se2 import Pose

# Only a wrong pose puts a robot's centre further outside the arena than this.
MAX_OUTSIDE_DISTANCE_M = 0.1
CONTACT_GAP_M = 0.05  # below which two bodies may be touching, given noise and delay
TILT_TIMEOUT_S = STALE_TIMEOUT_S  # a tilted pose stops the robot at once, and then disarms it
SNAPSHOT_HISTORY_LENGTH = round(SCAN_TIMEOUT_S / CONTROL_PERIOD_S)
SPEED_LIMIT_SNAPSHOT_COUNT = 8  # the speed limits apply to the worst of these latest snapshots


class SafetyFilter:
    """The safety rules of one robot's driver.

    Feed it with `add_snapshot`, `add_scan` and `odometry.add_reading`. In each control period, call
    either `filter_action` or `stop_motion`, and send `velocity` to the base.

    Attributes:
        velocity: The (v, w) to send to the base.
        is_halted: Whether `velocity` disregards the action entirely.
        fault: If not None, the driver must disarm. `restart_checks` clears it.
        odometry: The monitor of the base's odometry.
    """

    def __init__(self, config: DriverConfig) -> None:
        self.velocity = (0.0, 0.0)
        self.is_halted = True
        self.fault: Fault | None = None
        self._config = config
        self._drive_parameters = config.drive_parameters
        self._geometry = KnownGeometry(config)
        self._speed_limiter = SpeedLimiter(config, self._geometry)
        self._obstacle_map = ObstacleMap(config, self._geometry)
        self._motion_monitor = MotionMonitor(
            config.reaction_time_s, has_independent_odometry=not config.poses_are_odometry
        )
        self.odometry = self._motion_monitor.odometry
        self._snapshots: deque[PoseSnapshot] = deque(maxlen=SNAPSHOT_HISTORY_LENGTH)
        self._last_command_time = -math.inf
        self._last_upright_time = -math.inf
        self.restart_checks(-math.inf)

    @property
    def is_pose_verified(self) -> bool:
        """Whether the pose check has passed since the last arming and the last pose jump."""
        return self._pose_check.has_passed

    def restart_checks(self, current_time: float) -> None:
        """Clear `fault`, and require a new pose check. Call this at each arming."""
        self.fault = None
        self._motion_monitor.reset()
        self._pose_check = PoseCheck(self._config, self.odometry, current_time)

    def add_snapshot(self, snapshot: PoseSnapshot) -> None:
        """Process the tracked poses of all robots and the ball, from one marl_msgs/Floor."""
        self._snapshots.append(snapshot)
        robot_index = self._config.robot_index
        if snapshot.tilts_rad[robot_index] <= MAX_TILT_RAD:
            self._last_upright_time = snapshot.time
        if self._is_pose_fresh(snapshot.time):
            x, y, yaw = snapshot.measured_poses[robot_index].tolist()
            measurement_time = snapshot.time - float(snapshot.measurement_ages_s[robot_index])
            is_in_contact = self._is_in_contact(snapshot)
            self._motion_monitor.add_measurement(measurement_time, (x, y, yaw), is_in_contact)

    def add_scan(self, arrival_time: float, scan: Scan) -> None:
        """Process one laser scan. It is dropped if the latest snapshot has no valid pose."""
        if self._snapshots and self._is_pose_fresh(self._snapshots[-1].time):
            self._obstacle_map.add_scan(arrival_time, scan, self._snapshots)

    def get_sector_ranges(self) -> list[float]:
        """Return the last scan's nearest range (m) in each sector around the latest pose, or []."""
        if not self._snapshots:
            return []
        return self._obstacle_map.get_sector_ranges(self._predict_pose(self._snapshots[-1].time))

    def stop_motion(self, current_time: float) -> None:
        """Set `velocity` to zero, without an acceleration ramp."""
        self._set_velocity(current_time, 0.0, 0.0)
        self.is_halted = True

    def filter_action(
        self, current_time: float, action_time: float, v: float, w: float
    ) -> StopReason:
        """Set `velocity` for an action.

        Args:
            current_time: The time at which `velocity` will be sent.
            action_time: The action's stamp, which must be at most `STALE_TIMEOUT_S` old.
            v: The requested forward speed in m/s.
            w: The requested turn rate in rad/s.

        Returns:
            The reason for which the robot is stopped or slowed, or NONE.
        """
        reason = self._check_sensors(current_time)
        if reason is StopReason.NONE:
            if not self.is_pose_verified:
                self._step_pose_check(current_time)
                return StopReason.POSE_CHECK
            reason = self._check_action(current_time - action_time, v, w)
        if reason is not StopReason.NONE:
            self.stop_motion(current_time)
            return reason
        return self._apply_action(current_time, v, w)

    @staticmethod
    def _check_action(age_s: float, v: float, w: float) -> StopReason:
        if not math.isfinite(v + w):
            return StopReason.INVALID_ACTION
        if age_s > STALE_TIMEOUT_S:
            return StopReason.STALE_ACTION
        return StopReason.NONE

    def _check_sensors(self, current_time: float) -> StopReason:
        """Latch any new fault, and return why the sensors allow no motion at all, or NONE."""
        if not self._snapshots or not self._is_pose_fresh(current_time):
            return StopReason.STALE_POSE
        if self._motion_monitor.has_jumped and self.is_pose_verified:
            self.restart_checks(current_time)  # the pose may now be that of another body
        if self.fault is None:
            self.fault = self._find_fault(current_time)
        if self.fault is not None:
            return self.fault.reason
        if self._is_tilted():
            return StopReason.TILTED_POSE
        x, y, _ = self._predict_pose(current_time)
        wall_distances = self._geometry.get_wall_distances(np.array([complex(x, y)]))
        if wall_distances.min() < -MAX_OUTSIDE_DISTANCE_M:
            return StopReason.OUTSIDE_ARENA
        return self._obstacle_map.get_stop_reason(current_time)

    def _find_fault(self, current_time: float) -> Fault | None:
        if self._is_tilted() and current_time - self._last_upright_time > TILT_TIMEOUT_S:
            return Fault(StopReason.TILTED_POSE)
        if self.odometry.has_uncommanded_motion:
            return Fault(StopReason.UNCOMMANDED_MOTION)
        if self.is_pose_verified:
            return self._motion_monitor.find_fault()
        return self._pose_check.fault

    def _step_pose_check(self, current_time: float) -> None:
        turn_rate = self._pose_check.compute_turn_rate(self._snapshots[-1])
        if self.is_pose_verified:
            self._motion_monitor.reset()
        _, w = self._limit_acceleration(current_time, 0.0, turn_rate)
        self._set_velocity(current_time, 0.0, w)
        self.is_halted = True

    def _apply_action(self, current_time: float, v: float, w: float) -> StopReason:
        target_v, target_w = self._limit_wheel_speeds(v, w)
        override_reason = StopReason.NONE
        if target_v < 0 and self._config.has_backup_limit:  # the base restricts reversing
            override_reason = StopReason.BACKUP_LIMIT
            target_v = 0.0
        elif self._motion_monitor.is_stalled(target_v):  # pushing without progress
            override_reason = StopReason.BLOCKED
            target_v = 0.0
        ramped_v, ramped_w = self._limit_acceleration(current_time, target_v, target_w)
        safe_v, limit_reason = self._speed_limiter.limit_speed(
            velocity=(ramped_v, ramped_w),
            target_speed=target_v,
            pose=self._predict_pose(current_time),
            # The commanded displacement that the measured pose does not show yet.
            position_error=self._motion_monitor.unmeasured_displacement,
            snapshots=list(islice(reversed(self._snapshots), SPEED_LIMIT_SNAPSHOT_COUNT)),
            # The lidar returns that no known object explains.
            unknown_points=self._obstacle_map.unknown_points,
        )
        self._set_velocity(current_time, float(safe_v), float(ramped_w))
        self.is_halted = override_reason is StopReason.BACKUP_LIMIT and target_w == 0
        return limit_reason if override_reason is StopReason.NONE else override_reason

    def _limit_wheel_speeds(self, v: float, w: float) -> tuple[float, float]:
        """Return (v, w), scaled down to the base's maximum speed and turn rate."""
        left, right = diff_drive.compute_wheel_speeds(v, w, self._drive_parameters)
        return diff_drive.compute_twist(left, right, self._drive_parameters)

    def _limit_acceleration(self, current_time: float, v: float, w: float) -> tuple[float, float]:
        """Return the next (v, w) on the acceleration ramp from `velocity` to the given one."""
        parameters = self._drive_parameters
        interval_s = min(current_time - self._last_command_time, CONTROL_PERIOD_S)
        last_v, last_w = self.velocity
        last_left, last_right = diff_drive.compute_wheel_speeds(last_v, last_w, parameters)
        target_left, target_right = diff_drive.compute_wheel_speeds(v, w, parameters)
        left, right = diff_drive.ramp_wheel_speeds(
            last_left, last_right, target_left, target_right, parameters.acceleration * interval_s
        )
        return diff_drive.compute_twist(left, right, parameters)

    def _set_velocity(self, current_time: float, v: float, w: float) -> None:
        interval_s = min(current_time - self._last_command_time, STALE_TIMEOUT_S)
        self._motion_monitor.record_command(current_time, interval_s, v, w)
        self._pose_check.record_command(current_time, interval_s, w)
        self.velocity = (v, w)
        self._last_command_time = current_time

    def _is_tilted(self) -> bool:
        return self._last_upright_time < self._snapshots[-1].time

    def _is_pose_fresh(self, current_time: float) -> bool:
        """Return whether this robot's measurement is recent, and all bodies' states are finite."""
        snapshot = self._snapshots[-1]
        age_s = current_time - snapshot.time + snapshot.measurement_ages_s[self._config.robot_index]
        return bool(age_s <= STALE_TIMEOUT_S and np.isfinite(snapshot.estimated_states).all())

    def _predict_pose(self, current_time: float) -> Pose:
        snapshot = self._snapshots[-1]
        x, y, yaw = snapshot.estimated_states[self._config.robot_index, :POSE_SIZE].tolist()
        v, w = self.velocity
        return se2.integrate_pose((x, y, yaw), v, w, current_time - snapshot.time)

    def _is_in_contact(self, snapshot: PoseSnapshot) -> bool:
        """Return whether the robot may be touching a robot, a pillar, the ball or a solid wall."""
        config = self._config
        geometry = self._geometry
        position = snapshot.get_position(config.robot_index)
        ball_states = snapshot.estimated_states[config.robot_count :]  # [0 or 1, 6]
        ball_centres = ball_states[:, X] + 1j * ball_states[:, Y]
        # The discs are the other robots and the pillars.
        surface_distances = [
            *(abs(geometry.get_disc_centres(snapshot) - position) - geometry.disc_radii),
            *(abs(ball_centres - position) - config.ball_radius_m),
        ]
        if config.has_solid_walls:
            surface_distances.extend(geometry.get_wall_distances(np.array([position]))[0])
        min_distance = min(surface_distances, default=math.inf)
        return bool(min_distance < self._drive_parameters.radius + CONTACT_GAP_M)
