"""Builds an `ObservationSpec` from a list of terms, or infers it from feature names.

A slice is a named group of adjacent observation columns, such as those that describe the ball. A
term is a slice without its position and bounds, so a task can declare its terms as constants and
compile their column offsets into its kernels.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from marl_core.env.specs import (
    RANGES_SLICE,
    FeatureKind,
    FeatureSpec,
    ObservationSlice,
    ObservationSpec,
    SliceKind,
)
from marl_core.scene.arena import Arena

SPEED_SCALE_MPS = 0.25  # the linear velocity that is observed as 1
TURN_RATE_SCALE_RADPS = 2.0  # the angular velocity that is observed as 1


class FeatureTemplate(NamedTuple):
    """A `FeatureSpec` whose bounds may still depend on the arena.

    Attributes:
        name: See `FeatureSpec`.
        kind: See `FeatureSpec`.
        unit: See `FeatureSpec`.
        bounds: (low, high), or None for the default of `kind`.
    """

    name: str
    kind: FeatureKind
    unit: str = ""
    bounds: tuple[float, float] | None = None


class ObservationTerm(NamedTuple):
    """The name, the structure and the features of one slice."""

    name: str
    kind: SliceKind
    features: tuple[FeatureTemplate, ...]


_SPEED_UNIT = f"{SPEED_SCALE_MPS:g} m/s"
# The kind and the unit of each standard attribute. A feature is named OBJECT.ATTRIBUTE.
_ATTRIBUTES = {
    "seen": (FeatureKind.FLAG, ""),
    "carrying": (FeatureKind.FLAG, ""),
    "cos": (FeatureKind.DIRECTION, ""),
    "sin": (FeatureKind.DIRECTION, ""),
    "bearing": (FeatureKind.ANGLE, "rad"),
    "distance": (FeatureKind.DISTANCE, "m"),
    "x": (FeatureKind.POSITION_X, "m"),
    "y": (FeatureKind.POSITION_Y, "m"),
    "vx": (FeatureKind.VELOCITY, _SPEED_UNIT),
    "vy": (FeatureKind.VELOCITY, _SPEED_UNIT),
    "speed": (FeatureKind.VELOCITY, _SPEED_UNIT),
    "turn": (FeatureKind.VELOCITY, f"{TURN_RATE_SCALE_RADPS:g} rad/s"),
}
_POINT_ATTRIBUTES = ("seen", "cos", "sin", "distance")
_BODY_ATTRIBUTES = (*_POINT_ATTRIBUTES, "vx", "vy")
# The layouts that `infer_observation_spec` recognises, longest first.
_OBJECT_LAYOUTS = (
    (SliceKind.BODY, _BODY_ATTRIBUTES),
    (SliceKind.POINT, _POINT_ATTRIBUTES),
    (SliceKind.POINT, ("seen", "cos", "sin")),
    (SliceKind.POINT, ("cos", "sin", "distance")),
    (SliceKind.POINT, ("cos", "sin")),
)


def _make_features(object_name: str, attributes: Sequence[str]) -> tuple[FeatureTemplate, ...]:
    features = []
    for attribute in attributes:
        kind, unit = _ATTRIBUTES[attribute]
        features.append(FeatureTemplate(f"{object_name}.{attribute}", kind, unit))
    return tuple(features)


EGO_VELOCITY_TERM = ObservationTerm(
    "own.velocity", SliceKind.EGO_VELOCITY, _make_features("own", ("speed", "turn"))
)
EGO_POSE_TERM = ObservationTerm(
    "own.pose", SliceKind.EGO_POSE, _make_features("own", ("x", "y", "cos", "sin"))
)


def make_point_term(name: str) -> ObservationTerm:
    """Return the term of a point in the robot frame: visibility, bearing and distance."""
    return ObservationTerm(name, SliceKind.POINT, _make_features(name, _POINT_ATTRIBUTES))


def make_body_term(name: str) -> ObservationTerm:
    """Return the term of a moving body: a point, and its velocity in the robot frame."""
    return ObservationTerm(name, SliceKind.BODY, _make_features(name, _BODY_ATTRIBUTES))


def make_body_terms(prefix: str, slot_count: int) -> tuple[ObservationTerm, ...]:
    """Return the terms of the `slot_count` nearest bodies: `PREFIX0`, `PREFIX1` and so on."""
    return tuple(make_body_term(f"{prefix}{slot}") for slot in range(slot_count))


def make_position_term(name: str) -> ObservationTerm:
    """Return the term `NAME.position`: an object's x and y in the arena frame."""
    return ObservationTerm(f"{name}.position", SliceKind.VALUES, _make_features(name, ("x", "y")))


def make_value_term(feature: FeatureTemplate) -> ObservationTerm:
    """Return a term of one feature, under that feature's name."""
    return ObservationTerm(feature.name, SliceKind.VALUES, (feature,))


def range_names(sectors: int) -> tuple[str, ...]:
    """Return the feature name of each angular sector's range. These must be a task's last ones."""
    return tuple(f"range{sector}" for sector in range(sectors))


def make_range_term(sector_count: int) -> ObservationTerm:
    """Return the term that `RangeSensor` fills in. It must be a task's last term."""
    names = range_names(sector_count)
    features = tuple(FeatureTemplate(name, FeatureKind.DISTANCE, "m") for name in names)
    return ObservationTerm(RANGES_SLICE, SliceKind.RANGES, features)


def list_feature_names(terms: Sequence[ObservationTerm]) -> tuple[str, ...]:
    """Return the name of every feature of `terms`, in column order."""
    return tuple(feature.name for term in terms for feature in term.features)


def get_start_column(terms: Sequence[ObservationTerm], term_name: str) -> int:
    """Return the first column of the term named `term_name`."""
    term_index = [term.name for term in terms].index(term_name)
    return sum(len(term.features) for term in terms[:term_index])


def build_observation_spec(terms: Sequence[ObservationTerm], arena: Arena) -> ObservationSpec:
    """Return the spec of `terms` in order. A term with no features gets no slice."""
    features: list[FeatureSpec] = []
    slices = []
    for term in terms:
        start = len(features)
        for template in term.features:
            low, high = template.bounds or _get_default_bounds(template.kind, arena)
            features.append(FeatureSpec(template.name, template.kind, template.unit, low, high))
        if term.features:
            slices.append(ObservationSlice(term.name, term.kind, start, len(features)))
    return ObservationSpec(tuple(features), tuple(slices))


def _get_default_bounds(kind: FeatureKind, arena: Arena) -> tuple[float, float]:
    match kind:
        case FeatureKind.FLAG:
            return 0, 1
        case FeatureKind.DIRECTION | FeatureKind.VELOCITY:
            return -1.0, 1.0
        case FeatureKind.ANGLE:
            return -math.pi, math.pi
        case FeatureKind.POSITION_X:
            return -arena.width / 2, arena.width / 2
        case FeatureKind.POSITION_Y:
            return -arena.depth / 2, arena.depth / 2
    return 0.0, arena.width


def infer_observation_spec(
    names: Sequence[str], arena: Arena, feature_levels: Sequence[range] = ()
) -> ObservationSpec:
    """Return the spec of a task that declares only its feature names.

    A name that ends in a standard attribute, such as `beacon.cos`, gets that attribute's kind.
    Any other is a scalar between 0 and the arena's width.

    Args:
        names: The name of each feature.
        arena: The task's arena.
        feature_levels: In a grid or matrix game, the integer values that each feature takes.
    """
    if feature_levels:
        pairs = zip(names, feature_levels, strict=True)
        terms = [_infer_discrete_term(name, levels) for name, levels in pairs]
        return build_observation_spec(terms, arena)
    terms = []
    remaining_names = tuple(names)
    while remaining_names:
        terms.append(_infer_first_term(remaining_names))
        remaining_names = remaining_names[len(terms[-1].features) :]
    return build_observation_spec(terms, arena)


def _infer_feature(name: str) -> FeatureTemplate:
    kind, unit = _ATTRIBUTES.get(name.rpartition(".")[2], (FeatureKind.SCALAR, ""))
    return FeatureTemplate(name, kind, unit)


def _infer_discrete_term(name: str, levels: range) -> ObservationTerm:
    is_flag = _infer_feature(name).kind is FeatureKind.FLAG
    kind = FeatureKind.FLAG if is_flag else FeatureKind.INTEGER
    return make_value_term(FeatureTemplate(name, kind, bounds=(levels.start, levels.stop - 1)))


def _infer_first_term(names: tuple[str, ...]) -> ObservationTerm:
    """Return the longest standard term that `names` begins with, or a term of `names[0]` alone."""
    candidates = [EGO_VELOCITY_TERM, EGO_POSE_TERM]
    object_name = names[0].rpartition(".")[0]
    if not object_name:
        candidates.append(make_range_term(len(names)))
    elif object_name != "own":
        for kind, attributes in _OBJECT_LAYOUTS:
            features = _make_features(object_name, attributes)
            candidates.append(ObservationTerm(object_name, kind, features))
    for term in candidates:
        if list_feature_names([term]) == names[: len(term.features)]:
            return term
    return make_value_term(_infer_feature(names[0]))
