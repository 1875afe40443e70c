"""Steering that pushes the ball towards a target, for a round robot with no kicker.

Lengths are in m. A waypoint is a position in the robot frame to drive towards. `ball_column` is the
first observation column of the ball. `context.frame` is the robot's pose in the arena, and
`context.drive` has its dimensions and speed limits.
"""

from marl_core.scene.geometry import MIN_NORM_M, compute_norm
from marl_core.scene.physics_constants import BALL_RADIUS
from marl_core.sensors.egocentric import DISTANCE, ROBOT_SLOT_COUNT, transform_to_ego
from marl_core.tasks.common import steering
from marl_core.tasks.common.steering import SteeringContext
from marl_core.utils.jit import no_alloc_kernel

APPROACH_DISTANCE_M = 0.06  # the gap behind the ball at which the robot aligns itself
BALL_CLEARANCE_M = 0.03  # between the ball and a robot that drives past it
ALIGNING_BALL_CLEARANCE_M = 0.025  # the same, while the robot gets into position for a push
TRAVEL_TIME_S_PER_M = 4  # the assumed inverse speed of the robot
MAX_PREDICTION_S = 1.5  # the longest horizon over which the ball's motion is extrapolated
# The robot is aligned if it is behind the ball, within a cone around the push line.
ALIGNMENT_TOLERANCE_M = 0.06  # the cone's half-width at contact
ALIGNMENT_SLOPE = 0.7  # the growth of that half-width with distance
BEHIND_TOLERANCE_M = 0.005  # the robot is behind the ball by at least its radius less this
PUSH_OVERLAP_M = 0.02  # an aligned robot aims this far beyond the point of contact
MIN_ADVANCE_M = 0.045  # an aligned robot aims at least this far ahead of itself
_DIRECTION_ITERATIONS = 3  # of the fixed-point iteration in `_find_push_direction`


@no_alloc_kernel
def get_contact_distance(context: SteeringContext) -> float:
    """Return the distance between the centres of the robot and the ball when they touch."""
    return context.drive.radius + BALL_RADIUS


@no_alloc_kernel
def predict_interception(context: SteeringContext, ball_column: int) -> tuple[float, float]:
    """Return the ball's arena position at the time that the robot can reach it."""
    # The free distance between the robot's outline and the ball's.
    gap = max(context.observation[ball_column + DISTANCE] - get_contact_distance(context), 0.0)
    horizon_s = min(gap * TRAVEL_TIME_S_PER_M, MAX_PREDICTION_S)
    x, y = steering.predict_position(context.observation, context.frame, ball_column, horizon_s)
    return steering.clamp_to_walls(x, y, context.walls, BALL_RADIUS)


@no_alloc_kernel
def avoid_ball(
    context: SteeringContext, x: float, y: float, ball_column: int
) -> tuple[float, float]:
    """Steer the waypoint (x, y) around the ball."""
    ball_x, ball_y = steering.decode_point(context.observation, ball_column)
    radius = get_contact_distance(context) + BALL_CLEARANCE_M
    return steering.avoid_disc(x, y, ball_x, ball_y, radius)


@no_alloc_kernel
def _find_push_direction(
    context: SteeringContext, ball_x: float, ball_y: float, target_x: float, target_y: float
) -> tuple[float, float]:
    """Return the feasible unit direction of a push that is closest to that of the target.

    Beside a wall, the robot cannot get directly behind the ball.
    """
    push_x = target_x - ball_x
    push_y = target_y - ball_y
    for _ in range(_DIRECTION_ITERATIONS):
        scale = get_contact_distance(context) / max(compute_norm(push_x, push_y), MIN_NORM_M)
        robot_x, robot_y = steering.clamp_to_walls(
            ball_x - push_x * scale,
            ball_y - push_y * scale,
            context.walls,
            steering.get_wall_clearance(context.drive),
        )
        push_x = ball_x - robot_x
        push_y = ball_y - robot_y
    scale = 1 / max(compute_norm(push_x, push_y), MIN_NORM_M)
    return push_x * scale, push_y * scale


@no_alloc_kernel
def plan_dribble(
    context: SteeringContext, target_x: float, target_y: float, ball_column: int, robots_column: int
) -> tuple[float, float]:
    """Return the waypoint that moves the ball towards an arena position.

    The robot first drives around the ball to a point behind it, and pushes once it is aligned.
    The observation columns of the team-mates and opponents to avoid start at `robots_column`, and
    have room for `ROBOT_SLOT_COUNT` robots.
    """
    frame = context.frame
    contact_distance = get_contact_distance(context)
    ball_x, ball_y = predict_interception(context, ball_column)
    push_x, push_y = _find_push_direction(context, ball_x, ball_y, target_x, target_y)

    distance_behind = (ball_x - frame.x) * push_x + (ball_y - frame.y) * push_y
    lateral_error = abs((ball_y - frame.y) * push_x - (ball_x - frame.x) * push_y)
    gap = max(distance_behind - contact_distance, 0.0)
    is_behind = distance_behind > context.drive.radius - BEHIND_TOLERANCE_M
    is_aligned = is_behind and lateral_error < ALIGNMENT_TOLERANCE_M + ALIGNMENT_SLOPE * gap

    # `standoff` is the distance behind the ball, along the push line, at which the robot aims.
    if is_aligned:
        standoff = min(contact_distance - PUSH_OVERLAP_M, distance_behind - MIN_ADVANCE_M)
    else:
        standoff = contact_distance + APPROACH_DISTANCE_M
    goal_x = ball_x - push_x * standoff
    goal_y = ball_y - push_y * standoff
    if not is_aligned:
        wall_clearance = steering.get_wall_clearance(context.drive)
        goal_x, goal_y = steering.clamp_to_walls(goal_x, goal_y, context.walls, wall_clearance)

    x, y = transform_to_ego(frame, goal_x, goal_y)
    x, y = steering.avoid_robots(
        x, y, context.observation, robots_column, ROBOT_SLOT_COUNT, context.drive
    )
    if is_aligned:
        return x, y
    ego_ball_x, ego_ball_y = transform_to_ego(frame, ball_x, ball_y)
    avoidance_radius = contact_distance + ALIGNING_BALL_CLEARANCE_M
    x, y = steering.avoid_disc(x, y, ego_ball_x, ego_ball_y, avoidance_radius)
    return steering.avoid_walls(context, x, y)
