"""Expand the arguments of `marl sweep` into a validated grid of variants and seeds.

A variant is one combination of the `--vary` values, and a trial is one variant with one seed.
"""

import math
from collections.abc import Collection, Sequence
from itertools import product
from pathlib import Path

import yaml

from marl_core.agents.default_policies import require_policies
from marl_core.agents.unused_overrides import find_unused_overrides
from marl_core.errors import UserError
from marl_core.loading.loader import load_experiment_and_unused_settings
from marl_core.loading.unused_settings import (
    UnusedSetting,
    intersect_unused_settings,
    report_unused_settings,
)
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage.sweep_grid import SweepGrid, Variant

DEFAULT_SEED_COUNT = 5
MAX_VARIANT_COUNT = 256
MAX_TRIAL_COUNT = 10_000
SEED_LIMIT = 2**32  # exclusive
# By default, seeds are batched only as far as this many batches remain to spread over workers.
MIN_BATCH_COUNT = 8
# A larger batch is hardly faster, and more work is lost if its worker dies.
MAX_DEFAULT_BATCH_SIZE = 8


def build_grid(
    source: str,
    overrides: Sequence[str],
    vary_options: Sequence[str],
    seed_count: int | None,
    seed_batch_size: int | None = None,
) -> SweepGrid:
    """Return the grid of a sweep, or raise `UserError` if any variant is invalid.

    Args:
        source: An experiment file, a run directory or the name of a shipped experiment.
        overrides: Settings to override in every variant.
        vary_options: The values of `--vary`, each of the form `key=value,value`.
        seed_count: Seeds for each variant. The default is the setting `runs` if that is above 1,
            or else 5.
        seed_batch_size: The maximum number of seeds that train together in one worker.
    """
    values_by_key = _parse_vary_options(vary_options)
    variant_count = math.prod(map(len, values_by_key.values()))
    if variant_count > MAX_VARIANT_COUNT:
        raise UserError(f"a sweep has at most {MAX_VARIANT_COUNT} variants, not {variant_count:,}")

    variants: list[Variant] = []
    unused_by_variant = []
    for values in product(*values_by_key.values()):
        changes = dict(zip(values_by_key, values, strict=True))
        variant_overrides = [*overrides, *(f"{key}={value}" for key, value in changes.items())]
        experiment, unused_settings = _load_variant(source, variant_overrides)
        variant = Variant(changes=changes, settings=experiment.to_dict() | {"runs": 1})
        _check_is_distinct(variant, variants)
        variants.append(variant)
        unused_by_variant.append(unused_settings)
    _report_unused_sweep_settings(intersect_unused_settings(unused_by_variant), values_by_key)

    # `seed` and `runs` cannot vary, so the last variant's values hold for all.
    if seed_count is None:
        seed_count = experiment.runs if experiment.runs > 1 else DEFAULT_SEED_COUNT
    trial_count = variant_count * seed_count
    if trial_count > MAX_TRIAL_COUNT:
        raise UserError(f"a sweep has at most {MAX_TRIAL_COUNT:,} trials, not {trial_count:,}")
    seeds = list(range(experiment.seed, experiment.seed + seed_count))
    if seeds[-1] >= SEED_LIMIT:
        raise UserError(f"seed: the last seed must be below 2^32, not {seeds[-1]}")
    if seed_batch_size is None:
        seed_batch_size = min(max(trial_count // MIN_BATCH_COUNT, 1), MAX_DEFAULT_BATCH_SIZE)
    # `stack` is the stored name of the seed batch size.
    return SweepGrid(name=Path(source).stem, seeds=seeds, stack=seed_batch_size, variants=variants)


def _parse_vary_options(vary_options: Sequence[str]) -> dict[str, list[str]]:
    values_by_key: dict[str, list[str]] = {}
    for option in vary_options:
        key, values = _parse_vary_option(option)
        if key in values_by_key:
            raise UserError(f"--vary {key}: this key is varied twice")
        if key in ("seed", "runs"):
            raise UserError(f"--vary {key}: use --seeds instead")
        values_by_key[key] = values
    return values_by_key


def _parse_vary_option(option: str) -> tuple[str, list[str]]:
    """Split `key=value,value`. A comma inside brackets or quotes does not separate values."""
    key, _, values_text = option.partition("=")
    usage = f"--vary {option}: write key=value,value such as shaping.tau=1,2,4"
    yaml_list = f"[{values_text}]"
    try:
        list_node = yaml.compose(yaml_list, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(usage) from error
    if not (key.strip() and isinstance(list_node, yaml.SequenceNode) and list_node.value):
        raise UserError(usage)
    values = [yaml_list[node.start_mark.index : node.end_mark.index] for node in list_node.value]
    return key.strip(), values


def _load_variant(
    source: str, overrides: Sequence[str]
) -> tuple[ExperimentSettings, list[UnusedSetting]]:
    experiment, unused_settings = load_experiment_and_unused_settings(source, overrides)
    require_policies(experiment, "train", source, overrides)
    try:
        unused_overrides = find_unused_overrides(experiment, overrides, "train")
    except UserError:  # the runner meets the same error, and reports it with the variant's label
        unused_overrides = []
    return experiment, [*unused_settings, *unused_overrides]


def _check_is_distinct(variant: Variant, previous_variants: Sequence[Variant]) -> None:
    for other in previous_variants:
        if other.settings == variant.settings:
            raise UserError(f"--vary: {other.label} and {variant.label} are the same experiment")


def _report_unused_sweep_settings(
    unused_settings: list[UnusedSetting], varied_keys: Collection[str]
) -> None:
    """Report `unused_settings`, or raise `UserError` if one of them is in `varied_keys`.

    A varied key that no variant uses is always an error, since its trials would be identical.
    """
    for setting in unused_settings:
        # For an override, `source` is its text, `key=value`.
        if setting.source.partition("=")[0] in varied_keys:
            raise UserError(f"--vary {setting.key} has no effect {setting.reason}")
    report_unused_settings(unused_settings)
