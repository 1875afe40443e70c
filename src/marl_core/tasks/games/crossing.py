"""Four players cross a 3 by 3 grid, each from the middle of one side to the opposite one.

| | |
|---|---|
| Actions | Stay, or go forward |
| Observations | How far each player has advanced |
| Reward | -1 to a player for each move until it is across, and a further -10 for a collision |
| Ending | All players are across |

All four lanes pass through the centre. Players who would share it stay where they were, and players
who are past it leave the board. The task follows Sen and Sekaran (1996), with this project's rules.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache

from marl_core.env.markov_game import (
    GameTransition,
    JointAction,
    MarkovGame,
    StateFeatures,
    build_markov_game,
)
from marl_core.tasks.games.board import STAY
from marl_core.tasks.games.finite_game import FiniteGame, FiniteGameSettings

BOARD_SHAPE = (3, 3)
ACTION_NAMES = (STAY, "forward")
START_CELLS = {"top": (0, 1), "right": (1, 2), "bottom": (2, 1), "left": (1, 0)}
CENTRE_CELL = (1, 1)
HIDDEN_CELL = (math.nan, math.nan)  # a player that is across is not displayed
PLAYER_COUNT = len(START_CELLS)
AT_START, AT_CENTRE, ACROSS = range(3)  # a player's progress
MOVE_COST = 1
COLLISION_COST = 10


class Crossing(FiniteGame):
    """Four players cross one shared cell. The module docstring has the rules."""

    Settings = FiniteGameSettings

    def build_game(self, settings: FiniteGameSettings) -> MarkovGame:
        self.features = tuple(f"{side}.progress" for side in START_CELLS)
        self.move_names = [ACTION_NAMES] * PLAYER_COUNT
        self.create_board(BOARD_SHAPE)
        return _build_tables()

    def get_region_cells(self, state: Sequence[int]) -> Sequence[tuple[float, float]]:
        """Return the row and column at which each player is displayed."""
        lanes = [(start_cell, CENTRE_CELL, HIDDEN_CELL) for start_cell in START_CELLS.values()]
        return [lane[progress] for lane, progress in zip(lanes, state, strict=True)]


@cache
def _build_tables() -> MarkovGame:
    return build_markov_game(
        feature_sizes=[ACROSS + 1] * PLAYER_COUNT,
        action_counts=[len(ACTION_NAMES)] * PLAYER_COUNT,
        initial_states=[(AT_START,) * PLAYER_COUNT],
        list_transitions=_list_transitions,
        is_valid_state=lambda state: state.count(AT_CENTRE) <= 1 and min(state) < ACROSS,
    )


def _list_transitions(state: StateFeatures, actions: JointAction) -> Iterator[GameTransition]:
    """Yield the outcomes of the joint action `actions` in `state`.

    An action is also the distance that it advances: 0 to stay, and 1 to go forward.
    """
    targets = [
        min(progress + action, ACROSS) for progress, action in zip(state, actions, strict=True)
    ]
    next_state = []
    rewards = []
    for progress, target in zip(state, targets, strict=True):
        reward = -MOVE_COST if progress < ACROSS else 0
        if target == AT_CENTRE and targets.count(AT_CENTRE) > 1:
            next_state.append(progress)
            rewards.append(reward - COLLISION_COST)
        else:
            next_state.append(target)
            rewards.append(reward)
    is_game_over = min(next_state) == ACROSS
    # The game is deterministic: its only outcome has probability 1.
    yield GameTransition(1, None if is_game_over else tuple(next_state), rewards)
