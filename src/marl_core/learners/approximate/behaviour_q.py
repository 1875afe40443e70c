"""Learning over conditions and behaviours (Mataric, 1994).

A behaviour is a controller that the task provides, such as driving to the nearest food. Its value
under some conditions (the discrete state) is the sum of all reinforcement that it received under
them, without bootstrapping. Reinforcement is a weighted sum of *events* (the task's rewards) and
*progress* (`guidance`, the change in the task's shaping potential). A behaviour ends at an event, a
change of conditions, or a lack of progress. Untried behaviours are selected first.
"""

from typing import Any, ClassVar

from pydantic import Field

from marl_core.learners.spec import PolicySpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.learners.tabular.settings import LEARNING_RATE_KEYS, ActionValueSettings
from marl_core.learners.tabular.table_spec import (
    POLICY_TABLE,
    Shapes,
    TableDimensions,
    TableSpec,
    TabularTraits,
)
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array, no_alloc_kernel

REINFORCEMENT_SUMS_TABLE = "sums"


class BehaviourQSettings(ActionValueSettings):
    """The settings of `behaviour_q`."""

    # A robot does not inherit these keys from the settings of another algorithm.
    specific_keys = ("initial",)
    # In a task with physics (not a matrix or grid game), these values replace the fields' defaults.
    # `until` lists what ends a behaviour before `action_repeat` steps have passed.
    robot_task_defaults: ClassVar = {
        "actions": "behaviours",
        "action_repeat": 30,
        "epsilon": 0.5,
        "until": ["reward", "change", "stall"],
    }

    gamma: float = Field(1.0, ge=0, le=1)
    """The discount factor for each step within a behaviour."""
    initial: float = Field(1e9, ge=-1e9, le=1e9)
    """The value of an untried behaviour."""
    progress: float = Field(0.5, ge=0, le=1)
    """The weight of the task's shaping reward (`task.guidance`) in the reinforcement. The task's
    rewards have the weight 1 - progress."""


class BehaviourQPolicy(TablePolicy):
    """Accumulates reinforcement in place of reward while a behaviour runs."""

    settings: BehaviourQSettings

    def act(self, timestep: AgentTimeStep) -> Array:
        # The agent has added the shaping term, guidance - (1 - gamma) * potential, to the reward.
        discount_term = (1 - self.settings.gamma) * timestep.potential
        events = timestep.rewards - timestep.guidance + discount_term
        progress_weight = self.settings.progress
        reinforcement = (1 - progress_weight) * events + progress_weight * timestep.guidance
        return super().act(timestep._replace(rewards=reinforcement))


class BehaviourQ(TabularLearner):
    """Sums each behaviour's reinforcement in the policy table. An untried one has `initial`."""

    Settings = BehaviourQSettings
    # `supports_averaging`: whether the mean of two robots' tables is a valid table.
    tabular_traits = TabularTraits(
        default_encoding="conditions", supports_averaging=False, unused_settings=LEARNING_RATE_KEYS
    )

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape of one state's entry in each table besides the policy table."""
        return {REINFORCEMENT_SUMS_TABLE: (dimensions.action_count,)}

    @classmethod
    def build_policy(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> TablePolicy:
        return BehaviourQPolicy(settings, spec, table_spec)

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> None:
        _add_reinforcement(
            transitions, self.tables[REINFORCEMENT_SUMS_TABLE], self.tables[POLICY_TABLE]
        )


@no_alloc_kernel
def _add_reinforcement(transitions: Array, sums: Array, action_values: Array) -> None:
    for transition in transitions:
        entry = (transition.model_index, transition.state, transition.action)
        sums[entry] += transition.reward
        action_values[entry] = sums[entry]
