"""Small problems with known solutions. In each, all players get the same reward.

A `GameTransition` is a probability, the next state (None if the game ends) and each player's
reward.
"""

from collections.abc import Iterator, Sequence
from itertools import product

from marl_core.env.markov_game import (
    GameTransition,
    JointAction,
    MarkovGame,
    StateFeatures,
    build_markov_game,
)
from marl_core.tasks.games.board import (
    DIRECTIONS,
    GOAL_COLOUR,
    NO_BOARD,
    create_cell_marking,
    move_within_board,
)
from marl_core.tasks.games.finite_game import FiniteGame, FiniteGameSettings

ACTION_A, ACTION_B = 0, 1


class ChainWorld(FiniteGame):
    """A chain of five states (Chalkiadakis and Boutilier, 2003).

    If both players play `a`, they advance, and earn 10 in the last state. If both play `b`, they
    return to the first state, and earn 2. Otherwise nothing happens. Each action is replaced by the
    other with probability 0.1.
    """

    Settings = FiniteGameSettings
    LENGTH = 5
    SLIP_PROBABILITY = 0.1
    END_REWARD = 10
    RETURN_REWARD = 2

    def build_game(self, settings: FiniteGameSettings) -> MarkovGame:
        self.features = ("link",)
        self.move_names = [("a", "b")] * 2
        self.create_board((2, self.LENGTH))
        return build_markov_game(
            feature_sizes=[self.LENGTH],
            action_counts=(2, 2),
            initial_states=[(0,)],
            list_transitions=self._list_transitions,
        )

    def get_region_cells(self, state: Sequence[int]) -> Sequence[tuple[float, float]]:
        """Return the cells at which the two players are drawn: one row each."""
        return (0, state[0]), (1, state[0])

    def _list_transitions(
        self, state: StateFeatures, actions: JointAction
    ) -> Iterator[GameTransition]:
        (link,) = state
        last_link = self.LENGTH - 1
        for slips in product((False, True), repeat=2):
            probability = self.SLIP_PROBABILITY ** slips.count(True)
            probability *= (1 - self.SLIP_PROBABILITY) ** slips.count(False)
            executed_actions = [
                1 - action if has_slipped else action
                for action, has_slipped in zip(actions, slips, strict=True)
            ]
            if executed_actions == [ACTION_A, ACTION_A]:
                reward = self.END_REWARD if link == last_link else 0
                yield GameTransition(probability, (min(link + 1, last_link),), (reward, reward))
            elif executed_actions == [ACTION_B, ACTION_B]:
                yield GameTransition(probability, (0,), (self.RETURN_REWARD, self.RETURN_REWARD))
            else:
                yield GameTransition(probability, state, (0, 0))


class OptIn(FiniteGame):
    """The first player opts in with `a`, or out with `b` (Boutilier, 1999).

    After opting in, matching actions earn 10 and others -10. Opting out earns 5. The game then
    returns to its first stage.
    """

    Settings = FiniteGameSettings
    STAGE_COUNT = 6
    START, OPTED_IN, OPTED_OUT, MATCHED, MISMATCHED, SAFE = range(STAGE_COUNT)

    def build_game(self, settings: FiniteGameSettings) -> MarkovGame:
        self.features = ("stage",)
        self.move_names = [("a", "b")] * 2
        self.create_board(NO_BOARD)
        return build_markov_game(
            feature_sizes=[self.STAGE_COUNT],
            action_counts=(2, 2),
            initial_states=[(self.START,)],
            list_transitions=self._list_transitions,
        )

    def _list_transitions(
        self, state: StateFeatures, actions: JointAction
    ) -> Iterator[GameTransition]:
        (stage,) = state
        reward = 0
        if stage == self.START:
            next_stage = self.OPTED_IN if actions[0] == ACTION_A else self.OPTED_OUT
        elif stage == self.OPTED_IN:
            next_stage = self.MATCHED if actions[0] == actions[1] else self.MISMATCHED
        elif stage == self.OPTED_OUT:
            next_stage = self.SAFE
        else:
            next_stage = self.START
            reward = {self.MATCHED: 10, self.MISMATCHED: -10, self.SAFE: 5}[stage]
        yield GameTransition(1, (next_stage,), (reward, reward))


class Cliff(FiniteGame):
    """One player crosses a board of 4 by 12 (Sutton and Barto, 2018, example 6.6).

    A move costs 1. The cliff lies between the bottom corners. Stepping onto it costs 100, and
    returns the player to the start.
    """

    Settings = FiniteGameSettings
    BOARD_SHAPE = (4, 12)
    START_CELL = (3, 0)
    GOAL_CELL = (3, 11)
    CLIFF_CELLS = tuple((3, column) for column in range(1, 11))
    CLIFF_COLOUR = (0.35, 0.35, 0.4)
    MOVE_COST = 1
    CLIFF_COST = 100

    def build_game(self, settings: FiniteGameSettings) -> MarkovGame:
        self.features = ("row", "column")
        self.move_names = [DIRECTIONS]
        markings = [
            create_cell_marking(cell, self.BOARD_SHAPE, self.CLIFF_COLOUR)
            for cell in self.CLIFF_CELLS
        ]
        markings.append(create_cell_marking(self.GOAL_CELL, self.BOARD_SHAPE, GOAL_COLOUR))
        self.create_board(self.BOARD_SHAPE, markings=markings)
        return build_markov_game(
            feature_sizes=self.BOARD_SHAPE,
            action_counts=[len(DIRECTIONS)],
            initial_states=[self.START_CELL],
            list_transitions=self._list_transitions,
            is_valid_state=lambda state: state not in (*self.CLIFF_CELLS, self.GOAL_CELL),
        )

    def get_region_cells(self, state: Sequence[int]) -> Sequence[tuple[float, float]]:
        """Return the cell at which the player is drawn."""
        return [(state[0], state[1])]

    def _list_transitions(
        self, state: StateFeatures, actions: JointAction
    ) -> Iterator[GameTransition]:
        cell = move_within_board((state[0], state[1]), DIRECTIONS[actions[0]], self.BOARD_SHAPE)
        if cell in self.CLIFF_CELLS:
            yield GameTransition(1, self.START_CELL, [-self.CLIFF_COST])
        elif cell == self.GOAL_CELL:
            yield GameTransition(1, None, [-self.MOVE_COST])
        else:
            yield GameTransition(1, cell, [-self.MOVE_COST])
