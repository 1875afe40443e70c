"""Groups the records of a bag by step, and sorts the steps."""

import heapq
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from marl_core.bags.messages import STATE, Record
from marl_core.bags.schemas import StepKey

MAX_TOPIC_LAG_STEPS = 1024  # by which one topic may be behind another in a bag
NO_ROBOT = ""  # the robot name of the state in the keys of `RecordedStep.records`


class RecordedStep(NamedTuple):
    """The messages of one step of a run, which is one execution of `marl team`.

    Attributes:
        run: The run id, which has a suffix such as `.2` after a resume.
        episode: The episode's index.
        step: The step's index in the episode.
        records: The first copy of each message, by type name and robot name. The robot name of
            the state is NO_ROBOT.
        replayed_robots: The robots that had already observed this step before the run was
            resumed on the built-in 2D simulator, which repeats it exactly.
    """

    run: str
    episode: int
    step: int
    records: dict[tuple[str, str], Record]
    replayed_robots: set[str]

    def is_successor_of(self, other: "RecordedStep | None") -> bool:
        """Return whether this is the step directly after `other`, in the same episode."""
        return (
            other is not None
            and other.run == self.run
            and other.episode == self.episode
            and other.step == self.step - 1
        )


@lru_cache(maxsize=1024)
def _get_record_key(topic_name: str, type_name: str) -> tuple[str, str]:
    """Return the key in `RecordedStep.records`. A robot's topics are NAMESPACE/ROBOT/TOPIC."""
    if type_name == STATE:
        return type_name, NO_ROBOT
    robot_namespace, _, _ = topic_name.rpartition("/")
    return type_name, robot_namespace.rpartition("/")[2]


class StepSorter:
    """Buffers up to MAX_TOPIC_LAG_STEPS steps, and releases them in order.

    Run ids are ordered by their first record. A record is dropped if its step has been released.
    """

    def __init__(self) -> None:
        self._run_indices: dict[str, int] = {}
        self._buffered_steps: dict[StepKey, RecordedStep] = {}
        self._heap: list[tuple[tuple[int, int, int], StepKey]] = []  # sort key and step key
        self._last_released_sort_key = (-1, 0, 0)

    def add_record(self, record: Record, key: StepKey) -> RecordedStep | None:
        """Add a state, observation or action. Return the oldest step if the buffer is full."""
        recorded_step = self._buffered_steps.get(key)
        if recorded_step is None:
            run_id, episode, step = key
            run_index = self._run_indices.setdefault(run_id, len(self._run_indices))
            sort_key = (run_index, episode, step)
            if sort_key <= self._last_released_sort_key:
                return None
            recorded_step = RecordedStep(run_id, episode, step, records={}, replayed_robots=set())
            self._buffered_steps[key] = recorded_step
            heapq.heappush(self._heap, (sort_key, key))
        record_key = _get_record_key(record.topic.name, record.topic.type_name)
        recorded_step.records.setdefault(record_key, record)
        if len(self._heap) > MAX_TOPIC_LAG_STEPS:
            return self._pop_oldest_step()
        return None

    def drain_steps(self) -> Iterator[RecordedStep]:
        """Yield the buffered steps. Call this after the last record."""
        while self._heap:
            yield self._pop_oldest_step()

    def _pop_oldest_step(self) -> RecordedStep:
        self._last_released_sort_key, key = heapq.heappop(self._heap)
        return self._buffered_steps.pop(key)
