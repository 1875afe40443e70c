"""The behaviours of hunters and prey, and the scripted policy of the hunters.

A behaviour is a scripted controller that turns an observation into a velocity command. A policy's
action selects one. `tasks.common.steering` defines the frames and the waypoints.

`context.frame` is the robot's pose: x, y, and the cosine and sine of its yaw. An observation has a
slot of BODY_SIZE columns for each of the nearest team-mates, from TEAMMATES_COLUMN, and then for
each of the nearest opponents, from OPPONENTS_COLUMN. ROBOT_SLOT_COUNT counts both kinds of slot.
`plan_waypoint` takes the first column and the number of the slots whose robots it avoids.
"""

import math

import numpy as np

from marl_core.scene.arena import PILLAR_RADIUS, WALL_NORMAL_X, WALL_NORMAL_Y, WALL_OFFSET, X, Y
from marl_core.scene.diff_drive import ANGULAR, LINEAR
from marl_core.scene.geometry import compute_norm
from marl_core.sensors.egocentric import (
    BODY_SIZE,
    DISTANCE,
    OPPONENT_SLOT_COUNT,
    ROBOT_SLOT_COUNT,
    TEAMMATE_SLOT_COUNT,
    VISIBLE,
)
from marl_core.tasks.common import steering
from marl_core.tasks.common.steering import StaticMap, SteeringContext
from marl_core.tasks.pursuit.observation import OPPONENTS_COLUMN, TEAMMATES_COLUMN
from marl_core.utils.jit import Array, no_alloc_kernel

HUNTER_BEHAVIOURS = ("wait", "chase", "intercept", "flank_left", "flank_right", "search")
WAIT, CHASE, INTERCEPT, FLANK_LEFT, FLANK_RIGHT, SEARCH = range(len(HUNTER_BEHAVIOURS))
PREY_BEHAVIOURS = ("wait", "flee", "roam")
FLEE = PREY_BEHAVIOURS.index("flee")
ROAM = PREY_BEHAVIOURS.index("roam")

PATROL_LEAD_RAD = 0.7  # the target is this far ahead of the robot on the patrol circle
PATROL_RADIUS_FRACTION = 0.45  # of the arena's half-width
PATROL_SEPARATION_M = 0.7  # a team-mate within this distance repels the target
INTERCEPT_TIME_FRACTION = 0.6  # of the hunter's travel time, by which it leads the prey
MAX_INTERCEPT_HORIZON_S = 3.0
FLANK_OFFSET_FRACTION = 0.5  # of the distance to the prey, by which a hunter aims beside it

ESCAPE_DIRECTION_COUNT = 16
_ESCAPE_ANGLES = np.arange(ESCAPE_DIRECTION_COUNT) * math.tau / ESCAPE_DIRECTION_COUNT
# The candidate directions of flight, as unit vectors in the prey's frame.
ESCAPE_DIRECTIONS = np.column_stack([np.cos(_ESCAPE_ANGLES), np.sin(_ESCAPE_ANGLES)])
ESCAPE_LOOKAHEAD_M = 0.7
ESCAPE_CHECKPOINTS = (0.33, 0.67, 1.0)  # fractions of the lookahead at which leads are compared
ESCAPE_CLEARANCE_M = 0.02  # from walls and pillars
MIN_APPROACH_RATE = 1e-6  # the cosine with a wall's normal below which a direction never meets it
ASSUMED_HUNTER_SPEED_RATIO = 0.7  # the hunters' speed over the prey's, as the prey assumes it
TURN_COST_M = 0.06  # the travel that a quarter turn costs
# The prey's lead is its distance from a hunter, less the distance that the hunter can drive.
MAX_LEAD_M = 1.0
# The weights in the score of an escape direction, relative to that of the lead.
FREE_DISTANCE_WEIGHT = 0.3
ECCENTRICITY_WEIGHT = 0.25  # eccentricity is the distance from the centre, over the half-width
TURN_COST_WEIGHT = 0.3


@no_alloc_kernel
def _get_patrol_target(context: SteeringContext) -> tuple[float, float]:
    """Return an arena position ahead of the robot on a circle, and away from a close team-mate."""
    observation = context.observation
    frame = context.frame
    tangential_heading = frame.x * frame.sin - frame.y * frame.cos
    angle = math.atan2(frame.y, frame.x) + math.copysign(PATROL_LEAD_RAD, tangential_heading)
    arena_half_width = context.walls[0, WALL_OFFSET]  # the +x wall's distance from the centre
    radius = PATROL_RADIUS_FRACTION * arena_half_width
    x = radius * math.cos(angle)
    y = radius * math.sin(angle)
    teammate_distance = observation[TEAMMATES_COLUMN + DISTANCE]
    if observation[TEAMMATES_COLUMN + VISIBLE] and teammate_distance < PATROL_SEPARATION_M:
        teammate_x, teammate_y = steering.decode_position(observation, frame, TEAMMATES_COLUMN)
        return x + frame.x - teammate_x, y + frame.y - teammate_y
    return x, y


@no_alloc_kernel
def _get_attack_target(context: SteeringContext, behaviour: int) -> tuple[float, float]:
    """Return the arena position that a hunter aims for while it sees a prey."""
    frame = context.frame
    horizon_s = 0.0
    if behaviour != CHASE:
        distance = context.observation[OPPONENTS_COLUMN + DISTANCE]
        lead_time_s = INTERCEPT_TIME_FRACTION * distance / context.drive.max_speed
        horizon_s = min(lead_time_s, MAX_INTERCEPT_HORIZON_S)
    x, y = steering.predict_position(context.observation, frame, OPPONENTS_COLUMN, horizon_s)
    if behaviour in (FLANK_LEFT, FLANK_RIGHT):
        offset = FLANK_OFFSET_FRACTION if behaviour == FLANK_LEFT else -FLANK_OFFSET_FRACTION
        return x - (y - frame.y) * offset, y + (x - frame.x) * offset
    return x, y


@no_alloc_kernel
def compute_hunter_command(context: SteeringContext, behaviour: int) -> tuple[float, float]:
    """Return a hunter's command in m/s and rad/s. It searches while no prey is visible."""
    if behaviour == WAIT:
        return 0.0, 0.0
    if behaviour == SEARCH or not context.observation[OPPONENTS_COLUMN + VISIBLE]:
        target_x, target_y = _get_patrol_target(context)
    else:
        target_x, target_y = _get_attack_target(context, behaviour)
    x, y = steering.plan_waypoint(
        context, target_x, target_y, TEAMMATES_COLUMN, TEAMMATE_SLOT_COUNT
    )
    x, y = steering.avoid_walls(context, x, y)
    return steering.compute_drive_command(x, y, context.drive)


@no_alloc_kernel
def select_hunter_behaviour(observation: Array) -> int:
    """Return the scripted behaviour of one hunter, as an index into HUNTER_BEHAVIOURS.

    The hunter nearest to the prey intercepts. The others flank on the side opposite to that hunter.
    """
    if not observation[OPPONENTS_COLUMN + VISIBLE]:
        return SEARCH
    behaviour = INTERCEPT
    # `decode_point` returns a position in the robot's frame, not in the arena's.
    prey_x, prey_y = steering.decode_point(observation, OPPONENTS_COLUMN)
    min_distance = compute_norm(prey_x, prey_y)
    for slot in range(TEAMMATE_SLOT_COUNT):
        column = TEAMMATES_COLUMN + slot * BODY_SIZE
        teammate_x, teammate_y = steering.decode_point(observation, column)
        distance = compute_norm(prey_x - teammate_x, prey_y - teammate_y)
        if observation[column + VISIBLE] and distance < min_distance:
            is_teammate_on_left = prey_x * teammate_y - prey_y * teammate_x > 0
            behaviour = FLANK_RIGHT if is_teammate_on_left else FLANK_LEFT
            min_distance = distance
    return behaviour


@no_alloc_kernel
def _compute_free_distance(
    context: SteeringContext, direction_x: float, direction_y: float
) -> float:
    """Return how far the robot can drive along an arena direction, up to ESCAPE_LOOKAHEAD_M."""
    frame = context.frame
    free_distance = ESCAPE_LOOKAHEAD_M
    for wall_index in range(len(context.walls)):
        wall = context.walls[wall_index]
        approach_rate = direction_x * wall[WALL_NORMAL_X] + direction_y * wall[WALL_NORMAL_Y]
        limit = wall[WALL_OFFSET] - steering.get_wall_clearance(context.drive) - ESCAPE_CLEARANCE_M
        gap = limit - frame.x * wall[WALL_NORMAL_X] - frame.y * wall[WALL_NORMAL_Y]
        if approach_rate > MIN_APPROACH_RATE:
            free_distance = min(free_distance, max(gap, 0.0) / approach_rate)
    for pillar_index in range(len(context.pillars)):
        pillar = context.pillars[pillar_index]
        x = pillar[X] - frame.x
        y = pillar[Y] - frame.y
        radius = pillar[PILLAR_RADIUS] + context.drive.radius + ESCAPE_CLEARANCE_M
        projection = x * direction_x + y * direction_y
        discriminant = projection * projection - x * x - y * y + radius**2
        if projection > 0 and discriminant > 0:
            free_distance = min(free_distance, max(projection - math.sqrt(discriminant), 0.0))
    return free_distance


@no_alloc_kernel
def _score_escape(context: SteeringContext, forward: float, leftward: float) -> float:
    """Score a straight escape along a unit vector in the prey's frame. Higher is better.

    The score rewards the smallest lead over any hunter along the way, and free distance. It
    penalises turning, and ending far from the centre.
    """
    frame = context.frame
    direction_x = forward * frame.cos - leftward * frame.sin
    direction_y = forward * frame.sin + leftward * frame.cos
    free_distance = _compute_free_distance(context, direction_x, direction_y)
    turn_cost = TURN_COST_M * (1 - forward)
    min_lead = MAX_LEAD_M
    for slot in range(OPPONENT_SLOT_COUNT):
        column = OPPONENTS_COLUMN + slot * BODY_SIZE
        if not context.observation[column + VISIBLE]:
            continue
        hunter_x, hunter_y = steering.decode_point(context.observation, column)
        for fraction in ESCAPE_CHECKPOINTS:
            prey_travel = min(fraction * ESCAPE_LOOKAHEAD_M, free_distance)
            hunter_travel = ASSUMED_HUNTER_SPEED_RATIO * (fraction * ESCAPE_LOOKAHEAD_M + turn_cost)
            distance = compute_norm(
                hunter_x - forward * prey_travel, hunter_y - leftward * prey_travel
            )
            min_lead = min(min_lead, distance - hunter_travel)
    end_x = frame.x + direction_x * free_distance
    end_y = frame.y + direction_y * free_distance
    arena_half_width = context.walls[0, WALL_OFFSET]  # the +x wall's distance from the centre
    eccentricity: float = compute_norm(end_x, end_y) / arena_half_width
    return (
        min_lead
        + FREE_DISTANCE_WEIGHT * free_distance
        - ECCENTRICITY_WEIGHT * eccentricity * eccentricity
        - TURN_COST_WEIGHT * turn_cost
    )


@no_alloc_kernel
def _find_best_escape(context: SteeringContext) -> tuple[float, float]:
    """Return the one of ESCAPE_DIRECTIONS with the highest score."""
    best_index = 0
    best_score = -math.inf
    for index in range(len(ESCAPE_DIRECTIONS)):
        score = _score_escape(context, ESCAPE_DIRECTIONS[index, X], ESCAPE_DIRECTIONS[index, Y])
        if score > best_score:
            best_index = index
            best_score = score
    return ESCAPE_DIRECTIONS[best_index, X], ESCAPE_DIRECTIONS[best_index, Y]


@no_alloc_kernel
def compute_prey_command(context: SteeringContext, behaviour: int) -> tuple[float, float]:
    """Return a prey's command in m/s and rad/s."""
    if behaviour == FLEE:
        x, y = _find_best_escape(context)
    elif behaviour == ROAM:
        target_x, target_y = _get_patrol_target(context)
        x, y = steering.plan_waypoint(
            context, target_x, target_y, TEAMMATES_COLUMN, ROBOT_SLOT_COUNT
        )
    else:
        return 0.0, 0.0
    return steering.compute_drive_command(x, y, context.drive)


@no_alloc_kernel
def compute_hunter_commands(
    features: Array,
    behaviours: Array,
    drive_parameters: Array,
    static_map: StaticMap,
    commands: Array,
) -> None:
    """Write `commands` [rows, 2], given `behaviours` [rows] and `features` [rows, features]."""
    for row in range(len(features)):
        context = steering.make_context(row, features, drive_parameters, static_map)
        command = compute_hunter_command(context, behaviours[row])
        commands[row, LINEAR], commands[row, ANGULAR] = command


@no_alloc_kernel
def compute_prey_commands(
    features: Array,
    behaviours: Array,
    drive_parameters: Array,
    static_map: StaticMap,
    commands: Array,
) -> None:
    """Write `commands` [rows, 2], given `behaviours` [rows] and `features` [rows, features]."""
    for row in range(len(features)):
        context = steering.make_context(row, features, drive_parameters, static_map)
        command = compute_prey_command(context, behaviours[row])
        commands[row, LINEAR], commands[row, ANGULAR] = command


@no_alloc_kernel
def select_hunter_behaviours(features: Array, behaviours: Array) -> None:
    """Write the scripted `behaviours` [rows] for the observations `features` [rows, features]."""
    for row in range(len(features)):
        behaviours[row] = select_hunter_behaviour(features[row])
