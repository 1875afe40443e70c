"""Minimax-Q (Littman, 1994) and Foe-Q (Littman, 2001).

    V(s) = max_pi min_o sum_a pi(a) Q(s, a, o), over the foes' joint actions o

The policy earns at least V against any opponent. With `friends`, a is the joint action of the robot
and its friends, which they draw with a shared random number. All other robots are foes.

The *stage game* of a state s is the matrix game Q(s). Its two *sides* are the robot with its
friends, and the foes. `STRATEGIES_TABLE` holds each side's latest mixed strategy, as a warm start.
"""

from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from marl_core.learners.spec import PolicySpec
from marl_core.learners.tabular.joint_action import coalitions
from marl_core.learners.tabular.joint_action.base import JointActionSettings, StageGameLearner
from marl_core.learners.tabular.joint_action.tables import (
    STRATEGIES_TABLE,
    StageSolver,
    get_stage_game_tables,
)
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.learners.tabular.table_spec import POLICY_TABLE, Shapes, TableDimensions, TableSpec
from marl_core.utils.dependencies import SOLVERS
from marl_core.utils.kernel_call import cache_numba_dispatch


class FoeQSettings(JointActionSettings):
    """The settings of `foe_q`."""

    friends: list[str] = Field([], max_length=32)
    """The names of the robots that are on this robot's side."""


class MinimaxQ(StageGameLearner):
    """Plays the maximin strategy against all other robots."""

    Settings: ClassVar[type[JointActionSettings]] = JointActionSettings
    capabilities = replace(StageGameLearner.capabilities, training_libraries=SOLVERS)
    tabular_traits = replace(
        StageGameLearner.tabular_traits, is_stochastic=True, max_joint_actions=1000
    )

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        max_foe_actions = dimensions.joint_action_count // min(dimensions.action_counts_by_player)
        strategy_size = max(max_foe_actions, dimensions.action_count)
        return super().get_per_state_shapes(settings, dimensions) | {
            STRATEGIES_TABLE: (coalitions.SIDE_COUNT, strategy_size)
        }

    @classmethod
    def create_stage_solver(cls, settings: Any, policy: TablePolicy) -> StageSolver:
        from marl_core.learners.tabular.joint_action import stage_games

        tables = get_stage_game_tables(policy.store)
        strategies = policy.store.get_state_table(STRATEGIES_TABLE)
        side_indices = coalitions.build_side_indices(
            policy.legal_actions,
            policy.table_spec.dimensions.joint_action_count,
            policy.coalition_mask or 0,
        )
        # Friends draw one joint action together, so their policy is over joint actions.
        is_joint_policy = policy.coalition_mask is not None
        solve = cache_numba_dispatch(stage_games.solve_minimax)
        # Each query is a record that names a state, whose matrix game Q(s) is to be solved.
        return lambda queries: solve(queries, tables, side_indices, strategies, is_joint_policy)


class FoeQ(MinimaxQ):
    """Minimax-Q for a coalition. Without `friends`, it is the same as Minimax-Q."""

    Settings = FoeQSettings

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        shapes = super().get_per_state_shapes(settings, dimensions)
        if settings.friends:
            shapes[POLICY_TABLE] = (dimensions.joint_action_count,)
            shapes[STRATEGIES_TABLE] = (coalitions.SIDE_COUNT, dimensions.joint_action_count)
        return shapes

    @classmethod
    def get_coalition_mask(cls, settings: Any, spec: PolicySpec) -> int | None:
        """Return a bit for each player that shares the draw of a joint action, or None."""
        if not settings.friends:
            return None
        return coalitions.get_coalition_mask(settings.friends, _list_robot_names(spec))

    @classmethod
    def check_algorithm(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> None:
        if spec.is_training:
            coalitions.check_friend_names(settings.friends, _list_robot_names(spec))


def _list_robot_names(spec: PolicySpec) -> list[str]:
    return [robot.name for robot in spec.get_task_spec().arena.robots]
