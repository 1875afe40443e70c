"""Bayesian multi-agent learning (Chalkiadakis and Boutilier, 2003).

It keeps Dirichlet posteriors over the transitions and over the other players' policies, and a
normal posterior over each reward. It samples MDPs from them, solves each, and scores an action by
its mean value plus its value of perfect information (Dearden, Friedman and Andre, 1999).

Implemented from the description in Yang and Gu's survey; not checked against the paper. The priors
are specific to this implementation.

`model_index` selects one robot's tables in one run (one seed's training in a batch).
"""

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.env.markov_game import TERMINAL_STATE
from marl_core.learners.spec import IncompatibleLearnerError, LearnerSpec, PolicySpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.settings import LEARNING_RATE_KEYS, IncrementalTabularSettings
from marl_core.learners.tabular.table_spec import (
    ACTION_VISITS_TABLE,
    POLICY_TABLE,
    TRANSITION_COUNT_TABLE,
    Shapes,
    TableDimensions,
    TableSpec,
    TabularTraits,
)
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.base import Count
from marl_core.settings.learner import JOINT_ACTIONS
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.state import StateDict, StoredState

NEXT_STATE_COUNTS_TABLE = "transitions"  # its last next state is the terminal one
REWARD_SUMS_TABLE = "rewards"
SCORES_TABLE = "scores"
MAX_MODEL_TRANSITIONS = 200_000
MAX_POLICY_ITERATIONS = 100
PLAN_INTERVAL_DIVISOR = 100  # the interval between plans grows to 1% of the steps so far
MIN_GAMMA_SAMPLE = 1e-300  # keeps the normalisation of a Dirichlet sample finite


class BayesianSettings(IncrementalTabularSettings):
    """The settings of `bayesian`."""

    # It observes every player's action.
    required_joint_fields: ClassVar[tuple[str, ...]] = JOINT_ACTIONS
    # Defaults in a task with physics (not a matrix or grid game). Behaviours are the task's
    # controllers, and `relations` encodes an observation as a few boolean inputs.
    robot_task_defaults: ClassVar = {
        "actions": "behaviours",
        "action_repeat": 10,
        "gamma": 0.98,
        "features": "relations",
        "prior_std": 1.0,
        "epsilon": 0.2,
    }

    gamma: float = Field(0.9, ge=0, lt=1)
    """The discount factor for each step."""
    epsilon: float = Field(0.0, ge=0, le=1)
    """The probability of a uniformly random action. The value of information makes it explore
    without any."""
    samples: Count = Field(8, ge=2, le=256)
    """The number of MDPs that are sampled for each plan."""
    plan_every: Count = Field(10, ge=1, le=10**6)
    """The minimum number of updates between plans. The interval grows to 1% of the steps so far."""
    prior_std: float = Field(10.0, gt=0, le=1e9)
    """The standard deviation of the zero-mean prior of each reward."""


class SampledMdps(NamedTuple):
    """Single-agent MDPs, in which the other players' policies are part of the dynamics.

    Attributes:
        transition_probabilities: [samples, states, actions, next states], without the terminal one.
        rewards: [samples, states, actions].
        is_legal: [states, actions].
    """

    transition_probabilities: Array
    rewards: Array
    is_legal: Array


def compute_action_scores(q_samples: Array) -> Array:
    """Return each action's mean value plus its value of perfect information.

    Args:
        q_samples: [samples, ..., actions].
    """
    means = q_samples.mean(0)
    sorted_means = np.sort(means, -1)
    best_mean = sorted_means[..., -1:]
    second_best_mean = sorted_means[..., -min(2, means.shape[-1])][..., None]
    gains = np.where(means == best_mean, second_best_mean - q_samples, q_samples - best_mean)
    return np.asarray(means + np.maximum(gains, 0).mean(0))


def solve_mdps(mdps: SampledMdps, discount: float) -> Array:
    """Return the optimal Q values [samples, states, actions], by policy iteration."""
    sample_count, state_count, _ = mdps.rewards.shape
    samples, states = np.indices((sample_count, state_count))
    policy = np.zeros_like(states)
    for _ in range(MAX_POLICY_ITERATIONS):
        policy_transitions = mdps.transition_probabilities[samples, states, policy]
        policy_rewards = mdps.rewards[samples, states, policy][..., None]
        values = np.linalg.solve(
            np.eye(state_count) - discount * policy_transitions, policy_rewards
        )
        next_values = (mdps.transition_probabilities @ values[:, None])[..., 0]
        q_values = mdps.rewards + discount * next_values
        q_values = np.where(mdps.is_legal, q_values, q_values.min() - 1)
        greedy_policy = q_values.argmax(-1)
        if np.array_equal(greedy_policy, policy):
            break
        policy = greedy_policy
    return np.asarray(q_values)


class BayesianLearner(TabularLearner):
    """Plans in MDPs that it samples from its posterior.

    It acts on `compute_action_scores` while it learns, and on the mean Q values when it is frozen.
    """

    Settings = BayesianSettings
    capabilities = replace(TabularLearner.capabilities, is_checked_against_paper=False)
    # `exploration_table` is acted from during training, and POLICY_TABLE afterwards.
    tabular_traits = TabularTraits(
        exploration_table=SCORES_TABLE, unused_settings=(*LEARNING_RATE_KEYS, "initial")
    )
    settings: BayesianSettings

    def __init__(self, settings: BayesianSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        self._updates_until_plan = 0
        dimensions = self.policy.table_spec.dimensions
        components = self.policy.legal_actions.decode_joint_actions(dimensions.joint_action_count)
        # [states, joint actions, players]: each player's action in each joint action.
        self._action_components = np.tile(
            components, (dimensions.row_count // len(components), 1, 1)
        )

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape of one row of each additional table that is indexed by state."""
        joint_action_count = dimensions.joint_action_count
        return {
            NEXT_STATE_COUNTS_TABLE: (joint_action_count, dimensions.row_count + 1),
            REWARD_SUMS_TABLE: (joint_action_count,),
            ACTION_VISITS_TABLE: (joint_action_count,),
            SCORES_TABLE: (dimensions.action_count,),
        }

    @classmethod
    def check_algorithm(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> None:
        """Reject a model that is too large. The error suggests `jal`, the joint-action learner."""
        size = table_spec.row_count**2 * table_spec.dimensions.joint_action_count
        if spec.is_training and size > MAX_MODEL_TRANSITIONS:
            raise IncompatibleLearnerError(
                f"it would sample models with {size:,} transitions, and the maximum is "
                f"{MAX_MODEL_TRANSITIONS:,}; use jal"
            )

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> None:
        """Count the outcomes, and plan again if the interval between plans has elapsed."""
        settings = self.settings
        _count_outcomes(
            transitions, self.tables[NEXT_STATE_COUNTS_TABLE], self.tables[REWARD_SUMS_TABLE]
        )
        self._updates_until_plan -= 1
        if self._updates_until_plan > 0:
            return
        # `sequence_number` is the number of earlier transitions of the same robot and run.
        steps_per_env = int(transitions["sequence_number"][0]) // self.spec.env_count
        self._updates_until_plan = max(settings.plan_every, steps_per_env // PLAN_INTERVAL_DIVISOR)
        discount = settings.gamma**settings.action_repeat
        for model_index in range(len(self.policy.player_indices)):
            q_samples = solve_mdps(self._sample_mdps(model_index), discount)
            self.tables[POLICY_TABLE][model_index] = q_samples.mean(0)
            self.tables[SCORES_TABLE][model_index] = compute_action_scores(q_samples)

    def _sample_mdps(self, model_index: int) -> SampledMdps:
        player_index = self.policy.player_indices[model_index]
        seed = self.spec.seeds[model_index // self.spec.robot_count]
        transition_count = int(self.tables[TRANSITION_COUNT_TABLE][model_index])
        generator = np.random.default_rng([seed, rng.LEARNER, player_index, transition_count])

        counts = self.tables[NEXT_STATE_COUNTS_TABLE][model_index]
        concentrations = counts + 1 / counts.shape[-1]
        # [samples, states, joint actions, next states + 1]
        probabilities = generator.standard_gamma(
            concentrations, (self.settings.samples, *counts.shape)
        )
        probabilities += MIN_GAMMA_SAMPLE
        probabilities /= probabilities.sum(-1, keepdims=True)
        visits = self.tables[ACTION_VISITS_TABLE][model_index]
        rewards = generator.normal(
            self.tables[REWARD_SUMS_TABLE][model_index] / (visits + 1),
            self.settings.prior_std / (visits + 1) ** 0.5,
            probabilities.shape[:-1],
        )

        actions = np.arange(self.spec.action_count)
        # [states, joint actions, actions]
        has_action = self._action_components[..., player_index, None] == actions
        weights = has_action.astype(float)
        for other_index in range(self._action_components.shape[-1]):
            if other_index != player_index:
                weights *= self._estimate_component_probabilities(visits, other_index)[..., None]
        # The einsum axes are samples k, states s, joint actions j and actions a.
        return SampledMdps(
            transition_probabilities=weights.swapaxes(1, 2) @ probabilities[..., :-1],
            rewards=np.einsum("sja,ksj->ksa", weights, rewards),
            is_legal=has_action.any(1),
        )

    def _estimate_component_probabilities(self, visits: Array, player_index: int) -> Array:
        """Return the probability [states, joint actions] that a player plays its component."""
        actions = np.arange(self.policy.action_lookup.actions.shape[-1])
        has_action = self._action_components[..., player_index, None] == actions
        prior_counts = has_action.any(1)  # 1 for each legal action
        # The axes are states s, joint actions j and the player's actions b.
        action_counts = np.einsum("sj,sjb->sb", visits, has_action) + prior_counts
        policy = action_counts / action_counts.sum(1)[:, None]
        return np.asarray(np.einsum("sb,sjb->sj", policy, has_action))

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"updates_until_plan": self._updates_until_plan}

    def load_state_dict(self, state: StoredState) -> None:
        self._updates_until_plan = int(state["updates_until_plan"])
        super().load_state_dict(state)


@no_alloc_kernel
def _count_outcomes(transitions: Array, next_state_counts: Array, reward_sums: Array) -> None:
    for transition in transitions:
        entry = (transition.model_index, transition.state, transition.joint_action)
        # The discount is 0 at the end of a game. The terminal state is the last column.
        next_state = transition.next_state if transition.discount else TERMINAL_STATE
        next_state_counts[entry][next_state] += 1
        reward_sums[entry] += transition.reward
