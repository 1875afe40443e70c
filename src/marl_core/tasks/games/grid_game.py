"""The 3 by 3 grid games of Hu and Wellman (2003), and the third of Greenwald and Hall (2003).

| | |
|---|---|
| Actions | Up, down, left, right. Moves into walls are illegal |
| Observations | Both players' cells |
| Reward | 100 for reaching one's goal. -1 for moving to the same cell, unless it is a goal |
| Ending | Either player reaches its goal |

The players start in the bottom corners, bounce back from a collision, and may swap cells.

1. Each player's goal is the opposite corner.
2. They share the goal at the top, and moving up from a bottom corner succeeds half the time.
3. As 2, but every move succeeds and a collision costs 50. From the initial state, reaching the
   bottom centre pays 25, and both moving up pays 20 each.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import product

from pydantic import Field

from marl_core.env.markov_game import (
    GameTransition,
    JointAction,
    MarkovGame,
    StateFeatures,
    build_markov_game,
)
from marl_core.settings.base import Count
from marl_core.tasks.games.board import (
    DIRECTIONS,
    GOAL_COLOUR,
    Cell,
    create_cell_marking,
    move_within_board,
)
from marl_core.tasks.games.finite_game import FiniteGame, FiniteGameSettings

BOARD_SHAPE = (3, 3)
START_CELLS = ((2, 0), (2, 2))  # (row, column), with row 0 at the top
BOTTOM_CENTRE = (2, 1)
GOAL_CELLS = {1: ((0, 2), (0, 0)), 2: ((0, 1), (0, 1)), 3: ((0, 1), (0, 1))}  # by game number
COLLISION_REWARDS = {1: -1, 2: -1, 3: -50}  # by game number
GOAL_REWARD = 100
BOTTOM_CENTRE_BONUS = 25  # in game 3
BOTH_UP_BONUS = 20  # in game 3
UP = DIRECTIONS.index("up")


class GridGameSettings(FiniteGameSettings):
    """The settings of the task `grid_game`."""

    game: Count = Field(1, ge=1, le=3)
    """The number of the game: 1 and 2 are Hu and Wellman's, and 3 is Greenwald and Hall's."""
    wall_moves: bool = False
    """Whether moves into walls are legal, which lets a player wait."""


class GridGame(FiniteGame):
    """Two players race to their goal cells. The module docstring has the rules."""

    Settings = GridGameSettings

    def build_game(self, settings: FiniteGameSettings) -> MarkovGame:
        assert isinstance(settings, GridGameSettings)
        self.features = ("first.row", "first.column", "second.row", "second.column")
        self.move_names = [DIRECTIONS] * 2
        markings = [
            create_cell_marking(cell, BOARD_SHAPE, GOAL_COLOUR)
            for cell in GOAL_CELLS[settings.game]
        ]
        self.create_board(BOARD_SHAPE, markings=markings)
        return _build_tables(settings.game, settings.wall_moves)

    def get_region_cells(self, state: Sequence[int]) -> Sequence[tuple[float, float]]:
        """Return the row and column at which each player is displayed."""
        return _get_cells(state)


def _get_cells(state: Sequence[int]) -> tuple[Cell, Cell]:
    first_row, first_column, second_row, second_column = state
    return (first_row, first_column), (second_row, second_column)


@cache
def _build_tables(game_number: int, allows_wall_moves: bool) -> MarkovGame:
    first_goal, second_goal = GOAL_CELLS[game_number]

    def is_valid_state(state: StateFeatures) -> bool:
        first_cell, second_cell = _get_cells(state)
        return first_cell != second_cell and first_cell != first_goal and second_cell != second_goal

    def is_legal_action(state: StateFeatures, player_index: int, action: int) -> bool:
        cell = _get_cells(state)[player_index]
        return allows_wall_moves or move_within_board(cell, DIRECTIONS[action], BOARD_SHAPE) != cell

    return build_markov_game(
        feature_sizes=BOARD_SHAPE * 2,
        action_counts=[len(DIRECTIONS)] * 2,
        initial_states=[START_CELLS[0] + START_CELLS[1]],
        list_transitions=partial(_list_transitions, game_number),
        is_valid_state=is_valid_state,
        is_legal_action=is_legal_action,
    )


def _list_destinations(game_number: int, cell: Cell, action: int) -> list[Cell]:
    """Return the equally likely results of one player's move, before collisions."""
    destination = move_within_board(cell, DIRECTIONS[action], BOARD_SHAPE)
    if game_number == 2 and action == UP and cell in START_CELLS:
        return [destination, cell]
    return [destination]


def _get_opening_bonus(destination: Cell, actions: JointAction) -> int:
    """Return a player's reward for the first move of game 3."""
    if actions == (UP, UP):
        return BOTH_UP_BONUS
    return BOTTOM_CENTRE_BONUS if destination == BOTTOM_CENTRE else 0


def _list_transitions(
    game_number: int, state: StateFeatures, actions: JointAction
) -> Iterator[GameTransition]:
    cells = _get_cells(state)
    first_options = _list_destinations(game_number, cells[0], actions[0])
    second_options = _list_destinations(game_number, cells[1], actions[1])
    probability = 1 / (len(first_options) * len(second_options))
    for first_cell, second_cell in product(first_options, second_options):
        goal_rewards = [
            GOAL_REWARD if cell == goal else 0
            for cell, goal in zip((first_cell, second_cell), GOAL_CELLS[game_number], strict=True)
        ]
        if any(goal_rewards):
            yield GameTransition(probability, None, goal_rewards)  # None ends the game
        elif first_cell == second_cell:
            yield GameTransition(probability, state, [COLLISION_REWARDS[game_number]] * 2)
        elif game_number == 3 and cells == START_CELLS:
            bonuses = [_get_opening_bonus(cell, actions) for cell in (first_cell, second_cell)]
            yield GameTransition(probability, first_cell + second_cell, bonuses)
        else:
            yield GameTransition(probability, first_cell + second_cell, (0, 0))
