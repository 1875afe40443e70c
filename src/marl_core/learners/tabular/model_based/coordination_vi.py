"""Value iteration with a coordination mechanism (Boutilier, 1999).

It needs the model of a game in which all players have the same reward. A state is a *coordination
problem* if combining the players' components of its optimal joint actions can give a suboptimal
one. There, the robots choose among those components at random until an optimal joint action occurs,
and repeat that one from then on. The plan accounts for the cost of this by adding the set of
resolved problems to the state.

`model_index` selects one robot's tables in one run (one seed's training in a batch).
"""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from marl_core.env.markov_game import MarkovGame
from marl_core.errors import UserError
from marl_core.learners.spec import IncompatibleLearnerError, LearnerSpec, PolicySpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.model_based.settings import PlannerSettings
from marl_core.learners.tabular.table_spec import (
    POLICY_TABLE,
    Shapes,
    TableDimensions,
    TableSpec,
    TabularTraits,
)
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.learner import JOINT_ACTIONS
from marl_core.utils.jit import Array

AGREED_ACTIONS_TABLE = "agreed"  # for each state, 1 + the agreed joint action, or 0 if none
MAX_PROBLEM_STATES = 8
MAX_SWEEPS = 100_000
# Both tolerances are relative to the largest absolute reward.
OPTIMALITY_TOLERANCE = 1e-9
CONVERGENCE_TOLERANCE = OPTIMALITY_TOLERANCE**1.5


class CoordinationViSettings(PlannerSettings):
    """The settings of `coordination_vi`."""

    required_joint_fields: ClassVar[tuple[str, ...]] = JOINT_ACTIONS


class CoordinationPlan(NamedTuple):
    """The solution of the game for one set of resolved problems.

    Attributes:
        state_values: [states].
        is_optimal: [states, joint actions]. The optima once the state itself is resolved too.
        is_candidate: [states, joint actions]. The joint actions that can occur while the state is
            unresolved.
    """

    state_values: Array
    is_optimal: Array
    is_candidate: Array


def compute_plans(game: MarkovGame, gamma: float) -> tuple[list[int], list[CoordinationPlan]]:
    """Find the coordination problems of a game, and plan for them.

    Returns:
        The problem states, and a plan for each subset of them. Bit i of a plan's index is set if
        problem i is resolved.

    Raises:
        UserError: There are more than `MAX_PROBLEM_STATES` problems.
    """
    planner = _Planner(game, gamma)
    problem_states: list[int] = []
    while True:  # the cost of known problems can turn other states into problems
        plans = planner.solve_subsets(problem_states)
        # [plans, states, joint actions]
        is_suboptimal_candidate = [plan.is_candidate & ~plan.is_optimal for plan in plans]
        can_miscoordinate = np.any(is_suboptimal_candidate, axis=(0, 2))
        new_states = [
            state
            for state in game.valid_states.tolist()
            if can_miscoordinate[state] and state not in problem_states
        ]
        if not new_states:
            return problem_states, plans
        problem_states += new_states
        if len(problem_states) > MAX_PROBLEM_STATES:
            raise UserError(
                f"coordination_vi supports at most {MAX_PROBLEM_STATES} states with a coordination "
                f"problem, and this game has at least {len(problem_states)}"
            )


class _Planner:
    """Value iteration for one game and discount factor."""

    def __init__(self, game: MarkovGame, gamma: float) -> None:
        self._game = game
        self._gamma = gamma
        self._reward_scale = abs(game.rewards).max()
        # [states, joint actions, players]: each player's action, or -1 if the state has no such
        # joint action.
        components = game.decode_joint_actions()
        self._is_legal = components[..., 0] >= 0
        # [states, joint actions, joint actions, players]
        self._has_same_component = components[:, :, None] == components[:, None]

    def solve_subsets(self, problem_states: list[int]) -> list[CoordinationPlan]:
        """Return a plan for each subset. Each depends on the subsets with one more element."""
        q_values_by_subset: dict[int, Array] = {}
        plans = []
        for subset in reversed(range(1 << len(problem_states))):
            resolved_q_values = {
                state: q_values_by_subset[subset | (1 << bit)]
                for bit, state in enumerate(problem_states)
                if not (subset >> bit) & 1
            }
            plan, q_values_by_subset[subset] = self._iterate_values(resolved_q_values)
            plans.append(plan)
        return plans[::-1]

    def _iterate_values(
        self, resolved_q_values: dict[int, Array]
    ) -> tuple[CoordinationPlan, Array]:
        """Return a plan and its Q values [states, joint actions].

        Args:
            resolved_q_values: For each unresolved problem, the Q values once it is resolved too.
        """
        problem_masks = {}
        for state, q_values in resolved_q_values.items():
            is_optimal, is_candidate = self._classify_joint_actions(q_values)
            problem_masks[state] = (is_optimal[state], is_candidate[state])

        state_values = np.zeros(len(self._is_legal))
        for _ in range(MAX_SWEEPS):
            q_values = self._game.compute_q_values(state_values[:, None], self._gamma)[..., 0]
            q_values = np.where(self._is_legal, q_values, -np.inf)
            previous_values = state_values
            state_values = q_values.max(1)
            for state, (is_optimal, is_candidate) in problem_masks.items():
                outcomes = np.where(is_optimal, resolved_q_values[state][state], q_values[state])
                state_values[state] = outcomes[is_candidate].mean()
            max_change = abs(state_values - previous_values).max()
            if max_change <= CONVERGENCE_TOLERANCE * self._reward_scale:
                break

        is_optimal, is_candidate = self._classify_joint_actions(q_values)
        for state, masks in problem_masks.items():
            is_optimal[state], is_candidate[state] = masks
        return CoordinationPlan(state_values, is_optimal, is_candidate), q_values

    def _classify_joint_actions(self, q_values: Array) -> tuple[Array, Array]:
        """Return the masks `is_optimal` and `is_candidate`, each [states, joint actions].

        A candidate consists only of components of optimal joint actions.
        """
        tolerance = OPTIMALITY_TOLERANCE * self._reward_scale
        is_optimal = q_values >= q_values.max(1, keepdims=True) - tolerance
        # [states, joint actions, players]: whether some optimum has the same action for the player.
        is_optimal_component = (self._has_same_component & is_optimal[:, None, :, None]).any(2)
        is_candidate = is_optimal_component.all(-1)
        return is_optimal, is_candidate


class CoordinationVi(TabularLearner):
    """Plans once. During training it only records the joint actions that the team agrees on."""

    Settings = CoordinationViSettings
    # The policy table holds probabilities, and planning needs the game's model.
    tabular_traits = TabularTraits(is_stochastic=True, requires_model=True)

    def __init__(self, settings: CoordinationViSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        game = spec.markov_game
        assert game is not None
        self._action_components = game.decode_joint_actions()
        self._problem_states, self._plans = compute_plans(game, settings.gamma)
        self._agreed_actions = self.tables[AGREED_ACTIONS_TABLE]
        for model_index in range(len(self._agreed_actions)):
            self._update_policy(model_index)

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Declare the additional table, which has one scalar for each state."""
        return {AGREED_ACTIONS_TABLE: ()}

    @classmethod
    def check_algorithm(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> None:
        if not spec.is_training:
            return
        game = spec.markov_game
        if game is None or np.ptp(game.rewards, axis=-1).any():
            raise IncompatibleLearnerError(
                "it needs the model of a game in which all players have the same reward; "
                "use correlated_q"
            )

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> None:
        """Record the first optimal joint action that occurs in each problem state."""
        is_unresolved = self._agreed_actions[transitions["model_index"], transitions["state"]] == 0
        visits = transitions[is_unresolved][["model_index", "state", "joint_action"]]
        for model_index, state, joint_action in visits.tolist():
            if state not in self._problem_states or self._agreed_actions[model_index, state]:
                continue  # an earlier env of this batch may have resolved it
            if self._get_plan(model_index).is_optimal[state, joint_action]:
                self._agreed_actions[model_index, state] = joint_action + 1
                self._update_policy(model_index)

    def _get_plan(self, model_index: int) -> CoordinationPlan:
        is_resolved = self._agreed_actions[model_index, self._problem_states] > 0
        subset = sum(1 << bit for bit in np.flatnonzero(is_resolved).tolist())
        return self._plans[subset]

    def _update_policy(self, model_index: int) -> None:
        plan = self._get_plan(model_index)
        player_index = self.policy.player_indices[model_index]
        agreed_actions = self._agreed_actions[model_index].astype(int) - 1  # -1 if there is none
        for state, agreed_action in enumerate(agreed_actions):
            if agreed_action < 0 and state in self._problem_states:
                joint_actions = np.flatnonzero(plan.is_candidate[state])
            elif agreed_action >= 0 and plan.is_optimal[state, agreed_action]:
                joint_actions = np.array([agreed_action])
            else:
                joint_actions = np.array([plan.is_optimal[state].argmax()])
            actions = self._action_components[state, joint_actions, player_index]
            frequencies = np.bincount(actions, minlength=self.spec.action_count) / len(actions)
            self.tables[POLICY_TABLE][model_index, state] = frequencies
