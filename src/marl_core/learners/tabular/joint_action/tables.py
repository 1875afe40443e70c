"""The tables of stage games, and the indexing of joint actions.

The *stage game* of a state is the matrix game whose payoffs are that state's joint action values.
A *model* is one robot's tables in one run (one seed's training in a batch).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from marl_core.learners.tabular.table_spec import POLICY_TABLE, Q_TABLE
from marl_core.learners.tabular.table_store import TableStore
from marl_core.utils.jit import Array, no_alloc_kernel

STATE_VALUES_TABLE = "values"
STRATEGIES_TABLE = "mixes"  # each side's latest mixed strategy, as a warm start for the solver
SINGLE_PLAYER = 0  # the index on the player axis if a learner keeps only its robot's values

StageSolver = Callable[[Array], None]
"""Solves the stage game at the `state` of each record of `TRANSITION_DTYPE` that it is given, and
writes that state's values and policy."""


class StageGameTables(NamedTuple):
    """The input and the outputs of a `StageSolver`.

    The player axis has size 1, for the robot itself, unless it observes all players' rewards.

    Attributes:
        q_values: [models, states, players, joint actions].
        state_values: [models, states, players].
        policy: [models, states, entries]. The probability of each action or joint action.
    """

    q_values: Array
    state_values: Array
    policy: Array


def get_stage_game_tables(store: TableStore) -> StageGameTables:
    """Return the state tables of `store` that hold stage games and their solutions."""
    return StageGameTables(
        q_values=store.get_state_table(Q_TABLE),
        state_values=store.get_state_table(STATE_VALUES_TABLE),
        policy=store.get_state_table(POLICY_TABLE),
    )


@no_alloc_kernel
def split_joint_action(transition: Any, joint_action: int) -> tuple[int, int]:
    """Return the robot's action, and the joint action of all others, in the transition's state."""
    # A joint action is a mixed-radix number with one digit for each player. `action_stride` is the
    # weight of the robot's digit.
    leading_digits, trailing_digits = divmod(joint_action, transition.action_stride)
    action = leading_digits % transition.action_count
    others_leading_digits = leading_digits // transition.action_count
    return action, others_leading_digits * transition.action_stride + trailing_digits
