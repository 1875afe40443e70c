"""The joint-action learner (Claus and Boutilier, 1998).

It counts the other players' joint action o in each state, and best-responds to those frequencies:

    EV(s, a) = sum_o p(o | s) Q(s, a, o)        V(s) = max_a EV(s, a)

A *query* names a state to evaluate. `model_index` selects one robot's tables in one run (one seed's
training). They hold only that robot's values, at index `SINGLE_PLAYER` of the player axis.
"""

from typing import Any, ClassVar

from marl_core.learners.tabular.exploration import get_max_value
from marl_core.learners.tabular.joint_action.base import StageGameLearner
from marl_core.learners.tabular.joint_action.tables import (
    SINGLE_PLAYER,
    StageGameTables,
    StageSolver,
    get_stage_game_tables,
    split_joint_action,
)
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.learners.tabular.settings import ActionValueSettings
from marl_core.learners.tabular.table_spec import (
    ACTION_VISITS_TABLE,
    Q_TABLE,
    STATE_VISITS_TABLE,
    Shapes,
    TableDimensions,
    TabularTraits,
)
from marl_core.settings.learner import JOINT_ACTIONS
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch


class JalSettings(ActionValueSettings):
    """The settings of `jal`."""

    # What it must observe of the other robots: their executed actions.
    required_joint_fields: ClassVar[tuple[str, ...]] = JOINT_ACTIONS


class JointActionLearner(StageGameLearner):
    """Best-responds to the others' action frequencies. The policy table holds EV(s, a)."""

    Settings = JalSettings
    # Acting needs these tables, because EV is computed from them.
    tabular_traits = TabularTraits(
        inference_tables=(Q_TABLE, ACTION_VISITS_TABLE, STATE_VISITS_TABLE)
    )

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape of one state's entry in each table, including the visit counts."""
        return super().get_per_state_shapes(settings, dimensions) | {
            ACTION_VISITS_TABLE: (dimensions.joint_action_count,),
            STATE_VISITS_TABLE: (),
        }

    @classmethod
    def create_stage_solver(cls, settings: Any, policy: TablePolicy) -> StageSolver:
        """Return the function that computes EV(s, a) and V(s) for a batch of queries."""
        tables = get_stage_game_tables(policy.store)
        action_visits = policy.store.get_state_table(ACTION_VISITS_TABLE)
        state_visits = policy.store.get_state_table(STATE_VISITS_TABLE)
        solve = cache_numba_dispatch(_compute_expected_values)
        return lambda queries: solve(queries, tables, action_visits, state_visits)


@no_alloc_kernel
def _compute_expected_values(
    queries: Array, tables: StageGameTables, action_visits: Array, state_visits: Array
) -> None:
    """Write EV(s, a) to `tables.policy` and V(s) to `tables.state_values` for each query."""
    for query in queries:
        payoffs = tables.q_values[query.model_index, query.state, SINGLE_PLAYER]
        expected_values = tables.policy[query.model_index, query.state]
        for action in range(query.action_count):
            expected_values[action] = 0
        visit_count = state_visits[query.model_index, query.state]
        if visit_count > 0:
            for joint_action in range(query.joint_action_count):
                frequency = (
                    action_visits[query.model_index, query.state, joint_action] / visit_count
                )
                played_action, _ = split_joint_action(query, joint_action)
                for action in range(query.action_count):
                    # The joint action in which only this robot's action is replaced by `action`.
                    alternative = joint_action + (action - played_action) * query.action_stride
                    expected_values[action] += frequency * payoffs[alternative]
        state_value = get_max_value(expected_values, query.action_count)
        tables.state_values[query.model_index, query.state, SINGLE_PLAYER] = state_value
