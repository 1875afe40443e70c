"""When a player moves in a turn-based game, where each environment step is one player's move."""

from typing import NamedTuple


class TurnSchedule(NamedTuple):
    """The steps of each round in which one player moves."""

    start: int  # its first step, counted from the start of the round
    end: int  # one past its last step
    period: int  # the number of steps in a round

    def is_active(self, step: int) -> bool:
        """Return whether the player moves at this step of an episode."""
        return self.start <= step % self.period < self.end


EVERY_STEP = TurnSchedule(start=0, end=1, period=1)
