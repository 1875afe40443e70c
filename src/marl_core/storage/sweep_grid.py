"""`sweep.json`: the variants and seeds of a sweep, and where each trial is stored."""

import math
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, PositiveInt

from marl_core.errors import UserError
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage.run_directory import read_summary
from marl_core.utils.files import check_version, parse_json_object, translate_parse_errors
from marl_core.validation import parse_experiment

SWEEP_FILE = "sweep.json"
FORMAT_VERSION = 1


class Variant(BaseModel):
    """One combination of the varied settings.

    Attributes:
        changes: The value of each varied key, as the user typed it.
        settings: The complete experiment, for one seed.
    """

    changes: dict[str, str]
    settings: dict[str, Any]

    @property
    def label(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.changes.items()) or "base settings"

    @property
    def experiment(self) -> ExperimentSettings:
        """The validated settings. Reading this imports the experiment's plugins."""
        return parse_experiment(self.settings)


class SweepTrial(NamedTuple):
    """The training of one variant with one seed."""

    variant_index: int
    seed: int

    def get_directory(self, sweep_directory: Path) -> Path:
        """Return the trial's run directory, which exists only once the trial is complete."""
        return sweep_directory / f"variant_{self.variant_index + 1}" / f"seed_{self.seed}"


TrialSummaries = dict[SweepTrial, dict[str, Any]]


class SweepGrid(BaseModel):
    """The contents of `sweep.json`.

    Attributes:
        version: The version of this file format.
        name: The name of the experiment.
        seeds: The consecutive seeds with which every variant is trained.
        stack: The maximum number of seeds that train together in one worker, from `--stack`.
        variants: The combinations of settings.
    """

    version: int = FORMAT_VERSION
    name: str
    seeds: list[int] = Field(min_length=1)
    stack: PositiveInt
    variants: list[Variant] = Field(min_length=1)

    @property
    def trials(self) -> list[SweepTrial]:
        variant_indices = range(len(self.variants))
        return [SweepTrial(index, seed) for index, seed in product(variant_indices, self.seeds)]

    @property
    def seed_batches(self) -> list[list[SweepTrial]]:
        """The groups of trials that train together in one worker, of nearly equal sizes.

        They depend only on the grid, because a seed's index in its batch can change rounding.
        """
        seed_count = len(self.seeds)
        batch_count = math.ceil(seed_count / self.stack)
        boundaries = [seed_count * index // batch_count for index in range(batch_count + 1)]
        return [
            [SweepTrial(variant_index, seed) for seed in self.seeds[start:stop]]
            for variant_index in range(len(self.variants))
            for start, stop in pairwise(boundaries)
        ]


def read_grid(sweep_directory: Path) -> SweepGrid:
    """Read and validate a sweep's grid, without importing its plugins."""
    path = sweep_directory / SWEEP_FILE
    with translate_parse_errors(path, "a sweep's plan"):
        data = parse_json_object(path.read_bytes())
        check_version(path, data.get("version"), FORMAT_VERSION)
        grid = SweepGrid.model_validate(data)
    for variant in grid.variants:
        try:
            parse_experiment(variant.settings, import_plugins=False)
        except UserError as error:
            raise UserError(f"{path}: {variant.label}: {error}") from error
    return grid


def read_trial_summaries(grid: SweepGrid, sweep_directory: Path) -> TrialSummaries:
    """Return the summary of each complete trial, in the order of `grid.trials`."""
    summaries = {}
    for trial in grid.trials:
        summary = read_summary(trial.get_directory(sweep_directory))
        if summary:
            summaries[trial] = summary
    return summaries
