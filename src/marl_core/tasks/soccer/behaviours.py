"""The behaviours of soccer, and the scripted policy that selects among them.

`tasks.common.steering` defines the frames and the waypoints. Every robot attacks towards +x.

A behaviour is a scripted controller that turns an observation into a velocity command. A policy's
action selects one.

A *slot* is the `BODY_SIZE` observation columns of one other robot. The team-mates' slots come first
and then the opponents', each nearest first. Together there are `ROBOT_SLOT_COUNT` of them.
`plan_waypoint` and `plan_dribble` avoid the robots in all the slots, which start at
`TEAMMATES_COLUMN`.
"""

import math
from typing import NamedTuple

from marl_core.scene.arena import X, Y
from marl_core.scene.diff_drive import ANGULAR, LINEAR
from marl_core.scene.geometry import compute_norm
from marl_core.scene.physics_constants import BALL_RADIUS, REFERENCE_RADIUS
from marl_core.sensors.egocentric import (
    BODY_SIZE,
    ROBOT_SLOT_COUNT,
    TEAMMATE_SLOT_COUNT,
    VISIBLE,
    transform_to_ego,
)
from marl_core.tasks.common import dribbling, steering
from marl_core.tasks.common.steering import StaticMap, SteeringContext
from marl_core.tasks.soccer.observation import (
    BALL_COLUMN,
    BALL_POSITION_COLUMN,
    OPPONENTS_COLUMN,
    TEAMMATES_COLUMN,
)
from marl_core.utils.jit import Array, kernel, no_alloc_kernel

BEHAVIOURS = (
    "wait",
    "go_to_ball",
    "shoot",
    "clear_left",
    "clear_right",
    "pass",
    "defend",
    "support",
    "block",
    "back_off",
)
(
    WAIT,
    GO_TO_BALL,
    SHOOT,
    CLEAR_LEFT,
    CLEAR_RIGHT,
    PASS,
    DEFEND,
    SUPPORT,
    BLOCK,
    BACK_OFF,
) = range(len(BEHAVIOURS))

PASS_LEAD_M = 0.3  # a pass is aimed this far ahead of the team-mate
CLEAR_FORWARD_M = 0.5  # a clearance is aimed this far ahead of the ball
CLEAR_SIDEWAYS_M = 0.8  # a clearance is aimed this far to the side of the ball
DEFEND_DISTANCE_M = 0.35  # from the defended goal, on the line to the ball
MAX_DEFEND_FRACTION = 0.6  # of the distance from the defended goal to the ball
SUPPORT_BEHIND_M = 0.5  # a supporter stays this far behind the ball
SUPPORT_INWARDS_M = 0.35  # a supporter's offset from the ball, towards the pitch's long axis
BLOCK_HORIZON_S = 0.5  # the opponent's position is predicted this far ahead
BLOCK_GAP_M = 0.01  # between a blocker and the opponent
MAX_BLOCK_FRACTION = 0.5  # of the line from the opponent to the ball
ARRIVAL_TOLERANCE_M = 0.05
WRONG_SIDE_COST_M = 0.2  # the detour of a robot that is ahead of the ball


class Pitch(NamedTuple):
    """The walls, half the pitch's length in m, and half a goal's width in m."""

    static_map: StaticMap
    half_length: float
    goal_half_width: float


@no_alloc_kernel
def _get_ball_target(
    context: SteeringContext, behaviour: int, ball_x: float, ball_y: float, pitch: Pitch
) -> tuple[float, float]:
    """Return where to push the ball. A pass with no visible team-mate becomes a shot."""
    if behaviour == PASS and context.observation[TEAMMATES_COLUMN + VISIBLE]:
        x, y = steering.decode_position(context.observation, context.frame, TEAMMATES_COLUMN)
        return x + PASS_LEAD_M, y
    if behaviour == CLEAR_LEFT:
        return ball_x + CLEAR_FORWARD_M, ball_y + CLEAR_SIDEWAYS_M
    if behaviour == CLEAR_RIGHT:
        return ball_x + CLEAR_FORWARD_M, ball_y - CLEAR_SIDEWAYS_M
    max_aim_y = pitch.goal_half_width / 2  # a shot is aimed within the middle half of the goal
    return pitch.half_length, max(-max_aim_y, min(max_aim_y, ball_y))


@no_alloc_kernel
def _get_position_target(
    context: SteeringContext, behaviour: int, ball_x: float, ball_y: float, pitch: Pitch
) -> tuple[float, float]:
    """Return where a robot that defends, supports or blocks should stand."""
    if behaviour == DEFEND:
        goal_to_ball_x = ball_x + pitch.half_length
        ball_distance = compute_norm(goal_to_ball_x, ball_y)
        fraction = min(DEFEND_DISTANCE_M / ball_distance, MAX_DEFEND_FRACTION)
        return goal_to_ball_x * fraction - pitch.half_length, ball_y * fraction
    if behaviour == SUPPORT:
        return ball_x - SUPPORT_BEHIND_M, ball_y - math.copysign(SUPPORT_INWARDS_M, ball_y)
    # Block: directly in front of the nearest opponent, and at most halfway from it to the ball.
    x, y = steering.predict_position(
        context.observation, context.frame, OPPONENTS_COLUMN, BLOCK_HORIZON_S
    )
    block_distance = 2 * context.drive.max_robot_radius + BLOCK_GAP_M
    fraction = min(block_distance / compute_norm(ball_x - x, ball_y - y), MAX_BLOCK_FRACTION)
    return x + (ball_x - x) * fraction, y + (ball_y - y) * fraction


@no_alloc_kernel
def compute_command(context: SteeringContext, behaviour: int, pitch: Pitch) -> tuple[float, float]:
    """Return one robot's command in m/s and rad/s.

    While the ball is not visible, every behaviour that needs it drives to the centre.
    """
    if behaviour == WAIT:
        return -0.0, 0.0  # the sign of this zero is part of the recorded trajectory hashes
    if behaviour == BACK_OFF:
        return -context.drive.max_speed, 0.0
    frame = context.frame
    ball_x, ball_y = dribbling.predict_interception(context, BALL_COLUMN)
    if not context.observation[BALL_COLUMN + VISIBLE]:
        x, y = steering.plan_waypoint(context, 0.0, 0.0, TEAMMATES_COLUMN, ROBOT_SLOT_COUNT)
    elif behaviour == GO_TO_BALL:
        x, y = transform_to_ego(frame, ball_x, ball_y)
    elif behaviour in (SHOOT, CLEAR_LEFT, CLEAR_RIGHT, PASS):
        target_x, target_y = _get_ball_target(context, behaviour, ball_x, ball_y, pitch)
        x, y = dribbling.plan_dribble(context, target_x, target_y, BALL_COLUMN, TEAMMATES_COLUMN)
    else:
        target_x, target_y = _get_position_target(context, behaviour, ball_x, ball_y, pitch)
        if compute_norm(target_x - frame.x, target_y - frame.y) < ARRIVAL_TOLERANCE_M:
            return 0.0, _compute_turn_towards_ball(context)
        x, y = steering.plan_waypoint(
            context, target_x, target_y, TEAMMATES_COLUMN, ROBOT_SLOT_COUNT
        )
        if ball_x < frame.x:  # contact would push the ball towards the defended goal
            x, y = dribbling.avoid_ball(context, x, y, BALL_COLUMN)
        x, y = steering.avoid_walls(context, x, y)
    # With a margin, a safety geofence stops the robot near a wall that it would slide along.
    if context.drive.margin > 0:
        x, y = steering.avoid_walls(context, x, y)
    return steering.compute_drive_command(x, y, context.drive)


@no_alloc_kernel
def _compute_turn_towards_ball(context: SteeringContext) -> float:
    """Return the angular velocity in rad/s that turns the robot to face the ball."""
    ball_x, ball_y = steering.decode_point(context.observation, BALL_COLUMN)
    _, turn_rate = steering.compute_drive_command(ball_x, ball_y, context.drive)
    return turn_rate


@kernel
def _compute_approach_cost(x: float, y: float, ball_x: float, ball_y: float) -> float:
    """Return the distance that a robot at (x, y) must drive to get behind the ball."""
    # `REFERENCE_RADIUS` is that of a TurtleBot3 Burger.
    distance = compute_norm(ball_x - REFERENCE_RADIUS - BALL_RADIUS - x, ball_y - y)
    return distance + WRONG_SIDE_COST_M if x > ball_x else distance


@no_alloc_kernel
def select_behaviour(observation: Array, half_length: float) -> int:
    """Return the scripted behaviour of one robot, as an index into BEHAVIOURS.

    The robot with the lowest approach cost is the striker, and shoots. The rearmost of the others
    defends, unless the ball is in the attacking third. The rest support.
    """
    frame = steering.decode_ego_frame(observation)
    ball_x = observation[BALL_POSITION_COLUMN + X]
    ball_y = observation[BALL_POSITION_COLUMN + Y]
    robot_cost = _compute_approach_cost(frame.x, frame.y, ball_x, ball_y)
    min_cost = robot_cost
    striker_x = math.inf  # while no team-mate is the striker
    is_rearmost = True
    for slot in range(TEAMMATE_SLOT_COUNT):
        column = TEAMMATES_COLUMN + slot * BODY_SIZE
        if not observation[column + VISIBLE]:
            continue
        teammate_x, teammate_y = steering.decode_position(observation, frame, column)
        cost = _compute_approach_cost(teammate_x, teammate_y, ball_x, ball_y)
        non_striker_x = teammate_x
        if cost < min_cost:
            non_striker_x = striker_x
            striker_x = teammate_x
            min_cost = cost
        if frame.x >= non_striker_x:
            is_rearmost = False
    if min_cost < robot_cost:
        attacking_third_x = half_length / 3
        return DEFEND if is_rearmost and ball_x < attacking_third_x else SUPPORT
    return SHOOT


@no_alloc_kernel
def compute_commands(
    features: Array, behaviours: Array, drive_parameters: Array, pitch: Pitch, commands: Array
) -> None:
    """Write `commands` [rows, 2], given `behaviours` [rows] and `features` [rows, features]."""
    for row in range(len(features)):
        context = steering.make_context(row, features, drive_parameters, pitch.static_map)
        command = compute_command(context, behaviours[row], pitch)
        commands[row, LINEAR], commands[row, ANGULAR] = command


@no_alloc_kernel
def select_behaviours(features: Array, half_length: float, behaviours: Array) -> None:
    """Write the scripted `behaviours` [rows] for the observations `features` [rows, features]."""
    for row in range(len(features)):
        behaviours[row] = select_behaviour(features[row], half_length)
