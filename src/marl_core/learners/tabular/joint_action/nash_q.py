"""Nash-Q (Hu and Wellman, 2003).

It learns every player's Q, and V(s) is each player's payoff in one Nash equilibrium of Q(s). Robots
with the same settings have the same tables, and so select the same equilibrium.

`FuzzySelectionSettings` adds `fuzzy_tolerance`, which replaces the solver with an equilibrium
selection that treats smaller differences in value as uncertain.
"""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

from marl_core.learners.tabular.joint_action.base import FuzzySelectionSettings, StageGameLearner
from marl_core.learners.tabular.joint_action.tables import (
    STRATEGIES_TABLE,
    StageSolver,
    get_stage_game_tables,
)
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.learners.tabular.table_spec import Shapes, TableDimensions
from marl_core.settings.base import CaseInsensitive
from marl_core.settings.equilibrium import SELECTIONS, Selection
from marl_core.settings.learner import JOINT_ACTIONS_AND_REWARDS
from marl_core.utils.dependencies import SOLVERS
from marl_core.utils.kernel_call import cache_numba_dispatch


class NashQSettings(FuzzySelectionSettings):
    """The settings of `nash_q`."""

    # What it must observe of the other robots.
    required_joint_fields: ClassVar[tuple[str, ...]] = JOINT_ACTIONS_AND_REWARDS

    selection: Annotated[Selection, CaseInsensitive] = "first"
    """With two players, it selects the `first` or the `second` equilibrium that the Lemke-Howson
    algorithm finds, or the `best` one for this robot."""


class NashQ(StageGameLearner):
    """Plays its strategy in a Nash equilibrium of each stage game."""

    Settings = NashQSettings
    capabilities = replace(StageGameLearner.capabilities, training_libraries=SOLVERS)
    # `is_stochastic`: its policy table holds probabilities, and not action values.
    tabular_traits = replace(
        StageGameLearner.tabular_traits, is_stochastic=True, max_joint_actions=100
    )

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Add a table of all players' latest strategies in each state, the solver's warm start."""
        return super().get_per_state_shapes(settings, dimensions) | {
            STRATEGIES_TABLE: (dimensions.player_count, dimensions.max_action_count)
        }

    @classmethod
    def create_stage_solver(cls, settings: Any, policy: TablePolicy) -> StageSolver:
        """Return a function that writes the equilibrium values and policy of given states."""
        from marl_core.learners.tabular.joint_action import stage_games

        tables = get_stage_game_tables(policy.store)
        strategies = policy.store.get_state_table(STRATEGIES_TABLE)
        action_counts = policy.action_lookup.counts
        selection = SELECTIONS.index(settings.selection)
        solve = cache_numba_dispatch(stage_games.solve_nash)
        # Each query is a record that names a state, whose stage game Q(s) is to be solved.
        return lambda queries: solve(queries, tables, action_counts, selection, strategies)
