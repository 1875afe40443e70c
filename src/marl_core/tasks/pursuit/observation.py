"""The pursuit observation: its layout, and the kernel that computes it.

If the arena has fourfold symmetry, a robot observes its pose rotated into the first quadrant, so
that what a policy learns in one quadrant applies in all four.
"""

from typing import NamedTuple

from marl_core.env.specs import FeatureKind
from marl_core.scene.arena import X, Y
from marl_core.sensors import egocentric
from marl_core.sensors import observation_layout as layout
from marl_core.sensors.egocentric import (
    OPPONENT_SLOT_COUNT,
    TEAMMATE_SLOT_COUNT,
    VISIBLE,
    EgoFrame,
    TeamSensorParameters,
)
from marl_core.tasks.common import steering
from marl_core.utils.jit import Array, kernel, no_alloc_kernel

_POSITIONED_BODIES = ("mate0", "mate1", "rival0")  # these are also observed in the arena frame

# A term is a group of observation columns. `mate0` and `rival0` are the nearest team-mate and
# opponent.
TERMS = (
    layout.EGO_VELOCITY_TERM,
    layout.EGO_POSE_TERM,
    *layout.make_body_terms("mate", TEAMMATE_SLOT_COUNT),
    *layout.make_body_terms("rival", OPPONENT_SLOT_COUNT),
    *(layout.make_position_term(name) for name in _POSITIONED_BODIES),
)
# The robot's true quadrant. This follows TERMS if robots exchange sightings (messages with an
# opponent's position), which are in the unrotated arena frame.
QUADRANT_TERM = layout.make_value_term(layout.FeatureTemplate("own.quarter", FeatureKind.SCALAR))

TEAMMATES_COLUMN = layout.get_start_column(TERMS, "mate0")
OPPONENTS_COLUMN = layout.get_start_column(TERMS, "rival0")
OPPONENT_POSITION_COLUMN = layout.get_start_column(TERMS, "rival0.position")
QUADRANT_COLUMN = layout.get_start_column((*TERMS, QUADRANT_TERM), QUADRANT_TERM.name)
_BODY_AND_POSITION_COLUMNS = tuple(
    (layout.get_start_column(TERMS, name), layout.get_start_column(TERMS, f"{name}.position"))
    for name in _POSITIONED_BODIES
)


class PursuitSensorParameters(NamedTuple):
    """The constants of the observation kernel.

    Attributes:
        teams: The teams, the occluding pillars and the detection range.
        is_symmetric: Whether a quarter turn maps the arena onto itself.
        observes_quadrant: Whether the observation has QUADRANT_TERM.
    """

    teams: TeamSensorParameters
    is_symmetric: bool
    observes_quadrant: bool


@kernel
def _get_quadrant(frame: EgoFrame) -> int:
    """Return the quadrant of the robot's position: 0 to 3, counter-clockwise from (+x, +y)."""
    if frame.y < 0:
        return 2 if frame.x < 0 else 3
    return 1 if frame.x < 0 else 0


@no_alloc_kernel
def observe_env(
    env_index: int,
    all_bodies: Array,
    features: Array,
    parameters: PursuitSensorParameters,
    scratch: Array,
) -> None:
    """Write the observation of every robot in one environment. `scratch` is [envs, robots]."""
    bodies = all_bodies[env_index]
    for robot_index in range(len(bodies)):
        observation = features[env_index, robot_index]
        frame = egocentric.get_ego_frame(bodies, robot_index)
        quadrant = _get_quadrant(frame) if parameters.is_symmetric else 0
        egocentric.encode_ego_velocity(observation, frame, bodies, robot_index)
        egocentric.encode_ego_pose(observation, frame, quadrant)
        if parameters.observes_quadrant:
            observation[QUADRANT_COLUMN] = quadrant
        egocentric.encode_teams(
            observation,
            TEAMMATES_COLUMN,
            frame,
            bodies,
            robot_index,
            parameters.teams,
            scratch[env_index],
        )
        # The pose that was just encoded, so the positions below are rotated in the same way.
        rotated_frame = steering.decode_ego_frame(observation)
        for body_column, position_column in _BODY_AND_POSITION_COLUMNS:
            if observation[body_column + VISIBLE]:
                x, y = steering.decode_position(observation, rotated_frame, body_column)
                observation[position_column + X] = x
                observation[position_column + Y] = y


@no_alloc_kernel
def observe_batch(
    bodies: Array, features: Array, parameters: PursuitSensorParameters, scratch: Array
) -> None:
    """Write `features` [envs, robots, features], given `bodies` [envs, bodies, 6]."""
    for env_index in range(len(bodies)):
        observe_env(env_index, bodies, features, parameters, scratch)
