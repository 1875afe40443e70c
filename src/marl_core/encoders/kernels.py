"""The kernels of `FeatureEncoder`: from an observation to coordinates, and from those to rows.

A model is one robot with one seed. The saturation level (0, 1 or 2) quantizes the headroom: how
much more reward the robot may earn before reward shaping reduces it. Each level has its own rows.

An input is the value of its left operand or, if it has a right one too, whether left < right. Each
group of inputs is encoded together, in its own block of rows. An operand's `point` holds the
observation columns of one observed object: its visibility flag, bearing (cos, sin) and distance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from marl_core.encoders.expressions import (
    ABSENT,
    BEARING,
    COLUMN,
    CONSTANT,
    DISTANCE,
    INVISIBLE_DISTANCE_M,
)
from marl_core.encoders.prototypes import compute_squared_distance, insert_if_nearer
from marl_core.encoders.saturation import get_saturation_level
from marl_core.env.specs import NO_COLUMN
from marl_core.utils.jit import Array, no_alloc_kernel

# How coordinates become rows.
GRID, FUZZY_PRODUCT, FUZZY_MINIMUM, NEAREST_PROTOTYPES, COORDINATES_ONLY = range(5)
# Distances in bins, for the methods that compare coordinates.
BOOLEAN_DISTANCE = 4  # between false and true
SATURATION_DISTANCE = 100  # between neighbouring saturation levels
MAX_BIN_FRACTION = 1 - 1e-9  # keeps a value at or above the last edge inside the last bin
NO_INPUT = -1  # pads the rows of `EncoderParameters.groups`


class SparseFeatures(NamedTuple):
    """Encoded observations. The caller decides which observation goes into which slot.

    Attributes:
        coordinates: [models, slots, inputs + 1]. Each input in bins above its lowest edge, and then
            the saturation level times `SATURATION_DISTANCE`.
        rows: [models, slots, active rows]. The table rows that the observation activates.
        weights: [models, slots, active rows]. Their weights, which sum to 1 unless the method is
            `FUZZY_MINIMUM`.
    """

    coordinates: Array
    rows: Array
    weights: Array


class EncoderParameters(NamedTuple):
    """An `EncoderLayout` as arrays, with the parameters that each model stores.

    Attributes:
        method: `GRID`, `FUZZY_PRODUCT`, `FUZZY_MINIMUM`, `NEAREST_PROTOTYPES` or
            `COORDINATES_ONLY`.
        headroom_column: The observation column of the saturation level, or `NO_COLUMN`.
        left_operands: [inputs] of `OPERAND_DTYPE`.
        right_operands: [inputs] of `OPERAND_DTYPE`.
        bin_counts: [inputs].
        is_ordinal: [inputs]. Whether neighbouring bins are similar. False for a boolean.
        groups: [groups, inputs]. The input indices of each group, padded with `NO_INPUT`.
        group_offsets: [groups + 1]. The first row of each group, and then the total row count.
        edges: [models, inputs, max bins + 1], padded with 0.
        prototypes: [models, prototypes, inputs], as coordinates.
    """

    method: int
    headroom_column: int
    left_operands: Array
    right_operands: Array
    bin_counts: Array
    is_ordinal: Array
    groups: Array
    group_offsets: Array
    edges: Array
    prototypes: Array


@no_alloc_kernel
def _is_visible(observation: Array, point: Any) -> bool:
    return bool(point.visible == NO_COLUMN or observation[point.visible] != 0)


@no_alloc_kernel
def _evaluate_operand(observation: Array, operand: Any) -> float:
    """Return the value of `operand`, a record of `OPERAND_DTYPE`, for one observation."""
    if operand.kind == CONSTANT:
        return float(operand.constant)
    if operand.kind == COLUMN:
        return float(observation[operand.column])
    point = operand.point
    if operand.kind == BEARING:
        return math.atan2(float(observation[point.sin]), float(observation[point.cos]))
    if not _is_visible(observation, point):
        return INVISIBLE_DISTANCE_M
    distance = observation[point.distance]
    if operand.kind == DISTANCE:
        return float(distance)
    # The remaining kind is the distance between two points.
    other_point = operand.other_point
    if not _is_visible(observation, other_point):
        return INVISIBLE_DISTANCE_M
    other_distance = observation[other_point.distance]
    dx = observation[point.cos] * distance - observation[other_point.cos] * other_distance
    dy = observation[point.sin] * distance - observation[other_point.sin] * other_distance
    return math.sqrt(dx * dx + dy * dy)


@no_alloc_kernel
def _compute_coordinates(
    observation: Array, parameters: EncoderParameters, edges: Array, coordinates: Array
) -> None:
    """Write each input in bins above its lowest edge. Values beyond the edges are clipped."""
    for input_index, bin_count in enumerate(parameters.bin_counts):
        value = _evaluate_operand(observation, parameters.left_operands[input_index])
        right_operand = parameters.right_operands[input_index]
        if right_operand.kind != ABSENT:
            value = 1.0 if value < _evaluate_operand(observation, right_operand) else 0.0
        bin_index = 0
        while bin_index < bin_count - 1 and value >= edges[input_index, bin_index + 1]:
            bin_index += 1
        lower_edge = edges[input_index, bin_index]
        fraction = (value - lower_edge) / (edges[input_index, bin_index + 1] - lower_edge)
        clipped_fraction = min(fraction, MAX_BIN_FRACTION) if fraction > 0 else 0.0
        coordinates[input_index] = bin_index + clipped_fraction


@no_alloc_kernel
def _find_tile(
    coordinates: Array,
    parameters: EncoderParameters,
    group: Array,
    tiling_index: int,
    tiling_count: int,
) -> int:
    """Return the row, within its group, of the tile that contains `coordinates`."""
    row = tiling_index
    for axis, input_index in enumerate(group):
        if input_index == NO_INPUT:
            break
        tile_count = parameters.bin_counts[input_index]
        offset = 0.0
        if tiling_count > 1 and parameters.is_ordinal[input_index]:
            # The displacement vector (1, 3, 5, ...) keeps the tilings off the diagonal.
            offset = (tiling_index * (2 * axis + 1) % tiling_count) / tiling_count
            tile_count += 1
        row = row * tile_count + int(coordinates[input_index] + offset)
    return row


@no_alloc_kernel
def _find_fuzzy_rule(
    coordinates: Array, parameters: EncoderParameters, group: Array, corner: int
) -> tuple[int, float]:
    """Return the row, within its group, and the firing strength of one rule around `coordinates`.

    Each bit of `corner` selects the lower or the upper fuzzy set of one ordinal input. If bits are
    left over, the group has fewer active rules than the largest group, and the strength is 0.
    """
    row = 0
    strength = 1.0
    for input_index in group:
        if input_index == NO_INPUT:
            break
        set_count = parameters.bin_counts[input_index]
        if not parameters.is_ordinal[input_index] or set_count == 1:
            row = row * set_count + int(coordinates[input_index])
            continue
        # The position in bins above the peak of the first set, which is in the middle of its bin.
        position = min(max(coordinates[input_index] - 0.5, 0.0), set_count - 1.0)
        lower_set = min(int(position), set_count - 2)
        upper_bit = corner & 1
        corner >>= 1
        membership = position - lower_set if upper_bit else 1 - (position - lower_set)
        row = row * set_count + lower_set + upper_bit
        if parameters.method == FUZZY_MINIMUM:
            strength = min(strength, membership)
        else:
            strength *= membership
    return row, 0.0 if corner else strength


@no_alloc_kernel
def _activate_grid_rows(
    coordinates: Array, parameters: EncoderParameters, rows: Array, weights: Array
) -> None:
    """Write the active tiles or fuzzy rules of each group. Plain bins are a single tiling."""
    group_count = len(parameters.groups)
    rows_per_group = len(rows) // group_count
    for group_index in range(group_count):
        group = parameters.groups[group_index]
        for index_in_group in range(rows_per_group):
            if parameters.method == GRID:
                row = _find_tile(coordinates, parameters, group, index_in_group, rows_per_group)
                weight = 1 / rows_per_group
            else:
                row, weight = _find_fuzzy_rule(coordinates, parameters, group, index_in_group)
            if parameters.method != FUZZY_MINIMUM:
                weight /= group_count
            active_index = group_index * rows_per_group + index_in_group
            rows[active_index] = parameters.group_offsets[group_index] + row
            weights[active_index] = weight


@no_alloc_kernel
def _activate_nearest_prototypes(
    coordinates: Array, prototypes: Array, rows: Array, weights: Array
) -> None:
    """Write the `len(rows)` prototypes that are nearest to `coordinates`, with equal weights."""
    distances = weights  # used as scratch space during the search
    for active_index in range(len(rows)):
        distances[active_index] = np.inf
    for row in range(len(prototypes)):
        insert_if_nearer(
            rows, distances, row, compute_squared_distance(prototypes[row], coordinates)
        )
    for active_index in range(len(rows)):
        weights[active_index] = 1 / len(rows)


@no_alloc_kernel
def _encode_observation(
    observation: Array, parameters: EncoderParameters, model_index: int, out: SparseFeatures
) -> None:
    """Encode one observation. The arrays of `out` have no model and slot axes."""
    _compute_coordinates(observation, parameters, parameters.edges[model_index], out.coordinates)
    saturation_level = get_saturation_level(observation, parameters.headroom_column)
    out.coordinates[-1] = SATURATION_DISTANCE * saturation_level
    if parameters.method in (NEAREST_PROTOTYPES, COORDINATES_ONLY):
        for input_index, is_ordinal in enumerate(parameters.is_ordinal):
            if not is_ordinal:
                out.coordinates[input_index] *= BOOLEAN_DISTANCE
    if parameters.method == COORDINATES_ONLY:
        return
    if parameters.method == NEAREST_PROTOTYPES:
        prototypes = parameters.prototypes[model_index]
        _activate_nearest_prototypes(out.coordinates, prototypes, out.rows, out.weights)
    else:
        _activate_grid_rows(out.coordinates, parameters, out.rows, out.weights)
    for active_index in range(len(out.rows)):
        out.rows[active_index] += saturation_level * parameters.group_offsets[-1]


@no_alloc_kernel
def encode_observations(
    observations: Array,
    due: Array,
    slots: Array,
    first_model_index: int,
    parameters: EncoderParameters,
    out: SparseFeatures,
) -> None:
    """Encode a batch, as `FeatureEncoder.encode` describes."""
    for model_offset, env_index in np.ndindex(due.shape):
        if not due[model_offset, env_index]:
            continue
        slot = slots[model_offset, env_index]
        slot_features = SparseFeatures(
            out.coordinates[model_offset, slot],
            out.rows[model_offset, slot],
            out.weights[model_offset, slot],
        )
        observation = observations[model_offset, env_index]
        _encode_observation(
            observation, parameters, first_model_index + model_offset, slot_features
        )
