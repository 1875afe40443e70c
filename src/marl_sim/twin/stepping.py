"""The step and reset kernels of the twin (the built-in 2D simulator).

Each substep integrates every body as if it were free, and then the contact solver corrects those
that touch something.
"""

import math
from typing import NamedTuple

from marl_core.scene.arena import BODY_STATE_SIZE, POSE_SIZE, VX, VY, YAW, YAW_RATE, X, Y
from marl_core.scene.diff_drive import ANGULAR, LINEAR, DiffDriveParameters
from marl_core.scene.dynamics import (
    compute_rolling_loss,
    compute_wheel_speeds,
    get_drive_parameters,
    ramp_wheel_speeds,
)
from marl_core.scene.physics_constants import BALL_RESTITUTION
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_sim.twin.contact_solver import resolve_contacts
from marl_sim.twin.contacts import CollisionModel, ContactScratch, find_contacts, get_env_scratch
from marl_sim.twin.randomization import (
    DELAY_SUBSTEPS,
    LEFT_GAIN,
    POSE_NOISE,
    RESTITUTION_EXPONENT,
    RESTITUTION_GAIN,
    RIGHT_GAIN,
    ROLLING_LOSS_EXPONENT,
    ROLLING_LOSS_GAIN,
)
from marl_sim.twin.state_layout import (
    COS_YAW,
    LEFT_SPEED,
    LEFT_TARGET_SPEED,
    PREVIOUS_VX,
    PREVIOUS_VY,
    PREVIOUS_YAW_RATE,
    RIGHT_SPEED,
    RIGHT_TARGET_SPEED,
    SIN_YAW,
    SUBSTEP_COUNT,
    SUBSTEP_S,
)

CONTACT_MARGIN_M = 0.01  # a gap this small is solved too, because another contact may close it


class TwinParameters(NamedTuple):
    """The constants of the twin.

    Attributes:
        drive_parameters: One row of `DiffDriveParameters` for each robot.
        collision_model: The bodies' shapes and masses, and the static obstacles.
        max_closing_distance: A bound in m on how far two robots approach in one substep.
    """

    drive_parameters: Array
    collision_model: CollisionModel
    max_closing_distance: float


class TwinState(NamedTuple):
    """The state of a batch of environments.

    Attributes:
        bodies: The true state, with the columns of `state_layout`, [envs, bodies, columns].
        measured_bodies: The first six columns, with noise on the pose, [envs, bodies, 6].
        randomization: The episode's parameters, [envs, bodies, 4]: the command delay, a speed gain
            for each wheel, and the pose noise. The ball's two gains, each raised to an exponent,
            scale its restitution and its rolling resistance instead.
        rng_states: The random number generator states, [envs].
    """

    bodies: Array
    measured_bodies: Array
    randomization: Array
    rng_states: Array


@no_alloc_kernel
def set_env_poses(env_index: int, poses: Array, state: TwinState) -> None:
    """Put the bodies of one environment at rest at their `poses`. This adds no noise."""
    state.bodies[env_index] = 0.0
    state.measured_bodies[env_index] = 0.0
    for body_index in range(state.bodies.shape[1]):
        for column in range(POSE_SIZE):
            value = poses[env_index, body_index, column]
            state.bodies[env_index, body_index, column] = value
            state.measured_bodies[env_index, body_index, column] = value


@no_alloc_kernel
def step_env(
    env_index: int,
    all_commands: Array,
    state: TwinState,
    parameters: TwinParameters,
    all_scratch: ContactScratch,
) -> None:
    """Advance one environment by `STEP_S`, under the commands [envs, robots, 2]."""
    bodies = state.bodies[env_index]
    commands = all_commands[env_index]
    randomization = state.randomization[env_index]
    scratch = get_env_scratch(all_scratch, env_index)
    model = parameters.collision_model
    robot_count = len(parameters.drive_parameters)
    ball_index = robot_count
    has_ball = len(bodies) > robot_count

    for robot_index in range(robot_count):
        bodies[robot_index, COS_YAW] = math.cos(bodies[robot_index, YAW])
        bodies[robot_index, SIN_YAW] = math.sin(bodies[robot_index, YAW])
    if has_ball:
        _apply_rolling_loss(bodies[ball_index], randomization[ball_index])
        restitution_gain = randomization[ball_index, RESTITUTION_GAIN]
        restitution = BALL_RESTITUTION * restitution_gain**RESTITUTION_EXPONENT
        min_gap = 0.0  # the ball's speed has no bound, so every substep must check for contacts
    else:
        restitution = 0.0
        max_step_closing = SUBSTEP_COUNT * parameters.max_closing_distance
        _, max_penetration = find_contacts(bodies, model, max_step_closing, scratch)
        min_gap = -max_penetration

    solved_count = 0  # the number of contacts that the previous substep solved
    for substep in range(SUBSTEP_COUNT):
        for robot_index in range(robot_count):
            drive = get_drive_parameters(parameters.drive_parameters, robot_index)
            if substep == max(math.ceil(randomization[robot_index, DELAY_SUBSTEPS]), 0):
                _set_wheel_targets(bodies[robot_index], commands[robot_index], drive)
            _integrate_robot(bodies[robot_index], drive, randomization[robot_index])
        if has_ball:
            _integrate_ball(bodies[ball_index])
        if min_gap < (substep + 1) * parameters.max_closing_distance:
            contact_count, max_penetration = find_contacts(bodies, model, CONTACT_MARGIN_M, scratch)
            if max_penetration > 0:
                resolve_contacts(
                    bodies, model.body_properties, contact_count, solved_count, restitution, scratch
                )
                solved_count = contact_count
            else:
                solved_count = 0

    for robot_index in range(robot_count):  # a command with a whole step of delay arrives here
        drive = get_drive_parameters(parameters.drive_parameters, robot_index)
        _set_wheel_targets(bodies[robot_index], commands[robot_index], drive)
    for body_index in range(len(bodies)):
        if abs(bodies[body_index, YAW]) > math.pi:
            bodies[body_index, YAW] -= math.copysign(math.tau, bodies[body_index, YAW])
        _measure_body(env_index, body_index, state)


@no_alloc_kernel
def _set_wheel_targets(robot: Array, command: Array, drive: DiffDriveParameters) -> None:
    left, right = compute_wheel_speeds(command[LINEAR], command[ANGULAR], drive)
    robot[LEFT_TARGET_SPEED] = left
    robot[RIGHT_TARGET_SPEED] = right


@no_alloc_kernel
def _integrate_robot(robot: Array, drive: DiffDriveParameters, randomization: Array) -> None:
    """Advance one robot by a substep with no wheel slip, by the trapezoidal rule."""
    start_left = robot[LEFT_SPEED]
    start_right = robot[RIGHT_SPEED]
    end_left, end_right = ramp_wheel_speeds(
        start_left,
        start_right,
        robot[LEFT_TARGET_SPEED],
        robot[RIGHT_TARGET_SPEED],
        drive.acceleration * SUBSTEP_S,
    )
    robot[LEFT_SPEED] = end_left
    robot[RIGHT_SPEED] = end_right

    start_left *= randomization[LEFT_GAIN]
    end_left *= randomization[LEFT_GAIN]
    start_right *= randomization[RIGHT_GAIN]
    end_right *= randomization[RIGHT_GAIN]
    inverse_track = 0.5 / drive.half_track
    # The mean of four speeds: both wheels, at the start and at the end of the substep.
    distance = (end_left + start_left + end_right + start_right) * (SUBSTEP_S / 4)
    turn = (end_right + start_right - end_left - start_left) * (SUBSTEP_S / 2 * inverse_track)

    # The turn is below 0.08 rad, where these Taylor series are accurate to about 1e-6.
    cos_turn = 1 - turn * turn * 0.5
    sin_turn = turn * (1 - turn * turn * (1 / 6))
    start_cos = robot[COS_YAW]
    start_sin = robot[SIN_YAW]
    end_cos = start_cos * cos_turn - start_sin * sin_turn
    end_sin = start_sin * cos_turn + start_cos * sin_turn
    robot[COS_YAW] = end_cos
    robot[SIN_YAW] = end_sin
    robot[X] += distance * (start_cos + end_cos) * 0.5
    robot[Y] += distance * (start_sin + end_sin) * 0.5
    robot[YAW] += turn

    robot[PREVIOUS_VX] = robot[VX]
    robot[PREVIOUS_VY] = robot[VY]
    robot[PREVIOUS_YAW_RATE] = robot[YAW_RATE]
    robot[VX] = end_cos * (end_left + end_right) * 0.5
    robot[VY] = end_sin * (end_left + end_right) * 0.5
    robot[YAW_RATE] = (end_right - end_left) * inverse_track


@no_alloc_kernel
def _apply_rolling_loss(ball: Array, randomization: Array) -> None:
    """Slow the ball by the rolling resistance of a whole step."""
    nominal_loss = compute_rolling_loss(ball[VX], ball[VY])
    loss = min(nominal_loss * randomization[ROLLING_LOSS_GAIN] ** ROLLING_LOSS_EXPONENT, 1.0)
    ball[VX] *= 1 - loss
    ball[VY] *= 1 - loss


@no_alloc_kernel
def _integrate_ball(ball: Array) -> None:
    ball[X] += ball[VX] * SUBSTEP_S
    ball[Y] += ball[VY] * SUBSTEP_S
    ball[PREVIOUS_VX] = ball[VX]
    ball[PREVIOUS_VY] = ball[VY]


@no_alloc_kernel
def _measure_body(env_index: int, body_index: int, state: TwinState) -> None:
    """Copy a body's true state to its measured state, and add the episode's pose noise."""
    measurement = state.measured_bodies[env_index, body_index]
    for column in range(BODY_STATE_SIZE):
        measurement[column] = state.bodies[env_index, body_index, column]
    noise = state.randomization[env_index, body_index, POSE_NOISE]
    if noise > 0:
        for column in range(POSE_SIZE):
            measurement[column] += rng.uniform(state.rng_states, env_index, -noise, noise)


@no_alloc_kernel
def set_batch_poses(env_mask: Array, poses: Array, state: TwinState) -> None:
    """Run `set_env_poses` for each environment in which `env_mask` [envs] is True."""
    for env_index in range(len(env_mask)):
        if env_mask[env_index]:
            set_env_poses(env_index, poses, state)


@no_alloc_kernel
def step_batch(
    commands: Array, state: TwinState, parameters: TwinParameters, scratch: ContactScratch
) -> None:
    """Advance every environment by `STEP_S`, under `commands` [envs, robots, 2]."""
    for env_index in range(len(state.bodies)):
        step_env(env_index, commands, state, parameters, scratch)
