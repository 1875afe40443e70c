"""The soccer observation: its layout, and the kernel that computes it.

The red team observes the pitch rotated by half a turn, so that every robot attacks towards +x.
"""

from typing import NamedTuple

from marl_core.scene.arena import X, Y
from marl_core.scene.geometry import compute_distance
from marl_core.sensors import egocentric
from marl_core.sensors import observation_layout as layout
from marl_core.sensors.egocentric import (
    OPPONENT_SLOT_COUNT,
    TEAMMATE_SLOT_COUNT,
    TeamSensorParameters,
)
from marl_core.tasks.soccer.rules import BLUE
from marl_core.utils.jit import Array, no_alloc_kernel

# A term is a group of observation columns. `mate0` and `rival0` are the nearest team-mate and
# opponent, and a slot count is how many of them are observed. A point term has a visibility flag, a
# bearing and a distance in the robot frame, and a body term adds a velocity.
TERMS = (
    layout.EGO_VELOCITY_TERM,
    layout.EGO_POSE_TERM,
    layout.make_body_term("ball"),
    layout.make_position_term("ball"),
    layout.make_point_term("their_goal"),
    layout.make_point_term("our_goal"),
    *layout.make_body_terms("mate", TEAMMATE_SLOT_COUNT),
    *layout.make_body_terms("rival", OPPONENT_SLOT_COUNT),
)
BALL_COLUMN = layout.get_start_column(TERMS, "ball")
BALL_POSITION_COLUMN = layout.get_start_column(TERMS, "ball.position")
OPPONENT_GOAL_COLUMN = layout.get_start_column(TERMS, "their_goal")
EGO_GOAL_COLUMN = layout.get_start_column(TERMS, "our_goal")
TEAMMATES_COLUMN = layout.get_start_column(TERMS, "mate0")
OPPONENTS_COLUMN = layout.get_start_column(TERMS, "rival0")


class SoccerSensorParameters(NamedTuple):
    """The teams and the detection range, and half the pitch's length in m."""

    teams: TeamSensorParameters
    half_length: float


@no_alloc_kernel
def observe_env(
    env_index: int,
    all_bodies: Array,
    features: Array,
    parameters: SoccerSensorParameters,
    scratch: Array,
) -> None:
    """Write the observation of every robot in one environment. `scratch` is [envs, robots]."""
    bodies = all_bodies[env_index]
    team_indices = parameters.teams.team_indices
    ball_index = len(team_indices)
    for robot_index in range(len(team_indices)):
        observation = features[env_index, robot_index]
        frame = egocentric.get_ego_frame(bodies, robot_index)
        is_blue = team_indices[robot_index] == BLUE
        attack_sign = 1.0 if is_blue else -1.0
        quarter_turns = 0 if is_blue else 2
        egocentric.encode_ego_velocity(observation, frame, bodies, robot_index)
        egocentric.encode_ego_pose(observation, frame, quarter_turns)
        if compute_distance(bodies, robot_index, ball_index) < parameters.teams.max_range:
            egocentric.encode_body(observation, BALL_COLUMN, frame, bodies, ball_index)
            observation[BALL_POSITION_COLUMN + X] = attack_sign * bodies[ball_index, X]
            observation[BALL_POSITION_COLUMN + Y] = attack_sign * bodies[ball_index, Y]
        opponent_goal_x = attack_sign * parameters.half_length
        egocentric.encode_point(observation, OPPONENT_GOAL_COLUMN, frame, opponent_goal_x, 0.0)
        egocentric.encode_point(observation, EGO_GOAL_COLUMN, frame, -opponent_goal_x, 0.0)
        egocentric.encode_teams(
            observation,
            TEAMMATES_COLUMN,
            frame,
            bodies,
            robot_index,
            parameters.teams,
            scratch[env_index],
        )


@no_alloc_kernel
def observe_batch(
    bodies: Array, features: Array, parameters: SoccerSensorParameters, scratch: Array
) -> None:
    """Write `features` [envs, robots, features], given `bodies` [envs, bodies, 6]."""
    for env_index in range(len(bodies)):
        observe_env(env_index, bodies, features, parameters, scratch)
