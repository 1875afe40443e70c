"""Dijkstra's algorithm on an 8-connected grid."""

import heapq
import math

import numpy as np

from marl_core.utils.jit import Array, kernel


@kernel
def compute_shortest_paths(
    cell_costs: Array, column_count: int, start_cell: int
) -> tuple[Array, Array]:
    """Find the cheapest path from `start_cell` to every cell.

    Args:
        cell_costs: [cells], in row-major order. The cost of entering each cell, which a diagonal
            move multiplies by the square root of 2.
        column_count: The number of cells in a row.
        start_cell: The index of the start cell.

    Returns:
        Two arrays [cells]: the cost of each path, and each cell's predecessor on its path.
    """
    cell_count = len(cell_costs)
    path_costs = np.full(cell_count, math.inf)
    predecessors = np.full(cell_count, start_cell)
    path_costs[start_cell] = 0.0
    queue = [(0.0, start_cell)]
    while queue:
        path_cost, cell = heapq.heappop(queue)
        if path_cost != path_costs[cell]:
            continue  # a cheaper entry for this cell has been processed
        for row_offset in range(-1, 2):
            for column_offset in range(-1, 2):
                column = cell % column_count + column_offset
                neighbour = cell + row_offset * column_count + column_offset
                if not (0 <= column < column_count and 0 <= neighbour < cell_count):
                    continue
                is_diagonal = row_offset != 0 and column_offset != 0
                move_length = math.sqrt(2) if is_diagonal else 1.0
                new_cost = path_cost + cell_costs[neighbour] * move_length
                if new_cost < path_costs[neighbour]:
                    path_costs[neighbour] = new_cost
                    predecessors[neighbour] = cell
                    heapq.heappush(queue, (new_cost, neighbour))
    return path_costs, predecessors
