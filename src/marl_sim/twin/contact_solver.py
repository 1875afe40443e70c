"""The twin's contact solver: projected Gauss-Seidel on impulses, with warm starting.

The twin is the built-in 2D simulator. Its bumpers and walls are frictionless. A tyre has one
friction limit along it and another across it, as in Gazebo. So a robot that hits something head-on
spins its wheels, and one that hits it at a shallow angle slides past.

Every kernel works on one environment. `bodies` has the columns of `state_layout`, and holds the
result of a substep that ignored contacts. `properties` is `CollisionModel.body_properties`.
CONTACT_FRACTION is the fraction of the substep that a body spends in contact. HALF_TRACK is half
the distance between the wheels. A contact's normal points from its first body to its second.
"""

import math

from marl_core.scene.arena import VX, VY, YAW, YAW_RATE, X, Y
from marl_core.scene.physics_constants import MIN_BOUNCE_SPEED
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_sim.twin.contacts import (
    CONTACT_FRACTION,
    FIRST_BODY,
    HALF_TRACK,
    IMPULSE,
    INVERSE_INERTIA,
    INVERSE_MASS,
    LATERAL_IMPULSE,
    LEFT_IMPULSE,
    MAX_TYRE_FORCE,
    NORMAL_X,
    NORMAL_Y,
    PENETRATION,
    RIGHT_IMPULSE,
    SECOND_BODY,
    SEPARATION_SPEED,
    SOLVED_VX,
    SOLVED_VY,
    SOLVED_YAW_RATE,
    ContactScratch,
)
from marl_sim.twin.state_layout import (
    COS_YAW,
    PREVIOUS_VX,
    PREVIOUS_VY,
    PREVIOUS_YAW_RATE,
    SIN_YAW,
    SUBSTEP_S,
)

MAX_ITERATIONS = 30
VELOCITY_TOLERANCE = 5e-4  # m/s; iteration stops once no velocity changes by this much
OVER_RELAXATION = 1.7  # with 1, robots sink into a light ball that they squeeze
DEPENETRATION_SPEED = 0.005  # m/s at which a remaining overlap is removed
REBOUND_AFTER_SKID = 0.75  # the fraction of a rebound left once the ball rolls, measured in Gazebo


@no_alloc_kernel
def resolve_contacts(
    bodies: Array,
    properties: Array,
    contact_count: int,
    previous_contact_count: int,
    restitution: float,
    scratch: ContactScratch,
) -> None:
    """Correct the velocities and poses of the bodies in the contacts that `scratch` lists.

    Args:
        bodies: The state to correct, [bodies, columns].
        properties: `CollisionModel.body_properties`, [bodies, 5].
        contact_count: The number of contacts in this substep.
        previous_contact_count: The number that the previous substep solved. Their impulses are
            the initial guess.
        restitution: The ball's coefficient of restitution.
        scratch: The output of `find_contacts`.
    """
    solver_bodies = scratch.solver_bodies
    _apply_warm_start(
        bodies, properties, contact_count, previous_contact_count, restitution, scratch
    )
    relaxation = OVER_RELAXATION if contact_count > 1 else 1.0
    for _ in range(MAX_ITERATIONS):
        max_change = 0.0
        for index in range(len(properties)):
            # CONTACT_FRACTION is 0 without a contact, and MAX_TYRE_FORCE is 0 for the ball.
            if solver_bodies[index, CONTACT_FRACTION] and properties[index, MAX_TYRE_FORCE]:
                change = _solve_tyres(bodies[index], properties[index], solver_bodies[index])
                max_change = max(max_change, change)
        for contact_index in range(contact_count):
            change = _solve_contact(contact_index, properties, relaxation, scratch)
            max_change = max(max_change, change)
        if max_change < VELOCITY_TOLERANCE:
            break
    for index in range(len(properties)):
        if solver_bodies[index, CONTACT_FRACTION]:
            _apply_solution(bodies[index], solver_bodies[index])


@no_alloc_kernel
def _apply_warm_start(
    bodies: Array,
    properties: Array,
    contact_count: int,
    previous_contact_count: int,
    restitution: float,
    scratch: ContactScratch,
) -> None:
    """Start from the previous substep's velocities, and apply the impulses that persist."""
    for index in range(len(properties)):
        solver_body = scratch.solver_bodies[index]
        solver_body[SOLVED_VX] = bodies[index, PREVIOUS_VX]
        solver_body[SOLVED_VY] = bodies[index, PREVIOUS_VY]
        solver_body[SOLVED_YAW_RATE] = bodies[index, PREVIOUS_YAW_RATE]
        was_in_contact = previous_contact_count > 0 and solver_body[CONTACT_FRACTION] != 0
        if not was_in_contact:
            solver_body[LEFT_IMPULSE] = 0.0
            solver_body[RIGHT_IMPULSE] = 0.0
            solver_body[LATERAL_IMPULSE] = 0.0
        solver_body[CONTACT_FRACTION] = 0.0
    for contact_index in range(contact_count):
        _set_separation_speed(contact_index, bodies, properties, restitution, scratch)
        if contact_index >= previous_contact_count:
            scratch.contacts[contact_index, IMPULSE] = 0.0
        impulse = scratch.contacts[contact_index, IMPULSE]
        _apply_normal_impulse(contact_index, impulse, properties, scratch)
    for index in range(len(properties)):
        solver_body = scratch.solver_bodies[index]
        if solver_body[CONTACT_FRACTION]:
            impulses = (
                solver_body[LEFT_IMPULSE],
                solver_body[RIGHT_IMPULSE],
                solver_body[LATERAL_IMPULSE],
            )
            _apply_tyre_impulses(bodies[index], properties[index], impulses, solver_body)


@no_alloc_kernel
def _set_separation_speed(
    contact_index: int,
    bodies: Array,
    properties: Array,
    restitution: float,
    scratch: ContactScratch,
) -> None:
    """Set a contact's target speed, which ends its overlap or gives the ball's rebound.

    This also marks both bodies as being in contact.
    """
    contact = scratch.contacts[contact_index]
    first_index = scratch.pairs[contact_index, FIRST_BODY]
    second_index = scratch.pairs[contact_index, SECOND_BODY]
    normal_x = contact[NORMAL_X]
    normal_y = contact[NORMAL_Y]
    penetration = contact[PENETRATION]

    # The impact speed uses the previous velocities: a blocked robot's spinning wheels add nothing.
    first = bodies[first_index]
    closing_speed = first[VX] * normal_x + first[VY] * normal_y
    impact_speed = first[PREVIOUS_VX] * normal_x + first[PREVIOUS_VY] * normal_y
    if scratch.solver_bodies[first_index, CONTACT_FRACTION] == 0:
        scratch.solver_bodies[first_index, CONTACT_FRACTION] = 1.0
    if second_index >= 0:  # a negative index is a wall or a pillar
        second = bodies[second_index]
        closing_speed -= second[VX] * normal_x + second[VY] * normal_y
        impact_speed -= second[PREVIOUS_VX] * normal_x + second[PREVIOUS_VY] * normal_y
        scratch.solver_bodies[second_index, CONTACT_FRACTION] = 1.0

    # The ball has the highest index, so it is the first body of all its contacts.
    is_ball = properties[first_index, MAX_TYRE_FORCE] == 0
    if is_ball and penetration > 0 and impact_speed * restitution > MIN_BOUNCE_SPEED:
        contact[SEPARATION_SPEED] = impact_speed * restitution * REBOUND_AFTER_SKID
        contact_fraction = min(penetration / (impact_speed * SUBSTEP_S), 1.0)
        scratch.solver_bodies[first_index, CONTACT_FRACTION] = contact_fraction
    else:
        separation_speed = penetration / SUBSTEP_S - closing_speed
        contact[SEPARATION_SPEED] = min(separation_speed, DEPENETRATION_SPEED)


@no_alloc_kernel
def _solve_contact(
    contact_index: int, properties: Array, relaxation: float, scratch: ContactScratch
) -> float:
    """Update one normal impulse, which stays non-negative. Returns the velocity change in m/s."""
    contact = scratch.contacts[contact_index]
    first_index = scratch.pairs[contact_index, FIRST_BODY]
    second_index = scratch.pairs[contact_index, SECOND_BODY]
    normal_x = contact[NORMAL_X]
    normal_y = contact[NORMAL_Y]
    first = scratch.solver_bodies[first_index]
    closing_speed = first[SOLVED_VX] * normal_x + first[SOLVED_VY] * normal_y
    inverse_mass = properties[first_index, INVERSE_MASS]
    if second_index >= 0:
        second = scratch.solver_bodies[second_index]
        closing_speed = closing_speed - second[SOLVED_VX] * normal_x - second[SOLVED_VY] * normal_y
        inverse_mass += properties[second_index, INVERSE_MASS]
    speed_error = closing_speed + contact[SEPARATION_SPEED]
    impulse = max(speed_error * (relaxation / inverse_mass), -contact[IMPULSE])
    contact[IMPULSE] += impulse
    _apply_normal_impulse(contact_index, impulse, properties, scratch)
    return float(abs(impulse) * inverse_mass)


@no_alloc_kernel
def _apply_normal_impulse(
    contact_index: int, impulse: float, properties: Array, scratch: ContactScratch
) -> None:
    """Push the two bodies of a contact apart."""
    normal_x = scratch.contacts[contact_index, NORMAL_X]
    normal_y = scratch.contacts[contact_index, NORMAL_Y]
    first_index = scratch.pairs[contact_index, FIRST_BODY]
    second_index = scratch.pairs[contact_index, SECOND_BODY]
    inverse_mass = properties[first_index, INVERSE_MASS]
    scratch.solver_bodies[first_index, SOLVED_VX] -= impulse * (inverse_mass * normal_x)
    scratch.solver_bodies[first_index, SOLVED_VY] -= impulse * (inverse_mass * normal_y)
    if second_index >= 0:
        inverse_mass = properties[second_index, INVERSE_MASS]
        scratch.solver_bodies[second_index, SOLVED_VX] += impulse * (inverse_mass * normal_x)
        scratch.solver_bodies[second_index, SOLVED_VY] += impulse * (inverse_mass * normal_y)


@no_alloc_kernel
def _solve_tyres(body: Array, body_properties: Array, solver_body: Array) -> float:
    """Update the friction impulses that pull one robot towards the velocity of its wheels.

    Returns the velocity change in m/s.
    """
    cos = body[COS_YAW]
    sin = body[SIN_YAW]
    half_track = body_properties[HALF_TRACK]
    slip_x = body[VX] - solver_body[SOLVED_VX]
    slip_y = body[VY] - solver_body[SOLVED_VY]
    forward_slip = slip_x * cos + slip_y * sin
    lateral_slip = slip_y * cos - slip_x * sin
    turning_slip = (body[YAW_RATE] - solver_body[SOLVED_YAW_RATE]) * half_track

    # The speed that a unit impulse at one tyre adds there, by translation and by rotation.
    inverse_mass = body_properties[INVERSE_MASS]
    rotational_response = body_properties[INVERSE_INERTIA] * half_track * half_track
    effective_mass = 1 / (inverse_mass + rotational_response)
    max_impulse = body_properties[MAX_TYRE_FORCE] * SUBSTEP_S

    left_slip = forward_slip - turning_slip
    left = _accumulate_impulse(solver_body, LEFT_IMPULSE, left_slip * effective_mass, max_impulse)
    right_slip = forward_slip + turning_slip - left * (inverse_mass - rotational_response)
    right = _accumulate_impulse(
        solver_body, RIGHT_IMPULSE, right_slip * effective_mass, max_impulse
    )
    mass = 1 / inverse_mass
    lateral = _accumulate_impulse(
        solver_body, LATERAL_IMPULSE, lateral_slip * mass, 2 * max_impulse
    )
    _apply_tyre_impulses(body, body_properties, (left, right, lateral), solver_body)
    return float(max(abs(left), abs(right), abs(lateral)) * (inverse_mass + rotational_response))


@no_alloc_kernel
def _accumulate_impulse(
    solver_body: Array, column: int, impulse: float, max_impulse: float
) -> float:
    """Add `impulse` to a total that is clamped to ±`max_impulse`. Returns the amount added."""
    previous_total = solver_body[column]
    solver_body[column] = min(max(previous_total + impulse, -max_impulse), max_impulse)
    return float(solver_body[column] - previous_total)


@no_alloc_kernel
def _apply_tyre_impulses(
    body: Array, body_properties: Array, impulses: tuple[float, float, float], solver_body: Array
) -> None:
    """Add the left, right and lateral `impulses` in N s to the velocities in `solver_body`."""
    left, right, lateral = impulses
    cos = body[COS_YAW]
    sin = body[SIN_YAW]
    inverse_mass = body_properties[INVERSE_MASS]
    angular_response = body_properties[HALF_TRACK] * body_properties[INVERSE_INERTIA]
    solver_body[SOLVED_VX] += ((left + right) * cos - lateral * sin) * inverse_mass
    solver_body[SOLVED_VY] += ((left + right) * sin + lateral * cos) * inverse_mass
    solver_body[SOLVED_YAW_RATE] += (right - left) * angular_response


@no_alloc_kernel
def _apply_solution(body: Array, solver_body: Array) -> None:
    """Take the solved velocities, and correct the pose for the time spent in contact."""
    fraction = solver_body[CONTACT_FRACTION]
    body[X] += (solver_body[SOLVED_VX] - body[VX]) * SUBSTEP_S * fraction
    body[Y] += (solver_body[SOLVED_VY] - body[VY]) * SUBSTEP_S * fraction
    body[YAW] += (solver_body[SOLVED_YAW_RATE] - body[YAW_RATE]) * SUBSTEP_S * fraction
    body[VX] = solver_body[SOLVED_VX]
    body[VY] = solver_body[SOLVED_VY]
    body[YAW_RATE] = solver_body[SOLVED_YAW_RATE]
    body[COS_YAW] = math.cos(body[YAW])
    body[SIN_YAW] = math.sin(body[YAW])
