"""The policy for encodings in which a state's values are a weighted mean of several rows.

A *model* is one robot's tables in one run (one seed's training). A *slot* is a buffer for one
encoded observation, and `state` is its index. A *query* names a slot to evaluate. A state is *due*
if it needs a new action at this step. `decisions` has the current state, status and action of each
model in each environment.
"""

from marl_core.learners.spec import PolicySpec
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.learners.tabular.settings import BaseTabularSettings
from marl_core.learners.tabular.state_encoders import SlotStateEncoder
from marl_core.learners.tabular.table_spec import TableSpec
from marl_core.learners.tabular.table_store import BlendedTableStore
from marl_core.learners.tabular.transitions import allocate_queries
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array


class BlendedTablePolicy(TablePolicy):
    """Evaluates each due state into its slot, and then selects an action from the slot.

    Attributes:
        features: The active rows and their weights, for each slot.
        update_gain: Multiplies a row's weight to give its fraction of an update.
    """

    state_encoder: SlotStateEncoder
    store: BlendedTableStore

    def __init__(
        self, settings: BaseTabularSettings, spec: PolicySpec, table_spec: TableSpec
    ) -> None:
        super().__init__(settings, spec, table_spec)
        self.features = self.state_encoder.features
        self.update_gain = self.state_encoder.encoder.update_gain
        self._queries = allocate_queries(self.action_lookup, spec.run_count, spec.env_count)

    def _create_store(self) -> BlendedTableStore:
        initial_value = self.settings.get_initial_value()
        return BlendedTableStore(self.table_spec, self.state_encoder, initial_value)

    def _select_actions(self, timestep: AgentTimeStep) -> Array:
        self._queries["state"] = self.decisions.states
        # The status is 0 where the previous action is repeated.
        queries = self._queries.ravel().compress(self.decisions.statuses.ravel())
        self._evaluate_states(queries)
        self._select_from_slots(queries, timestep)
        return self.decisions.actions

    def _evaluate_states(self, queries: Array) -> None:
        """Compute what action selection needs for the slot `state` of each query."""
        self.store.read_slots(queries)

    def _select_from_slots(self, queries: Array, timestep: AgentTimeStep) -> None:
        """Write an action for each query to `decisions`."""
        self.exploration.select_actions(timestep, self.decisions)

    def _flatten_models(self, array: Array) -> Array:
        """Return a view [models, envs, ...] of `array` [runs, robots, envs, ...]."""
        return array.reshape(-1, *array.shape[2:])
