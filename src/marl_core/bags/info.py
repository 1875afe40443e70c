"""Counts the topics, runs, steps and gaps of a bag. This does not need a run's settings.

A run is one execution of `marl team`, and its manifest is the message that has its settings.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marl_core.bags.coverage import (
    DroppedSteps,
    RunCoverage,
    StepSet,
    count_common_steps,
    count_missing_steps,
)
from marl_core.bags.messages import ACTION, STEP_TYPES, Record
from marl_core.bags.reader import BagReader
from marl_core.bags.schemas import DecodeError, read_step_key
from marl_core.bags.step_reader import parse_manifest_record
from marl_core.settings.world_traits import WORLD_TRAITS
from marl_core.storage.manifest import Manifest
from marl_core.storage.run_directory import get_base_run_id
from marl_core.utils.signals import ProgressCallback

PROGRESS_INTERVAL_MESSAGES = 1024

TopicKey = tuple[str, str]  # topic name and type name


@dataclass
class _RunSteps:
    """The recorded steps of one run id: on any topic, and on each topic."""

    coverage: RunCoverage
    by_topic: dict[TopicKey, StepSet] = field(default_factory=lambda: defaultdict(StepSet))

    def count_incomplete_steps(self) -> int:
        """Count the steps that lack their state or an observation."""
        required_sets = [
            step_set for (_, type_name), step_set in self.by_topic.items() if type_name != ACTION
        ]
        if not required_sets:
            return 0
        return self.coverage.steps.count_steps() - count_common_steps(required_sets)


class BagStatistics:
    """Accumulates statistics during one pass over a bag."""

    def __init__(self, bag: BagReader) -> None:
        self._bag = bag
        self._message_counts: Counter[TopicKey] = Counter()
        self._runs: dict[str, _RunSteps] = {}  # by run id
        self._manifests: dict[str, Manifest] = {}  # by run id
        self._start_ns = math.inf
        self._end_ns = 0

    def read_unique_records(self, progress_callback: ProgressCallback) -> Iterator[Record]:
        """Count all records of the bag, and yield those that are not retransmissions."""
        for index, record in enumerate(self._bag.read_records()):
            if index % PROGRESS_INTERVAL_MESSAGES == 0:
                progress_callback(self._bag.progress_fraction)
            try:
                is_unique = self._add_record(record)
            except DecodeError as error:
                raise self._bag.make_decode_error(error) from error
            if is_unique:
                yield record

    def _add_record(self, record: Record) -> bool:
        """Count `record`. Return False if its topic already had a message for the same step."""
        topic_key = (record.topic.name, record.topic.type_name)
        self._message_counts[topic_key] += 1
        self._start_ns = min(self._start_ns, record.log_time_ns)
        self._end_ns = max(self._end_ns, record.log_time_ns)
        if record.topic.type_name not in STEP_TYPES:  # not a state, an observation or an action
            run_manifest = parse_manifest_record(record, self._bag)
            if run_manifest is not None:
                self._manifests[run_manifest.run] = run_manifest
            return True
        run_id, episode, step = read_step_key(record)
        if run_id not in self._runs:
            self._runs[run_id] = _RunSteps(RunCoverage(run_id))
        run_steps = self._runs[run_id]
        is_unique = run_steps.by_topic[topic_key].add(episode, step)
        if is_unique:
            run_steps.coverage.add_record(record, episode, step)
        return is_unique

    def to_dict(self) -> dict[str, Any]:
        """Return the result of `marl bag info --json`."""
        bag = self._bag
        return {
            "bag": str(bag.path),
            "files": len(bag.files),
            "bytes": bag.size,
            "duration_s": max(self._end_ns - self._start_ns, 0) / 1e9,
            "messages": self._message_counts.total(),
            "torn": sorted(map(str, bag.truncated_files)),  # files that were not closed
            "damaged": sorted(map(str, bag.damaged_files)),
            "missing_files": [str(file) for file in bag.missing_files],
            "topics": {
                name: {"type": type_name, "messages": message_count}
                for (name, type_name), message_count in sorted(self._message_counts.items())
            },
            "runs": {run_id: self._summarize_run(run_id) for run_id in self._runs},
            "dropped_steps": self._count_dropped_steps().to_dict(),
        }

    def _summarize_run(self, run_id: str) -> dict[str, Any]:
        summary: dict[str, Any] = {}
        run_manifest = self._manifests.get(run_id)
        if run_manifest is not None:
            summary["task"] = run_manifest.task_name
            summary["world"] = run_manifest.world
            summary["robots"] = run_manifest.robot_names
        step_sets = self._runs[run_id].by_topic.values()
        summary["episodes"] = max(step_set.count_episodes() for step_set in step_sets)
        summary["steps"] = max(step_set.count_steps() for step_set in step_sets)
        summary["gaps"] = sum(step_set.count_gaps() for step_set in step_sets)
        summary["resends"] = sum(step_set.duplicate_count for step_set in step_sets)
        return summary

    def _count_dropped_steps(self) -> DroppedSteps:
        """Return the missing and the incomplete steps, summed over all runs."""
        coverages_by_base_id = defaultdict(list)
        for run_id, run_steps in self._runs.items():
            coverages_by_base_id[get_base_run_id(run_id)].append(run_steps.coverage)
        counts = [
            count_missing_steps(coverages, self._is_real_time(coverages[0].run_id))
            for coverages in coverages_by_base_id.values()
        ]
        return DroppedSteps(
            missing=sum(count.missing for count in counts),
            incomplete=sum(run.count_incomplete_steps() for run in self._runs.values()),
            is_exact=all(count.is_exact for count in counts) and not self._bag.is_end_lost,
        )

    def _is_real_time(self, run_id: str) -> bool:
        """Return whether the run's manifest names a real-time world, or an unknown one.

        Without a manifest it returns False, and `count_missing_steps` infers it from the stamps.
        """
        run_manifest = self._manifests.get(run_id)
        if run_manifest is None:
            return False
        world_traits = WORLD_TRAITS.get(run_manifest.world)
        return world_traits is None or world_traits.is_real_time


def inspect_bag(path: Path, progress_callback: ProgressCallback) -> dict[str, Any]:
    """Read a whole bag, and return the result of `marl bag info --json`."""
    statistics = BagStatistics(BagReader(path))
    for _ in statistics.read_unique_records(progress_callback):
        pass
    return statistics.to_dict()
