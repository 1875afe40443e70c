"""A finite Markov game as tables, for playing it, exact evaluation and model-based learners.

A state's index is a mixed-radix number whose digits are its features, with the last varying
fastest. A joint action's index is formed likewise from the players' legal indices. A *legal index*
is the position of an action among those that are legal for the player in that state.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from marl_core.utils.jit import Array

TERMINAL_STATE = -1  # in `next_states`: the game ends
StateFeatures = tuple[int, ...]
JointAction = tuple[int, ...]


class GameTransition(NamedTuple):
    """One possible outcome of a joint action."""

    probability: float
    next_state: StateFeatures | None  # None if the game ends
    rewards: Sequence[float]  # one for each player


class LegalActions(NamedTuple):
    """Each player's legal actions. If they never change, the state axis may have length 1."""

    counts: Array  # [states, players]
    actions: Array  # [states, players, max actions]: the action of each legal index, or -1
    indices: Array  # [states, players, max actions]: the legal index of each action, or -1

    @classmethod
    def from_lists(
        cls, action_lists: Sequence[Sequence[Sequence[int]]], max_action_count: int
    ) -> "LegalActions":
        """Build the tables from `action_lists[state][player]`, a list of legal actions."""
        counts = np.array([list(map(len, state_lists)) for state_lists in action_lists])
        actions = np.full((*counts.shape, max_action_count), -1)
        indices = np.full(actions.shape, -1)
        for state, player_index in np.ndindex(counts.shape):
            player_actions = list(action_lists[state][player_index])
            actions[state, player_index, : len(player_actions)] = player_actions
            indices[state, player_index, player_actions] = range(len(player_actions))
        return cls(counts, actions, indices)

    @property
    def strides(self) -> Array:
        """[states, 1 + players]: the joint action count, then each player's stride in the index."""
        suffix_products = np.cumprod(self.counts[:, ::-1], axis=1)[:, ::-1]
        return np.column_stack([suffix_products, np.ones(len(suffix_products), int)])

    def decode_joint_actions(self, joint_action_count: int) -> Array:
        """Return each player's legal index in each joint action, [states, joint actions, players].

        The entries are -1 where a state has fewer than `joint_action_count` joint actions.
        """
        strides = self.strides[:, None]
        joint_actions = np.arange(joint_action_count)[:, None]
        legal_indices = joint_actions % strides[..., :-1] // strides[..., 1:]
        return np.where(joint_actions < strides[..., :1], legal_indices, -1)


class MarkovGame(NamedTuple):
    """The transition and reward tables of a finite game with simultaneous moves."""

    states: Array  # [states, features]: the features of each state
    initial_states: Array  # state indices; a game starts in one of them, drawn uniformly
    valid_states: Array  # the indices of the states that a game can be in
    legal_actions: LegalActions
    transition_probabilities: Array  # [states, joint actions, outcomes]
    next_states: Array  # [states, joint actions, outcomes]: a state index or `TERMINAL_STATE`
    rewards: Array  # [states, joint actions, outcomes, players]

    def compute_q_values(self, values: Array, gamma: float) -> Array:
        """Return [states, joint actions, players], from the state values [states, players]."""
        # `TERMINAL_STATE` indexes the appended row.
        next_values = np.vstack([values, np.zeros_like(values[0])])[self.next_states]
        returns = self.rewards + gamma * next_values
        return np.asarray(np.einsum("sjk,sjkp->sjp", self.transition_probabilities, returns))

    def decode_joint_actions(self) -> Array:
        """Return `LegalActions.decode_joint_actions` for all joint actions of the tables."""
        return self.legal_actions.decode_joint_actions(self.transition_probabilities.shape[1])


def build_markov_game(
    feature_sizes: Sequence[int],
    action_counts: Sequence[int],
    initial_states: Iterable[StateFeatures],
    list_transitions: Callable[[StateFeatures, JointAction], Iterable[GameTransition]],
    is_valid_state: Callable[[StateFeatures], bool] = lambda _state: True,
    is_legal_action: Callable[[StateFeatures, int, int], bool] = lambda *_arguments: True,
) -> MarkovGame:
    """Tabulate a game from its rules.

    Args:
        feature_sizes: The number of values of each state feature.
        action_counts: The number of actions of each player.
        initial_states: The states that a game can start in.
        list_transitions: Gives the outcomes of a joint action in a state.
        is_valid_state: Whether a game can be in a state. Other states get no transitions.
        is_legal_action: Whether an action is legal, given the state, player index and action.
    """
    states = list(product(*map(range, feature_sizes)))
    state_indices: dict[StateFeatures | None, int] = {None: TERMINAL_STATE}
    state_indices.update((state, index) for index, state in enumerate(states))
    valid_states = [index for index, state in enumerate(states) if is_valid_state(state)]

    def list_legal_actions(state: StateFeatures) -> list[list[int]]:
        return [
            [action for action in range(count) if is_legal_action(state, player_index, action)]
            for player_index, count in enumerate(action_counts)
        ]

    action_lists = [list_legal_actions(state) for state in states]
    table_indices = []
    transitions = []
    for state_index in valid_states:
        for joint_index, joint_action in enumerate(product(*action_lists[state_index])):
            outcomes = list_transitions(states[state_index], joint_action)
            for outcome_index, transition in enumerate(outcomes):
                table_indices.append((state_index, joint_index, outcome_index))
                transitions.append(transition)

    entries = tuple(np.array(table_indices).T)
    _, _, outcome_indices = entries
    shape = (len(states), math.prod(action_counts), outcome_indices.max() + 1)
    probabilities = np.zeros(shape)
    probabilities[entries] = [transition.probability for transition in transitions]
    next_states = np.full(shape, TERMINAL_STATE)
    next_states[entries] = [state_indices[transition.next_state] for transition in transitions]
    rewards = np.zeros((*shape, len(action_counts)))
    rewards[entries] = [transition.rewards for transition in transitions]
    return MarkovGame(
        states=np.array(states),
        initial_states=np.array([state_indices[state] for state in initial_states]),
        valid_states=np.array(valid_states),
        legal_actions=LegalActions.from_lists(action_lists, max(action_counts)),
        transition_probabilities=probabilities,
        next_states=next_states,
        rewards=rewards,
    )
