"""A classifier system (Sen and Sekaran, 1996).

Implemented from the description in Yang and Gu's survey; not checked against the paper.

There is one rule for each state and action, and no genetic algorithm. Rules are selected by a
softmax of their strengths, whose temperature decreases. There are two kinds of credit assignment:

- Bucket brigade: a rule's strength moves towards its reward plus the next rule's strength.
- Profit sharing: when a game ends, each rule that fired in it moves towards the game's return.

Here a *game* ends with the episode, or earlier if the episode repeats a grid or matrix game. A
*model* is one robot's tables in one run (one seed's training).
"""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from marl_core.learners.spec import LearnerSpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.settings import ActionValueSettings, ExplorationName
from marl_core.learners.tabular.table_spec import POLICY_TABLE
from marl_core.learners.tabular.td_update import apply_sarsa
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.base import CaseInsensitive
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.state import StateDict


class ClassifierSystemSettings(ActionValueSettings):
    """The settings of `classifier`."""

    # These replace the fields' defaults in a task with physics (not a matrix or grid game).
    robot_task_defaults: ClassVar = ActionValueSettings.robot_task_defaults | {
        "temperature": 0.1,
        "temperature_decay": 1.0,
    }

    credit: Annotated[Literal["bucket_brigade", "profit_sharing"], CaseInsensitive] = (
        "bucket_brigade"
    )
    """Credit is assigned by `bucket_brigade` or by `profit_sharing`."""
    gamma: float = Field(1.0, ge=0, le=1)
    """For the bucket brigade, the fraction of its strength that a rule passes to the previous
    one."""
    exploration: ExplorationName = "boltzmann"
    """Rules are selected by `boltzmann`, `epsilon_greedy` or `glie` exploration."""
    temperature_decay: float = Field(0.9999, gt=0, le=1)
    """For `boltzmann`, the temperature is multiplied by this factor at each transition."""


class ClassifierSystem(TabularLearner):
    """Learns the strength of each rule, which the policy table holds."""

    Settings = ClassifierSystemSettings
    capabilities = replace(TabularLearner.capabilities, is_checked_against_paper=False)

    def __init__(self, settings: ClassifierSystemSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        self._uses_profit_sharing = settings.credit == "profit_sharing"
        self._strengths = self.tables[POLICY_TABLE]
        env_count = spec.env_count if self._uses_profit_sharing else 0
        # [envs, models, states, actions]: the learning rate of each rule that fired in this game.
        self._fired_rule_rates = np.zeros((env_count, *self._strengths.shape))
        # [models, envs]: the sum of the rewards in this game.
        self._game_returns = np.zeros(self.policy.decisions.states.shape)

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float | None:
        """Update the strengths. Return the sum of absolute TD errors; None in profit sharing."""
        if not self._uses_profit_sharing:
            return apply_sarsa(transitions, self._strengths)  # which is the bucket brigade
        _share_profit(transitions, self._strengths, self._fired_rule_rates, self._game_returns)
        return None

    def on_discontinuity(self) -> None:
        """Discard the game's rules and return: steps were lost, in which it may have ended."""
        super().on_discontinuity()
        self._fired_rule_rates.fill(0)
        self._game_returns.fill(0)

    def state_dict(self) -> StateDict:
        return super().state_dict() | {
            "fired_rule_rates": self._fired_rule_rates,
            "game_returns": self._game_returns,
        }


@no_alloc_kernel
def _share_profit(
    transitions: Array, all_strengths: Array, fired_rule_rates: Array, game_returns: Array
) -> None:
    """Record the rules that fire, and move them towards the game's return when the game ends."""
    for transition in transitions:
        rates = fired_rule_rates[transition.env_index, transition.model_index]
        rates[transition.state, transition.action] = transition.learning_rate
        game_returns[transition.model_index, transition.env_index] += transition.reward
        # `is_last` marks the transition that ends a game.
        if not transition.is_last:
            continue
        game_return = game_returns[transition.model_index, transition.env_index]
        strengths = all_strengths[transition.model_index]
        for rule in np.ndindex(strengths.shape):
            strengths[rule] += rates[rule] * (game_return - strengths[rule])
            rates[rule] = 0
        game_returns[transition.model_index, transition.env_index] = 0
