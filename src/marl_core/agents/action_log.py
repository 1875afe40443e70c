"""A robot's recent actions, with which a `marl team` run on the 2D simulator resumes exactly.

The learner nodes save their state at different times. A resumed world starts at the episode of the
earliest save, and each node repeats its logged actions until the world has reached its own save.
"""

import zlib
from array import array
from collections import deque
from typing import NamedTuple

import numpy as np

from marl_core.agents.message_adapter import RobotObservation
from marl_core.utils.state import StateDict, Stateful

RETAINED_SAVE_COUNT = 3  # no teammate's last save is older than this robot's third last


class ActionRecord(NamedTuple):
    """A robot's response to one observation."""

    choice: int  # the action's index, or 0 if it is continuous
    v: float  # the linear velocity, m/s
    w: float  # the angular velocity, rad/s
    stalled: bool  # at an episode's last step: whether the robot stayed idle too long in it


class ObservationKey(NamedTuple):
    """Identifies an observation, so that a replay detects that the run has diverged."""

    episode: int
    step: int
    features_checksum: int  # the CRC-32 of the observation vector


KEY_SIZE = len(ObservationKey._fields)
ROW_SIZE = KEY_SIZE + len(ActionRecord._fields)


class ActionLog(Stateful):
    """Stores an `ObservationKey` and an `ActionRecord` for each step, in one flat array."""

    def __init__(self) -> None:
        self._values = array("d")
        self._replay_offset: int | None = None  # of the next row to repeat; None before the first
        self._saved_episodes = deque([0] * RETAINED_SAVE_COUNT, maxlen=RETAINED_SAVE_COUNT)

    @property
    def is_replaying(self) -> bool:
        """Whether restored rows remain to be repeated."""
        return (self._replay_offset or 0) < len(self._values)

    def replay_action(self, observation: RobotObservation) -> ActionRecord | None:
        """Return the logged action. If the run has diverged, drop the rest and return None."""
        offset = self._replay_offset
        if offset is None:
            offset = self._find_episode_offset(observation.episode)
        if tuple(self._values[offset : offset + KEY_SIZE]) != _make_key(observation):
            del self._values[offset:]
            self._replay_offset = offset
            return None
        choice, v, w, stalled = self._values[offset + KEY_SIZE : offset + ROW_SIZE]
        self._replay_offset = offset + ROW_SIZE
        return ActionRecord(int(choice), v, w, bool(stalled))

    def append(self, observation: RobotObservation, action: ActionRecord) -> None:
        """Log a new action."""
        self._values.extend(_make_key(observation))
        self._values.extend(action)
        self._replay_offset = len(self._values)

    def record_save(self, episode: int) -> None:
        """Note a save during `episode`, and drop the rows that no resumed world can need."""
        self._saved_episodes.append(episode)
        del self._values[: self._find_episode_offset(self._saved_episodes[0])]
        self._replay_offset = len(self._values)

    def _find_episode_offset(self, episode: int) -> int:
        """Return the offset in `_values` of the first row of `episode`, or of a later episode."""
        episodes = self._values[::ROW_SIZE]
        return ROW_SIZE * int(np.searchsorted(episodes, episode))

    def state_dict(self) -> StateDict:
        return {"rows": self._values}


def _make_key(observation: RobotObservation) -> ObservationKey:
    return ObservationKey(observation.episode, observation.step, zlib.crc32(observation.features))
