"""An incremental topology-preserving map, which adds and links units where inputs occur.

`continuous_q` learns on this map. The *winner* is the unit that is nearest to an input.

A *model* is one robot's tables in one run (one seed's training). A *slot* is a buffer for one
encoded observation, and `state` is its index. A *query* names a slot to evaluate.
"""

from typing import NamedTuple

import numpy as np

from marl_core.encoders.prototypes import compute_squared_distance
from marl_core.utils.jit import Array, no_alloc_kernel

# The fraction of its distance by which a unit moves towards an input.
WINNER_LEARNING_RATE = 1e-3
NEIGHBOUR_LEARNING_RATE = 1e-4
# The values of the parameter `is_linked` of `_set_link`.
LINKED = True
UNLINKED = False


class TopologyMap(NamedTuple):
    """The map of each model.

    Attributes:
        centres: [models, max units, coordinates].
        q_values: [models, max units, action axes, levels]. The axes are the linear and the angular
            velocity, and a level is one discrete value on an axis.
        unit_counts: [models].
        links: [models, max units, max units]. 1 for neighbours. Empty if it does not learn.
        radius: An input further than this from every unit creates a unit. Coordinates and distances
            are in bin widths of the inputs.
    """

    centres: Array
    q_values: Array
    unit_counts: Array
    links: Array
    radius: float


@no_alloc_kernel
def _find_two_nearest_units(centres: Array, point: Array) -> tuple[int, int, float]:
    """Return the nearest unit, the second nearest, and the squared distance to the nearest."""
    nearest = 0
    second_nearest = 0
    nearest_distance = np.inf
    second_distance = np.inf
    for unit in range(len(centres)):
        distance = compute_squared_distance(centres[unit], point)
        if distance < nearest_distance:
            second_nearest = nearest
            second_distance = nearest_distance
            nearest = unit
            nearest_distance = distance
        elif distance < second_distance:
            second_nearest = unit
            second_distance = distance
    return nearest, second_nearest, nearest_distance


@no_alloc_kernel
def _set_link(links: Array, unit: int, other_unit: int, is_linked: bool) -> None:
    """Link or unlink two units. A unit is never linked to itself."""
    links[unit, other_unit] = is_linked and unit != other_unit
    links[other_unit, unit] = links[unit, other_unit]


@no_alloc_kernel
def _add_unit(
    topology: TopologyMap, model_index: int, point: Array, nearest: int, second_nearest: int
) -> int:
    """Insert a unit at `point` between two others, with the nearest's values. Return its index."""
    unit = int(topology.unit_counts[model_index])
    topology.unit_counts[model_index] = unit + 1
    q_values = topology.q_values[model_index]
    for axis, level in np.ndindex(q_values.shape[1:]):
        q_values[unit, axis, level] = q_values[nearest, axis, level]
    for axis, coordinate in enumerate(point):
        topology.centres[model_index, unit, axis] = coordinate
    links = topology.links[model_index]
    _set_link(links, nearest, second_nearest, UNLINKED)
    _set_link(links, unit, nearest, LINKED)
    _set_link(links, unit, second_nearest, LINKED)
    return unit


@no_alloc_kernel
def _move_units(centres: Array, links: Array, winner: int, point: Array) -> None:
    """Move the winner and its neighbours towards `point`."""
    for unit in range(len(centres)):
        if unit != winner and not links[winner, unit]:
            continue
        rate = WINNER_LEARNING_RATE if unit == winner else NEIGHBOUR_LEARNING_RATE
        for axis, coordinate in enumerate(point):
            centres[unit, axis] += rate * (coordinate - centres[unit, axis])


@no_alloc_kernel
def find_winners(queries: Array, coordinates: Array, topology: TopologyMap, winners: Array) -> None:
    """Find the unit for each query's slot. If the map learns, also grow and adapt it.

    Args:
        queries: Records of `TRANSITION_DTYPE`.
        coordinates: [models, slots, coordinates].
        topology: The maps.
        winners: [models, slots]. The output.
    """
    for query in queries:
        model_index = query.model_index
        point = coordinates[model_index, query.state]
        centres = topology.centres[model_index, : int(topology.unit_counts[model_index])]
        winner, second_nearest, squared_distance = _find_two_nearest_units(centres, point)
        if len(topology.links):  # only a map that learns has links
            is_full = len(centres) == topology.centres.shape[1]
            if squared_distance > topology.radius**2 and not is_full:
                winner = _add_unit(topology, model_index, point, winner, second_nearest)
            else:
                _set_link(topology.links[model_index], winner, second_nearest, LINKED)
                _move_units(centres, topology.links[model_index], winner, point)
        winners[model_index, query.state] = winner
