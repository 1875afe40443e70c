"""Minimax fuzzy Q-learning (Kilic and Arslan, 2002).

Implemented from the description in Yang and Gu's survey; not checked against the paper.

It is for a cooperative team: "minimax" refers to the fuzzy operators, not to an opponent. Values
are in [0, 1], the firing strength mu_i of rule i is its least membership, and a joint action a
satisfies the goal to the degree g = min(reward / `goal`, 1):

    Q(x, a) = max_i min(mu_i, q(i, a))
    q(i, a) <- q(i, a) + learning_rate * mu_i * (max(g, gamma * max_b Q(x', b)) - q(i, a))

A *model* is one robot's tables in one run (one seed's training). A *slot* is a buffer for one
encoded observation, and `state` is its index. A *query* names a slot to evaluate.
"""

from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from marl_core.encoders.kernels import SparseFeatures
from marl_core.learners.spec import PolicySpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.blended_policy import BlendedTablePolicy
from marl_core.learners.tabular.exploration import get_max_value
from marl_core.learners.tabular.joint_action.tables import split_joint_action
from marl_core.learners.tabular.settings import LinearSettings
from marl_core.learners.tabular.table_spec import (
    POLICY_TABLE,
    Q_TABLE,
    Shapes,
    TableDimensions,
    TableSpec,
    TabularTraits,
)
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.learner import JOINT_ACTIONS
from marl_core.utils.jit import Array, no_alloc_kernel


class MinimaxFuzzyQSettings(LinearSettings):
    """The settings of `minimax_fuzzy_q`."""

    # The learner observes every robot's executed action.
    required_joint_fields: ClassVar[tuple[str, ...]] = JOINT_ACTIONS
    # These replace the fields' defaults in a task with physics (not a matrix or grid game).
    robot_task_defaults: ClassVar = LinearSettings.robot_task_defaults | {"epsilon": 0.5}

    goal: float = Field(4.0, gt=0, le=1e9)
    """The reward that counts as complete success. An action's reward is divided by it, and capped
    at 1."""


class MaxMinPolicy(BlendedTablePolicy):
    """Values each action by the max-min composition, with the best actions of the other robots."""

    def _evaluate_states(self, queries: Array) -> None:
        """Write Q(x, a) of each query's slot to the policy table, for action selection."""
        action_values = self.store.get_state_table(POLICY_TABLE)
        _compose_max_min(queries, self.tables[Q_TABLE], self.features, action_values)


class MinimaxFuzzyQ(TabularLearner):
    """Learns the degree to which each joint action leads to the goal."""

    Settings = MinimaxFuzzyQSettings
    capabilities = replace(TabularLearner.capabilities, is_checked_against_paper=False)
    tabular_traits = TabularTraits(
        default_encoding="fuzzy",
        uses_minimum_t_norm=True,
        # Acting needs only this table, and the update rule writes the active rules itself.
        inference_tables=(Q_TABLE,),
        updates_rows_directly=True,
        max_joint_actions=1000,
    )
    settings: MinimaxFuzzyQSettings
    policy: MaxMinPolicy

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        return {Q_TABLE: (dimensions.joint_action_count,)}

    @classmethod
    def build_policy(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> MaxMinPolicy:
        return MaxMinPolicy(settings, spec, table_spec)

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> None:
        action_values = self.policy.store.get_state_table(POLICY_TABLE)
        _update_rules(
            transitions,
            self.tables[Q_TABLE],
            self.policy.features,
            action_values,
            self.settings.goal,
        )


@no_alloc_kernel
def _compose_max_min(
    queries: Array, q_values: Array, features: SparseFeatures, all_action_values: Array
) -> None:
    """Write each query's slot of `all_action_values` [models, slots, actions]."""
    for query in queries:
        # The table rows of the active rules, and their firing strengths.
        rows = features.rows[query.model_index, query.state]
        strengths = features.weights[query.model_index, query.state]
        action_values = all_action_values[query.model_index, query.state]
        for action in range(query.action_count):
            action_values[action] = 0
        for joint_action in range(query.joint_action_count):
            action, _ = split_joint_action(query, joint_action)
            value = action_values[action]
            for rule_index, row in enumerate(rows):
                rule_value = q_values[query.model_index, row, joint_action]
                value = max(value, min(strengths[rule_index], rule_value))
            action_values[action] = value


@no_alloc_kernel
def _update_rules(
    transitions: Array, q_values: Array, features: SparseFeatures, action_values: Array, goal: float
) -> None:
    """Move the active rules of `q_values` [models, rules, joint actions] towards the target."""
    for transition in transitions:
        model_index = transition.model_index
        next_action_values = action_values[model_index, transition.next_state]
        next_value = get_max_value(next_action_values, transition.next_action_count)
        target = max(min(transition.reward / goal, 1.0), transition.discount * next_value)
        strengths = features.weights[model_index, transition.state]
        rule_values = q_values[model_index, :, transition.joint_action]
        for rule_index, row in enumerate(features.rows[model_index, transition.state]):
            rate = transition.learning_rate * strengths[rule_index]
            rule_values[row] += rate * (target - rule_values[row])
