"""The geometry of a game's board: its actions, and how it is drawn in an arena.

An arena is the scene that reports and RViz display. A *region* is a movable disc in it.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

from marl_core.scene.arena import Arena, Mark, Region, Robot, X, Y
from marl_core.scene.colours import Colour
from marl_core.utils.jit import Array, no_alloc_kernel

CELL_SIZE_M = 0.25
PLAYER_RADIUS_M = 0.38 * CELL_SIZE_M
CHECKER_COLOUR: Colour = (0.9, 0.88, 0.83)
GOAL_COLOUR: Colour = (0.7, 0.88, 0.7)
TARGET_COLOUR: Colour = (0.2, 0.7, 0.25)  # of prey and apples

ROW, COLUMN = 0, 1  # the last axis of an array of cells
Cell = tuple[int, int]  # a row and a column. Row 0 is at the top
NO_BOARD = (0, 0)  # the board shape of a game with nothing to display

STAY = "stay"  # action 0, in the games that have it
DIRECTIONS = ("up", "down", "left", "right")
# The change in row and column that each action causes.
OFFSETS = {STAY: (0, 0), "up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def move_within_board(cell: Cell, action_name: str, board_shape: tuple[int, int]) -> Cell:
    """Return the cell that an action leads to. A move into a wall has no effect."""
    row_offset, column_offset = OFFSETS[action_name]
    row = min(max(cell[ROW] + row_offset, 0), board_shape[ROW] - 1)
    column = min(max(cell[COLUMN] + column_offset, 0), board_shape[COLUMN] - 1)
    return row, column


@no_alloc_kernel
def get_grid_distance(first_cell: Array, second_cell: Array) -> int:
    """Return the Manhattan distance between two cells [2]."""
    row_distance = abs(first_cell[ROW] - second_cell[ROW])
    return int(row_distance + abs(first_cell[COLUMN] - second_cell[COLUMN]))


def get_cell_position(row: Any, column: Any, board_shape: tuple[int, int]) -> tuple[Any, Any]:
    """Return the x and y of a cell's centre, in m. `row` and `column` may be arrays."""
    row_count, column_count = board_shape
    x = (column - (column_count - 1) / 2) * CELL_SIZE_M
    y = ((row_count - 1) / 2 - row) * CELL_SIZE_M
    return x, y


_get_cell_position = no_alloc_kernel(get_cell_position)


@no_alloc_kernel
def set_region_cell(
    regions: Array, env_index: int, region_index: int, cell: Array, board_size: int
) -> None:
    """Put one of `regions` [envs, regions, 2] on `cell` [2] of a square board."""
    x, y = _get_cell_position(cell[ROW], cell[COLUMN], (board_size, board_size))
    regions[env_index, region_index, X] = x
    regions[env_index, region_index, Y] = y


def create_cell_marking(cell: Cell, board_shape: tuple[int, int], colour: Colour) -> Mark:
    """Return a floor marking that covers one cell."""
    x, y = get_cell_position(cell[ROW], cell[COLUMN], board_shape)
    return Mark(x, y, CELL_SIZE_M, CELL_SIZE_M, colour)


def create_board_arena(
    board_shape: tuple[int, int],
    players: tuple[Robot, ...],
    objects: Sequence[Region],
    markings: Sequence[Mark],
) -> Arena:
    """Return the arena that displays a board. Its regions are the players, and then `objects`.

    A `board_shape` of `NO_BOARD` gives an empty arena, for a game with nothing to display.
    """
    row_count, column_count = board_shape
    player_regions = []
    if row_count > 0:
        player_regions = [Region(PLAYER_RADIUS_M, player.colour) for player in players]
    checker_markings = [
        create_cell_marking((row, column), board_shape, CHECKER_COLOUR)
        for row, column in product(range(row_count), range(column_count))
        if (row + column) % 2 == 1
    ]
    return Arena(
        max(column_count, 1) * CELL_SIZE_M,
        max(row_count, 1) * CELL_SIZE_M,
        players,
        (*player_regions, *objects),
        (*checker_markings, *markings),
        board=board_shape,
    )
