"""The behaviours of foraging, and the scripted policy that selects among them.

A behaviour is a controller that turns an observation into a velocity command. With a nest, a robot
is rewarded only once it has carried an item, its load, to the centre of the arena.

An object's columns in the observation start at its `*_COLUMN`, and `VISIBLE` and `DISTANCE` are
offsets from there. The `SLOT_COUNT` nearest robots start at `ROBOTS_COLUMN`, nearest first.
"""

from marl_core.scene.diff_drive import ANGULAR, LINEAR, DiffDriveParameters
from marl_core.scene.dynamics import get_drive_parameters
from marl_core.scene.geometry import compute_norm
from marl_core.sensors.egocentric import DISTANCE, VISIBLE
from marl_core.tasks.common import steering
from marl_core.tasks.foraging.observation import (
    CARRYING_COLUMN,
    CENTRE_COLUMN,
    NEAREST_FOOD_COLUMN,
    ROBOTS_COLUMN,
    SECOND_FOOD_COLUMN,
    SLOT_COUNT,
)
from marl_core.utils.jit import Array, no_alloc_kernel

BEHAVIOURS = ("wait", "nearest_food", "second_food", "centre")
WAIT, NEAREST_FOOD, SECOND_FOOD, CENTRE = range(len(BEHAVIOURS))

CENTRE_TOLERANCE_M = 0.3  # a robot with no load stops this far from the centre
YIELD_DISTANCE_RATIO = 2  # a robot yields an item to one that is this many times closer to it


@no_alloc_kernel
def compute_command(
    observation: Array, behaviour: int, drive: DiffDriveParameters, has_nest: bool
) -> tuple[float, float]:
    """Return one robot's command in m/s and rad/s. It stops if its target is not visible."""
    if behaviour == WAIT:
        return 0.0, 0.0
    if behaviour == CENTRE:
        target_column = CENTRE_COLUMN
        is_carrying = has_nest and observation[CARRYING_COLUMN] > 0
        if not is_carrying and observation[CENTRE_COLUMN + DISTANCE] < CENTRE_TOLERANCE_M:
            return 0.0, 0.0
    elif behaviour == SECOND_FOOD:
        target_column = SECOND_FOOD_COLUMN
    else:
        target_column = NEAREST_FOOD_COLUMN
    if not observation[target_column + VISIBLE]:
        return 0.0, 0.0
    target_x, target_y = steering.decode_point(observation, target_column)
    x, y = steering.avoid_robots(target_x, target_y, observation, ROBOTS_COLUMN, SLOT_COUNT, drive)
    return steering.compute_drive_command(x, y, drive)


@no_alloc_kernel
def select_behaviour(observation: Array, has_nest: bool) -> int:
    """Return the scripted behaviour of one robot, as an index into BEHAVIOURS.

    The robot goes to the nearest item, or to the second if the nearest other robot is twice as
    close to the first. A robot that carries an item, or sees none, goes to the centre.
    """
    if has_nest and observation[CARRYING_COLUMN]:
        return CENTRE
    if observation[SECOND_FOOD_COLUMN + VISIBLE] and observation[ROBOTS_COLUMN + VISIBLE]:
        item_x, item_y = steering.decode_point(observation, NEAREST_FOOD_COLUMN)
        other_x, other_y = steering.decode_point(observation, ROBOTS_COLUMN)
        other_distance = compute_norm(item_x - other_x, item_y - other_y)
        if YIELD_DISTANCE_RATIO * other_distance < compute_norm(item_x, item_y):
            return SECOND_FOOD
    return NEAREST_FOOD if observation[NEAREST_FOOD_COLUMN + VISIBLE] else CENTRE


@no_alloc_kernel
def compute_commands(
    features: Array, behaviours: Array, drive_parameters: Array, has_nest: bool, commands: Array
) -> None:
    """Write `commands` [rows, 2], given `behaviours` [rows] and `features` [rows, features]."""
    for row in range(len(features)):
        drive = get_drive_parameters(drive_parameters, row)
        command = compute_command(features[row], behaviours[row], drive, has_nest)
        commands[row, LINEAR], commands[row, ANGULAR] = command


@no_alloc_kernel
def select_behaviours(features: Array, has_nest: bool, behaviours: Array) -> None:
    """Write the scripted `behaviours` [rows] for the observations `features` [rows, features]."""
    for row in range(len(features)):
        behaviours[row] = select_behaviour(features[row], has_nest)
