"""One Gazebo world in this process, stepped in lockstep through its Python bindings.

Gazebo's entity-component manager (ECM) may be changed only within a physics tick's pre-update
callback, so changes are queued as callbacks and take effect in the next tick.

A *step* is one control period of `STEP_S`. A *body* is a robot or the ball, and its state is x, y,
yaw and their rates. A *region* is a disc without physics, such as food, which a GUI marker shows.
"""

import math
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from marl_core.errors import MarlError
from marl_core.scene.arena import BODY_STATE_SIZE, STEP_S, VX, VY, YAW, Arena
from marl_core.scene.diff_drive import ANGULAR, LINEAR
from marl_core.scene.dynamics import (
    compute_rolling_loss,
    compute_wheel_speeds,
    get_drive_parameters,
    ramp_wheel_speeds,
)
from marl_core.scene.physics_constants import BALL_MASS, ROLLING_MASS_FACTOR
from marl_core.utils.dependencies import find_gazebo_modules
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.signals import STOP_SIGNALS
from marl_sim.gazebo import gui, sdf, subprocesses
from marl_sim.gazebo.body_models import BALL_INERTIA, WHEEL_JOINTS
from marl_sim.gazebo.cpu_affinity import ThreadPinner
from marl_sim.gazebo.sdf import TICK_S
from marl_sim.gazebo.spawn import spawn_model

TICKS_PER_STEP = round(STEP_S / TICK_S)
BALL_INDEX = -1  # the ball is the last body
LEFT, RIGHT = range(2)  # the columns of `GazeboWorld.wheel_speeds`
# `set_poses` brakes in rounds. Each cancels the momentum of the ball, and holds the wheels at rest.
BRAKING_ROUND_COUNT = 3
TICKS_PER_BRAKING_ROUND = 4
JETTY_MODULES = ("gz.sim", "gz.math")  # Harmonic's module names have version suffixes
PHYSICS_CHECK_SPEED_MPS = 0.1  # commanded for one step
PHYSICS_CHECK_MIN_SPEED_MPS = 0.001  # each robot must exceed it after that step


class GazeboWorld:
    """Implements `marl_sim.base.World`, with one environment.

    Args:
        arena: The scene.
        show_gui: Whether to open Gazebo's window.

    Attributes:
        true_state: The state of each body, [1, bodies, 6].
        measured_state: The same array, because this world adds no noise.
        wheel_speeds: The commanded left and right wheel speeds in m/s, [robots, 2].
        tick_count: The number of physics ticks so far.
    """

    def __init__(self, arena: Arena, show_gui: bool = False) -> None:
        subprocesses.isolate_transport()
        sim_module_name, math_module_name = find_gazebo_modules() or JETTY_MODULES
        self._gz_math = import_module(math_module_name)  # gz.sim's bindings need it to be loaded
        self._gz_sim = import_module(sim_module_name)

        self._arena = arena
        self._robot_count = len(arena.robots)
        self._drive_parameters = arena.drive_parameters
        self._wheel_radii = np.array([robot.profile.wheel_radius for robot in arena.robots])
        self.true_state = np.zeros((1, len(arena.body_names), BODY_STATE_SIZE))
        self.measured_state = self.true_state
        self.wheel_speeds = np.zeros((self._robot_count, 2))
        self.tick_count = 0

        self._joint_velocity_plan = np.zeros((TICKS_PER_STEP, self.wheel_speeds.size))
        self._joint_velocity_queue: deque[list[float]] = deque()  # one entry for each tick
        self._pre_update_callbacks: deque[Callable[[], None]] = deque()
        self._joints: list[Any] = []
        marker_count = len(arena.regions) if show_gui else 0
        self._marker_positions = np.full((marker_count, 2), np.nan)
        self._thread_pinner = ThreadPinner()
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="marl-")

        directory = Path(self._temporary_directory.name)
        self._start_server(directory / "world.sdf", show_gui)
        self._spawn_bodies(is_harmonic=sim_module_name not in JETTY_MODULES)
        self._check_physics()
        self._gui_process = gui.start_gui(arena, directory) if show_gui else None

    def step(self, commands: Array, tick_count: int = TICKS_PER_STEP) -> None:
        """Run `tick_count` physics ticks, at most one step's, under `commands` [1, robots, 2]."""
        plan = self._joint_velocity_plan[:tick_count]
        _plan_joint_velocities(
            commands[0], self._drive_parameters, self._wheel_radii, self.wheel_speeds, plan
        )
        if self._arena.ball:
            step_fraction = tick_count / TICKS_PER_STEP
            self._pre_update_callbacks.append(partial(self._apply_rolling_loss, step_fraction))
        with self._thread_pinner.pin_to_core():
            self._run_ticks(plan.tolist())
        self._read_state()

    def set_poses(self, env_mask: Array, poses: Array) -> None:
        """Put the bodies at rest at `poses` [1, bodies, 3].

        A pose command leaves the velocity unchanged, and on Harmonic a velocity command freezes a
        body permanently. So the bodies first brake outside the arena, and are then moved.
        """
        self.wheel_speeds[:] = 0
        for body_index, model in enumerate(self._models):
            # Each body has a separate parking position outside the arena.
            self._queue_pose(model, sdf.get_parking_x(body_index), 0.0)
        self._run_braked_ticks(tick_count=1)
        for _ in range(BRAKING_ROUND_COUNT):
            if self._arena.ball:
                self._pre_update_callbacks.append(self._stop_ball)
            self._run_braked_ticks(TICKS_PER_BRAKING_ROUND)
        for model, (x, y, yaw) in zip(self._models, poses[0].tolist(), strict=True):
            self._queue_pose(model, x, y, yaw=yaw)
        self._run_braked_ticks(tick_count=1)
        self._read_state()

    def set_ball_position(self, x: float, y: float) -> None:
        """Move the ball to (x, y) in m and stop it, in the next tick. Robots are not affected."""
        self._queue_pose(self._models[BALL_INDEX], x, y)
        self._pre_update_callbacks.append(self._stop_ball)

    def update_markers(self, regions: Array) -> None:
        """Move the GUI's markers to `regions` [regions, 2]. NaN hides a marker."""
        for index, marker in enumerate(self._markers):
            if np.array_equal(self._marker_positions[index], regions[index], equal_nan=True):
                continue
            self._marker_positions[index] = regions[index]
            x, y = regions[index]
            if math.isnan(x):
                self._queue_pose(marker, 0.0, 0.0, z=sdf.HIDDEN_MARKER_Z)
            else:
                self._queue_pose(marker, x, y)

    def close(self) -> None:
        """Close the GUI, and release the server."""
        if self._gui_process:
            self._gui_process.communicate()
        self._temporary_directory.cleanup()
        self._server: Any = None
        self._fixture: Any = None
        self._ecm: Any = None

    def _start_server(self, world_path: Path, show_gui: bool) -> None:
        world_path.write_text(sdf.build_lockstep_world(self._arena, show_gui))
        previous_handlers = {
            signal_number: signal.getsignal(signal_number) for signal_number in STOP_SIGNALS
        }
        self._fixture = self._gz_sim.TestFixture(str(world_path))
        self._fixture.on_pre_update(self._on_pre_update)
        self._fixture.finalize()
        self._server = self._fixture.server()
        # Gazebo installs its own signal handlers, which would stop it in the middle of a step.
        if threading.current_thread() is threading.main_thread():
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler)

    def _spawn_bodies(self, is_harmonic: bool) -> None:
        with self._thread_pinner.capture_threads():  # Gazebo starts its threads in the first tick
            self._run_braked_ticks(tick_count=1)
        for model_sdf in sdf.build_parked_models(self._arena):
            spawn_model(model_sdf, is_harmonic)
            self._run_braked_ticks(tick_count=1)
        self._pre_update_callbacks.append(self._find_entities)
        self._run_ticks([[0.0] * self.wheel_speeds.size])

    def _find_entities(self) -> None:
        """Look up the models, links, wheel joints and markers in the ECM, after spawning."""
        sim = self._gz_sim
        ecm = self._ecm
        world = sim.World(sim.world_entity(ecm))
        self._models = [
            sim.Model(world.model_by_name(ecm, name)) for name in self._arena.body_names
        ]
        self._links = [sim.Link(model.canonical_link(ecm)) for model in self._models]
        self._joints = [
            sim.Joint(model.joint_by_name(ecm, joint_name))
            for model in self._models[: self._robot_count]
            for joint_name in WHEEL_JOINTS
        ]
        self._markers = [
            sim.Model(world.model_by_name(ecm, sdf.get_marker_name(index)))
            for index in range(len(self._marker_positions))
        ]
        for link in self._links:
            link.enable_velocity_checks(ecm, True)

    def _check_physics(self) -> None:
        """Drive for one step. Without its physics plugin, Gazebo runs but nothing moves."""
        self.step(np.tile([PHYSICS_CHECK_SPEED_MPS, 0.0], (1, self._robot_count, 1)))
        if not (self.true_state[0, : self._robot_count, VX] > PHYSICS_CHECK_MIN_SPEED_MPS).all():
            raise MarlError(
                "Gazebo's physics does not move the robots, so its physics plugin may have failed "
                "to load; see its messages above"
            )

    def _on_pre_update(self, _update_info: Any, ecm: Any) -> None:
        """Run the queued callbacks, and set this tick's wheel joint velocities."""
        self._ecm = ecm
        while self._pre_update_callbacks:
            self._pre_update_callbacks.popleft()()
        for joint, velocity in zip(self._joints, self._joint_velocity_queue.popleft(), strict=True):
            joint.set_velocity(ecm, [velocity])
        self.tick_count += 1

    def _run_ticks(self, joint_velocities: list[list[float]]) -> None:
        """Run one physics tick for each row of wheel joint velocities, which are in rad/s."""
        self._joint_velocity_queue = deque(joint_velocities)
        is_blocking = True
        is_paused = False
        self._server.run(is_blocking, len(joint_velocities), is_paused)
        if self._joint_velocity_queue:
            raise MarlError(
                f"Gazebo stopped in the middle of a step, with {len(self._joint_velocity_queue)} "
                f"of {len(joint_velocities)} ticks left"
            )

    def _run_braked_ticks(self, tick_count: int) -> None:
        """Run `tick_count` physics ticks with every wheel held at rest."""
        self._run_ticks([[0.0] * len(self._joints)] * tick_count)

    def _read_state(self) -> None:
        """Copy each body's pose and velocity from the ECM into `true_state`."""
        for body, link in zip(self.true_state[0], self._links, strict=True):
            pose = link.world_pose(self._ecm)
            velocity = link.world_linear_velocity(self._ecm)
            yaw_rate = link.world_angular_velocity(self._ecm).z()
            body[:] = pose.x(), pose.y(), pose.yaw(), velocity.x(), velocity.y(), yaw_rate
        if self._arena.ball:
            self.true_state[0, BALL_INDEX, YAW] = 0  # the yaw of a rolling ball is meaningless

    def _queue_pose(self, model: Any, x: float, y: float, z: float = 0.0, yaw: float = 0.0) -> None:
        pose = self._gz_math.Pose3d(x, y, z, 0.0, 0.0, yaw)
        self._pre_update_callbacks.append(lambda: model.set_world_pose_cmd(self._ecm, pose))

    def _apply_rolling_loss(self, step_fraction: float) -> None:
        """Apply the rolling resistance of `step_fraction` steps in one tick. Gazebo has none."""
        vx, vy = self.true_state[0, BALL_INDEX, [VX, VY]]
        # `loss` is a fraction of the velocity. `ROLLING_MASS_FACTOR` adds the rotational inertia.
        loss = compute_rolling_loss(vx, vy) * step_fraction
        drag = -loss * ROLLING_MASS_FACTOR * BALL_MASS / TICK_S
        force = self._gz_math.Vector3d(drag * vx, drag * vy, 0)
        self._links[BALL_INDEX].add_world_force(self._ecm, force)

    def _stop_ball(self) -> None:
        """Apply the wrench that cancels the ball's linear and angular momentum in one tick."""
        ball = self._links[BALL_INDEX]
        force = ball.world_linear_velocity(self._ecm) * (-BALL_MASS / TICK_S)
        torque = ball.world_angular_velocity(self._ecm) * (-BALL_INERTIA / TICK_S)
        ball.add_world_wrench(self._ecm, force, torque)


@no_alloc_kernel
def _plan_joint_velocities(
    commands: Array, drive_parameters: Array, wheel_radii: Array, wheel_speeds: Array, plan: Array
) -> None:
    """Ramp `wheel_speeds` in place towards `commands` [robots, 2], for `len(plan)` ticks.

    `plan` [ticks, 2 * robots] receives each tick's left and right joint velocities, in rad/s.
    """
    for robot_index in range(len(wheel_speeds)):
        drive = get_drive_parameters(drive_parameters, robot_index)
        command = commands[robot_index]
        target_left, target_right = compute_wheel_speeds(command[LINEAR], command[ANGULAR], drive)
        left = wheel_speeds[robot_index, LEFT]
        right = wheel_speeds[robot_index, RIGHT]
        max_change = drive.acceleration * TICK_S
        for tick in range(len(plan)):
            left, right = ramp_wheel_speeds(left, right, target_left, target_right, max_change)
            plan[tick, 2 * robot_index + LEFT] = left / wheel_radii[robot_index]
            plan[tick, 2 * robot_index + RIGHT] = right / wheel_radii[robot_index]
        wheel_speeds[robot_index, LEFT] = left
        wheel_speeds[robot_index, RIGHT] = right
