"""The base class of learners that bootstrap from the solution of a stage game.

    Q_i(s, a) <- Q_i(s, a) + learning_rate * (r_i + gamma * V_i(s') - Q_i(s, a))

Here a is the joint action. An algorithm defines how V and the policy follow from Q(s). It keeps Q_i
for every player i if it observes their rewards, and otherwise only for the robot itself.

The *stage game* of a state s is the matrix game with the payoffs Q(s, .). With *blended* rows, as
in tile coding, Q(s) is a weighted mean of several table rows. It is computed into a buffer, the
*slot*, which a *query* names. A *model* is one robot's tables in one run (one seed's training).
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from marl_core.learners.spec import LearnerSpec, PolicySpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.blended_policy import BlendedTablePolicy
from marl_core.learners.tabular.joint_action.fuzzy_selection import create_fuzzy_solver
from marl_core.learners.tabular.joint_action.tables import (
    STATE_VALUES_TABLE,
    StageSolver,
    get_stage_game_tables,
)
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.learners.tabular.settings import (
    BaseTabularSettings,
    IncrementalTabularSettings,
    LearningRate,
    ScheduleName,
)
from marl_core.learners.tabular.table_spec import (
    Q_TABLE,
    Shapes,
    TableDimensions,
    TableSpec,
    TabularTraits,
)
from marl_core.learners.tabular.transitions import TRANSITION_DTYPE
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.learner import JOINT_ACTIONS, JOINT_ACTIONS_AND_REWARDS
from marl_core.utils.jit import Array, no_alloc_kernel


class JointActionSettings(IncrementalTabularSettings):
    """The settings of algorithms that observe the joint action."""

    required_joint_fields: ClassVar[tuple[str, ...]] = JOINT_ACTIONS

    learning_rate: LearningRate = 1.0
    """The initial learning rate."""
    schedule: ScheduleName = "visits"
    """The schedule of the learning rate is `constant`, `visits`, `geometric` or `harmonic`."""


class FuzzySelectionSettings(JointActionSettings):
    """The settings of algorithms whose solver can be replaced by fuzzy equilibrium selection."""

    fuzzy_tolerance: float | None = Field(None, gt=0, le=1e9)
    """If set, the equilibrium is chosen by fuzzy-game selection, which treats a difference in value
    below this as uncertain."""

    def find_unused_keys(self) -> dict[str, str]:
        reasons = super().find_unused_keys()
        if self.fuzzy_tolerance is not None:
            reason = "because learner.fuzzy_tolerance selects the equilibrium"
            # These settings of subclasses otherwise choose among the equilibria.
            reasons |= dict.fromkeys(("selection", "objective"), reason)
        return reasons


class BlendedStageGamePolicy(BlendedTablePolicy):
    """Solves the stage game of the blended values at each decision, also outside training."""

    def __init__(
        self,
        settings: BaseTabularSettings,
        spec: PolicySpec,
        table_spec: TableSpec,
        create_solver: Callable[[TablePolicy], StageSolver],
    ) -> None:
        super().__init__(settings, spec, table_spec)
        self._solve_stage_games = create_solver(self)

    def _evaluate_states(self, queries: Array) -> None:
        # A slot's previous solution is for another state, and as a warm start would bias ties.
        self.store.clear_scratch_slots(queries)
        self.store.read_slots(queries)
        self._solve_stage_games(queries)


class StageGameLearner(TabularLearner):
    """Learns joint action values. An algorithm implements `create_stage_solver`."""

    # With blended rows, acting needs only the Q table.
    tabular_traits = TabularTraits(inference_tables=(Q_TABLE,))

    def __init__(self, settings: BaseTabularSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        self._stage_tables = get_stage_game_tables(self.policy.store)
        # With one row for each state, a stage game is solved when it changes, not when it is used.
        self._solve_stage_games: StageSolver | None = None
        if not self.policy.table_spec.is_blended:
            self._solve_stage_games = self._prepare_stage_games(settings, self.policy)

    @classmethod
    @abstractmethod
    def create_stage_solver(cls, settings: Any, policy: TablePolicy) -> StageSolver:
        """Return the algorithm's solver for the state tables of `policy`."""

    @classmethod
    def _prepare_stage_games(
        cls, settings: BaseTabularSettings, policy: TablePolicy
    ) -> StageSolver:
        """Initialise the values, and return a solver that is already compiled."""
        tables = get_stage_game_tables(policy.store)
        tables.q_values[:] = settings.get_initial_value()
        tables.state_values[:] = settings.get_initial_value()
        if isinstance(settings, FuzzySelectionSettings) and settings.fuzzy_tolerance is not None:
            solver = create_fuzzy_solver(policy, settings.fuzzy_tolerance)
        else:
            solver = cls.create_stage_solver(settings, policy)
        solver(np.zeros(0, TRANSITION_DTYPE))  # compile it before any step has a deadline
        return solver

    @classmethod
    def build_policy(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> TablePolicy:
        if not table_spec.is_blended:
            return TablePolicy(settings, spec, table_spec)
        create_solver = partial(cls._prepare_stage_games, settings)
        return BlendedStageGamePolicy(settings, spec, table_spec, create_solver)

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shapes of Q(s) and V(s) for one state."""
        observes_rewards = settings.required_joint_fields == JOINT_ACTIONS_AND_REWARDS
        player_count = dimensions.player_count if observes_rewards else 1
        return {
            Q_TABLE: (player_count, dimensions.joint_action_count),
            STATE_VALUES_TABLE: (player_count,),
        }

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        """Apply the update rule, and return the sum of absolute TD errors."""
        tables = self._stage_tables
        error_sum = _update_joint_values(
            transitions, tables.q_values, tables.state_values, timestep.joint_rewards
        )
        if self._solve_stage_games is not None:
            self._solve_stage_games(transitions)
        return error_sum


@no_alloc_kernel
def _update_joint_values(
    transitions: Array, q_values: Array, state_values: Array, joint_rewards: Array
) -> float:
    """Return the sum over transitions of the absolute TD error's mean over the players."""
    player_count = q_values.shape[2]
    has_joint_rewards = joint_rewards.shape[2] > 0
    error_sum = 0.0
    for transition in transitions:
        payoffs = q_values[transition.model_index, transition.state]
        next_values = state_values[transition.model_index, transition.next_state]
        for player_index in range(player_count):
            reward = transition.reward
            if has_joint_rewards:
                reward = joint_rewards[transition.run_index, transition.env_index, player_index]
            target = reward + transition.discount * next_values[player_index]
            td_error = target - payoffs[player_index, transition.joint_action]
            payoffs[player_index, transition.joint_action] += transition.learning_rate * td_error
            error_sum += abs(td_error)
    return float(error_sum / player_count)
