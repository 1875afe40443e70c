"""Divide the players into two sides: a robot with its friends, and its foes."""

from collections.abc import Sequence

import numpy as np

from marl_core.env.markov_game import LegalActions
from marl_core.learners.spec import IncompatibleLearnerError
from marl_core.settings.base import format_unknown_name
from marl_core.utils.jit import Array

SIDE_COUNT = 2
FRIENDS, FOES = range(SIDE_COUNT)


def get_coalition_mask(friends: Sequence[str], robot_names: Sequence[str]) -> int:
    """Return an integer in which bit i is set if `robot_names[i]` is among `friends`."""
    return sum(1 << index for index, name in enumerate(robot_names) if name in friends)


def check_friend_names(friends: Sequence[str], robot_names: Sequence[str]) -> None:
    """Raise `IncompatibleLearnerError` if one of `friends` is not in `robot_names`."""
    for name in friends:
        if name not in robot_names:
            problem = format_unknown_name("robot", name, robot_names)
            raise IncompatibleLearnerError(f"it cannot use learner.friends: {problem}")


def build_side_indices(
    legal_actions: LegalActions, joint_action_count: int, coalition_mask: int
) -> Array:
    """Express each joint action as a cell of a two-player matrix game.

    Returns:
        [players, legal rows, joint actions, 2]. For each player, the joint action of that player
        and the coalition at index `FRIENDS`, and that of all others at index `FOES`. There is one
        legal row for each state, or a single one if the legal actions never change.
    """
    # [legal rows, joint actions, players]: each player's index among its legal actions.
    components = legal_actions.decode_joint_actions(joint_action_count)
    legal_row_count, player_count = legal_actions.counts.shape
    side_indices = np.zeros(
        (player_count, legal_row_count, joint_action_count, SIDE_COUNT), np.int64
    )
    for player_index, other_index in np.ndindex(player_count, player_count):
        is_friend = other_index == player_index or (coalition_mask >> other_index) & 1
        indices = side_indices[player_index, ..., FRIENDS if is_friend else FOES]
        # Append this player's action as a digit of the side's mixed-radix index.
        indices *= legal_actions.counts[:, other_index, None]
        indices += components[..., other_index]
    return side_indices
