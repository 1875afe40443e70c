"""Correlated equilibria (Aumann, 1974), with the objectives of Greenwald and Hall (2003).

Each is a linear program over the distributions x of joint actions:

    maximise min(objectives @ x)  subject to  deviation_gains @ x <= 0

The utilitarian objective is the sum of the players' payoffs, the egalitarian one their minimum, and
the republican one their maximum. With the libertarian one, each player maximises its own payoff.

A solution is stored with its dual, which certifies that it is optimal. A certificate has a weight
for each row of `objectives`, followed by a multiplier for each row of `deviation_gains`. A stored
solution is reused for as long as it is feasible and its certificate is valid.
"""

from typing import NamedTuple

import numba
import numpy as np
from scipy.optimize import linprog

from marl_core.errors import MarlError
from marl_core.settings.equilibrium import OBJECTIVES
from marl_core.solvers.quantecon_adapter import run_simplex
from marl_core.solvers.verification import (
    TOLERANCE,
    copy_into,
    get_action_stride,
    normalize_weights,
    scale_to_unit_range,
    sums_to_one,
)
from marl_core.utils.jit import Array, kernel, non_inlined_kernel

UTILITARIAN = OBJECTIVES.index("utilitarian")
EGALITARIAN = OBJECTIVES.index("egalitarian")
LIBERTARIAN = OBJECTIVES.index("libertarian")
# Each constraint is relaxed by about this much. Otherwise the initial vertex is fully degenerate.
PERTURBATION = 1e-9
MIN_PROBABILITY = 20 * PERTURBATION  # a smaller one is an artefact of the perturbation
# The pivot limit of the simplex method is BASE_PIVOT_COUNT + PIVOTS_PER_ROW * rows.
BASE_PIVOT_COUNT = 50
PIVOTS_PER_ROW = 5
MAX_TABLEAU_SIZE = 100_000  # entries; HiGHS is faster on larger programs
HIGHS_TOLERANCES = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
HIGHS_ITERATIONS_PER_DIMENSION = 100  # for each row and each column of the constraints
# The bounds on the deviation gains that HiGHS is given, in order, until it finds a solution.
HIGHS_RELAXATIONS = (0, PERTURBATION, TOLERANCE / 4)


class LinearProgram(NamedTuple):
    """The coefficients of the program in the module docstring."""

    deviation_gains: Array  # [constraints, joint actions]
    objectives: Array  # [objectives, joint actions]; the smallest is maximised


def get_certificate_size(action_counts: Array) -> int:
    """Return a length that holds the dual certificate of any objective."""
    return int((action_counts * (action_counts - 1)).sum() + len(action_counts))


@non_inlined_kernel
def solve_correlated(
    payoffs: Array,
    action_counts: Array,
    objective: int,
    player_index: int,
    distributions: Array,
    certificates: Array,
    values: Array,
) -> int:
    """Find a correlated equilibrium in place.

    The utilitarian and egalitarian objectives solve one program, in row 0 of `distributions` and
    `certificates`. The republican and libertarian ones solve a program for each player.

    Args:
        payoffs: [players, joint actions].
        action_counts: [players].
        objective: An index into `OBJECTIVES`.
        player_index: The player whose equilibrium the libertarian objective selects.
        distributions: The warm start and the result, [players, joint actions or more].
        certificates: The warm start and the result, [players, `get_certificate_size`].
        values: Receives each player's expected payoff, [players].

    Returns:
        The row of `distributions` that `player_index` follows.
    """
    player_count, joint_action_count = payoffs.shape
    deviation_gains = compute_deviation_gains(payoffs, action_counts)
    scaled_payoffs = scale_to_unit_range(payoffs)
    selected_index = 0
    if objective in (UTILITARIAN, EGALITARIAN):
        if objective == EGALITARIAN:
            objectives = scaled_payoffs
        else:
            objectives = scaled_payoffs.sum(0).reshape(1, joint_action_count)
        program = LinearProgram(deviation_gains, objectives)
        _solve_program(program, distributions[0, :joint_action_count], certificates[0])
    else:
        best_value = -np.inf
        for index in range(player_count):
            objectives = scale_to_unit_range(payoffs[index]).reshape(1, joint_action_count)
            program = LinearProgram(deviation_gains, objectives)
            _solve_program(program, distributions[index, :joint_action_count], certificates[index])
            value = _compute_dot_product(scaled_payoffs[index], distributions[index])
            if value > best_value + TOLERANCE:
                selected_index = index
                best_value = value
    for index in range(player_count):
        distribution = distributions[index if objective == LIBERTARIAN else selected_index]
        values[index] = _compute_dot_product(payoffs[index], distribution)
    return player_index if objective == LIBERTARIAN else selected_index


@kernel
def compute_deviation_gains(payoffs: Array, action_counts: Array) -> Array:
    """Return the incentive constraints, [constraints, joint actions].

    There is a row for each player, recommended action and alternative action. It holds the
    player's scaled gain from deviating, in the joint actions that contain the recommendation.
    """
    joint_action_count = payoffs.shape[1]
    gains = np.zeros(((action_counts * (action_counts - 1)).sum(), joint_action_count))
    row = 0
    for player_index in range(len(action_counts)):
        scaled_payoffs = scale_to_unit_range(payoffs[player_index])
        stride = get_action_stride(action_counts, player_index)
        action_count = action_counts[player_index]
        for recommended, alternative in np.ndindex(action_count, action_count):
            if recommended == alternative:
                continue
            offset = (alternative - recommended) * stride
            for start in range(recommended * stride, joint_action_count, action_count * stride):
                for joint_action in range(start, start + stride):
                    deviation_payoff = scaled_payoffs[joint_action + offset]
                    gains[row, joint_action] = deviation_payoff - scaled_payoffs[joint_action]
            row += 1
    return gains


@non_inlined_kernel
def _solve_program(program: LinearProgram, distribution: Array, certificate: Array) -> None:
    """Try the warm start, a pure equilibrium, the simplex method and HiGHS, in that order."""
    if _is_optimal(program, distribution, certificate):
        return
    if _find_pure_optimum(program, distribution, certificate):
        return
    constraint_count = len(program.deviation_gains)
    if constraint_count * (constraint_count + len(distribution)) <= MAX_TABLEAU_SIZE:
        _solve_with_simplex(program, distribution, certificate)
    if not _is_optimal(program, distribution, certificate):
        _call_highs(program, distribution, certificate)


@kernel
def _compute_dot_product(first: Array, second: Array) -> float:
    """Return the dot product over `len(first)` entries, in index order. `second` may be longer."""
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@kernel
def _is_feasible(deviation_gains: Array, distribution: Array) -> bool:
    """Return whether `distribution` sums to 1, and no deviation gains more than `TOLERANCE`."""
    for row in range(len(deviation_gains)):
        if _compute_dot_product(deviation_gains[row], distribution) > TOLERANCE:
            return False
    return sums_to_one(distribution)


@kernel
def _add_scaled_vector(total: Array, weight: float, addend: Array) -> None:
    """Add `weight * addend` to `total` in place."""
    if weight != 0:
        for index in range(len(total)):
            total[index] += weight * addend[index]


@kernel
def _is_optimal(program: LinearProgram, distribution: Array, certificate: Array) -> bool:
    """Return whether `distribution` is feasible, and its duality gap is within `TOLERANCE`."""
    objective_count = len(program.objectives)
    if not sums_to_one(certificate[:objective_count]):
        return False
    if not _is_feasible(program.deviation_gains, distribution):
        return False
    dual_bounds = np.zeros(len(distribution))
    primal_value = np.inf
    for row in range(objective_count):
        objective = program.objectives[row]
        _add_scaled_vector(dual_bounds, certificate[row], objective)
        primal_value = min(primal_value, _compute_dot_product(objective, distribution))
    for row in range(len(program.deviation_gains)):
        _add_scaled_vector(
            dual_bounds, -certificate[objective_count + row], program.deviation_gains[row]
        )
    return bool(dual_bounds.max() - primal_value <= TOLERANCE)


@kernel
def _find_pure_optimum(program: LinearProgram, distribution: Array, certificate: Array) -> bool:
    """Write a pure equilibrium that attains an objective's maximum. Return whether there is one."""
    distribution[:] = 0
    certificate[:] = 0
    for row in range(len(program.objectives)):
        threshold = program.objectives[row].max() - TOLERANCE / 2
        for joint_action in range(len(distribution)):
            if program.objectives[:, joint_action].min() < threshold:
                continue
            if not (program.deviation_gains[:, joint_action] > 0).any():
                distribution[joint_action] = 1
                certificate[row] = 1
                return True
    return False


@kernel
def _solve_with_simplex(program: LinearProgram, distribution: Array, certificate: Array) -> None:
    """Maximise t subject to t <= (1 + objectives) @ x, the incentive constraints and sum(x) <= 1.

    Adding 1 to the objectives makes x sum to 1 at the optimum, so x = 0 is a feasible start.
    """
    objective_count = len(program.objectives)
    row_count = objective_count + len(program.deviation_gains) + 1
    # The columns are x, t, the slack variables and the right-hand side. The last row is the cost.
    t_column = len(distribution)
    slack_start = t_column + 1
    tableau = np.zeros((row_count + 1, slack_start + row_count + 1))
    for row in range(objective_count):
        copy_into(tableau[row], -1 - program.objectives[row])
        tableau[row, t_column] = 1
    for row in range(len(program.deviation_gains)):
        copy_into(tableau[objective_count + row], program.deviation_gains[row])
    for row in range(row_count):
        tableau[row, slack_start + row] = 1
        tableau[row, -1] = PERTURBATION * (1 + row / row_count)
    sum_row = row_count - 1
    tableau[sum_row, :t_column] = 1
    tableau[sum_row, -1] = 1
    tableau[-1, t_column] = 1

    basis = np.arange(slack_start, slack_start + row_count)
    max_pivots = PIVOTS_PER_ROW * row_count + BASE_PIVOT_COUNT
    run_simplex(tableau, basis, max_pivots)

    distribution[:] = 0
    for row in range(row_count):
        if basis[row] < t_column and tableau[row, -1] > MIN_PROBABILITY:
            distribution[basis[row]] = tableau[row, -1]
    normalize_weights(distribution)
    for row in range(sum_row):
        certificate[row] = max(-tableau[-1, slack_start + row], 0)
    normalize_weights(certificate[:objective_count])


@non_inlined_kernel
def _call_highs(program: LinearProgram, distribution: Array, certificate: Array) -> None:
    """Call the Python function `solve_with_highs` from compiled code."""
    with numba.objmode():
        solve_with_highs(program, distribution, certificate)


def solve_with_highs(program: LinearProgram, distribution: Array, certificate: Array) -> None:
    """Solve `program` in place with SciPy's HiGHS, relaxing the constraints if that fails."""
    objective_count = len(program.objectives)
    rows = np.vstack([-program.objectives, program.deviation_gains])
    is_objective_row = np.arange(len(rows)) < objective_count
    # The variables are x and then t, the smallest objective.
    constraints = np.column_stack([rows, is_objective_row])
    options = HIGHS_TOLERANCES | {
        "maxiter": HIGHS_ITERATIONS_PER_DIMENSION * sum(constraints.shape)
    }
    for relaxation in HIGHS_RELAXATIONS:
        for method in ("highs-ds", "highs-ipm"):
            solution = linprog(
                c=np.append(np.zeros(len(distribution)), -1),
                A_ub=constraints,
                b_ub=np.where(is_objective_row, 0, relaxation),
                A_eq=[np.append(np.ones(len(distribution)), 0)],
                b_eq=[1],
                bounds=(0, None),
                method=method,
                options=options,
            )
            if not solution.success:
                continue
            distribution[:] = solution.x[:-1]
            certificate[: len(rows)] = solution.ineqlin.marginals.clip(max=0)
            certificate *= -1
            normalize_weights(distribution)
            normalize_weights(certificate[:objective_count])
            if _is_feasible(program.deviation_gains, distribution):
                return
    raise MarlError(
        f"HiGHS found no correlated equilibrium of a game with {len(distribution)} joint actions"
    )
