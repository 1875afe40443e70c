"""The foraging observation: its layout, and the kernel that computes it.

A *term* is the group of columns that describes one object. `bodies` has the robots' poses and
velocities. `regions` has the position of each food item and then, with a nest, that of the item
that each robot carries. An absent item is NaN.

A point term has a visibility flag, the cosine and sine of the bearing, and the distance. A body
term adds the velocity. `centre` is the arena's centre.
"""

import math
from typing import NamedTuple

from marl_core.env.specs import FeatureKind
from marl_core.scene.arena import X, Y
from marl_core.sensors import egocentric
from marl_core.sensors import observation_layout as layout
from marl_core.sensors.egocentric import BODY_SIZE, POINT_SIZE
from marl_core.utils.jit import Array, no_alloc_kernel

SLOT_COUNT = 3  # of the nearest items, and of the nearest robots

TERMS = (
    layout.EGO_VELOCITY_TERM,
    layout.make_point_term("centre"),
    *(layout.make_point_term(f"food{slot}") for slot in range(SLOT_COUNT)),
    *layout.make_body_terms("robot", SLOT_COUNT),
)
# This follows TERMS if there is a nest.
CARRYING_TERM = layout.make_value_term(layout.FeatureTemplate("carrying", FeatureKind.FLAG))

CENTRE_COLUMN = layout.get_start_column(TERMS, "centre")
NEAREST_FOOD_COLUMN = layout.get_start_column(TERMS, "food0")
SECOND_FOOD_COLUMN = layout.get_start_column(TERMS, "food1")
ROBOTS_COLUMN = layout.get_start_column(TERMS, "robot0")
CARRYING_COLUMN = layout.get_start_column((*TERMS, CARRYING_TERM), "carrying")


class ForagingSensorParameters(NamedTuple):
    """The detection range in m, and whether robots carry items to a nest."""

    max_range: float
    has_nest: bool


class ForagingSensorScratch(NamedTuple):
    """One robot's squared distances to the items [envs, items] and the robots [envs, robots]."""

    item_distances: Array
    robot_distances: Array


@no_alloc_kernel
def observe_env(
    env_index: int,
    all_bodies: Array,
    all_regions: Array,
    features: Array,
    parameters: ForagingSensorParameters,
    scratch: ForagingSensorScratch,
) -> None:
    """Write the observation of every robot in one environment."""
    bodies = all_bodies[env_index]
    regions = all_regions[env_index]
    item_distances = scratch.item_distances[env_index]
    robot_distances = scratch.robot_distances[env_index]
    item_count = len(item_distances)
    squared_range = parameters.max_range * parameters.max_range
    for robot_index in range(len(bodies)):
        observation = features[env_index, robot_index]
        frame = egocentric.get_ego_frame(bodies, robot_index)
        egocentric.encode_ego_velocity(observation, frame, bodies, robot_index)
        egocentric.encode_point(observation, CENTRE_COLUMN, frame, 0.0, 0.0)
        if parameters.has_nest:
            observation[CARRYING_COLUMN] = not math.isnan(regions[item_count + robot_index, X])

        egocentric.compute_squared_distances(frame, regions, item_distances)
        egocentric.compute_squared_distances(frame, bodies, robot_distances)
        robot_distances[robot_index] = math.inf
        for slot in range(SLOT_COUNT):
            # The nearest item in range that has no slot yet, or -1.
            item_index = egocentric.pop_minimum(item_distances, squared_range)
            if item_index >= 0:
                column = NEAREST_FOOD_COLUMN + slot * POINT_SIZE
                item = regions[item_index]
                egocentric.encode_point(observation, column, frame, item[X], item[Y])
            other_index = egocentric.pop_minimum(robot_distances, squared_range)
            if other_index >= 0:
                column = ROBOTS_COLUMN + slot * BODY_SIZE
                egocentric.encode_body(observation, column, frame, bodies, other_index)


@no_alloc_kernel
def observe_batch(
    bodies: Array,
    regions: Array,
    features: Array,
    parameters: ForagingSensorParameters,
    scratch: ForagingSensorScratch,
) -> None:
    """Write `features` [envs, robots, features], given `bodies` [envs, bodies, 6]."""
    for env_index in range(len(bodies)):
        observe_env(env_index, bodies, regions, features, parameters, scratch)
