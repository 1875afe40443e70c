"""Find the runs of a report, and group those that differ only in their seed."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl.report.chart_spec import to_css_colour
from marl.report.run_data import SCORE_KEYS, RunData, read_run
from marl_core.agents.policy_summary import (
    SOURCES_WITHOUT_CHECKPOINT,
    PolicyRow,
    format_policies,
    list_policy_sources,
)
from marl_core.errors import UserError
from marl_core.loading import loader
from marl_core.metrics.driver_overrides import OverrideShare, summarize_overrides
from marl_core.metrics.summary import compute_medians
from marl_core.storage import run_directory, sweep_grid
from marl_core.storage.effective_settings import format_changes
from marl_core.storage.run_metadata import read_run_metadata
from marl_core.validation import derive_experiment

MAX_GROUP_COUNT = 16
MAX_LISTED_RUN_NAMES = 2  # in the name of a group
# The subdirectories of a `marl demo` run. It trains, and then runs the policies without reward
# shaping (greedy) and with it (sharing).
DEMO_STAGES = ("greedy", "sharing", "train")


@dataclass
class RunGroup:
    """Runs of one command with the same settings and different seeds."""

    name: str
    runs: list[RunData]

    @property
    def first_run(self) -> RunData:
        return self.runs[0]

    @property
    def task_name(self) -> str:
        return self.first_run.experiment.task.name

    @property
    def is_training(self) -> bool:
        return self.first_run.command == "train"

    @property
    def scores(self) -> dict[str, Any]:
        """The median of each score over the seeds."""
        scores_by_seed = [{key: run.scores[key] for key in SCORE_KEYS} for run in self.runs]
        return dict(compute_medians(scores_by_seed))

    @property
    def exact_scores(self) -> Any:
        """The median scores that are computed from a Markov game's model, or None without one."""
        return compute_medians([run.scores.get("exact") for run in self.runs])

    @property
    def driver_overrides(self) -> dict[str, OverrideShare]:
        """For each robot, the share of steps in which the safety filter changed its command."""
        return summarize_overrides([run.scores for run in self.runs])

    @property
    def policy_rows(self) -> list[PolicyRow]:
        """The source of each robot's policy, from the summary or else from the settings."""
        if rows := format_policies(self.first_run.scores):
            return rows
        sources = list_policy_sources(self.first_run.experiment, self.is_training)
        unknown_differences = {
            robot_name: None  # how the task differs from that of its training is unknown
            for robot_name, source in sources.items()
            if source not in SOURCES_WITHOUT_CHECKPOINT
        }
        return format_policies({"policies": sources, "task_differences": unknown_differences})

    @property
    def change_rows(self) -> list[tuple[str, ...]]:
        """The settings that were changed while the ROS nodes of `marl team` ran."""
        return format_changes(change for run in self.runs for change in run.changes)

    @property
    def notes(self) -> list[str]:
        """Descriptions of all that the report omits of these runs."""
        # A `dropped_note` describes the steps of a bag that the report could not use.
        dropped_notes = [f"{run.name}: {run.dropped_note}" for run in self.runs if run.dropped_note]
        return dropped_notes + self.plugin_notes

    @property
    def plugin_notes(self) -> list[str]:
        """Descriptions of what the report omits because a plugin was not imported."""
        notes = dict.fromkeys(run.plugin_note for run in self.runs if run.plugin_note)
        return [f"{self.name}: {note}" for note in notes]

    @property
    def robot_colours(self) -> dict[str, str]:
        """Each robot's CSS colour."""
        robots = self.first_run.recording.arena.robots
        return {robot.name: to_css_colour(robot.colour) for robot in robots}

    @property
    def settings(self) -> dict[str, str]:
        """Every setting but the seed as text, by dotted key."""
        return _format_settings(self.first_run)


def load_run_groups(paths: Sequence[Path]) -> list[RunGroup]:
    """Read runs, bags, sweeps and the results of `demo` and `fairness`, and group their seeds.

    Raises:
        UserError: A path is missing, there is no run, or there are over `MAX_GROUP_COUNT` groups.
    """
    paths = list(dict.fromkeys(path.expanduser().resolve() for path in paths))
    runs_by_key: dict[str, list[RunData]] = {}
    for path, name in zip(paths, _shorten_paths(paths), strict=True):
        for run in _read_runs(path, name, qualify_names=len(paths) > 1):
            # `policy_digest` distinguishes bags, whose settings have only the policies' base names.
            key = json.dumps([run.command, run.policy_digest, _format_settings(run)])
            if run.experiment.seed in [other.experiment.seed for other in runs_by_key.get(key, [])]:
                key += run.name  # a repeated seed is not a further sample
            runs_by_key.setdefault(key, []).append(run)
            if len(runs_by_key) > MAX_GROUP_COUNT:
                raise UserError(
                    f"a report compares at most {MAX_GROUP_COUNT} runs, not counting further seeds"
                )
    if not runs_by_key:
        raise UserError(f"{paths[0]} holds no finished run")
    return [RunGroup(_format_group_name(runs), runs) for runs in runs_by_key.values()]


def _format_group_name(runs: list[RunData]) -> str:
    names = list(dict.fromkeys(run.name for run in runs))
    if len(names) > MAX_LISTED_RUN_NAMES:
        return f"{names[0]} and {len(names) - 1} more"
    return ", ".join(names)


def _format_settings(run: RunData) -> dict[str, str]:
    data = run.experiment.to_dict()
    del data["seed"]
    data["robots"] = {robot.pop("name"): robot for robot in data["robots"]}
    return dict(_flatten_settings(data))


def _flatten_settings(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _flatten_settings(value, f"{prefix}{key}.")
        elif isinstance(value, str):
            yield prefix + key, value
        elif value is not None:
            yield prefix + key, json.dumps(value)


def _shorten_paths(paths: list[Path]) -> list[str]:
    """Return the shortest suffixes, with equally many components, that distinguish `paths`."""
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = [str(Path(*path.parts[-depth:])) for path in paths]
        if len(set(names)) == len(names):
            break
    return [name.encode(errors="replace").decode() for name in names]


def _read_runs(path: Path, name: str, qualify_names: bool) -> Iterator[RunData]:
    """Yield each seed's run below `path`. With `qualify_names`, nested names begin with `name`."""
    if not path.exists():
        raise UserError(f"there is no run or bag {path}")
    children = _list_child_runs(path)
    if children is not None:
        for label, child_path in children:
            child_name = f"{name}/{label}" if qualify_names else label
            yield from _read_runs(child_path, child_name, qualify_names)
    elif (path / run_directory.SETTINGS_FILE).exists():
        command = read_run_metadata(path).command
        experiment = loader.load_experiment(
            str(path / run_directory.SETTINGS_FILE), import_plugins=False
        )
        seed_directories = run_directory.list_seed_directories(experiment, path)
        for seed, directory in enumerate(seed_directories, experiment.seed):
            seed_experiment = derive_experiment(experiment, seed=seed, runs=1)
            yield read_run(directory, name, command, seed_experiment)
    else:
        from marl.report.bag_data import read_bag  # only a bag needs the bag libraries

        yield read_bag(path, name)


def _list_child_runs(path: Path) -> list[tuple[str, Path]] | None:
    """Return the label and path of each trial or stage, or None if `path` is one run or a bag.

    A trial is one variant of a sweep's settings with one seed. A stage is a part of a `demo` or
    `fairness` run.
    """
    if (path / sweep_grid.SWEEP_FILE).exists():
        grid = sweep_grid.read_grid(path)
        trials = sweep_grid.read_trial_summaries(grid, path)
        return [
            (grid.variants[trial.variant_index].label, trial.get_directory(path))
            for trial in trials
        ]
    if not (path / run_directory.SETTINGS_FILE).exists():
        return None
    if read_run_metadata(path).command not in ("demo", "fairness"):
        return None
    summary = run_directory.read_summary(path) or {}
    # A `fairness` run, which compares reward shapings, lists its stages under `trials`.
    stages = [str(stage) for stage in summary.get("trials", DEMO_STAGES)]
    return [(stage, path / stage) for stage in stages if (path / stage).is_dir()]
