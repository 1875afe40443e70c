"""The reset and reward kernels of keepaway.

Keepers try to keep the ball inside a square and away from the takers. The `judge` kernels read the
state after a step (`Situation`), and write the rewards and endings (`Verdict`).
"""

import math
from typing import NamedTuple

from marl_core.scene.arena import YAW, X, Y
from marl_core.scene.geometry import compute_distance
from marl_core.scene.physics_constants import BALL_RADIUS
from marl_core.tasks.base import Situation, Verdict
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel

KEEPERS, TAKERS = range(2)  # team indices
KEEPER_COUNT = 3
TAKER_COUNT = 2
ROBOT_COUNT = KEEPER_COUNT + TAKER_COUNT
BALL_INDEX = ROBOT_COUNT

CAPTURE_DISTANCE_M = BALL_RADIUS + 0.02  # from the ball's centre to a taker's surface
# The initial distances from the centre, over the square's half-size.
KEEPER_START_FRACTION = 0.8
TAKER_START_FRACTION = 1.2
START_DISTANCE_NOISE_M = 0.05
# The initial polar angles about the centre, in multiples of pi.
FIRST_CORNER_ANGLE = 0.75  # of the top left corner; the others follow clockwise
CORNER_SPACING_ANGLE = 0.5
TAKER_CORNER_ANGLE = 1.25
TAKER_SPACING_ANGLE = 0.1
BALL_START_GAP_M = 0.07  # between the ball and the first keeper
BALL_ANGLE_NOISE_RAD = 0.1


class KeepawayParameters(NamedTuple):
    """The constants of the rules.

    Attributes:
        team_indices: KEEPERS or TAKERS for each robot, [robots].
        robot_radii: The radius of each robot in m, [robots].
        step_rewards: Each robot's reward for one step, [robots].
        half_size: Half the side of the square, in m.
    """

    team_indices: Array
    robot_radii: Array
    step_rewards: Array
    half_size: float


@no_alloc_kernel
def reset_env(
    env_index: int, rng_states: Array, all_poses: Array, parameters: KeepawayParameters
) -> None:
    """Place the keepers in three corners and the takers in the fourth, all facing the centre.

    The first keeper has the ball, and its corner is random.
    """
    poses = all_poses[env_index]
    first_corner = int(rng.uniform(rng_states, env_index, 0.0, float(KEEPER_COUNT)))
    placed_keeper_count = 0
    placed_taker_count = 0
    for robot_index in range(ROBOT_COUNT):
        is_keeper = parameters.team_indices[robot_index] == KEEPERS
        if is_keeper:
            corner = (placed_keeper_count + first_corner) % KEEPER_COUNT
            angle = math.pi * (FIRST_CORNER_ANGLE - CORNER_SPACING_ANGLE * corner)
            distance = parameters.half_size * KEEPER_START_FRACTION
            placed_keeper_count += 1
        else:  # on either side of the diagonal
            angle_offset = TAKER_SPACING_ANGLE * (placed_taker_count - 0.5)
            angle = math.pi * (TAKER_CORNER_ANGLE + angle_offset)
            distance = parameters.half_size * TAKER_START_FRACTION
            placed_taker_count += 1
        distance += rng.uniform(
            rng_states, env_index, -START_DISTANCE_NOISE_M, START_DISTANCE_NOISE_M
        )
        pose = poses[robot_index]
        pose[X] = distance * math.cos(angle)
        pose[Y] = distance * math.sin(angle)
        pose[YAW] = math.atan2(-pose[Y], -pose[X])
        if is_keeper and placed_keeper_count == 1:
            angle += rng.uniform(rng_states, env_index, -BALL_ANGLE_NOISE_RAD, BALL_ANGLE_NOISE_RAD)
            distance -= parameters.robot_radii[robot_index] + BALL_RADIUS + BALL_START_GAP_M
            poses[BALL_INDEX, X] = distance * math.cos(angle)
            poses[BALL_INDEX, Y] = distance * math.sin(angle)


@no_alloc_kernel
def judge_env(
    env_index: int, situation: Situation, verdict: Verdict, parameters: KeepawayParameters
) -> None:
    """Pay the step rewards, and terminate if the ball is outside the square or captured."""
    bodies = situation.bodies[env_index]
    ball = bodies[BALL_INDEX]
    if max(abs(ball[X]), abs(ball[Y])) > parameters.half_size:
        verdict.terminated[env_index] = True
    for robot_index in range(ROBOT_COUNT):
        # `situation.steps` is each environment's step index in its episode, and 0 is the reset.
        if situation.steps[env_index] > 0:
            verdict.reward[env_index, robot_index] = parameters.step_rewards[robot_index]
        if parameters.team_indices[robot_index] == TAKERS:
            # `on_offer` marks a robot that is expected to move, so that standing still counts as
            # idle. It is never set for a keeper, which may wait in open space or beside the ball.
            verdict.on_offer[env_index, robot_index] = True
            capture_distance = parameters.robot_radii[robot_index] + CAPTURE_DISTANCE_M
            if compute_distance(bodies, robot_index, BALL_INDEX) < capture_distance:
                verdict.terminated[env_index] = True


@no_alloc_kernel
def reset_batch(
    env_mask: Array, rng_states: Array, poses: Array, parameters: KeepawayParameters
) -> None:
    """Run `reset_env` for each environment in which `env_mask` [envs] is True."""
    for env_index in range(len(env_mask)):
        if env_mask[env_index]:
            reset_env(env_index, rng_states, poses, parameters)


@no_alloc_kernel
def judge_batch(situation: Situation, verdict: Verdict, parameters: KeepawayParameters) -> None:
    """Run `judge_env` for every environment."""
    for env_index in range(len(situation.bodies)):
        judge_env(env_index, situation, verdict, parameters)
