"""Safety filters on emulated robots in Gazebo, without ROS and faster than real time."""

import math

import numpy as np

from marl_core.hardware.driver_config_builder import build_driver_config
from marl_core.hardware.perception.laser_scan import Scan
from marl_core.hardware.perception.planar_pose import get_tilt, to_planar_pose
from marl_core.hardware.perception.pose_filter import PoseFilter
from marl_core.hardware.perception.pose_snapshot import PoseSnapshot
from marl_core.hardware.safety.safety_filter import SafetyFilter
from marl_core.hardware.stop_reason import StopReason
from marl_core.hardware.timing import CONTROL_PERIOD_S
from marl_core.loading.loader import load_experiment
from marl_core.referee.referee import compute_initial_poses
from marl_core.tasks.registry import get_task_spec
from marl_sim.emulation import lab, lidar
from marl_sim.emulation.readings import MocapReading, OdometryReading

DEGRADED_LINK_OVERRIDES = ("emulator.delay=0.1", "emulator.noise=0.01", "emulator.loss=0.05")
START_TIME_S = 1.0
TICK_PERIOD_S = 0.01
TICKS_PER_LAB_STEP = round(lab.STEP_PERIOD_S / TICK_PERIOD_S)
TICKS_PER_CONTROL_CYCLE = round(CONTROL_PERIOD_S / TICK_PERIOD_S)


class EmulatedTeam:
    """An emulated lab, with the world's pose filters and each driver's safety filter.

    Attributes:
        stop_reasons: Each safety filter's latest result.
        distances_driven_m: Each robot's true path length since the emulator's faults began.
        min_edge_clearance_m: The smallest distance so far from any robot to the arena's edge.
    """

    def __init__(self, experiment_name, *overrides, start_poses=None):
        experiment = load_experiment(experiment_name, ["world=emulated", *overrides])
        arena = get_task_spec(experiment).arena
        if start_poses is None:
            start_poses = compute_initial_poses(experiment)
        self._experiment = experiment
        self._arena = arena
        self._robot_count = len(arena.robots)
        self._lab = lab.EmulatedLab(experiment, arena, np.array(start_poses, float))
        self._pose_filters = [PoseFilter(experiment.floor.lag) for _ in arena.body_names]
        self._tick_count = 0
        self.time = START_TIME_S
        self.safety_filters = [
            SafetyFilter(build_driver_config(experiment, arena, robot_name))
            for robot_name in experiment.robot_names
        ]
        self.stop_reasons = [StopReason.NONE] * self._robot_count
        self.distances_driven_m = np.zeros(self._robot_count)
        self.min_edge_clearance_m = math.inf

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._lab.world.close()

    @property
    def true_states(self):
        return self._lab.world.true_state[0]

    @property
    def faults(self):
        return [safety_filter.fault for safety_filter in self.safety_filters]

    def run(self, duration_s, policy):
        """Simulate `duration_s`. `policy(team, robot_index)` returns that robot's (v, w)."""
        end_time = self.time + duration_s
        while self.time < end_time:
            self._tick_count += 1
            self.time = START_TIME_S + self._tick_count * TICK_PERIOD_S
            if self._tick_count % TICKS_PER_LAB_STEP == 0:
                self._step_lab()
            if self._tick_count % TICKS_PER_CONTROL_CYCLE == 0:
                self._run_control_cycle(policy)

    def _step_lab(self):
        previous_positions = self.true_states[: self._robot_count, :2].copy()
        for reading in self._lab.advance_to(self.time):
            if isinstance(reading, MocapReading):
                self._on_mocap(reading)
            elif isinstance(reading, OdometryReading):
                odometry = self.safety_filters[reading.body_index].odometry
                odometry.add_reading(reading.time, reading.pose, reading.v)
            else:
                self._on_scan(reading)
        positions = self.true_states[: self._robot_count, :2]
        if self.time - START_TIME_S >= self._experiment.emulator.fault_time:
            self.distances_driven_m += np.linalg.norm(positions - previous_positions, axis=1)
        walls = self._arena.walls
        clearances = walls[:, 2] - positions @ walls[:, :2].T - self._arena.robot_radii[:, None]
        self.min_edge_clearance_m = min(self.min_edge_clearance_m, clearances.min())

    def _on_mocap(self, reading):
        up_axis = self._experiment.floor.up
        pose = to_planar_pose(reading.position, reading.quaternion, up_axis)
        pose_filter = self._pose_filters[reading.body_index]
        if not pose_filter.detect_frozen_pose(reading.time, pose):
            pose_filter.add_measurement(reading.time, pose, get_tilt(reading.quaternion, up_axis))

    def _on_scan(self, reading):
        sweep_duration_s = self._experiment.emulator.sweep
        is_stamped_at_end = self._arena.robots[reading.body_index].profile.scan_stamp == "end"
        scan = Scan(
            stamp=reading.time if is_stamped_at_end else reading.time - sweep_duration_s,
            duration_s=sweep_duration_s,
            ranges=reading.ranges,
            angle_min=0,
            angle_increment=math.tau / len(reading.ranges),
            range_min=lidar.MIN_RANGE_M,
            range_max=lidar.MAX_RANGE_M,
        )
        self.safety_filters[reading.body_index].add_scan(self.time, scan)

    def _create_snapshot(self):
        robot_filters = self._pose_filters[: self._robot_count]
        states = [pose_filter.estimate_state(self.time) for pose_filter in self._pose_filters]
        measurement_times = np.array(
            [pose_filter.measurement_time for pose_filter in robot_filters]
        )
        return PoseSnapshot(
            time=self.time,
            estimated_states=np.array(states),
            measured_poses=np.array([pose_filter.measurement for pose_filter in robot_filters]),
            measurement_ages_s=self.time - measurement_times,
            tilts_rad=np.array([pose_filter.tilt for pose_filter in robot_filters]),
            drift_bounds_m=np.zeros(self._robot_count),
        )

    def _run_control_cycle(self, policy):
        snapshot = self._create_snapshot()
        for robot_index, safety_filter in enumerate(self.safety_filters):
            safety_filter.add_snapshot(snapshot)
            v, w = policy(self, robot_index)
            self.stop_reasons[robot_index] = safety_filter.filter_action(self.time, self.time, v, w)
            v, w = safety_filter.velocity
            self._pose_filters[robot_index].record_command(self.time, v, w)
            self._lab.send_command(self.time, robot_index, v, w)


def drive_straight(_team, _robot_index):
    """A policy that requests more than full speed ahead."""
    return 0.5, 0.0


def create_random_policy(seed):
    """Return a policy under which each robot repeats a random command for a random duration."""
    rng = np.random.default_rng(seed)
    commands = {}

    def select_command(_team, robot_index):
        if robot_index not in commands or rng.random() < 0.05:
            v = rng.uniform(-0.3, 0.5)
            w = rng.normal(0, 1)
            is_turning = rng.integers(2) == 1
            commands[robot_index] = (v, w if is_turning else 0.0)
        return commands[robot_index]

    return select_command


def create_ball_chasing_policy(seed):
    """Return a policy under which each robot drives at the ball, or for 2 s of 12 s at random."""
    select_random_command = create_random_policy(seed)

    def select_command(team, robot_index):
        if (team.time + 3 * robot_index) % 12 < 2:
            return select_random_command(team, robot_index)
        x, y, yaw = team.true_states[robot_index, :3]
        ball_x, ball_y = team.true_states[-1, :2]
        bearing = np.angle(complex(ball_x - x, ball_y - y) * np.exp(-1j * yaw))
        v = 0.22 if abs(bearing) < 1 else 0.0
        return v, 3 * bearing

    return select_command
