"""Exact evaluation in finite Markov games: policy values, best responses and minimax values.

A joint policy is an array [states, joint actions] of probabilities. One player's policy is an array
[states, legal indices]. Values are discounted sums of the task's rewards, without shaping. A
*legal index* is the position of an action among those that are legal for the player in that state.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from marl_core.env.markov_game import TERMINAL_STATE, MarkovGame
from marl_core.utils.jit import Array

RELATIVE_TOLERANCE = 1e-12  # as a fraction of the largest reward
MAX_VALUE_ITERATIONS = 100_000
MAX_POLICY_ITERATIONS = 200
MAX_GAMMA = 1 - 1e-9  # keeps the values finite in a game that never ends


class BestResponse(NamedTuple):
    """The result of `best_response`."""

    joint_policy: Array  # [states, joint actions], with the responding player's part replaced
    values: Array  # [states, players], under `joint_policy`


def is_zero_sum(game: MarkovGame) -> bool:
    """Return whether the game has two players whose rewards always sum to 0."""
    return game.rewards.shape[-1] == 2 and not game.rewards.sum(-1).any()


def shapley(game: MarkovGame, gamma: float) -> tuple[Array, Array]:
    """Solve a two-player zero-sum game by Shapley's value iteration (1953).

    Returns:
        The first player's values [states], and the minimax policies [2, states, legal indices].
    """
    from marl_core.solvers.bimatrix import solve_zero_sum  # QuantEcon is slow to import

    state_count, player_count, max_action_count = game.legal_actions.actions.shape
    values = np.zeros(state_count)
    policies = np.zeros((player_count, state_count, max_action_count))
    action_counts = game.legal_actions.counts.tolist()
    tolerance = RELATIVE_TOLERANCE * abs(game.rewards).max()
    for _ in range(MAX_VALUE_ITERATIONS):
        previous_values = values.copy()
        q_values = game.compute_q_values(values[:, None], gamma)[..., 0].copy()
        policies[:] = 0  # a warm start would be accepted at the solver's much looser tolerance
        for state in game.valid_states.tolist():
            row_count, column_count = action_counts[state]
            payoffs = q_values[state, : row_count * column_count].reshape(row_count, column_count)
            values[state] = solve_zero_sum(
                payoffs, policies[0, state, :row_count], policies[1, state, :column_count]
            )
        if abs(values - previous_values).max() <= tolerance:
            break
    return values, policies


def build_joint_policy(game: MarkovGame, policies: Array | list[Array]) -> Array:
    """Return the joint policy of players who sample independently from their `policies`."""
    legal_indices = game.decode_joint_actions()
    factors = [
        np.take_along_axis(policy, legal_indices[..., player_index], axis=1)
        for player_index, policy in enumerate(policies)
    ]
    is_legal = legal_indices[..., 0] >= 0
    return np.where(is_legal, np.prod(factors, axis=0), 0)


def evaluate_joint_policy(
    game: MarkovGame, gamma: float, joint_policy: Array, rewards: Array | None = None
) -> Array:
    """Solve the Bellman equation of a joint policy.

    Args:
        game: The game.
        gamma: The discount, which is capped at `MAX_GAMMA`.
        joint_policy: [states, joint actions].
        rewards: [states, joint actions, outcomes, columns]. The default is the game's rewards.

    Returns:
        The values [states, columns]. By default there is a column for each player.
    """
    if rewards is None:
        rewards = game.rewards
    state_count = len(joint_policy)
    probabilities = joint_policy[..., None] * game.transition_probabilities
    continues = (probabilities > 0) & (game.next_states != TERMINAL_STATE)
    source_states = continues.nonzero()[0]
    transition_matrix = sparse.csc_array(
        (probabilities[continues], (source_states, game.next_states[continues])),
        shape=(state_count, state_count),
    )
    expected_rewards = np.einsum("sjk,sjkp->sp", probabilities, rewards)
    system = sparse.identity(state_count, format="csc") - min(gamma, MAX_GAMMA) * transition_matrix
    return np.asarray(spsolve(system, expected_rewards)).reshape(expected_rewards.shape)


def best_response(
    game: MarkovGame, gamma: float, joint_policy: Array, player_index: int
) -> BestResponse:
    """Find one player's best response to a joint policy, by policy iteration.

    The joint policy may be correlated. The player then observes only its own part of each sampled
    joint action, the recommendation, and maps each recommendation to the action that it plays.
    """
    recommendations = game.decode_joint_actions()[..., player_index]  # [states, joint actions]
    state_count, joint_action_count = recommendations.shape
    states = np.arange(state_count)[:, None]
    joint_actions = np.arange(joint_action_count)[None]
    action_counts = game.legal_actions.counts[:, player_index]
    actions = np.arange(action_counts.max())
    is_legal = actions < action_counts[:, None, None]

    # [states, joint actions, actions]: the joint action when the player plays that action instead.
    # A stride is the change in the joint action's index for each step of the player's legal index.
    strides = game.legal_actions.strides[:, 1 + player_index, None, None]
    deviations = joint_actions[..., None] + (actions - recommendations[..., None]) * strides
    deviations = np.where(is_legal & (recommendations[..., None] >= 0), deviations, 0)
    # [states, joint actions, recommendations]: the joint policy, split by recommendation.
    weights = np.where(recommendations[..., None] == actions, joint_policy[..., None], 0)
    is_recommended = weights.any(axis=1)

    response_policy = joint_policy
    responses = np.tile(actions, (state_count, 1))  # [states, recommendations]
    for _ in range(MAX_POLICY_ITERATIONS):
        values = evaluate_joint_policy(game, gamma, response_policy)
        q_values = game.compute_q_values(values, min(gamma, MAX_GAMMA))
        deviation_values = q_values[states[..., None], deviations, player_index]
        # [states, recommendations, actions]
        response_values = np.einsum("sja,sjb->sab", weights, deviation_values)
        response_values = np.where(is_legal, response_values, -np.inf)
        current_values = np.take_along_axis(response_values, responses[..., None], axis=2)[..., 0]
        tolerance = RELATIVE_TOLERANCE * max(abs(game.rewards).max(), abs(values).max())
        can_improve = response_values.max(axis=2) > current_values + tolerance
        if not (can_improve & is_recommended).any():
            break
        responses = np.where(can_improve, response_values.argmax(axis=2), responses)
        played = deviations[states, joint_actions, responses[states, recommendations]]
        response_policy = np.zeros_like(joint_policy)
        np.add.at(response_policy, (states, played), joint_policy)
    return BestResponse(response_policy, values)


def compute_win_rate(
    game: MarkovGame, gamma: float, joint_policy: Array, player_index: int
) -> float | None:
    """Return the player's share of the decided games, or None if no game is decided.

    A positive reward is a win and a negative one a loss. After each step, the game ends in a draw
    with probability `1 - gamma`.
    """
    player_rewards = game.rewards[..., player_index]
    indicators = np.stack([player_rewards > 0, player_rewards < 0], axis=-1)
    probabilities = evaluate_joint_policy(game, gamma, joint_policy, indicators)
    wins, losses = probabilities[game.initial_states].sum(axis=0)
    if wins + losses <= RELATIVE_TOLERANCE:
        return None
    return float(wins / (wins + losses))
