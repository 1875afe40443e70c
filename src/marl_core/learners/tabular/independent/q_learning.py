"""Q-learning (Watkins, 1989).

Q(s, a) <- Q(s, a) + learning_rate * (r + gamma * max_b Q(s', b) - Q(s, a))
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from marl_core.learners.spec import LearnerSpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.episode_replay import (
    EncodedEpisode,
    assign_learning_rates,
    segment_episode,
)
from marl_core.learners.tabular.settings import ActionValueSettings
from marl_core.learners.tabular.state_encoders import RowStateEncoder
from marl_core.learners.tabular.table_spec import (
    ACTION_VISITS_TABLE,
    POLICY_TABLE,
    TRANSITION_COUNT_TABLE,
    TabularTraits,
)
from marl_core.learners.tabular.td_update import FULL_ERROR_WEIGHT, apply_q_learning
from marl_core.learners.tabular.transitions import TRANSITION_DTYPE
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array


class QLearning(TabularLearner):
    """Independent Q-learning. It is off-policy, so it can also learn from shared episodes."""

    Settings: ClassVar[type[ActionValueSettings]] = ActionValueSettings
    capabilities = replace(TabularLearner.capabilities, is_off_policy=True)
    # The policy table holds the Q values, and is the only table that acting needs.
    tabular_traits = TabularTraits(inference_tables=(POLICY_TABLE,))

    def __init__(self, settings: ActionValueSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        self._q_values = self.policy.store.get_state_table(POLICY_TABLE)
        # The factor on negative TD errors. It is 1 here, and hysteretic Q-learning lowers it.
        self._negative_error_weight = FULL_ERROR_WEIGHT

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        """Apply Q-learning, and return the sum of absolute TD errors."""
        return apply_q_learning(transitions, self._q_values, self._negative_error_weight)

    def learn_from_episode(
        self,
        model_index: int,
        observations: Array,
        executed_actions: Array,
        rewards: Array,
        terminated: bool,
    ) -> None:
        """Learn from another robot's episode, in forward order.

        The encoding must have exactly one table row for each state.

        Args:
            model_index: The robot that learns, as `run_index * robot_count + robot_index`. A run is
                one seed's training.
            observations: [steps, observation size].
            executed_actions: [steps]. The action that led to each observation.
            rewards: [steps]. The shaped reward of that action.
            terminated: Whether the last observation is terminal.
        """
        state_encoder = self.policy.state_encoder
        assert isinstance(state_encoder, RowStateEncoder)
        # With vector quantization, states are undefined until the codebook has been fitted.
        if model_index in state_encoder.encoder.list_models_without_codebook():
            return
        states = state_encoder.encode_sequence(model_index, observations)
        episode = EncodedEpisode(states, executed_actions, rewards)
        buffer = np.zeros(len(states), TRANSITION_DTYPE)
        count = segment_episode(episode, self.settings.action_repeat, self.settings.gamma, buffer)
        transitions = buffer[:count]
        transitions["model_index"] = model_index
        transitions["next_action_count"] = self.spec.action_count
        if terminated:
            transitions["discount"][-1] = 0
        assign_learning_rates(
            transitions,
            self.settings.get_learning_rate_schedule(),
            self.tables[TRANSITION_COUNT_TABLE][model_index],
            self.policy.store.get_optional_state_table(ACTION_VISITS_TABLE, axis_count=3),
        )
        apply_q_learning(transitions, self._q_values, self._negative_error_weight)
