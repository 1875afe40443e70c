"""SARSA (Rummery and Niranjan, 1994).

Q(s, a) <- Q(s, a) + learning_rate * (r + gamma * Q(s', a') - Q(s, a))
"""

from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.settings import ActionValueSettings
from marl_core.learners.tabular.table_spec import POLICY_TABLE, TabularTraits
from marl_core.learners.tabular.td_update import apply_sarsa
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array


class Sarsa(TabularLearner):
    """Learns the value of the policy that it follows, exploration included."""

    Settings = ActionValueSettings
    # The policy table holds Q(s, a), and is the only table that acting needs.
    tabular_traits = TabularTraits(inference_tables=(POLICY_TABLE,))

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        """Update Q for each transition, and return the sum of the absolute TD errors."""
        return apply_sarsa(transitions, self.policy.store.get_state_table(POLICY_TABLE))
