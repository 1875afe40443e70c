"""What one robot sends to its teammates. Its rewards are raw: the task's, without shaping.

A sighting is a robot's detections, such as the prey's position. The guidance is the task's shaping
reward, which may be the change in a potential. A run is one seed's part of the batch.
The tables are those of a tabular learner.
"""

from typing import NamedTuple

import numpy as np

from marl_core.utils.jit import Array

MAX_EPISODE_STEPS = 10_000  # in one message
MAX_POLICY_ENTRIES = 500_000  # in one message
# The columns of `SharedEpisode.rows` that follow the task's features.
ACTION_COLUMN, REWARD_COLUMN, GUIDANCE_COLUMN = -3, -2, -1
EXTRA_COLUMN_COUNT = 3
EMPTY_ARRAY = np.zeros((0, 0))


class SharedEpisode(NamedTuple):
    """The consecutive steps that ended an episode."""

    run_index: int
    # [steps, features + 3]: the features, and the action, raw reward and guidance that led to them.
    # The first row has the potential in place of the guidance.
    rows: Array
    terminated: bool


class TeammateMessage(NamedTuple):
    """One step's message. Parts that are not sent in that step are empty."""

    sightings: Array = EMPTY_ARRAY  # [runs * envs, sighting_size]
    episodes: tuple[SharedEpisode, ...] = ()
    policy: Array = EMPTY_ARRAY  # [runs, entries]: the tables, flattened and concatenated
    expertness: Array = EMPTY_ARRAY  # [runs]: the sender's score, which weights its `policy`
