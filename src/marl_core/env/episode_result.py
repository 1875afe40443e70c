"""The result of one finished episode."""

from typing import NamedTuple


class EpisodeResult(NamedTuple):
    """One row of `episodes.csv`."""

    episode: int  # the episode number
    steps: int  # its length
    returns: list[float]  # each robot's sum of the task's rewards, without shaping
    sha256: str  # the hash of all its states and actions, or "" if it was not hashed
    winner: str = ""  # the winning team's name, or "" if there is none
    # Whether a robot with a trainable policy did not move for 20 s while the task expected
    # motion, as when a forager sees an item.
    stalled: bool = False
