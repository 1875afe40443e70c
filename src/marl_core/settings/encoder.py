"""The settings of `learner.features`, and the defaults that a task provides for them.

A *role* is a kind of player, such as hunter or prey. *Behaviours* are controllers that a task
provides, and *motion primitives* are fixed wheel motions. `vq` is vector quantisation.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, WrapValidator

from marl_core.settings.base import (
    CaseInsensitive,
    Count,
    SettingsSection,
    make_validation_error,
    normalize_enum_value,
)

EncodingKind = Literal["bins", "conditions", "relations", "vq", "tiles", "kanerva", "fuzzy"]
GROUPINGS = ("together", "each", "neighbours")
# The keys of `learner.features` that apply only to some kinds of encoding.
KINDS_BY_KEY = {
    "tilings": ("tiles",),
    "prototypes": ("vq", "kanerva"),
    "nearest": ("kanerva",),
    "samples": ("vq",),
}
MAX_INPUTS = 64
MAX_BINS = 256
# The bins are narrower straight ahead, where steering needs the resolution.
BEARING_EDGES_RAD = [-3.2, -1.6, -0.6, -0.2, 0.2, 0.6, 1.6, 3.2]

BinSpec = int | list[float] | None
"""The bins of one input: their number, their edges, or None for the default."""


def _check_bins(bins: BinSpec) -> BinSpec:
    if isinstance(bins, list):
        is_increasing = all(lower < upper for lower, upper in pairwise(bins))
        if not (2 <= len(bins) <= MAX_BINS + 1 and is_increasing):
            raise make_validation_error(
                f"expected 2 to {MAX_BINS + 1} strictly increasing bin edges, not {bins}"
            )
    elif bins is not None and not 1 <= bins <= MAX_BINS:
        raise make_validation_error(f"expected 1 to {MAX_BINS} bins or a list of edges, not {bins}")
    return bins


def _parse_bins(value: Any, validate: Callable[[Any], Any]) -> Any:
    """Replace pydantic's errors, one for each member of `BinSpec`, with a single error."""
    try:
        return validate(value)
    except ValidationError as error:
        raise make_validation_error(
            "expected a number of bins or finite edges, as in {ball.x: 4, ball.y: [0, 1]}"
        ) from error


def _expand_input_names(inputs: Any) -> Any:
    """Convert one name, or a list of names, to a mapping that gives each the default bins."""
    names = [inputs] if isinstance(inputs, str) else inputs
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names)
    return inputs


def _normalize_groups(groups: Any) -> Any:
    normalized = normalize_enum_value(groups)
    if isinstance(normalized, str) and normalized not in GROUPINGS:
        raise make_validation_error(f"should be {', '.join(GROUPINGS)}, or lists of inputs")
    return normalized


BinsByInput = Annotated[
    dict[str, Annotated[BinSpec, WrapValidator(_parse_bins), AfterValidator(_check_bins)]],
    Field(max_length=MAX_INPUTS),
    BeforeValidator(_expand_input_names),
]


class FeatureSettings(SettingsSection):
    """How a tabular learner encodes an observation as rows of its tables."""

    kind: Annotated[EncodingKind | None, CaseInsensitive] = None
    """The encoding is `bins`, `conditions`, `relations`, `vq`, `tiles`, `kanerva` or `fuzzy`.
    If unset, the algorithm selects it."""
    inputs: BinsByInput | None = None
    """The values to encode: a list of expressions over the observation's features, or a mapping
    from each expression to its number of bins or their edges. If unset, the task selects them."""
    levels: Count = Field(4, ge=1, le=MAX_BINS)
    """The number of bins of an input that specifies none."""
    awareness: Count | None = Field(None, ge=0, le=8)
    """The number of nearest other robots about which the task adds inputs. If unset, it is 0 when
    `inputs` is set, and otherwise 1, or the task's maximum when `groups` is `neighbours`."""
    groups: Annotated[str | list[list[str]] | None, BeforeValidator(_normalize_groups)] = None
    """Inputs are encoded `together`, `each` separately, in one group for each of the `neighbours`,
    or in the given lists. The values of the groups are averaged."""
    tilings: Count = Field(8, ge=1, le=64)
    """For `tiles`, the number of offset grids. A tile is one bin wide."""
    prototypes: Count = Field(128, ge=1, le=4096)
    """For `vq` and `kanerva`, the maximum number of prototypes (reference points among the inputs'
    values)."""
    nearest: Count = Field(4, ge=1, le=64)
    """For `kanerva`, the number of prototypes that are active at once."""
    samples: Count = Field(4000, ge=1, le=100_000)
    """For `vq` (vector quantisation), the number of initial random actions whose observations train
    the codebook. A short run uses at most an eighth of its actions."""


def expand_features_shorthand(features: Any) -> Any:
    """Expand the shorthand `features: tiles` to `features: {kind: tiles}`."""
    if isinstance(features, str):
        return {"kind": features}
    return features or {}


FeatureSettingsField = Annotated[FeatureSettings, BeforeValidator(expand_features_shorthand)]


class EncoderDefaults(NamedTuple):
    """The inputs that a task provides for one role, if `learner.features.inputs` is unset.

    Attributes:
        inputs: The inputs for selecting among behaviours, or among a game's moves.
        neighbour_inputs: The inputs that each level of `awareness` adds.
        steering_inputs: The inputs for selecting motion primitives or continuous actions.
        conditions: The boolean inputs of the `conditions` encoding.
        relations: The boolean inputs of the `relations` encoding.
        decision_feature: A feature that is 0 while the robot's action has no effect, or "".
    """

    inputs: Mapping[str, BinSpec]
    neighbour_inputs: tuple[tuple[str, ...], ...] = ()
    steering_inputs: Mapping[str, BinSpec] = {}
    conditions: tuple[str, ...] = ()
    relations: tuple[str, ...] = ()
    decision_feature: str = ""
