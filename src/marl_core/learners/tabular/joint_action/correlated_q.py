"""Correlated-Q (Greenwald and Hall, 2003).

It learns every player's Q, and V(s) is each player's payoff in the correlated equilibrium of Q(s)
that maximises `objective`. Every robot derives the same random number for the joint action from the
seed, the episode and the step. Unlike in the paper, rewards are not multiplied by 1 - gamma.

`FuzzySelectionSettings` adds `fuzzy_tolerance`, which replaces the solver with an equilibrium
selection that treats smaller differences in value as uncertain.
"""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

from marl_core.learners.spec import PolicySpec
from marl_core.learners.tabular.joint_action.base import FuzzySelectionSettings, StageGameLearner
from marl_core.learners.tabular.joint_action.tables import StageSolver, get_stage_game_tables
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.learners.tabular.table_spec import POLICY_TABLE, Shapes, TableDimensions
from marl_core.settings.base import CaseInsensitive
from marl_core.settings.equilibrium import OBJECTIVES, Objective
from marl_core.settings.learner import JOINT_ACTIONS_AND_REWARDS
from marl_core.utils.dependencies import SOLVERS
from marl_core.utils.kernel_call import cache_numba_dispatch

# The primal and the dual solution of each linear program, which the solver reuses while optimal.
DISTRIBUTIONS_TABLE = "joints"
CERTIFICATES_TABLE = "proofs"
PER_PLAYER_OBJECTIVES = ("republican", "libertarian")  # these need one program for each player
ALL_PLAYERS_MASK = -1  # every bit is set


class CorrelatedQSettings(FuzzySelectionSettings):
    """The settings of `correlated_q`."""

    # What the algorithm must observe of the other robots.
    required_joint_fields: ClassVar[tuple[str, ...]] = JOINT_ACTIONS_AND_REWARDS

    objective: Annotated[Objective, CaseInsensitive] = "utilitarian"
    """The equilibrium maximises the sum of the players' values (`utilitarian`), their minimum
    (`egalitarian`), their maximum (`republican`), or this robot's value (`libertarian`)."""


class CorrelatedQ(StageGameLearner):
    """Plays its component of a correlated equilibrium of each state's matrix game Q(s).

    The policy table holds a distribution over the joint actions of all players.
    """

    Settings = CorrelatedQSettings
    capabilities = replace(StageGameLearner.capabilities, training_libraries=SOLVERS)
    # The limit on joint actions bounds the solver's time. A game with an exact model is exempt.
    tabular_traits = replace(
        StageGameLearner.tabular_traits, is_stochastic=True, max_joint_actions=36
    )

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape of one state's entry in each table."""
        program_count = (
            dimensions.player_count if settings.objective in PER_PLAYER_OBJECTIVES else 1
        )
        # One dual variable for each pair of a player's actions, and one for each player.
        certificate_size = sum(
            count * (count - 1) + 1 for count in dimensions.action_counts_by_player
        )
        return super().get_per_state_shapes(settings, dimensions) | {
            DISTRIBUTIONS_TABLE: (program_count, dimensions.joint_action_count),
            CERTIFICATES_TABLE: (program_count, certificate_size),
            POLICY_TABLE: (dimensions.joint_action_count,),
        }

    @classmethod
    def get_coalition_mask(cls, settings: Any, spec: PolicySpec) -> int:
        """Return a bit for each player that shares the draw of the joint action."""
        return ALL_PLAYERS_MASK

    @classmethod
    def create_stage_solver(cls, settings: Any, policy: TablePolicy) -> StageSolver:
        """Return a function that solves the matrix game Q(s) of each state in its `queries`."""
        from marl_core.learners.tabular.joint_action import stage_games

        tables = get_stage_game_tables(policy.store)
        solutions = stage_games.LinearProgramSolutions(
            distributions=policy.store.get_state_table(DISTRIBUTIONS_TABLE),
            certificates=policy.store.get_state_table(CERTIFICATES_TABLE),
        )
        action_counts = policy.action_lookup.counts
        objective = OBJECTIVES.index(settings.objective)
        solve = cache_numba_dispatch(stage_games.solve_correlated)
        return lambda queries: solve(queries, tables, action_counts, objective, solutions)
