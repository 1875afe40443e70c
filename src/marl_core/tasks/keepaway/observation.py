"""The keepaway observation: its layout, and the kernel that computes it.

It includes Stone and Sutton's 13 state variables, which are the same for every robot. K1 is the
keeper nearest to the ball. K2, K3, T1 and T2 are the other keepers and the takers, in order of
distance from K1, and C is the centre. `A-B` is the distance from A to B. `K2-T` is the distance
from K2 to the nearest taker, and `K2-K1-T` is the smallest angle at K1 between K2 and a taker.
"""

import math
from typing import NamedTuple

from marl_core.env.specs import FeatureKind, SliceKind
from marl_core.scene.arena import X, Y
from marl_core.scene.geometry import compute_distance, compute_norm
from marl_core.sensors import egocentric
from marl_core.sensors import observation_layout as layout
from marl_core.sensors.egocentric import (
    OPPONENT_SLOT_COUNT,
    TEAMMATE_SLOT_COUNT,
    TeamSensorParameters,
)
from marl_core.sensors.observation_layout import FeatureTemplate, ObservationTerm
from marl_core.tasks.keepaway.rules import BALL_INDEX, KEEPER_COUNT, KEEPERS, ROBOT_COUNT
from marl_core.utils.jit import Array, no_alloc_kernel

_DISTANCE_NAMES = (
    *("K1-C", "K1-K2", "K1-K3", "K1-T1", "K1-T2"),
    *("K2-C", "K3-C", "T1-C", "T2-C", "K2-T", "K3-T"),
)
_ANGLE_NAMES = ("K2-K1-T", "K3-K1-T")
STATE_VARIABLE_NAMES = (*_DISTANCE_NAMES, *_ANGLE_NAMES)
STATE_VARIABLE_COUNT = len(STATE_VARIABLE_NAMES)
# Indices into the state variables. A plural name is the first index of consecutive entries: one for
# each of K2, K3, T1 and T2, or for TAKER_DISTANCES and PASS_ANGLES, one for each of K2 and K3.
K1_CENTRE_DISTANCE = STATE_VARIABLE_NAMES.index("K1-C")
DISTANCES_FROM_K1 = STATE_VARIABLE_NAMES.index("K1-K2")
CENTRE_DISTANCES = STATE_VARIABLE_NAMES.index("K2-C")
TAKER_DISTANCES = STATE_VARIABLE_NAMES.index("K2-T")
PASS_ANGLES = STATE_VARIABLE_NAMES.index("K2-K1-T")

_STATE_VARIABLES_TERM = ObservationTerm(
    "state_variables",
    SliceKind.VALUES,
    (
        *(FeatureTemplate(name, FeatureKind.DISTANCE, "m") for name in _DISTANCE_NAMES),
        *(FeatureTemplate(name, FeatureKind.ANGLE, "rad", (0.0, math.pi)) for name in _ANGLE_NAMES),
    ),
)
# A term is a group of observation columns. `mate0` and `rival0` are the nearest team-mate and
# opponent.
TERMS = (
    layout.EGO_VELOCITY_TERM,
    layout.EGO_POSE_TERM,
    layout.make_body_term("ball"),
    *layout.make_body_terms("mate", TEAMMATE_SLOT_COUNT),
    *layout.make_body_terms("rival", OPPONENT_SLOT_COUNT),
    _STATE_VARIABLES_TERM,
    layout.make_value_term(FeatureTemplate("own.is_K1", FeatureKind.FLAG)),
)
BALL_COLUMN = layout.get_start_column(TERMS, "ball")
TEAMMATES_COLUMN = layout.get_start_column(TERMS, "mate0")
OPPONENTS_COLUMN = layout.get_start_column(TERMS, "rival0")
STATE_VARIABLES_COLUMN = layout.get_start_column(TERMS, "state_variables")
IS_K1_COLUMN = layout.get_start_column(TERMS, "own.is_K1")

_TAKER_SORT_OFFSET = 1e3  # exceeds any distance, so that takers are ranked after all keepers


class KeepawaySensorScratch(NamedTuple):
    """The working memory of the observation kernel.

    Attributes:
        sort_keys: A key for each robot, [envs, robots].
        ranking: The robot indices of K1, K2, K3, T1 and T2, [envs, robots].
        state_variables: The values of STATE_VARIABLE_NAMES, [envs, 13].
    """

    sort_keys: Array
    ranking: Array
    state_variables: Array


@no_alloc_kernel
def _rank_robots(bodies: Array, team_indices: Array, sort_keys: Array, ranking: Array) -> int:
    """Fill in `ranking`, and return the robot index of K1."""
    for robot_index in range(ROBOT_COUNT):
        sort_keys[robot_index] = math.inf
        if team_indices[robot_index] == KEEPERS:
            sort_keys[robot_index] = compute_distance(bodies, robot_index, BALL_INDEX)
    k1_index = egocentric.pop_minimum(sort_keys, upper_bound=math.inf)
    for robot_index in range(ROBOT_COUNT):
        sort_keys[robot_index] = compute_distance(bodies, k1_index, robot_index)
        if team_indices[robot_index] != KEEPERS:
            sort_keys[robot_index] += _TAKER_SORT_OFFSET
    for rank in range(ROBOT_COUNT):
        ranking[rank] = egocentric.pop_minimum(sort_keys, upper_bound=math.inf)
    return k1_index


@no_alloc_kernel
def _compute_angle(vertex: Array, first: Array, second: Array) -> float:
    """Return the angle in [0, pi] at the body `vertex`, between two other bodies."""
    first_x = first[X] - vertex[X]
    first_y = first[Y] - vertex[Y]
    second_x = second[X] - vertex[X]
    second_y = second[Y] - vertex[Y]
    cross = first_x * second_y - first_y * second_x
    dot = first_x * second_x + first_y * second_y
    return abs(math.atan2(cross, dot))


@no_alloc_kernel
def _compute_state_variables(bodies: Array, k1_index: int, ranking: Array, out: Array) -> None:
    """Write the values of STATE_VARIABLE_NAMES into `out`, given the result of `_rank_robots`."""
    k1 = bodies[k1_index]
    out[K1_CENTRE_DISTANCE] = compute_norm(k1[X], k1[Y])
    for offset in range(ROBOT_COUNT - 1):
        robot_index = ranking[1 + offset]
        robot = bodies[robot_index]
        out[DISTANCES_FROM_K1 + offset] = compute_distance(bodies, k1_index, robot_index)
        out[CENTRE_DISTANCES + offset] = compute_norm(robot[X], robot[Y])
    t1_index = ranking[KEEPER_COUNT]
    t2_index = ranking[KEEPER_COUNT + 1]
    for offset in range(KEEPER_COUNT - 1):
        keeper_index = ranking[1 + offset]
        out[TAKER_DISTANCES + offset] = min(
            compute_distance(bodies, keeper_index, t1_index),
            compute_distance(bodies, keeper_index, t2_index),
        )
        out[PASS_ANGLES + offset] = min(
            _compute_angle(k1, bodies[keeper_index], bodies[t1_index]),
            _compute_angle(k1, bodies[keeper_index], bodies[t2_index]),
        )


@no_alloc_kernel
def observe_env(
    env_index: int,
    all_bodies: Array,
    features: Array,
    parameters: TeamSensorParameters,
    scratch: KeepawaySensorScratch,
) -> None:
    """Write the observation of every robot in one environment."""
    bodies = all_bodies[env_index]
    sort_keys = scratch.sort_keys[env_index]
    ranking = scratch.ranking[env_index]
    state_variables = scratch.state_variables[env_index]
    k1_index = _rank_robots(bodies, parameters.team_indices, sort_keys, ranking)
    _compute_state_variables(bodies, k1_index, ranking, state_variables)
    quarter_turns = 0  # every robot observes the unrotated arena frame
    for robot_index in range(ROBOT_COUNT):
        observation = features[env_index, robot_index]
        frame = egocentric.get_ego_frame(bodies, robot_index)
        egocentric.encode_ego_velocity(observation, frame, bodies, robot_index)
        egocentric.encode_ego_pose(observation, frame, quarter_turns)
        if compute_distance(bodies, robot_index, BALL_INDEX) < parameters.max_range:
            egocentric.encode_body(observation, BALL_COLUMN, frame, bodies, BALL_INDEX)
        egocentric.encode_teams(
            observation, TEAMMATES_COLUMN, frame, bodies, robot_index, parameters, sort_keys
        )
        for index in range(STATE_VARIABLE_COUNT):
            observation[STATE_VARIABLES_COLUMN + index] = state_variables[index]
        observation[IS_K1_COLUMN] = robot_index == k1_index


@no_alloc_kernel
def observe_batch(
    bodies: Array, features: Array, parameters: TeamSensorParameters, scratch: KeepawaySensorScratch
) -> None:
    """Write `features` [envs, robots, features], given `bodies` [envs, bodies, 6]."""
    for env_index in range(len(bodies)):
        observe_env(env_index, bodies, features, parameters, scratch)
