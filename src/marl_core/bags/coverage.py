"""Tracks which steps of a run a bag contains, and counts those that it lacks.

A run is one execution of `marl team`. Each time that it is resumed, it gets a new run id.
`STEP_TYPES` are the message types that belong to one step: states, observations and actions.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from marl_core.bags.messages import OBSERVATION, Record
from marl_core.bags.schemas import DecodeError, decode_record
from marl_core.metrics.step_counter import STEP_NS
from marl_core.storage.run_directory import get_base_run_id


class DroppedSteps(NamedTuple):
    """The number of a run's steps that a command could not use. Step 0 of an episode counts.

    Attributes:
        missing: The bag has no message of these steps.
        out_of_order: All of their messages were recorded too late to be sorted in.
        incomplete: The command needs a lost message of the step, or of an earlier step of the
            same episode.
        is_exact: If False, `missing` is a lower bound.
    """

    missing: int = 0
    out_of_order: int = 0
    incomplete: int = 0
    is_exact: bool = True

    @property
    def total(self) -> int:
        return self.missing + self.out_of_order + self.incomplete

    def to_dict(self) -> dict[str, Any]:
        return {
            "total": self.total,
            "missing": self.missing,
            "out_of_order": self.out_of_order,
            "incomplete": self.incomplete,
            "is_exact": self.is_exact,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "DroppedSteps":
        return cls(data["missing"], data["out_of_order"], data["incomplete"], data["is_exact"])

    def format_message(self) -> str:
        """Return text such as "dropped 3 steps (3 missing from the bag)"."""
        counts_by_reason = {
            "missing from the bag": self.missing,
            "too far out of order": self.out_of_order,
            "incomplete or cut off by a gap": self.incomplete,
        }
        details = ", ".join(
            f"{count:,} {reason}" for reason, count in counts_by_reason.items() if count
        )
        qualifier = "" if self.is_exact else "at least "
        unit = "step" if self.total == 1 else "steps"
        return f"dropped {qualifier}{self.total:,} {unit} ({details})"


@dataclass(slots=True)
class StepRange:
    """Consecutive steps of one episode, from `first_step` to `last_step` inclusive."""

    episode: int
    first_step: int
    last_step: int


_get_range_start = attrgetter("episode", "first_step")


class StepSet:
    """A set of (episode, step) pairs, stored as sorted, disjoint ranges."""

    def __init__(self) -> None:
        self.ranges: list[StepRange] = []
        self.duplicate_count = 0

    def add(self, episode: int, step: int) -> bool:
        """Add a step, and return whether it is new.

        Steps may arrive in any order, since rosbag2's compression threads reorder messages.
        """
        index = len(self.ranges)  # nearly every step belongs to the last range
        needs_search = index > 0 and (
            self.ranges[-1].episode != episode or step < self.ranges[-1].first_step
        )
        if needs_search:
            index = bisect(self.ranges, (episode, step), key=_get_range_start)
        if index > 0:
            previous = self.ranges[index - 1]
            if previous.episode == episode and step <= previous.last_step:
                self.duplicate_count += 1
                return False
            if previous.episode == episode and step == previous.last_step + 1:
                previous.last_step = step
                return True
        self.ranges.insert(index, StepRange(episode, step, step))
        return True

    def count_steps(self) -> int:
        return sum(step_range.last_step - step_range.first_step + 1 for step_range in self.ranges)

    def count_episodes(self) -> int:
        return len({step_range.episode for step_range in self.ranges})

    def count_gaps(self) -> int:
        """Count the ranges that neither continue the previous one nor start the next episode."""
        gap_count = 0 if self.ranges[0].first_step == 0 else 1
        for previous, current in pairwise(self.ranges):
            expected_starts = (
                (previous.episode, previous.last_step + 1),
                (previous.episode + 1, 0),
            )
            if _get_range_start(current) not in expected_starts:
                gap_count += 1
        return gap_count


def count_common_steps(step_sets: Sequence[StepSet]) -> int:
    """Return the size of the intersection of `step_sets`, by a sweep over their ranges' ends."""
    overlap_changes: Counter[tuple[int, int]] = Counter()
    for step_set in step_sets:
        for step_range in step_set.ranges:
            overlap_changes[step_range.episode, step_range.first_step] += 1
            overlap_changes[step_range.episode, step_range.last_step + 1] -= 1
    overlap_count = 0
    common_count = 0
    for (episode, start_step), (_, end_step) in pairwise(sorted(overlap_changes)):
        overlap_count += overlap_changes[episode, start_step]
        if overlap_count == len(step_sets):
            common_count += end_step - start_step
    return common_count


@dataclass(slots=True)
class _EpisodeExtent:
    """The start time and the last recorded step of an episode."""

    episode: int
    start_ns: int  # the stamp of its step 0, if the clock advances by STEP_NS in each step
    last_step: int = 0
    last_observation: Record | None = None  # of `last_step`

    def is_end_missing(self) -> bool:
        """Return whether `last_step` is known not to be the episode's final step."""
        if self.last_observation is None:
            return False
        try:
            observation = decode_record(self.last_observation)
        except DecodeError:
            return False
        return not (observation.terminated or observation.truncated)


class RunCoverage:
    """The steps of one run id that have a message on at least one topic."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.steps = StepSet()
        self.episodes: dict[int, _EpisodeExtent] = {}

    def add_record(self, record: Record, episode: int, step: int) -> None:
        """Add a record of STEP_TYPES that belongs to `episode` and `step`. Raises DecodeError."""
        self.steps.add(episode, step)
        extent = self.episodes.get(episode)
        if extent is None:
            stamp = decode_record(record).stamp
            start_ns = stamp.sec * 10**9 + stamp.nanosec - step * STEP_NS
            extent = _EpisodeExtent(episode, start_ns)
            self.episodes[episode] = extent
        if step > extent.last_step:
            extent.last_step = step
            extent.last_observation = None
        if step == extent.last_step and record.topic.type_name == OBSERVATION:
            extent.last_observation = record


def count_missing_steps(coverages: Iterable[RunCoverage], is_real_time: bool) -> DroppedSteps:
    """Count the missing steps before the last one in the bag.

    In lockstep (the world waits for every action), the stamps count the run's steps, so they give
    the length of a gap that spans episodes. In real time, each episode whose end is missing adds 1
    to a lower bound.

    Args:
        coverages: Those of one run's ids: ID, and ID.2 and so on if it was resumed.
        is_real_time: Whether the run's stamps are from the wall clock.
    """
    # Sorting by length first puts ID.10 after ID.9.
    ordered = sorted(coverages, key=lambda coverage: (len(coverage.run_id), coverage.run_id))
    extents = [extent for coverage in ordered for _, extent in sorted(coverage.episodes.items())]
    expected_count = sum(extent.last_step + 1 for extent in extents)
    missing_count = expected_count - sum(coverage.steps.count_steps() for coverage in ordered)
    if ordered and ordered[0].run_id == get_base_run_id(ordered[0].run_id):
        # The run started at episode 0 and time 0, so a gap before the first episode counts too.
        extents.insert(0, _EpisodeExtent(episode=-1, start_ns=0))
    is_lockstep = not is_real_time and all(extent.start_ns % STEP_NS == 0 for extent in extents)
    is_exact = True
    for previous, current in pairwise(extents):
        if current.episode <= previous.episode:  # a resumed run repeats episodes
            continue
        gap_length = current.episode - previous.episode - 1  # step 0 of each absent episode
        if is_lockstep:
            elapsed_steps = (current.start_ns - previous.start_ns) // STEP_NS
            gap_length += max(elapsed_steps - previous.last_step, 0)
        else:
            if previous.is_end_missing():
                gap_length += 1
            if gap_length > 0:
                is_exact = False
        missing_count += gap_length
    return DroppedSteps(missing=missing_count, is_exact=is_exact)
