"""An emulated lab: bases, odometry, lidars and motion capture, with delay, noise and loss."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marl_core.hardware.array_types import Array
from marl_core.scene import diff_drive, se2
from marl_core.scene.arena import PILLAR_RADIUS, POSE_SIZE, WALL_OFFSET, YAW, Arena, X, Y
from marl_core.scene.diff_drive import DiffDriveParameters
from marl_core.scene.se2 import Pose
from marl_core.settings.experiment import ExperimentSettings
from marl_sim.emulation.base_firmware import EmulatedBase
from marl_sim.emulation.lidar import EmulatedLidars
from marl_sim.emulation.readings import MocapReading, OdometryReading, Reading, ScanReading
from marl_sim.factory import create_gazebo_world
from marl_sim.gazebo.sdf import TICK_S

STEP_PERIOD_S = 0.02  # the intended interval between two calls of `advance_to`
STEPS_PER_POSE = 2  # between two odometry or motion capture readings
STEPS_PER_SCAN = 10  # between two scans of one robot's lidar
MAX_CATCH_UP_TICKS = 10  # physics ticks in one step; the simulation skips any longer stall
BUMP_GAP_M = 0.002  # a smaller gap to an obstacle counts as contact


class _DelayedCommand(NamedTuple):
    arrival_time: float
    robot_index: int
    v: float  # m/s
    w: float  # rad/s


class EmulatedLab:
    """A Gazebo world behind a lossy, delayed link, as `experiment.emulator` configures it.

    It has no clock and does not use ROS: the caller supplies the time, in seconds.

    Attributes:
        world: The Gazebo world, which the caller must close.
        bases: The firmware of each robot.
    """

    def __init__(self, experiment: ExperimentSettings, arena: Arena, start_poses: Array) -> None:
        """Start Gazebo with the bodies at `start_poses` [bodies, 3].

        The world is `arena` with the walls and the `clutter` of `experiment.emulator`. The clutter
        is pillars that are missing from the robots' model of the arena.
        """
        settings = experiment.emulator
        obstacles = (*arena.obstacles, *settings.clutter)
        arena = replace(arena, obstacles=obstacles, walled=settings.walls)
        self.world = create_gazebo_world(arena, experiment.gui)
        self.world.set_poses(np.ones(1, bool), start_poses[None])
        # A base with reflexes, such as a Create 3, moves autonomously after a bump.
        self.bases = [EmulatedBase(robot.profile, settings.reflexes) for robot in arena.robots]
        self._settings = settings
        self._floor = experiment.floor  # has the motion capture's origin and vertical axis
        self._arena = arena
        self._robot_count = len(arena.robots)
        self._drive_parameters = [DiffDriveParameters._make(row) for row in arena.drive_parameters]
        self._rng = np.random.default_rng(experiment.seed)
        self._lidars = EmulatedLidars(arena, settings, self._rng)
        self._odometry_poses: list[Pose] = [(0.0, 0.0, 0.0)] * self._robot_count
        # For each robot, the errors of distance and of yaw for each metre driven.
        self._odometry_errors = settings.drift * self._rng.choice([-1, 1], (self._robot_count, 2))
        self._commands_in_transit: deque[_DelayedCommand] = deque()
        self._readings_in_transit: deque[Reading] = deque()
        self._physics_time: float | None = None  # on the caller's clock
        self._simulated_duration_s = 0.0
        self._step_count = 0

    def send_command(self, current_time: float, robot_index: int, v: float, w: float) -> None:
        """Send `v` in m/s and `w` in rad/s. They arrive after `emulator.delay`, unless lost."""
        if not self._sample_loss():
            arrival_time = current_time + self._settings.delay
            self._commands_in_transit.append(_DelayedCommand(arrival_time, robot_index, v, w))

    def advance_to(self, current_time: float) -> list[Reading]:
        """Simulate up to `current_time`, and return the readings that have arrived by then."""
        start_time = current_time if self._physics_time is None else self._physics_time
        start_time = max(start_time, current_time - MAX_CATCH_UP_TICKS * TICK_S)
        tick_count = min(round((current_time - start_time) / TICK_S), MAX_CATCH_UP_TICKS)
        duration_s = tick_count * TICK_S
        self._physics_time = start_time + duration_s
        if tick_count:
            previous_wheel_speeds = self.world.wheel_speeds.copy()
            self._step_physics(start_time, tick_count)
            self._simulated_duration_s += duration_s
            mean_wheel_speeds = (previous_wheel_speeds + self.world.wheel_speeds) / 2
            self._sample_sensors(self._physics_time, mean_wheel_speeds, duration_s)
        return self._receive_readings(current_time)

    def _are_faults_active(self) -> bool:
        """Return whether the injected faults apply yet.

        They are `blind` (NaN lidar beams), `pose_sources` (a pose topic tracks another body) and
        `up` (motion capture uses another vertical axis).
        """
        return self._simulated_duration_s >= self._settings.fault_time

    def _sample_loss(self) -> bool:
        return bool(self._rng.random() < self._settings.loss)

    def _get_robot_poses(self) -> Array:
        return self.world.true_state[0, : self._robot_count, :POSE_SIZE]

    def _receive_readings(self, current_time: float) -> list[Reading]:
        """Dequeue the readings whose delay has elapsed, and return those that are not lost."""
        in_transit = self._readings_in_transit
        readings = []
        while in_transit and in_transit[0].time + self._settings.delay <= current_time + TICK_S / 2:
            reading = in_transit.popleft()
            if not self._sample_loss():
                readings.append(reading)
        return readings

    def _step_physics(self, start_time: float, tick_count: int) -> None:
        """Deliver the commands that have arrived, and run `tick_count` physics ticks."""
        duration_s = tick_count * TICK_S
        in_transit = self._commands_in_transit
        while in_transit and in_transit[0].arrival_time <= start_time + duration_s / 2:
            command = in_transit.popleft()
            self.bases[command.robot_index].set_command(start_time, command.v, command.w)
        velocities = []
        for robot_index, base in enumerate(self.bases):
            is_bumped = base.has_reflexes and self._is_bumped(robot_index)
            velocities.append(base.step(start_time, duration_s, is_bumped))
        self.world.step(np.array([velocities]), tick_count)

    def _is_bumped(self, robot_index: int) -> bool:
        """Return whether the front half of the robot touches a robot, a pillar or a wall."""
        arena = self._arena
        poses = self._get_robot_poses()
        position = poses[robot_index, :YAW]
        yaw = poses[robot_index, YAW]
        # The robots as discs, with the columns of `Arena.pillars`.
        robot_discs = np.column_stack([poses[:, :YAW], arena.robot_radii])
        discs = np.vstack([np.delete(robot_discs, robot_index, axis=0), arena.pillars])
        directions = discs[:, :PILLAR_RADIUS] - position
        distances = np.hypot(directions[:, X], directions[:, Y]) - discs[:, PILLAR_RADIUS]
        if arena.walled:
            wall_normals = arena.walls[:, :WALL_OFFSET]
            directions = np.vstack([directions, wall_normals])
            distances = np.append(distances, arena.walls[:, WALL_OFFSET] - wall_normals @ position)
        is_ahead = directions @ (math.cos(yaw), math.sin(yaw)) > 0
        is_touching = distances < self._drive_parameters[robot_index].radius + BUMP_GAP_M
        return bool((is_ahead & is_touching).any())

    def _sample_sensors(self, time: float, wheel_speeds: Array, duration_s: float) -> None:
        """Queue the readings that are due. `wheel_speeds` [robots, 2] are the step's means."""
        self._step_count += 1
        is_pose_due = self._step_count % STEPS_PER_POSE == 0
        # `emulator.blind` is an injected fault, in which every lidar beam is NaN.
        is_blind = self._settings.blind and self._are_faults_active()
        self._lidars.record_poses(time, self._get_robot_poses())
        for robot_index, robot in enumerate(self._arena.robots):
            odometry = self._update_odometry(time, robot_index, wheel_speeds, duration_s)
            if is_pose_due:
                self._readings_in_transit.append(odometry)
            # The robots scan in different steps, which spreads the load.
            is_scan_due = self._step_count % STEPS_PER_SCAN == robot_index % STEPS_PER_SCAN
            if is_scan_due and robot.profile.scan:
                ranges = self._lidars.measure_ranges(robot_index, is_blind)
                self._readings_in_transit.append(ScanReading(time, robot_index, ranges))
        if is_pose_due:
            for body_index in range(len(self._arena.body_names)):
                self._readings_in_transit.append(self._capture_pose(time, body_index))

    def _update_odometry(
        self, time: float, robot_index: int, wheel_speeds: Array, duration_s: float
    ) -> OdometryReading:
        """Integrate one robot's odometry, with its drift, over `duration_s`, and return it."""
        left, right = wheel_speeds[robot_index]
        true_v, true_w = diff_drive.compute_twist(left, right, self._drive_parameters[robot_index])
        distance_error, yaw_error = self._odometry_errors[robot_index]
        v = true_v * (1 + distance_error)
        w = true_w + yaw_error * true_v
        pose = se2.integrate_pose(self._odometry_poses[robot_index], v, w, duration_s)
        self._odometry_poses[robot_index] = pose
        return OdometryReading(time, robot_index, pose, v, w)

    def _capture_pose(self, time: float, body_index: int) -> MocapReading:
        """Return the reading for a body's topic. `emulator.pose_sources` may swap the body."""
        arena = self._arena
        settings = self._settings
        source_index = body_index
        up_axis = self._floor.up
        if self._are_faults_active():
            body_name = arena.body_names[body_index]
            source_index = arena.body_names.index(settings.pose_sources.get(body_name, body_name))
            up_axis = settings.up or up_axis
        true_pose = self.world.true_state[0, source_index, :POSE_SIZE]
        x, y, yaw = self._rng.normal(true_pose, settings.noise).tolist()
        x, y, yaw = se2.compose_poses(self._floor.origin, (x, y, yaw))
        is_robot = source_index < self._robot_count
        height = arena.robots[source_index].profile.height if is_robot else 0.0
        sin_half_yaw = math.sin(yaw / 2)
        cos_half_yaw = math.cos(yaw / 2)
        if up_axis == "y":
            return MocapReading(
                time, body_index, (x, height, -y), (0.0, sin_half_yaw, 0.0, cos_half_yaw)
            )
        return MocapReading(
            time, body_index, (x, y, height), (0.0, 0.0, sin_half_yaw, cos_half_yaw)
        )
