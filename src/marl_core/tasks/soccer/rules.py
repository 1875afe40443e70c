"""The reset and reward kernels of soccer. Blue attacks towards +x. The ball is the last body.

The `judge` kernels read the state after a step (`Situation`), and write the rewards and endings
(`Verdict`). `Verdict.restart` moves the bodies to `Situation.poses` without ending the episode. The
potentials are those of potential-based reward shaping, which the project calls guidance.
"""

import math
from typing import NamedTuple

from marl_core.scene.arena import YAW, X, Y
from marl_core.scene.geometry import compute_distance, compute_norm
from marl_core.tasks.base import Situation, Verdict
from marl_core.tasks.common import placement
from marl_core.tasks.common.placement import Box
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel

BLUE, RED = range(2)  # team indices
STUCK_STEPS = 2  # the column of `SoccerState.stuck_ball` after X and Y
STUCK_BALL_COLUMN_COUNT = 3

GOAL_DEPTH_M = 0.12  # the ball's centre must be within this distance of the end wall
STUCK_RADIUS_M = 0.1  # a ball that stays within this radius counts as stuck
EXTRA_BALL_SPACING_M = 0.09  # added to the robots' spacing, around a ball that is placed
DROP_HALF_WIDTH_M = 0.3  # of the strip across the pitch in which a stuck ball is placed
GOALKEEPING_RANGE_M = 0.6  # a robot this close to its own goal may stand still without being idle
KICK_OFF_BALL_BOX = (0.0, 0.0, -0.1, 0.1)  # a `Box` on the halfway line
KICK_OFF_YAW_NOISE_RAD = 0.3
TEAM_DISTANCE_DIVISOR = 3  # the team's distance from the ball counts a third in the potential
UNPLACED_X = 1e3  # far outside the pitch, so that a robot that is not placed yet blocks nothing


class SoccerParameters(NamedTuple):
    """The constants of the rules. Lengths are in m.

    Attributes:
        team_indices: BLUE or RED for each robot, [robots].
        pillars: See `Arena.pillars`.
        placement_box: The bounds of the positions at which bodies are placed.
        robot_spacing: The minimum distance between robots at a kick-off.
        half_length: The x of the end wall that blue attacks.
        goal_half_width: Half the width of a goal.
        goals_to_win: The episode terminates when a team has this many goals.
        has_random_start: Whether a kick-off places the bodies anywhere on the pitch.
        max_stuck_steps: A ball that has been stuck for this many steps is moved.
        guidance_weight: The potential for each metre of the ball's progress.
    """

    team_indices: Array
    pillars: Array
    placement_box: Box
    robot_spacing: float
    half_length: float
    goal_half_width: float
    goals_to_win: int
    has_random_start: bool
    max_stuck_steps: int
    guidance_weight: float


class SoccerState(NamedTuple):
    """The episode state.

    Attributes:
        goals: Each team's score, [envs, 2].
        stuck_ball: A reference position (x, y), and the number of steps for which the ball has
            stayed within STUCK_RADIUS_M of it, [envs, 3].
    """

    goals: Array
    stuck_ball: Array


@no_alloc_kernel
def _place_for_kick_off(
    env_index: int, rng_states: Array, poses: Array, parameters: SoccerParameters
) -> None:
    """Place the ball at the centre and each team in its own half, facing the centre.

    With a random start, every body may be anywhere, at any yaw.
    """
    robot_count = len(parameters.team_indices)
    ball_index = robot_count
    for robot_index in range(robot_count):
        poses[env_index, robot_index, X] = UNPLACED_X
    ball_box = parameters.placement_box if parameters.has_random_start else KICK_OFF_BALL_BOX
    placed_count = 0  # the ball is placed first, so it needs no clearance
    clearance = 0.0
    placement.scatter(
        rng_states,
        env_index,
        ball_box,
        poses,
        ball_index,
        placed_count,
        clearance,
        parameters.pillars,
    )
    poses[env_index, ball_index, YAW] = 0.0

    min_x, max_x, min_y, max_y = parameters.placement_box
    centre_clearance = parameters.robot_spacing + EXTRA_BALL_SPACING_M
    for robot_index in range(robot_count):
        if parameters.has_random_start:
            box = parameters.placement_box
        elif parameters.team_indices[robot_index] == BLUE:
            box = (min_x, -centre_clearance, min_y, max_y)
        else:
            box = (centre_clearance, max_x, min_y, max_y)
        placement.scatter(
            rng_states,
            env_index,
            box,
            poses,
            robot_index,
            robot_count + 1,
            parameters.robot_spacing,
            parameters.pillars,
        )
        if not parameters.has_random_start:
            pose = poses[env_index, robot_index]
            yaw_noise = rng.uniform(
                rng_states, env_index, -KICK_OFF_YAW_NOISE_RAD, KICK_OFF_YAW_NOISE_RAD
            )
            pose[YAW] = math.atan2(-pose[Y], -pose[X]) + yaw_noise


@no_alloc_kernel
def reset_env(
    env_index: int,
    rng_states: Array,
    poses: Array,
    state: SoccerState,
    parameters: SoccerParameters,
) -> None:
    """Clear the score, and place the bodies for a kick-off."""
    state.goals[env_index] = 0
    _place_for_kick_off(env_index, rng_states, poses, parameters)


@no_alloc_kernel
def judge_env(
    env_index: int,
    situation: Situation,
    verdict: Verdict,
    state: SoccerState,
    parameters: SoccerParameters,
) -> None:
    """Score a goal or move a stuck ball, and set the potentials."""
    ball = situation.bodies[env_index, len(parameters.team_indices)]
    stuck_ball = state.stuck_ball[env_index]
    displacement = compute_norm(ball[X] - stuck_ball[X], ball[Y] - stuck_ball[Y])
    # `situation.steps` is each environment's step index in its episode, and 0 is the reset.
    if situation.steps[env_index] == 0 or displacement > STUCK_RADIUS_M:
        stuck_ball[X] = ball[X]
        stuck_ball[Y] = ball[Y]
        stuck_ball[STUCK_STEPS] = 0
    else:
        stuck_ball[STUCK_STEPS] += 1

    is_beyond_goal_line = abs(ball[X]) > parameters.half_length - GOAL_DEPTH_M
    if is_beyond_goal_line and abs(ball[Y]) < parameters.goal_half_width:
        scoring_team = BLUE if ball[X] > 0 else RED
        state.goals[env_index, scoring_team] += 1
        for robot_index in range(len(parameters.team_indices)):
            has_scored = parameters.team_indices[robot_index] == scoring_team
            verdict.reward[env_index, robot_index] = 1 if has_scored else -1
        score = state.goals[env_index, scoring_team]
        verdict.terminated[env_index] = score >= parameters.goals_to_win
        verdict.restart[env_index] = True
        # `situation.streams` are the random number generator states.
        _place_for_kick_off(env_index, situation.streams, situation.poses, parameters)
    elif stuck_ball[STUCK_STEPS] >= parameters.max_stuck_steps:
        stuck_ball[STUCK_STEPS] = 0
        verdict.restart[env_index] = True
        _drop_ball(env_index, situation, parameters)
    _set_potentials(env_index, situation.bodies[env_index], verdict, parameters)


@no_alloc_kernel
def _drop_ball(env_index: int, situation: Situation, parameters: SoccerParameters) -> None:
    """Move the ball to a free position that is about half as far from the halfway line."""
    ball_index = len(parameters.team_indices)
    centre_x = situation.bodies[env_index, ball_index, X] / 2
    _, _, min_y, max_y = parameters.placement_box
    x, y = placement.free_spot(
        situation.streams,
        env_index,
        (centre_x - DROP_HALF_WIDTH_M, centre_x + DROP_HALF_WIDTH_M, min_y, max_y),
        situation.bodies,
        ball_index + 1,
        parameters.robot_spacing + EXTRA_BALL_SPACING_M,
        parameters.pillars,
    )
    situation.poses[env_index, ball_index, X] = x
    situation.poses[env_index, ball_index, Y] = y


@no_alloc_kernel
def _set_potentials(
    env_index: int, bodies: Array, verdict: Verdict, parameters: SoccerParameters
) -> None:
    """Set `on_offer`, and the potential: the ball's progress less a third of the team's distance.

    A team's distance is that of its nearest robot from the ball. `on_offer` marks a robot that is
    expected to move, so that standing still counts as idle.
    """
    team_indices = parameters.team_indices
    half_length = parameters.half_length
    ball_index = len(team_indices)
    ball = bodies[ball_index]
    blue_goal_distance = compute_norm(ball[X] + half_length, ball[Y])
    red_goal_distance = compute_norm(ball[X] - half_length, ball[Y])
    blue_progress = (blue_goal_distance - red_goal_distance) / 2

    blue_distance = 2 * half_length
    red_distance = 2 * half_length
    for robot_index in range(len(team_indices)):
        distance = compute_distance(bodies, robot_index, ball_index)
        if team_indices[robot_index] == BLUE:
            blue_distance = min(blue_distance, distance)
        else:
            red_distance = min(red_distance, distance)

    for robot_index in range(len(team_indices)):
        if team_indices[robot_index] == BLUE:
            progress = blue_progress - blue_distance / TEAM_DISTANCE_DIVISOR
            defended_goal_x = -half_length
        else:
            progress = -blue_progress - red_distance / TEAM_DISTANCE_DIVISOR
            defended_goal_x = half_length
        verdict.potential[env_index, robot_index] = parameters.guidance_weight * progress
        robot = bodies[robot_index]
        defended_goal_distance = compute_norm(robot[X] - defended_goal_x, robot[Y])
        verdict.on_offer[env_index, robot_index] = defended_goal_distance > GOALKEEPING_RANGE_M


@no_alloc_kernel
def reset_batch(
    env_mask: Array,
    rng_states: Array,
    poses: Array,
    state: SoccerState,
    parameters: SoccerParameters,
) -> None:
    """Run `reset_env` for each environment in which `env_mask` [envs] is True."""
    for env_index in range(len(env_mask)):
        if env_mask[env_index]:
            reset_env(env_index, rng_states, poses, state, parameters)


@no_alloc_kernel
def judge_batch(
    situation: Situation, verdict: Verdict, state: SoccerState, parameters: SoccerParameters
) -> None:
    """Run `judge_env` for every environment."""
    for env_index in range(len(situation.bodies)):
        judge_env(env_index, situation, verdict, state, parameters)
