"""The accuracy and the speed of the stage-game solvers, on degenerate games of up to 9 by 9.

Each solution is verified in NumPy, and every 50th utilitarian optimum is compared with HiGHS's.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common.arguments import create_parser
from benchmarks.common.paths import import_test_support
from benchmarks.common.results import BenchmarkResults, record_results
from marl_core import solvers

stage_games = import_test_support("stage_games")

MAX_ACTION_COUNT = 9
MAX_REGRET = 1e-6  # of a solution that counts as correct
# The objectives alternate, and the first is the utilitarian one.
OPTIMUM_CHECK_INTERVAL = 50 * len(solvers.OBJECTIVES)


class SolverCase(NamedTuple):
    """Both functions take the index of the game and its payoffs [2, rows, columns] first."""

    solve: Callable[[int, np.ndarray], Any]
    compute_regret: Callable[[int, np.ndarray, Any], float]


def solve_correlated(game_index: int, game: np.ndarray) -> np.ndarray:
    objective = solvers.OBJECTIVES[game_index % len(solvers.OBJECTIVES)]
    return solvers.correlated(game[0], game[1], objective)


def compute_correlated_error(game_index: int, game: np.ndarray, distribution: np.ndarray) -> float:
    regret = stage_games.compute_correlated_regret(game, distribution)
    if game_index % OPTIMUM_CHECK_INTERVAL != 0:
        return regret
    welfare_gap = stage_games.compute_max_correlated_welfare(game) - (game * distribution).sum()
    return max(regret, welfare_gap / (np.ptp(game) or 1))


SOLVER_CASES = {
    "zero_sum": SolverCase(
        lambda _, game: solvers.zero_sum(game[0]),
        lambda _, game, solution: stage_games.compute_zero_sum_regret(game[0], *solution),
    ),
    "nash": SolverCase(
        lambda _, game: solvers.nash(game[0], game[1]),
        lambda _, game, solution: stage_games.compute_nash_regret(game, solution),
    ),
    "correlated": SolverCase(solve_correlated, compute_correlated_error),
}


def measure_solver(
    results: BenchmarkResults, solver_name: str, family: str, game_count: int
) -> None:
    case = SOLVER_CASES[solver_name]
    rng = np.random.default_rng(0)
    durations_s = []
    regrets = []
    for game_index in range(game_count):
        game = stage_games.generate_game(family, rng, rng.integers(1, MAX_ACTION_COUNT + 1, 2))
        start_time = time.process_time()
        solution = case.solve(game_index, game)
        durations_s.append(time.process_time() - start_time)
        regrets.append(case.compute_regret(game_index, game, solution))
    label = f"{solver_name}, {family}"
    correct_count = np.count_nonzero(np.array(regrets) <= MAX_REGRET)  # so NaN is incorrect
    results.add_value(f"{label}, incorrect", game_count - correct_count, f"of {game_count} games")
    results.add_value(f"{label}, largest regret", max(regrets), "of the payoff range")
    results.add_value(f"{label}, mean time", 1e6 * np.mean(durations_s), "µs")
    results.add_value(f"{label}, longest time", 1e3 * max(durations_s), "ms")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("game_count", type=int, nargs="?", default=100_000, help="of each family")
    game_count = parser.parse_args().game_count
    with record_results("solvers") as results:
        for solver_name, case in SOLVER_CASES.items():
            case.solve(0, np.array([np.eye(2), np.eye(2)]))  # loads the kernels
            for family in stage_games.GAME_FAMILIES:
                measure_solver(results, solver_name, family, game_count)


if __name__ == "__main__":
    main()
