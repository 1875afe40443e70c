"""Fictitious play in a game whose model is known (Vrieze, 1987).

The robot simulates all players. In each sweep, every player i selects in every state the greedy
action, which has the highest cumulative value G. It then adds to each action's G the payoff against
the other players' greedy actions o:

    G_i(s, x) += R_i(s, x, o) + gamma * E[max G_i(s') / sweeps]

The policy is the frequency of the robot's greedy actions. In a zero-sum game it approaches an
equilibrium.

The axis `models` has one entry for each robot in each run (one seed's training in a batch).
"""

from typing import Any, NamedTuple

import numpy as np

from marl_core.env.markov_game import MarkovGame
from marl_core.learners.spec import LearnerSpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.exploration import get_max_value
from marl_core.learners.tabular.model_based.settings import PlannerSettings
from marl_core.learners.tabular.table_spec import (
    POLICY_TABLE,
    Shapes,
    TableDimensions,
    TabularTraits,
)
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array, kernel
from marl_core.utils.kernel_call import cache_numba_dispatch

CUMULATIVE_VALUES_TABLE = "sums"


class FictitiousPlayTables(NamedTuple):
    """The tables that a sweep updates.

    Attributes:
        cumulative_values: [models, states, players, actions]. This is G.
        policy: [models, states, actions].
    """

    cumulative_values: Array
    policy: Array


class FictitiousPlay(TabularLearner):
    """Makes one sweep over all states for each transition that the robot plays."""

    Settings = PlannerSettings
    # `is_stochastic`: the policy table holds probabilities, not action values.
    tabular_traits = TabularTraits(is_stochastic=True, requires_model=True)

    def __init__(self, settings: PlannerSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        assert spec.markov_game is not None
        self._game = spec.markov_game
        self._sweep_tables = FictitiousPlayTables(
            self.tables[CUMULATIVE_VALUES_TABLE], self.tables[POLICY_TABLE]
        )
        self._run_sweeps = cache_numba_dispatch(_run_sweeps)

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape of one state's entry in each table besides the policy table."""
        return {CUMULATIVE_VALUES_TABLE: (dimensions.player_count, dimensions.max_action_count)}

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> None:
        strides = self.policy.action_lookup.strides
        self._run_sweeps(transitions, self._game, strides, self.settings.gamma, self._sweep_tables)


@kernel
def _run_sweeps(
    transitions: Array, game: MarkovGame, strides: Array, gamma: float, tables: FictitiousPlayTables
) -> None:
    """Run one sweep for each transition. `strides` is `ActionLookup.strides`."""
    action_counts = game.legal_actions.counts
    state_count, player_count = action_counts.shape
    # The last row is for the terminal state, whose index is -1.
    state_values = np.zeros((state_count + 1, player_count))
    greedy_actions = np.zeros((state_count, player_count), np.int64)
    for transition in transitions:
        # `sequence_number` counts the model's earlier transitions, each of which ran one sweep.
        sweep_count = transition.sequence_number
        cumulative_values = tables.cumulative_values[transition.model_index]
        for state in game.valid_states:
            for player_index, action_count in enumerate(action_counts[state]):
                row = cumulative_values[state, player_index]
                greedy_actions[state, player_index] = row[:action_count].argmax()
                max_value = get_max_value(row, action_count)
                state_values[state, player_index] = max_value / max(sweep_count, 1)

        for state in game.valid_states:
            greedy_joint_action = 0
            for player_index in range(player_count):
                greedy_joint_action += (
                    greedy_actions[state, player_index] * strides[state, player_index + 1]
                )
            for player_index, action_count in enumerate(action_counts[state]):
                row = cumulative_values[state, player_index]
                stride = strides[state, player_index + 1]
                for action in range(action_count):
                    joint_action = (
                        greedy_joint_action
                        + (action - greedy_actions[state, player_index]) * stride
                    )
                    probabilities = game.transition_probabilities[state, joint_action]
                    for outcome, probability in enumerate(probabilities):
                        reward = game.rewards[state, joint_action, outcome, player_index]
                        next_state = game.next_states[state, joint_action, outcome]
                        next_value = state_values[next_state, player_index]
                        row[action] += probability * (reward + gamma * next_value)

            policy = tables.policy[transition.model_index, state]
            for action in range(action_counts[state, transition.player_index]):
                is_greedy = action == greedy_actions[state, transition.player_index]
                policy[action] += (is_greedy - policy[action]) / (sweep_count + 1)
