"""Collision detection in the twin, and the data that it shares with the contact solver.

The twin is the built-in 2D simulator. Every body (a robot or the ball) and every pillar is a disc,
and every wall is a half-plane.
"""

import math
from typing import NamedTuple

import numpy as np

from marl_core.scene import physics_constants as physics
from marl_core.scene.arena import (
    PILLAR_RADIUS,
    WALL_NORMAL_X,
    WALL_NORMAL_Y,
    WALL_OFFSET,
    Arena,
    X,
    Y,
)
from marl_core.scene.diff_drive import DiffDriveParameters
from marl_core.scene.geometry import MIN_NORM_M
from marl_core.utils.jit import Array, no_alloc_kernel

GRAVITY = 9.8  # m/s^2
WHEEL_LOAD_FRACTION = 0.956  # of a robot's weight; the caster carries the rest

# The columns of `CollisionModel.body_properties`, in SI units. MAX_TYRE_FORCE is the friction
# limit of one tyre, and is 0 for the ball.
RADIUS, HALF_TRACK, INVERSE_MASS, INVERSE_INERTIA, MAX_TYRE_FORCE = range(5)
# The columns of `ContactScratch.pairs`.
FIRST_BODY, SECOND_BODY = range(2)
# The columns of `ContactScratch.contacts`: the unit normal from the first body to the second, the
# penetration in m, the separation speed to solve for in m/s, and the accumulated normal impulse.
CONTACT_COLUMN_COUNT = 5
NORMAL_X, NORMAL_Y, PENETRATION, SEPARATION_SPEED, IMPULSE = range(CONTACT_COLUMN_COUNT)
# The columns of `ContactScratch.solver_bodies`.
SOLVER_COLUMN_COUNT = 7
(
    SOLVED_VX,  # the velocities that the solver iterates on
    SOLVED_VY,
    SOLVED_YAW_RATE,
    LEFT_IMPULSE,  # the accumulated friction impulse along each tyre
    RIGHT_IMPULSE,
    LATERAL_IMPULSE,  # the accumulated friction impulse across both tyres
    CONTACT_FRACTION,  # the fraction of the substep after the contact began; 0 with no contact
) = range(SOLVER_COLUMN_COUNT)


class CollisionModel(NamedTuple):
    """The constants of collision detection and of the solver.

    Attributes:
        body_properties: The columns RADIUS to MAX_TYRE_FORCE of each body, [bodies, 5].
        walls: See `Arena.walls`.
        pillars: See `Arena.pillars`.
    """

    body_properties: Array
    walls: Array
    pillars: Array


class ContactScratch(NamedTuple):
    """The working memory of one environment, or, with a leading axis, of a batch.

    It carries impulses from one substep to the next, but nothing from one step to the next.

    Attributes:
        pairs: The two body indices of each contact, [max contacts, 2]. The second is `~index` for
            a static obstacle, where the walls are numbered first and then the pillars.
        contacts: The geometry and the impulse of each contact, [max contacts, 5].
        solver_bodies: The solver's state of each body, [bodies, 7].
    """

    pairs: Array
    contacts: Array
    solver_bodies: Array


def build_collision_model(arena: Arena) -> CollisionModel:
    """Return the properties of the arena's robots and ball, and its static obstacles."""
    rows = [_get_robot_properties(DiffDriveParameters._make(row)) for row in arena.drive_parameters]
    if arena.ball:
        inverse_mass = 1 / (physics.ROLLING_MASS_FACTOR * physics.BALL_MASS)
        # The ball has no track, no yaw dynamics and no tyres.
        rows.append((physics.BALL_RADIUS, 0, inverse_mass, 0, 0))
    return CollisionModel(np.array(rows, float), arena.walls, arena.pillars)


def _get_robot_properties(drive: DiffDriveParameters) -> tuple[float, ...]:
    """Return one robot's row of `CollisionModel.body_properties`."""
    inertia = drive.mass * (
        physics.BODY_INERTIA_FACTOR * drive.radius**2
        + 2 * physics.WHEEL_MASS_FRACTION * drive.half_track**2
    )
    max_tyre_force = physics.TYRE_FRICTION * drive.mass * GRAVITY * WHEEL_LOAD_FRACTION / 2
    return drive.radius, drive.half_track, 1 / drive.mass, 1 / inertia, max_tyre_force


def allocate_scratch(arena: Arena, env_count: int) -> ContactScratch:
    """Return scratch memory for `env_count` environments, with room for every possible contact."""
    body_count = len(arena.body_names)
    obstacle_count = len(arena.walls) + len(arena.obstacles)
    max_contact_count = math.comb(body_count, 2) + body_count * obstacle_count
    return ContactScratch(
        pairs=np.zeros((env_count, max_contact_count, 2), np.int32),
        contacts=np.zeros((env_count, max_contact_count, CONTACT_COLUMN_COUNT)),
        solver_bodies=np.zeros((env_count, body_count, SOLVER_COLUMN_COUNT)),
    )


@no_alloc_kernel
def get_env_scratch(scratch: ContactScratch, env_index: int) -> ContactScratch:
    """Return views of one environment's part of a batch's scratch memory."""
    return ContactScratch(
        scratch.pairs[env_index], scratch.contacts[env_index], scratch.solver_bodies[env_index]
    )


@no_alloc_kernel
def find_contacts(
    bodies: Array, model: CollisionModel, margin: float, scratch: ContactScratch
) -> tuple[int, float]:
    """List in `scratch` every pair whose surfaces are within `margin` (m) of each other.

    Returns:
        The number of contacts, and the largest penetration in m. That is negative if nothing
        overlaps, and is `-margin` if there are no contacts.
    """
    walls = model.walls
    pillars = model.pillars
    contact_count = 0
    for body_index in range(len(model.body_properties)):
        x = bodies[body_index, X]
        y = bodies[body_index, Y]
        radius = model.body_properties[body_index, RADIUS]
        for wall_index in range(len(walls)):
            normal = (walls[wall_index, WALL_NORMAL_X], walls[wall_index, WALL_NORMAL_Y])
            penetration = x * normal[X] + y * normal[Y] + radius - walls[wall_index, WALL_OFFSET]
            if penetration > -margin:
                pair = (body_index, ~wall_index)
                _store_contact(scratch, contact_count, pair, normal, penetration)
                contact_count += 1
        for pillar_index in range(len(pillars)):
            offset = (pillars[pillar_index, X] - x, pillars[pillar_index, Y] - y)
            radius_sum = radius + pillars[pillar_index, PILLAR_RADIUS]
            if _is_shorter_than(offset, radius_sum + margin):
                pair = (body_index, ~(len(walls) + pillar_index))
                _store_disc_contact(scratch, contact_count, pair, offset, radius_sum)
                contact_count += 1
        for other_index in range(body_index):
            offset = (bodies[other_index, X] - x, bodies[other_index, Y] - y)
            radius_sum = radius + model.body_properties[other_index, RADIUS]
            if _is_shorter_than(offset, radius_sum + margin):
                pair = (body_index, other_index)
                _store_disc_contact(scratch, contact_count, pair, offset, radius_sum)
                contact_count += 1
    max_penetration = -margin
    for contact_index in range(contact_count):
        max_penetration = max(max_penetration, scratch.contacts[contact_index, PENETRATION])
    return contact_count, max_penetration


@no_alloc_kernel
def _is_shorter_than(vector: tuple[float, float], length: float) -> bool:
    return vector[X] * vector[X] + vector[Y] * vector[Y] < length * length


@no_alloc_kernel
def _store_disc_contact(
    scratch: ContactScratch,
    contact_index: int,
    pair: tuple[int, int],
    offset: tuple[float, float],
    radius_sum: float,
) -> None:
    """Store the contact of two discs. `offset` is from the first centre to the second."""
    distance = max(math.sqrt(offset[X] * offset[X] + offset[Y] * offset[Y]), MIN_NORM_M)
    normal = (offset[X] / distance, offset[Y] / distance)
    _store_contact(scratch, contact_index, pair, normal, radius_sum - distance)


@no_alloc_kernel
def _store_contact(
    scratch: ContactScratch,
    contact_index: int,
    pair: tuple[int, int],
    normal: tuple[float, float],
    penetration: float,
) -> None:
    """Store a contact. If its row held the same pair before, the impulse stays as a warm start."""
    stored_pair = scratch.pairs[contact_index]
    contact = scratch.contacts[contact_index]
    if stored_pair[FIRST_BODY] != pair[FIRST_BODY] or stored_pair[SECOND_BODY] != pair[SECOND_BODY]:
        stored_pair[FIRST_BODY] = pair[FIRST_BODY]
        stored_pair[SECOND_BODY] = pair[SECOND_BODY]
        contact[IMPULSE] = 0.0
    contact[NORMAL_X] = normal[X]
    contact[NORMAL_Y] = normal[Y]
    contact[PENETRATION] = penetration
