"""The arrays that describe the current decision of each model, and the actions that it can take.

A *model* is one robot's tables in one run (one seed's training). A *player* is a robot, by its
index in the task.
"""

from typing import NamedTuple

import numpy as np

from marl_core.env.markov_game import LegalActions
from marl_core.utils.jit import Array, no_alloc_kernel


class Decisions(NamedTuple):
    """The latest decision of each model in each environment.

    Attributes:
        statuses: [models, envs]. `REPEATING` (0), `DECIDING` or `INACTIVE`, from
            `SemiMarkovTracker`. `REPEATING` keeps the previous action. The other two select a new
            one, which for `INACTIVE` has no effect.
        discounts: [models, envs]. The discount since the previous decision.
        states: [models, envs]. The state's index into the tables of `TableStore.get_state_table`.
        action_indices: [models, envs]. The action's index among the legal actions.
        actions: [runs, robots, envs], or [runs, robots, envs, 2] if they are continuous.
    """

    statuses: Array
    discounts: Array
    states: Array
    action_indices: Array
    actions: Array


class ActionLookup(NamedTuple):
    """`LegalActions`, with the strides of joint actions and the players of one learner.

    The first axis has one *legal row* for each state of a game, or a single row if the legal
    actions never change.

    Attributes:
        counts: [legal rows, players]. The number of legal actions.
        actions: [legal rows, players, max actions]. The action at each index.
        indices: [legal rows, players, max actions]. The index of each action, or -1 if illegal.
        strides: [legal rows, players + 1]. The number of joint actions, and then the amount by
            which each player's next action index increases the joint action.
        player_indices: [robots]. The index in the task of each of the learner's robots.
    """

    counts: Array
    actions: Array
    indices: Array
    strides: Array
    player_indices: Array


def build_action_lookup(
    legal_actions: LegalActions, player_indices: tuple[int, ...]
) -> ActionLookup:
    """Gather the arrays that the kernels of a learner for `player_indices` need."""
    return ActionLookup(
        counts=legal_actions.counts,
        actions=legal_actions.actions,
        indices=legal_actions.indices,
        strides=legal_actions.strides,
        player_indices=np.array(player_indices),
    )


@no_alloc_kernel
def get_legal_row(action_lookup: ActionLookup, state: int) -> int:
    """Return the legal row of a state.

    A table may hold several copies of a game's states, one for each level of the robot's recent
    reward, so the legal rows repeat.
    """
    row_count = len(action_lookup.counts)
    return state if state < row_count else state % row_count  # the test avoids a slow division


@no_alloc_kernel
def get_legal_index(indices: Array, action: int) -> int:
    """Return the index of `action` from a row of `ActionLookup.indices`, or 0 if it is illegal.

    Robot tasks do not validate actions, and another robot's node may send any number.
    """
    if 0 <= action < len(indices):
        return int(max(indices[action], 0))
    return 0
