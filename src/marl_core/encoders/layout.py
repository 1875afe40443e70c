"""Derive the inputs and the rows of an encoder from `learner.features` and a task.

The encoder maps an observation to a few active rows of a learner's table. `vq` (vector
quantisation) and `kanerva` have a row for each prototype. `conditions` and `relations` bin boolean
inputs that the task provides.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from marl_core.encoders.expressions import EncoderInput, parse_input
from marl_core.env.specs import TaskSpec
from marl_core.errors import UserError
from marl_core.settings.base import format_unknown_name
from marl_core.settings.encoder import BinSpec, EncoderDefaults, FeatureSettings

# The encoding of a learner that stores the inputs' coordinates itself, and so needs no rows.
COORDINATES = "coordinates"
PROTOTYPE_KINDS = ("vq", "kanerva")
MAX_ACTIVE_ROWS = 1024


class EncoderLayout(NamedTuple):
    """The static structure of an encoder.

    Attributes:
        settings: The value of `learner.features`.
        kind: The encoding: an `EncodingKind`, or `COORDINATES`.
        inputs: All inputs.
        groups: The indices into `inputs` of each group. Each group has its own block of rows.
        group_row_counts: The number of rows of each group.
        active_rows_per_group: The number of rows of each group that one observation activates.
    """

    settings: FeatureSettings
    kind: str
    inputs: list[EncoderInput]
    groups: list[list[int]]
    group_row_counts: list[int]
    active_rows_per_group: int

    @property
    def row_count(self) -> int:
        return sum(self.group_row_counts)

    @property
    def active_row_count(self) -> int:
        """The number of rows that one observation activates, over all groups."""
        return self.active_rows_per_group * len(self.groups)


def build_layout(
    settings: FeatureSettings,
    task_spec: TaskSpec,
    role: str,
    *,
    kind: str,
    default_grouping: str = "together",
    is_steering: bool = False,
) -> EncoderLayout:
    """Build the layout of an encoder.

    Args:
        settings: The value of `learner.features`.
        task_spec: The task, which provides the observation and the default inputs.
        role: The robot's kind of player in the task, such as hunter or prey.
        kind: An `EncodingKind`, or `COORDINATES`.
        default_grouping: The grouping if `settings.groups` is unset.
        is_steering: Whether the robot's actions are wheel motions, rather than behaviours (the
            task's built-in controllers). Motions have other default inputs.

    Raises:
        UserError: The settings do not fit the task or the encoding.
    """
    defaults = task_spec.get_encoder_defaults(role)
    if defaults is None:
        defaults = EncoderDefaults(dict.fromkeys(task_spec.observation.names))
    base_inputs: Mapping[str, BinSpec] | None = settings.inputs
    if base_inputs is None:
        base_inputs = _get_default_inputs(defaults, kind, is_steering)
    grouping = settings.groups or default_grouping
    neighbour_inputs = _select_neighbour_inputs(settings, defaults, grouping)

    bins_by_name = dict(base_inputs)
    for names in neighbour_inputs:
        for name in names:
            bins_by_name.setdefault(name, None)
    # `settings.levels` is the default number of bins.
    inputs = [
        parse_input(name, bins, settings.levels, task_spec) for name, bins in bins_by_name.items()
    ]
    groups = _build_groups(grouping, list(bins_by_name), list(base_inputs), neighbour_inputs)
    if kind in (*PROTOTYPE_KINDS, COORDINATES) and len(groups) > 1:
        raise UserError(
            f"there are {len(groups)} groups, but only bins, conditions, relations, tiles and "
            "fuzzy support more than one group"
        )

    grouped_inputs = [[inputs[input_index] for input_index in group] for group in groups]
    row_counts = [_count_rows(settings, kind, group) for group in grouped_inputs]
    active_rows_per_group = max(
        _count_active_rows(settings, kind, group) for group in grouped_inputs
    )
    layout = EncoderLayout(settings, kind, inputs, groups, row_counts, active_rows_per_group)
    if layout.active_row_count > MAX_ACTIVE_ROWS:
        raise UserError(
            f"{layout.active_row_count:,} rows would be active at once; "
            f"the maximum is {MAX_ACTIVE_ROWS:,}"
        )
    return layout


def _get_default_inputs(
    defaults: EncoderDefaults, kind: str, is_steering: bool
) -> Mapping[str, BinSpec]:
    if kind == "conditions" and defaults.conditions:
        return dict.fromkeys(defaults.conditions)
    if kind == "relations" and defaults.relations:
        return dict.fromkeys(defaults.relations)
    if is_steering and defaults.steering_inputs:
        return defaults.steering_inputs
    return defaults.inputs


def _select_neighbour_inputs(
    settings: FeatureSettings, defaults: EncoderDefaults, grouping: str | list[list[str]]
) -> tuple[tuple[str, ...], ...]:
    """Return the inputs of each of the `settings.awareness` nearest other robots."""
    available = defaults.neighbour_inputs
    if settings.awareness is not None:
        if settings.awareness > len(available):
            raise UserError(
                f"awareness is {settings.awareness}, but the task supports at most {len(available)}"
            )
        return available[: settings.awareness]
    if settings.inputs is not None:
        return ()
    return available if grouping == "neighbours" else available[:1]


def _build_groups(
    grouping: str | list[list[str]],
    input_names: list[str],
    base_names: list[str],
    neighbour_inputs: Sequence[Sequence[str]],
) -> list[list[int]]:
    """Return the indices into `input_names` of each group. There is at least one group.

    `grouping` lists the groups, or is `each` (one for each input), `neighbours` (the base inputs
    with those of one nearby robot) or `together` (a single group).
    """
    if not isinstance(grouping, str):
        named_groups = grouping
    elif grouping == "each":
        named_groups = [[name] for name in input_names]
    elif grouping == "neighbours":
        named_groups = [[*base_names, *names] for names in neighbour_inputs]
    else:
        named_groups = [input_names]
    groups = []
    for names in named_groups or [input_names]:
        for name in names:
            if name not in input_names:
                raise UserError(format_unknown_name("input of a group", name, input_names))
        groups.append([input_names.index(name) for name in dict.fromkeys(names)])
    return groups


def _count_rows(settings: FeatureSettings, kind: str, inputs: list[EncoderInput]) -> int:
    """Return the number of rows of a group that consists of `inputs`."""
    cell_count = math.prod(encoder_input.bin_count for encoder_input in inputs)
    if kind == "tiles":
        tile_count = 1
        for encoder_input in inputs:
            # An offset grid extends past the last edge, and so has one more tile.
            is_offset = settings.tilings > 1 and encoder_input.is_ordinal
            tile_count *= encoder_input.bin_count + int(is_offset)
        return settings.tilings * tile_count
    if kind == "kanerva":
        return min(settings.prototypes, cell_count)
    if kind == "vq":
        return settings.prototypes
    if kind == COORDINATES:
        return 1
    return cell_count


def _count_active_rows(settings: FeatureSettings, kind: str, inputs: list[EncoderInput]) -> int:
    """Return the number of rows that one observation activates in a group of `inputs`."""
    if kind == "tiles":
        return settings.tilings
    if kind == "fuzzy":  # an ordinal input is a member of two neighbouring sets
        return math.prod(
            2
            for encoder_input in inputs
            if encoder_input.is_ordinal and encoder_input.bin_count > 1
        )
    if kind == "kanerva":
        return min(settings.nearest, _count_rows(settings, kind, inputs))
    return 1
