"""Soccer on a grid (Littman, 1994), and its narrow form (Greenwald and Hall, 2003).

| | |
|---|---|
| Actions | Stay, up, down, left, right |
| Observations | Both players' cells, and who has the ball |
| Reward | 1 for scoring and -1 for conceding; on the narrow field, 100 and -100 |
| Ending | A goal ends the game, and the next one starts with the ball given at random |

The two moves are executed in random order. A move into the other player's cell fails, and gives the
ball to that player. Blue scores by carrying the ball off the left edge in the two middle rows, and
red off the right edge. On the narrow field the outer columns are the goals, and own goals count.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import ClassVar, NamedTuple

from marl_core.env.markov_game import (
    GameTransition,
    JointAction,
    MarkovGame,
    StateFeatures,
    build_markov_game,
)
from marl_core.scene.arena import Region
from marl_core.scene.colours import ORANGE, TEAM_COLOURS
from marl_core.tasks.games.board import (
    CELL_SIZE_M,
    COLUMN,
    DIRECTIONS,
    OFFSETS,
    ROW,
    STAY,
    Cell,
    create_cell_marking,
)
from marl_core.tasks.games.finite_game import FiniteGame, FiniteGameSettings

ACTION_NAMES = (STAY, *DIRECTIONS)
BALL = Region(0.15 * CELL_SIZE_M, ORANGE)  # the disc that depicts the ball
GOAL_COLOURS = ((0.72, 0.82, 0.95), (0.96, 0.76, 0.76))  # where blue scores, and where red does
BLUE, RED = 0, 1
MOVE_ORDERS = ((BLUE, RED), (RED, BLUE))


class GridPitch(NamedTuple):
    """The geometry, the goal reward and the initial states of one variant."""

    shape: tuple[int, int]  # rows and columns
    goal_rows: tuple[int, ...]
    goal_columns: tuple[int, int]  # where blue scores and where red does; may be off the board
    goal_reward: float
    initial_states: tuple[StateFeatures, ...]  # blue's cell, red's cell and the ball holder


class GridSoccer(FiniteGame):
    """Littman's game on 4 by 5 cells. The module docstring has the rules."""

    Settings = FiniteGameSettings
    roles: ClassVar = {"blue": "player", "red": "player"}
    pitch = GridPitch(
        shape=(4, 5),
        goal_rows=(1, 2),
        goal_columns=(-1, 5),
        goal_reward=1,
        initial_states=((2, 3, 1, 1, BLUE), (2, 3, 1, 1, RED)),
    )

    @classmethod
    def get_default_team(cls, robot_index: int, robot_count: int) -> str:
        return "blue" if robot_index == 0 else "red"

    def build_game(self, settings: FiniteGameSettings) -> MarkovGame:
        self.features = ("blue.row", "blue.column", "red.row", "red.column", "red.has_ball")
        self.move_names = [ACTION_NAMES] * 2
        edge_columns = (0, self.pitch.shape[COLUMN] - 1)
        markings = [
            create_cell_marking((row, column), self.pitch.shape, colour)
            for column, colour in zip(edge_columns, GOAL_COLOURS, strict=True)
            for row in self.pitch.goal_rows
        ]
        self.create_board(self.pitch.shape, [BALL], markings, TEAM_COLOURS)
        return _build_tables(self.pitch)

    def get_region_cells(self, state: Sequence[int]) -> Sequence[tuple[float, float]]:
        """Return the cells at which blue, red and the ball are drawn."""
        cells, ball_holder = _unpack_state(state)
        return [*cells, cells[ball_holder]]


class NarrowSoccer(GridSoccer):
    """Greenwald and Hall's variant on 2 by 4 cells."""

    pitch = GridPitch(
        shape=(2, 4),
        goal_rows=(0, 1),
        goal_columns=(0, 3),
        goal_reward=100,
        initial_states=((0, 2, 0, 1, RED),),
    )


def _unpack_state(state: Sequence[int]) -> tuple[list[Cell], int]:
    """Return both players' cells, and the player who has the ball."""
    blue_row, blue_column, red_row, red_column, ball_holder = state
    return [(blue_row, blue_column), (red_row, red_column)], ball_holder


@cache
def _build_tables(pitch: GridPitch) -> MarkovGame:
    def is_valid_state(state: StateFeatures) -> bool:
        cells, ball_holder = _unpack_state(state)
        return cells[BLUE] != cells[RED] and cells[ball_holder][COLUMN] not in pitch.goal_columns

    return build_markov_game(
        feature_sizes=(*pitch.shape, *pitch.shape, 2),
        action_counts=[len(ACTION_NAMES)] * 2,
        initial_states=pitch.initial_states,
        list_transitions=partial(_list_transitions, pitch),
        is_valid_state=is_valid_state,
    )


def _list_transitions(
    pitch: GridPitch, state: StateFeatures, actions: JointAction
) -> Iterator[GameTransition]:
    for move_order in MOVE_ORDERS:
        yield _execute_moves(pitch, state, actions, move_order)


def _execute_moves(
    pitch: GridPitch, state: StateFeatures, actions: JointAction, move_order: tuple[int, int]
) -> GameTransition:
    """Return the outcome of `actions` if the players move in `move_order`."""
    probability = 1 / len(MOVE_ORDERS)
    cells, ball_holder = _unpack_state(state)
    for player in move_order:
        opponent = 1 - player
        row_offset, column_offset = OFFSETS[ACTION_NAMES[actions[player]]]
        row = cells[player][ROW] + row_offset
        column = cells[player][COLUMN] + column_offset
        scorer = None
        if (row, column) == cells[opponent]:
            ball_holder = opponent
        elif 0 <= row < pitch.shape[ROW] and 0 <= column < pitch.shape[COLUMN]:
            cells[player] = (row, column)
        elif (
            player == ball_holder
            and row in pitch.goal_rows
            and column == pitch.goal_columns[player]
        ):
            scorer = player
        ball_column = cells[ball_holder][COLUMN]
        if ball_column in pitch.goal_columns:
            scorer = pitch.goal_columns.index(ball_column)
        if scorer is not None:
            blue_reward = pitch.goal_reward if scorer == BLUE else -pitch.goal_reward
            # A next state of None ends the game.
            return GameTransition(probability, None, (blue_reward, -blue_reward))
    return GameTransition(probability, (*cells[BLUE], *cells[RED], ball_holder), (0, 0))
