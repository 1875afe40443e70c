"""Solve the stage games of the equilibrium learners.

Import this module inside a function: it loads the solvers, which most frozen policies do not need.
Each kernel solves the game at the `state` of every record of `queries`.

A state's *stage game* is the matrix game of its joint action values. A *model* is one robot's
tables in one run (one seed's training in a batch). A *legal row* indexes the legal actions: there
is one for each state of a finite game, or a single one if they never change.
"""

from typing import NamedTuple

import numpy as np

from marl_core.learners.tabular.joint_action.coalitions import FOES, FRIENDS, SIDE_COUNT
from marl_core.learners.tabular.joint_action.tables import (
    SINGLE_PLAYER,
    StageGameTables,
    split_joint_action,
)
from marl_core.learners.tabular.transitions import TRANSITION_DTYPE
from marl_core.solvers import bimatrix, correlated_lp, n_player
from marl_core.solvers.verification import copy_into
from marl_core.utils.jit import Array, kernel

NO_EXCLUDED_PLAYER = -1  # for `n_player.compute_joint_probability`


class LinearProgramSolutions(NamedTuple):
    """The latest solutions of the linear programs for correlated equilibria.

    A certificate is the dual solution, which proves that its distribution is optimal.

    Attributes:
        distributions: [models, states, programs, joint actions].
        certificates: [models, states, programs, dual variables].
    """

    distributions: Array
    certificates: Array


def solve_minimax_games(
    q_values: Array, player_indices: Array, side_indices: Array
) -> tuple[Array, Array]:
    """Solve stage games that are not stored in tables, such as the outputs of a network.

    Args:
        q_values: [models, games, joint actions].
        player_indices: [models]. The player whose payoffs these are.
        side_indices: As for `solve_minimax`, with one legal row.

    Returns:
        The values [models, games], and the coalition's policies [models, games, joint actions].
    """
    model_count, game_count, joint_action_count = q_values.shape
    queries = np.zeros((model_count, game_count), TRANSITION_DTYPE)
    queries["model_index"], queries["state"] = np.indices(queries.shape)
    queries["player_index"] = player_indices[:, None]
    queries["joint_action_count"] = joint_action_count
    tables = StageGameTables(
        q_values=np.ascontiguousarray(q_values[:, :, None], float),
        state_values=np.zeros((model_count, game_count, 1)),
        policy=np.zeros(q_values.shape),
    )
    strategies = np.zeros((model_count, game_count, SIDE_COUNT, joint_action_count))
    solve_minimax(queries.ravel(), tables, side_indices, strategies, is_joint_policy=True)
    return tables.state_values[..., SINGLE_PLAYER], tables.policy


@kernel
def solve_minimax(
    queries: Array,
    tables: StageGameTables,
    side_indices: Array,
    strategies: Array,
    is_joint_policy: bool,
) -> None:
    """Solve zero-sum games between the robot's coalition and all other players.

    Args:
        queries: Records of `TRANSITION_DTYPE`.
        tables: The games and their solutions.
        side_indices: [players, legal rows, joint actions, 2]. Each joint action's cell in the
            matrix game: its row at the index `FRIENDS`, and its column at `FOES`.
        strategies: [models, states, 2, actions of a side]. Both sides' latest strategies.
        is_joint_policy: Whether the policy is over all joint actions, not the robot's actions.
    """
    buffer = np.empty(tables.q_values.shape[3])
    for query in queries:
        payoffs = tables.q_values[query.model_index, query.state, SINGLE_PLAYER]
        cells = side_indices[query.player_index, query.legal_row]
        cell_count = query.joint_action_count
        row_count = cells[cell_count - 1, FRIENDS] + 1
        column_count = cells[cell_count - 1, FOES] + 1
        matrix = buffer[:cell_count].reshape(row_count, column_count)
        for joint_action in range(cell_count):
            matrix[cells[joint_action, FRIENDS], cells[joint_action, FOES]] = payoffs[joint_action]
        strategy = strategies[query.model_index, query.state, FRIENDS, :row_count]
        foe_strategy = strategies[query.model_index, query.state, FOES, :column_count]
        value = bimatrix.solve_zero_sum(matrix, strategy, foe_strategy)
        tables.state_values[query.model_index, query.state, SINGLE_PLAYER] = value
        policy = tables.policy[query.model_index, query.state]
        if is_joint_policy:  # the foes' components are uniform, and no robot plays them
            for joint_action in range(cell_count):
                policy[joint_action] = strategy[cells[joint_action, FRIENDS]] / column_count
        else:
            copy_into(policy, strategy)


@kernel
def solve_nash(
    queries: Array, tables: StageGameTables, action_counts: Array, selection: int, strategies: Array
) -> None:
    """Find a Nash equilibrium of each game.

    Args:
        queries: Records of `TRANSITION_DTYPE`.
        tables: The games and their solutions.
        action_counts: [legal rows, players].
        selection: Which equilibrium to take, as an index into `SELECTIONS`: first, second or best.
        strategies: [models, states, players, actions]. All players' latest strategies.
    """
    for query in queries:
        counts = action_counts[query.legal_row]
        padded_payoffs = tables.q_values[query.model_index, query.state]
        payoffs = np.ascontiguousarray(padded_payoffs[:, : query.joint_action_count])
        profile = strategies[query.model_index, query.state]
        n_player.solve_nash(payoffs, counts, selection, query.player_index, profile)
        state_values = tables.state_values[query.model_index, query.state]
        state_values[:] = 0
        for joint_action in range(query.joint_action_count):
            probability = n_player.compute_joint_probability(
                joint_action, counts, profile, NO_EXCLUDED_PLAYER
            )
            for player_index in range(len(counts)):
                state_values[player_index] += probability * payoffs[player_index, joint_action]
        strategy = profile[query.player_index, : query.action_count]
        copy_into(tables.policy[query.model_index, query.state], strategy)


@kernel
def solve_correlated(
    queries: Array,
    tables: StageGameTables,
    action_counts: Array,
    objective: int,
    solutions: LinearProgramSolutions,
) -> None:
    """Find the correlated equilibrium of each game that maximises an objective.

    Args:
        queries: Records of `TRANSITION_DTYPE`.
        tables: The games and their solutions.
        action_counts: [legal rows, players].
        objective: What to maximise, such as the sum of the payoffs, as an index into `OBJECTIVES`.
        solutions: The solver's warm start, which it updates.
    """
    for query in queries:
        padded_payoffs = tables.q_values[query.model_index, query.state]
        distributions = solutions.distributions[query.model_index, query.state]
        program_index = correlated_lp.solve_correlated(
            np.ascontiguousarray(padded_payoffs[:, : query.joint_action_count]),
            action_counts[query.legal_row],
            objective,
            query.player_index,
            distributions,
            solutions.certificates[query.model_index, query.state],
            tables.state_values[query.model_index, query.state],
        )
        copy_into(tables.policy[query.model_index, query.state], distributions[program_index])


@kernel
def solve_exorl(
    queries: Array, q_values: Array, opponent_policies: Array, sigma: float, policy: Array
) -> None:
    """Solve EXORL's linear program, as a zero-sum game in which the opponent picks its deviation.

    EXORL (Suematsu and Hayashi, 2002) maximises the robot's value against the opponent's estimated
    policy, minus `sigma` times the opponent's gain from deviating from that policy.

    Args:
        queries: Records of `TRANSITION_DTYPE`.
        q_values: [models, states, 2, joint actions].
        opponent_policies: [models, states, actions]. The estimate of the opponent's policy.
        sigma: The weight of the opponent's gain from deviating.
        policy: [models, states, actions]. The output.
    """
    for query in queries:
        payoffs = q_values[query.model_index, query.state]
        opponent_policy = opponent_policies[query.model_index, query.state]
        opponent_action_count = query.joint_action_count // query.action_count
        matrix = np.empty((query.action_count, opponent_action_count))
        expected_values = np.zeros(query.action_count)
        for joint_action in range(query.joint_action_count):
            action, opponent_action = split_joint_action(query, joint_action)
            opponent_term = sigma * payoffs[1 - query.player_index, joint_action]
            combined_payoff = payoffs[query.player_index, joint_action] + opponent_term
            expected_values[action] += opponent_policy[opponent_action] * combined_payoff
            matrix[action, opponent_action] = -opponent_term
        for action, opponent_action in np.ndindex(matrix.shape):
            matrix[action, opponent_action] += expected_values[action]
        strategy = policy[query.model_index, query.state, : query.action_count]
        bimatrix.solve_zero_sum(matrix, strategy, np.zeros(opponent_action_count))
