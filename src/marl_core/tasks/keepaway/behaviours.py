"""The behaviours of keepers and takers, and the scripted policy of the keepers.

Only the action of K1, the keeper nearest to the ball, has an effect. The other keepers always move
into open space. The "square" is the area that the ball must stay in. `tasks.common.steering`
defines the frames and the waypoints.

A behaviour is a scripted controller that turns an observation into a velocity command. A policy's
action selects one.

A *slot* is the `BODY_SIZE` observation columns of one other robot. The team-mates' slots come first
and then the opponents', each nearest first. Together there are `ROBOT_SLOT_COUNT` of them.
`plan_waypoint` and `plan_dribble` avoid the robots in all the slots, which start at
`TEAMMATES_COLUMN`.
"""

import math

from marl_core.scene.arena import WALL_OFFSET
from marl_core.scene.diff_drive import ANGULAR, LINEAR
from marl_core.scene.geometry import MIN_NORM_M, compute_norm
from marl_core.sensors.egocentric import BODY_SIZE, DISTANCE, ROBOT_SLOT_COUNT, TEAMMATE_SLOT_COUNT
from marl_core.tasks.common import dribbling, steering
from marl_core.tasks.common.steering import StaticMap, SteeringContext
from marl_core.tasks.keepaway.observation import (
    BALL_COLUMN,
    IS_K1_COLUMN,
    OPPONENTS_COLUMN,
    PASS_ANGLES,
    STATE_VARIABLES_COLUMN,
    TAKER_DISTANCES,
    TEAMMATES_COLUMN,
)
from marl_core.tasks.keepaway.rules import TAKER_COUNT
from marl_core.utils.jit import Array, no_alloc_kernel

KEEPER_BEHAVIOURS = ("hold", "pass_near", "pass_far")
HOLD, PASS_NEAR, PASS_FAR = range(len(KEEPER_BEHAVIOURS))
TAKER_BEHAVIOURS = ("wait", "go_to_ball")
GO_TO_BALL = TAKER_BEHAVIOURS.index("go_to_ball")

PASS_TRIGGER_DISTANCE_M = 1.1  # from the nearest taker; aligning for a pass takes several seconds
PASS_AREA_FRACTION = 0.6  # of the square's half-size: passes are aimed within this inner square
ARRIVAL_TOLERANCE_M = 0.04

# Open positions are searched on a ring around the centre.
CANDIDATE_COUNT = 16
CANDIDATE_RING_FRACTION = 0.7  # of the square's half-size
TRAVEL_WEIGHT = 0.3  # the cost of a metre of travel, relative to a metre from another robot
# A greater distance from a keeper or a taker does not raise a candidate's score.
MAX_SCORED_KEEPER_DISTANCE_M = 0.9
MAX_SCORED_TAKER_DISTANCE_M = 1.4


@no_alloc_kernel
def _find_open_position(context: SteeringContext, half_size: float) -> tuple[float, float]:
    """Return the candidate position that is far from the other robots and near to this one."""
    frame = context.frame
    ring_radius = CANDIDATE_RING_FRACTION * half_size
    best_x = 0.0
    best_y = 0.0
    best_score = -math.inf
    for candidate_index in range(CANDIDATE_COUNT):
        angle = candidate_index * math.tau / CANDIDATE_COUNT
        x = ring_radius * math.cos(angle)
        y = ring_radius * math.sin(angle)
        score = -TRAVEL_WEIGHT * compute_norm(x - frame.x, y - frame.y)
        for slot in range(TEAMMATE_SLOT_COUNT + TAKER_COUNT):
            column = TEAMMATES_COLUMN + slot * BODY_SIZE
            other_x, other_y = steering.decode_position(context.observation, frame, column)
            is_keeper = slot < TEAMMATE_SLOT_COUNT
            limit = MAX_SCORED_KEEPER_DISTANCE_M if is_keeper else MAX_SCORED_TAKER_DISTANCE_M
            score += min(compute_norm(x - other_x, y - other_y), limit)
        if score > best_score:
            best_x = x
            best_y = y
            best_score = score
    return best_x, best_y


@no_alloc_kernel
def _get_holding_position(context: SteeringContext) -> tuple[float, float]:
    """Return the position beside the ball, between it and the boundary."""
    ball_x, ball_y = dribbling.predict_interception(context, BALL_COLUMN)
    standoff = dribbling.get_contact_distance(context) + dribbling.APPROACH_DISTANCE_M
    scale = 1 + standoff / max(compute_norm(ball_x, ball_y), MIN_NORM_M)
    return ball_x * scale, ball_y * scale


@no_alloc_kernel
def _plan_pass(context: SteeringContext, behaviour: int, half_size: float) -> tuple[float, float]:
    """Return the waypoint that pushes the ball towards the nearer or the farther team-mate."""
    column = TEAMMATES_COLUMN + BODY_SIZE if behaviour == PASS_FAR else TEAMMATES_COLUMN
    teammate_x, teammate_y = steering.decode_position(context.observation, context.frame, column)
    arena_half_width = context.walls[0, WALL_OFFSET]  # the +x wall's distance from the centre
    wall_margin = arena_half_width - PASS_AREA_FRACTION * half_size
    target_x, target_y = steering.clamp_to_walls(teammate_x, teammate_y, context.walls, wall_margin)
    return dribbling.plan_dribble(context, target_x, target_y, BALL_COLUMN, TEAMMATES_COLUMN)


@no_alloc_kernel
def compute_keeper_command(
    context: SteeringContext, behaviour: int, half_size: float
) -> tuple[float, float]:
    """Return a keeper's command in m/s and rad/s. `half_size` is the square's, in m."""
    is_k1 = context.observation[IS_K1_COLUMN] > 0
    if is_k1 and behaviour != HOLD:
        x, y = _plan_pass(context, behaviour, half_size)
        return steering.compute_drive_command(x, y, context.drive)
    if is_k1:
        target_x, target_y = _get_holding_position(context)
    else:
        target_x, target_y = _find_open_position(context, half_size)
    if compute_norm(target_x - context.frame.x, target_y - context.frame.y) < ARRIVAL_TOLERANCE_M:
        return 0.0, 0.0
    x, y = steering.plan_waypoint(context, target_x, target_y, TEAMMATES_COLUMN, ROBOT_SLOT_COUNT)
    x, y = dribbling.avoid_ball(context, x, y, BALL_COLUMN)
    return steering.compute_drive_command(x, y, context.drive)


@no_alloc_kernel
def compute_taker_command(context: SteeringContext, behaviour: int) -> tuple[float, float]:
    """Return a taker's command in m/s and rad/s."""
    if behaviour != GO_TO_BALL:
        return 0.0, 0.0
    ball_x, ball_y = dribbling.predict_interception(context, BALL_COLUMN)
    x, y = steering.plan_waypoint(context, ball_x, ball_y, TEAMMATES_COLUMN, ROBOT_SLOT_COUNT)
    return steering.compute_drive_command(x, y, context.drive)


@no_alloc_kernel
def select_keeper_behaviour(observation: Array) -> int:
    """Return the scripted behaviour of one keeper, as an index into KEEPER_BEHAVIOURS.

    The keeper holds until a taker is close, and then passes to the team-mate that is more open.
    Openness is the distance in m from the nearest taker, plus the pass angle in rad.
    """
    if observation[OPPONENTS_COLUMN + DISTANCE] >= PASS_TRIGGER_DISTANCE_M:
        return HOLD
    # Stone and Sutton's state variables. At each of the two indices is the value for the team-mate
    # nearer to K1, followed by that for the other.
    state_variables = observation[STATE_VARIABLES_COLUMN:]
    near_openness = state_variables[TAKER_DISTANCES] + state_variables[PASS_ANGLES]
    far_openness = state_variables[TAKER_DISTANCES + 1] + state_variables[PASS_ANGLES + 1]
    return PASS_NEAR if near_openness >= far_openness else PASS_FAR


@no_alloc_kernel
def compute_keeper_commands(
    features: Array,
    behaviours: Array,
    drive_parameters: Array,
    static_map: StaticMap,
    half_size: float,
    commands: Array,
) -> None:
    """Write `commands` [rows, 2], given `behaviours` [rows] and `features` [rows, features]."""
    for row in range(len(features)):
        context = steering.make_context(row, features, drive_parameters, static_map)
        command = compute_keeper_command(context, behaviours[row], half_size)
        commands[row, LINEAR], commands[row, ANGULAR] = command


@no_alloc_kernel
def compute_taker_commands(
    features: Array,
    behaviours: Array,
    drive_parameters: Array,
    static_map: StaticMap,
    commands: Array,
) -> None:
    """Write `commands` [rows, 2], given `behaviours` [rows] and `features` [rows, features]."""
    for row in range(len(features)):
        context = steering.make_context(row, features, drive_parameters, static_map)
        command = compute_taker_command(context, behaviours[row])
        commands[row, LINEAR], commands[row, ANGULAR] = command


@no_alloc_kernel
def select_keeper_behaviours(features: Array, behaviours: Array) -> None:
    """Write the scripted `behaviours` [rows] for the observations `features` [rows, features]."""
    for row in range(len(features)):
        behaviours[row] = select_keeper_behaviour(features[row])
