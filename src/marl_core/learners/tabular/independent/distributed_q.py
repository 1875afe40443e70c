"""Distributed Q-learning (Lauer and Riedmiller, 2000).

    Q(s, a) <- max(Q(s, a), r + gamma * max_b Q(s', b))

Values never decrease, so it needs a deterministic game, and `initial` at or below every return.

The policy switches to the action just taken only when the state's maximum value increases. All
teammates switch at the same step, so they agree on one of several optima. Without `keep_policy` it
is greedy on its values, which is the variant that Matignon, Laurent and Le Fort-Piat (2007) tested.

A *model* is one robot's tables in one run (one seed's training).
"""

from typing import Any, ClassVar

from marl_core.learners.spec import LearnerSpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.exploration import get_max_value
from marl_core.learners.tabular.settings import ActionValueSettings, LearningRate
from marl_core.learners.tabular.table_spec import POLICY_TABLE, Q_TABLE, Shapes, TableDimensions
from marl_core.learners.tabular.td_update import ZERO_ERROR_WEIGHT, apply_q_update
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array, no_alloc_kernel


class DistributedQSettings(ActionValueSettings):
    """The settings of `distributed_q`."""

    # In a task with physics (not a matrix or grid game), these values replace the fields' defaults.
    # In a stochastic task every value converges to its best outcome, so it must rise slowly.
    robot_task_defaults: ClassVar = ActionValueSettings.robot_task_defaults | {
        "learning_rate": 0.001,
        "schedule": "constant",
        "epsilon": 1.0,
        "keep_policy": False,
    }

    learning_rate: LearningRate = 1.0
    """The initial learning rate."""
    keep_policy: bool = True
    """If true, the policy keeps the action that first reached the maximum value. Otherwise it
    selects any action with that value."""


class DistributedQ(TabularLearner):
    """Optimistic independent Q-learning for cooperative games."""

    Settings = DistributedQSettings
    settings: DistributedQSettings

    def __init__(self, settings: DistributedQSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        self.tables[Q_TABLE][:] = settings.initial

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape of one state's entry in each table besides the policy table."""
        return {Q_TABLE: (dimensions.action_count,)}

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        """Apply the update rule, and return the sum of the absolute TD errors."""
        return _apply_distributed_q(
            transitions, self.tables[Q_TABLE], self.tables[POLICY_TABLE], self.settings.keep_policy
        )


@no_alloc_kernel
def _apply_distributed_q(
    transitions: Array, q_values: Array, policy: Array, keep_policy: bool
) -> float:
    """Update `q_values` and `policy` [models, states, actions].

    Returns:
        The sum of the absolute TD errors.
    """
    error_sum = 0.0
    for transition in transitions:
        q_row = q_values[transition.model_index, transition.state]
        policy_row = policy[transition.model_index, transition.state]
        previous_max = get_max_value(q_row, transition.action_count)
        # The last argument is the weight of negative TD errors, so they are ignored.
        error_sum += abs(apply_q_update(transition, q_values, ZERO_ERROR_WEIGHT))
        if not keep_policy:
            for action in range(transition.action_count):
                policy_row[action] = q_row[action]
        elif q_row[transition.action] > previous_max:
            for action in range(transition.action_count):
                policy_row[action] = action == transition.action
    return error_sum
