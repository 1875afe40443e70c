"""Parse the expressions that `learner.features.inputs` lists.

| Expression | Value |
|---|---|
| `ball.x` | The observation feature of that name |
| `ball.distance` | The distance to a point in m, or `INVISIBLE_DISTANCE_M` if it is not visible |
| `ball.bearing` | The angle to a point, in rad |
| `rival0.to_ball` | The distance between two points (here, nearest opponent and ball), in m |
| `own.x < ball.x`, `ball.distance > 0.3` | 1 if the comparison is true, and otherwise 0 |

A point is an object that the robot observes, such as the ball, by the cosine and sine of its
bearing and possibly by its distance.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marl_core.env.specs import NO_COLUMN, FeatureKind, ObservationSpec, PointColumns, TaskSpec
from marl_core.errors import UserError
from marl_core.settings.base import format_unknown_name
from marl_core.settings.encoder import BinSpec
from marl_core.utils.jit import Array

# The kinds of operand. A SEPARATION is the distance between two points. Checkpoints store these
# numbers.
ABSENT, CONSTANT, COLUMN, DISTANCE, BEARING, SEPARATION = range(6)
INVISIBLE_DISTANCE_M = 1e3
BOOLEAN_EDGES = (-0.5, 0.5, 1.5)
NUMBER_PATTERN = re.compile(r"[-+]?(\d{1,9}\.?\d*|\.\d+)")

POINT_DTYPE = np.dtype([(name, np.int64) for name in PointColumns._fields])
OPERAND_DTYPE = np.dtype(
    [
        ("kind", np.int64),
        ("constant", np.float64),
        ("column", np.int64),
        ("point", POINT_DTYPE),
        ("other_point", POINT_DTYPE),
    ]
)


class Operand(NamedTuple):
    """A number that is computed from an observation.

    Attributes:
        kind: `ABSENT`, `CONSTANT`, `COLUMN`, `DISTANCE`, `BEARING` or `SEPARATION`.
        constant: The value of a `CONSTANT`.
        column: The observation column of a `COLUMN`.
        point: The point of a `DISTANCE` or a `BEARING`, or the first point of a `SEPARATION`.
        other_point: The second point of a `SEPARATION`.
    """

    kind: int
    constant: float = 0.0
    column: int = NO_COLUMN
    point: PointColumns | None = None
    other_point: PointColumns | None = None


class EncoderInput(NamedTuple):
    """One input of an encoder.

    Attributes:
        name: The expression, as the settings give it.
        left: The input's value, or the left side of the comparison `left < right`.
        right: The right side of that comparison, or an `ABSENT` operand.
        edges: The increasing edges of its bins.
        is_ordinal: Whether neighbouring bins are similar. False for a boolean.
    """

    name: str
    left: Operand
    right: Operand
    edges: Sequence[float]
    is_ordinal: bool

    @property
    def bin_count(self) -> int:
        return len(self.edges) - 1


def parse_input(
    expression: str, bins: BinSpec, default_bin_count: int, task_spec: TaskSpec
) -> EncoderInput:
    """Parse one expression.

    Args:
        expression: An operand, or a comparison of two.
        bins: The bins that the settings or the task give. A comparison ignores them.
        default_bin_count: The number of bins of a continuous input if `bins` is None.
        task_spec: The task whose observation the expression refers to.

    Raises:
        UserError: The expression has an unknown name or operator.
    """
    if "=" in expression:
        raise UserError(f"the input '{expression}' contains '='; the only operators are < and >")
    observation_spec = task_spec.observation
    if comparison := re.fullmatch(r"([^<>]*)([<>])(.*)", expression, re.DOTALL):
        left_text, operator, right_text = comparison.groups()
        left = _parse_operand(left_text.strip(), observation_spec)
        right = _parse_operand(right_text.strip(), observation_spec)
        if operator == ">":
            left, right = right, left
        return EncoderInput(expression, left, right, BOOLEAN_EDGES, is_ordinal=False)

    name = expression.strip()
    operand = _parse_operand(name, observation_spec)
    is_ordinal = True
    if name in observation_spec.names:
        feature = observation_spec.get_feature(name)
        low, high = feature.low, feature.high
        is_ordinal = feature.kind is not FeatureKind.FLAG
        if feature.is_discrete:  # one bin is centred on each integer
            low, high = low - 0.5, high + 0.5
            default_bin_count = round(high - low)
    elif operand.kind == BEARING:
        low, high = -math.pi, math.pi
    else:
        low, high = 0.0, task_spec.arena.width
    if isinstance(bins, list):
        edges = bins
    else:
        edges = np.linspace(low, high, (bins or default_bin_count) + 1).tolist()
    return EncoderInput(expression, operand, Operand(ABSENT), edges, is_ordinal)


def _parse_operand(text: str, observation_spec: ObservationSpec) -> Operand:
    if NUMBER_PATTERN.fullmatch(text):
        return Operand(CONSTANT, constant=float(text))
    operands = _list_named_operands(observation_spec)
    if text in operands:
        return operands[text]
    # There is a separation for each pair of points, so they are only suggested for a similar name.
    suggestions = [
        name for name, operand in operands.items() if operand.kind != SEPARATION or ".to_" in text
    ]
    raise UserError(format_unknown_name("input", text, suggestions))


def _list_named_operands(observation_spec: ObservationSpec) -> dict[str, Operand]:
    operands = {
        name: Operand(COLUMN, column=column) for column, name in enumerate(observation_spec.names)
    }
    for name, point in observation_spec.points.items():
        operands[f"{name}.bearing"] = Operand(BEARING, point=point)
    ranged_points = {
        name: point for name, point in observation_spec.points.items() if point.distance is not None
    }
    for name, point in ranged_points.items():
        operands[f"{name}.distance"] = Operand(DISTANCE, point=point)
        for other_name, other_point in ranged_points.items():
            separation = Operand(SEPARATION, point=point, other_point=other_point)
            operands[f"{name}.to_{other_name}"] = separation
    return operands


def pack_operands(operands: Sequence[Operand]) -> Array:
    """Convert operands to records of `OPERAND_DTYPE`, which kernels can read."""
    records = [
        (
            operand.kind,
            operand.constant,
            operand.column,
            _pack_point(operand.point),
            _pack_point(operand.other_point),
        )
        for operand in operands
    ]
    return np.array(records, OPERAND_DTYPE)


def _pack_point(point: PointColumns | None) -> tuple[int, ...]:
    if point is None:
        return (NO_COLUMN,) * len(PointColumns._fields)
    return tuple(NO_COLUMN if column is None else column for column in point)


def serialize_inputs(inputs: Sequence[EncoderInput]) -> Array:
    """Return the array [inputs, 2, 3] by which a checkpoint identifies its inputs.

    Each input has a left and a right operand, and each operand has a kind and two arguments.
    """
    rows = [
        (_serialize_operand(encoder_input.left), _serialize_operand(encoder_input.right))
        for encoder_input in inputs
    ]
    return np.array(rows, float).reshape(-1, 2, 3)


def _serialize_operand(operand: Operand) -> tuple[float, float, float]:
    """Return the kind and two arguments. The format identifies a point by its `cos` column - 1."""
    if operand.point is not None:
        second_argument = 0 if operand.other_point is None else operand.other_point.cos - 1
        return operand.kind, operand.point.cos - 1, second_argument
    if operand.kind == COLUMN:
        return operand.kind, operand.column, 0
    return operand.kind, operand.constant, 0
