"""Reads one run from a bag step by step, without duplicates and with its topics synchronized.

A run is one execution of `marl team`. Its manifest is the message on `marl/experiment` that has its
settings. After each resume, its id has a new suffix, such as `.2`.
"""

import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from marl_core.bags.coverage import DroppedSteps, RunCoverage, count_missing_steps
from marl_core.bags.messages import ACTION, EPISODE, OBSERVATION, STATE, STEP_TYPES, STRING, Record
from marl_core.bags.reader import BagReader
from marl_core.bags.schemas import DecodeError, decode_record, get_codec
from marl_core.bags.step_sorter import NO_ROBOT, RecordedStep, StepSorter
from marl_core.errors import UserError
from marl_core.settings.base import format_unknown_name
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage import manifest
from marl_core.storage.manifest import Manifest
from marl_core.storage.run_directory import get_base_run_id
from marl_core.storage.task_description import describe_task
from marl_core.utils import plugins


class MissingManifestError(UserError):
    """The bag lacks the topic `marl/experiment`. A command may have an option to replace it."""


def parse_manifest_record(record: Record, bag: BagReader) -> Manifest | None:
    """Return the run's manifest if `record` is from its topic, and otherwise None."""
    if record.topic.type_name != STRING or not record.topic.name.endswith(manifest.TOPIC):
        return None
    try:
        text = decode_record(record).data
    except DecodeError as error:
        raise bag.make_decode_error(error) from error
    return manifest.parse_manifest(text, str(bag.path))


class StepReader:
    """The steps of one run in a bag, including those after each resume.

    Attributes:
        bag: The underlying reader.
        run_id: The selected run. It is empty until the first run in the bag has been found.
        experiment: The run's settings.
        task_info: The description of its task, which is available without the task's plugin.
        policy_digest: Distinguishes policy files that have the same base name.
        other_runs: The ids of the bag's other runs that `read_steps` has skipped.
        incomplete_count: A consumer of `read_steps` adds the steps that it cannot use.
    """

    def __init__(
        self, path: Path, run_id: str = "", experiment: ExperimentSettings | None = None
    ) -> None:
        """Open a bag. This does not import the plugins that the bag names.

        Args:
            path: A bag's directory, one of its files, or a run directory.
            run_id: The run to read. By default, it is the first in the bag.
            experiment: Settings to use instead of those in the bag's manifest.

        Raises:
            MissingManifestError: `experiment` is None, and the bag has no manifest.
        """
        self.bag = BagReader(path)
        self.run_id = run_id
        self.policy_digest = ""
        self.other_runs: set[str] = set()
        self.incomplete_count = 0
        self._coverages: dict[str, RunCoverage] = {}  # the steps that have messages, by run id
        self._yielded_count = 0
        if self.bag.missing_files:
            raise UserError(self._describe_missing_files())
        task_data = None
        if experiment is None:
            run_manifest = self._find_manifest()
            plugins.compare_hashes(self.bag.path, run_manifest.plugin_hashes)
            experiment = run_manifest.parse_experiment(str(self.bag.path))
            task_data = run_manifest.task_data
            self.policy_digest = run_manifest.policy_digest
        self.experiment = experiment
        self.task_info = describe_task(experiment, task_data)

    def read_steps(self) -> Iterator[RecordedStep]:
        """Yield the run's steps in order. Each call starts from the beginning."""
        self._coverages = {}
        self._yielded_count = 0
        self.incomplete_count = 0
        # The latest (episode, step) of each robot. Only the built-in 2D simulator, which is the one
        # batched world, repeats steps after a resume.
        latest_observed: dict[str, tuple[int, int]] = {}
        if self.experiment.world_traits.is_batched:
            latest_observed = dict.fromkeys(self.experiment.robot_names, (-1, 0))
        for step in self._read_sorted_steps():
            self._yielded_count += 1
            episode_and_step = (step.episode, step.step)
            for robot_name, latest in latest_observed.items():
                if episode_and_step <= latest:
                    step.replayed_robots.add(robot_name)
                elif (OBSERVATION, robot_name) in step.records:
                    latest_observed[robot_name] = episode_and_step
            yield step

    def get_state(self, step: RecordedStep) -> Any:
        """Return the step's `marl_msgs/State`, or None if the bag lacks it."""
        return self._decode_record(step.records.get((STATE, NO_ROBOT)))

    def get_action(self, step: RecordedStep, robot_name: str) -> Any:
        """Return the robot's `marl_msgs/Action`, or None if the bag lacks it."""
        return self._decode_record(step.records.get((ACTION, robot_name)))

    def get_observation(self, step: RecordedStep, robot_name: str) -> Any:
        """Return the robot's `marl_msgs/Observation`, or None if the bag lacks it."""
        observation = self._decode_record(step.records.get((OBSERVATION, robot_name)))
        if observation is not None and len(observation.features) != len(self.feature_names):
            raise UserError(
                f"{self.bag.path} has {len(observation.features)} features in an observation of "
                f"{robot_name}, but its experiment has {len(self.feature_names)}"
            )
        return observation

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the observation's features; their indices if the task is unknown."""
        if self.task_info.is_known:
            return self.task_info.features
        for record in self.bag.read_records():
            if record.topic.type_name == OBSERVATION:
                observation = self._decode_record(record)
                if self._select_run(observation.run):
                    return tuple(str(index) for index in range(len(observation.features)))
        return ()

    def read_winners(self) -> dict[tuple[str, int], str]:
        """Return the winning team of each episode that had one, by run id and episode."""
        winners = {}
        for record in self.bag.read_records():
            if record.topic.type_name == EPISODE:
                message = self._decode_record(record)  # it has the result of the previous episode
                if message.winner:
                    winners[message.run, message.episode - 1] = message.winner
        return winners

    def count_dropped_steps(self) -> DroppedSteps:
        """Count the steps that the last complete pass over `read_steps` could not use."""
        coverages = self._coverages.values()
        recorded_count = sum(coverage.steps.count_steps() for coverage in coverages)
        return count_missing_steps(coverages, self.experiment.is_real_time)._replace(
            out_of_order=recorded_count - self._yielded_count, incomplete=self.incomplete_count
        )

    def warn_about_omissions(self) -> None:
        """Print on standard error what the last pass over `read_steps` omitted."""
        dropped_steps = self.count_dropped_steps()
        if dropped_steps.total:
            print(
                f"marl: warning: {self.bag.path}: {dropped_steps.format_message()}", file=sys.stderr
            )
        if self.other_runs:
            other_ids = ", ".join(sorted(self.other_runs))
            print(f"marl: read only the run {self.run_id}, and not {other_ids}", file=sys.stderr)

    def _select_run(self, run_id: str) -> bool:
        """Return whether `run_id` is of the selected run. If there is none, select its run."""
        base_run_id = get_base_run_id(run_id)
        if not self.run_id:
            self.run_id = base_run_id
        return self.run_id in (run_id, base_run_id)

    def _read_sorted_steps(self) -> Iterator[RecordedStep]:
        sorter = StepSorter()
        try:
            for record in self.bag.read_records():
                if record.topic.type_name not in STEP_TYPES:
                    continue
                key = get_codec(record.topic).read_step_key(record.data)
                run_id, episode, step = key
                if run_id not in self._coverages:
                    if not self._select_run(run_id):
                        self.other_runs.add(run_id)
                        continue
                    self._coverages[run_id] = RunCoverage(run_id)
                self._coverages[run_id].add_record(record, episode, step)
                released_step = sorter.add_record(record, key)
                if released_step is not None:
                    yield released_step
        except DecodeError as error:
            raise self.bag.make_decode_error(error) from error
        yield from sorter.drain_steps()

    def _decode_record(self, record: Record | None) -> Any:
        if record is None:
            return None
        try:
            return get_codec(record.topic).decode(record.data)
        except DecodeError as error:
            raise self.bag.make_decode_error(error) from error

    def _find_manifest(self) -> Manifest:
        other_ids = []
        for record in self.bag.read_records():
            run_manifest = parse_manifest_record(record, self.bag)
            if run_manifest is None:
                continue
            if self._select_run(run_manifest.run):
                return run_manifest
            other_ids.append(run_manifest.run)
        if other_ids:
            reason = format_unknown_name("run", self.run_id, other_ids)
            raise UserError(f"{self.bag.path}: {reason}")
        raise MissingManifestError(
            f"{self.bag.path} holds no settings of a run, because the topic {manifest.TOPIC} "
            "was not recorded"
        )

    def _describe_missing_files(self) -> str:
        for _ in self._read_sorted_steps():  # fills in the coverages
            pass
        # The manifest may be in a missing file, so only the stamps show whether it is real time.
        dropped_steps = count_missing_steps(self._coverages.values(), is_real_time=False)
        first_file, *other_files = self.bag.missing_files
        message = f"{first_file} is missing"
        if other_files:
            message += f", as are {len(other_files)} more of the files in its metadata"
        if dropped_steps.missing:
            # `is_end_lost`: an unknown number of messages is lost after the last readable one.
            is_exact = dropped_steps.is_exact and not self.bag.is_end_lost
            qualifier = "" if is_exact else "at least "
            message += f", so the bag lacks {qualifier}{dropped_steps.missing:,} steps"
        return f"{message}; `marl bag repair` makes a bag of the rest"
