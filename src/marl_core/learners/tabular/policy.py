"""The policies that act from tables, both while a learner updates them and when frozen.

A *model* is one robot's tables in one run (one seed's training in a batch). A *decision* is a step
at which a robot selects a new action, which may last several steps. A *legal row* indexes the legal
actions: there is one for each state of a finite game, or else a single one. Tables are *blended* if
a state's values are a weighted mean of several rows, as in tile coding.
"""

import numpy as np

from marl_core.env.markov_game import LegalActions
from marl_core.errors import UserError
from marl_core.learners.policy import BatchPolicy, Parameters
from marl_core.learners.spec import PolicySpec
from marl_core.learners.tabular.decisions import Decisions, build_action_lookup
from marl_core.learners.tabular.exploration import ACTION_VALUES, Exploration, get_row_format
from marl_core.learners.tabular.schedules import ExplorationSchedule
from marl_core.learners.tabular.settings import BaseTabularSettings
from marl_core.learners.tabular.state_encoders import FeatureStateEncoder, create_state_encoder
from marl_core.learners.tabular.table_spec import POLICY_TABLE, TableSpec
from marl_core.learners.tabular.table_store import TableStore
from marl_core.learners.timestep import AgentTimeStep
from marl_core.learners.wrappers.semi_markov import SemiMarkovTracker
from marl_core.settings.learner import JOINT_ACTIONS_AND_REWARDS
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict

# The names of checkpoint arrays that are not tables.
LEGAL_ACTION_COUNTS_ARRAY = "offers"  # each player's number of legal actions in each legal row
PLAYER_INDEX_ARRAY = "seat"  # the robot's index in the experiment's `robots`


class TablePolicy(BatchPolicy):
    """Encodes observations as states, and selects an action from each state's row.

    Attributes:
        state_encoder: Maps observations to states.
        store: Holds the tables.
        exploration: Selects discrete actions. It does not explore if the policy is frozen.
        legal_actions: The legal actions in the states of `state_encoder`.
        action_lookup: `legal_actions` in the form that kernels read.
        player_indices: [models]. The index in the task of each model's robot.
        decisions: The latest decisions.
        decision_timestep: The latest timestep, with the rewards since each previous decision.
    """

    decision_timestep: AgentTimeStep

    def __init__(
        self, settings: BaseTabularSettings, spec: PolicySpec, table_spec: TableSpec
    ) -> None:
        self.settings = settings
        self.spec = spec
        self.table_spec = table_spec
        self.player_indices = np.tile(spec.robot_indices, spec.run_count)
        self.legal_actions = self._build_legal_actions()
        self.action_lookup = build_action_lookup(self.legal_actions, spec.robot_indices)
        self.state_encoder = create_state_encoder(settings, spec, table_spec)
        self.store = self._create_store()
        self.store.get_state_table(POLICY_TABLE)[:] = self._build_initial_rows()
        schedule = (
            settings.get_exploration_schedule() if spec.is_training else ExplorationSchedule()
        )
        self.exploration = Exploration(
            schedule, table_spec, self.store, self.action_lookup, spec.is_training
        )
        # The tracker determines where a decision is due, and sums the rewards between decisions.
        self._tracker = _create_tracker(settings, spec)
        states = self.state_encoder.states
        actions: Array = np.zeros(spec.shape, np.int64)
        if settings.has_continuous_actions:
            actions = np.zeros((*spec.shape, spec.action_count), np.float32)
        self.decisions = Decisions(
            self._tracker.statuses, self._tracker.discounts, states, np.zeros_like(states), actions
        )
        # `until` lists the events that end a repeated action early, such as a `change` of state.
        self._interrupts_on_change = "change" in settings.until
        self._all_due = np.ones(states.shape, np.int8)
        # A frozen policy allocates only the tables that it acts from, but saves all that it loaded.
        self._loaded_parameters: dict[int, Parameters] = {}

    @property
    def tables(self) -> dict[str, Array]:
        """The arrays [models, ...] that checkpoints store."""
        return self.store.tables

    @property
    def is_exact(self) -> bool:
        """Whether its rows are exactly the states of the game, with no feature encoding.

        Diminishing reward, which scales a robot's reward down once its recent sum reaches
        `shaping.tau`, repeats the rows for each level of that sum.
        """
        return self.table_spec.layout is None and not self.spec.uses_diminishing_reward

    @property
    def coalition_mask(self) -> int | None:
        """A bit for each player that shares the draw of a joint action, as in `TableSpec`."""
        return self.table_spec.coalition_mask

    def _build_legal_actions(self) -> LegalActions:
        legal_actions = self.spec.get_task_spec().legal_actions
        # `layout` describes the feature encoder. It is None if each state of a game has a row.
        if self.table_spec.layout is None:
            return legal_actions
        return LegalActions(  # an encoder requires the same legal actions in every state
            legal_actions.counts[:1], legal_actions.actions[:1], legal_actions.indices[:1]
        )

    def _create_store(self) -> TableStore:
        return TableStore(self.table_spec, len(self.player_indices))

    def _build_initial_rows(self) -> Array:
        """Return the untrained policy table, or an array that broadcasts to it."""
        if get_row_format(self.table_spec) == ACTION_VALUES:
            return np.array(self.settings.get_initial_value())
        if self.coalition_mask is None:
            counts = self.action_lookup.counts.T[self.player_indices]
        else:
            counts = self.action_lookup.strides[None, :, 0]  # the numbers of joint actions
        return build_uniform_rows(counts, self.store.get_state_table(POLICY_TABLE).shape)

    def act(self, timestep: AgentTimeStep) -> Array:
        if self._interrupts_on_change:
            previous_states = self.decisions.states.copy()
            self.state_encoder.update_states(timestep.observations, self._all_due)
            self._advance_tracker(timestep, self.decisions.states != previous_states)
        else:
            self._advance_tracker(timestep, state_changed=None)
            self.state_encoder.update_states(timestep.observations, self.decisions.statuses)
        return self._select_actions(timestep)

    def _advance_tracker(self, timestep: AgentTimeStep, state_changed: Array | None) -> None:
        if self._tracker.is_always_due:  # every action lasts one step, so no rewards need summing
            self.decision_timestep = timestep
        else:
            self.decision_timestep = self._tracker.advance(timestep, state_changed)

    def _select_actions(self, timestep: AgentTimeStep) -> Array:
        """Select an action where a decision is due, and return the actions of all models."""
        self.exploration.select_actions(timestep, self.decisions)
        return self.decisions.actions

    def on_discontinuity(self) -> None:
        """Mark a gap in the observations: the next step does not follow the previous one."""
        self._tracker.on_discontinuity()

    def get_action_probabilities(self, models: slice) -> Array:
        """Return the probabilities [models, rows, legal actions] without exploration.

        For a policy over joint actions, these are the marginals of each model's action.
        """
        rows = self.tables[POLICY_TABLE][models]
        player_indices = self.player_indices[models]
        repeat_count = rows.shape[1] // len(self.action_lookup.counts)
        if self.coalition_mask is not None:
            components = self.legal_actions.decode_joint_actions(rows.shape[-1])
            actions = np.arange(self.spec.action_count)
            # [legal rows, joint actions, models, actions]
            is_component = components[..., player_indices, None] == actions
            is_component = np.tile(is_component, (repeat_count, 1, 1, 1))
            # The axes are models m, states s, joint actions j and actions a.
            return np.asarray(np.einsum("msj,sjma->msa", rows, is_component))
        action_counts = np.tile(self.action_lookup.counts.T[player_indices], repeat_count)
        is_legal = np.arange(rows.shape[-1]) < action_counts[..., None]
        weights = rows
        if get_row_format(self.table_spec) == ACTION_VALUES:
            weights = rows == rows.max(-1, keepdims=True, where=is_legal, initial=-np.inf)
        total_weights = weights.sum(-1, keepdims=True, where=is_legal)
        return np.asarray(np.where(is_legal, weights, 0) / total_weights)

    def get_model_index(self, run_index: int, robot_index: int) -> int:
        """Return the index, on the first axis of the tables, of one robot in one run."""
        return run_index * self.spec.robot_count + robot_index

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        model_index = self.get_model_index(run_index, robot_index)
        if model_index in self._loaded_parameters:
            return self._loaded_parameters[model_index]
        parameters = {name: np.array(table[model_index]) for name, table in self.tables.items()}
        parameters[LEGAL_ACTION_COUNTS_ARRAY] = self.action_lookup.counts
        if isinstance(self.state_encoder, FeatureStateEncoder):
            parameters |= self.state_encoder.encoder.get_parameters(model_index)
            parameters[PLAYER_INDEX_ARRAY] = self.player_indices[model_index, None]
        return parameters

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        model_index = self.get_model_index(run_index, robot_index)
        self._check_players(model_index, parameters)
        if isinstance(self.state_encoder, FeatureStateEncoder):
            self.state_encoder.encoder.set_parameters(model_index, parameters)
        # The checkpoint of a policy that never learned has only the tables for acting.
        required_names: tuple[str, ...] = (POLICY_TABLE,)
        if self.table_spec.is_blended:
            required_names = self.table_spec.traits.inference_tables
        for name, table in self.tables.items():
            if name not in parameters and name not in required_names:
                continue
            size = np.size(parameters.get(name, ()))
            if size != table[model_index].size:
                raise UserError(
                    f"its table `{name}` has {size:,} entries, but this task and shaping.function "
                    f"require {table[model_index].size:,}"
                )
            table[model_index] = parameters[name].reshape(table.shape[1:])
        if not self.spec.is_training:
            self._loaded_parameters[model_index] = parameters

    def _check_players(self, model_index: int, parameters: Parameters) -> None:
        """Refuse a checkpoint from another set of players, if the tables depend on the players."""
        # `required_joint_fields` is empty unless the learner observes all robots' actions.
        reads_joint_actions = bool(self.settings.required_joint_fields) and (
            self.spec.is_training or self.table_spec.is_blended or bool(self.coalition_mask)
        )
        if self.table_spec.layout is not None and not reads_joint_actions:
            return
        stored_counts = parameters.get(LEGAL_ACTION_COUNTS_ARRAY, ())
        if not np.array_equal(stored_counts, self.action_lookup.counts):
            raise UserError("it was trained in a task with other numbers of legal actions")
        player_index = self.player_indices[model_index]
        stored_index = parameters.get(PLAYER_INDEX_ARRAY, np.array([player_index]))
        if not np.array_equal(stored_index, [player_index]):
            raise UserError(
                f"it was trained for the robot at index {stored_index.squeeze()} of `robots`, "
                f"not at index {player_index}"
            )

    def state_dict(self) -> StateDict:
        state: StateDict = {"store": self.store, "state_encoder": self.state_encoder}
        # In a game without action repeat, the next call of `act` overwrites all of these.
        if not self._tracker.is_always_due or self.table_spec.layout is not None:
            state["tracker"] = self._tracker
            state["states"] = self.decisions.states
            state["action_indices"] = self.decisions.action_indices
            state["actions"] = self.decisions.actions
        return state


def build_uniform_rows(counts: Array, table_shape: tuple[int, ...]) -> Array:
    """Return uniform distributions over the legal entries of each row.

    Args:
        counts: [models, legal rows]. The number of legal entries.
        table_shape: (models, rows, entries). The legal rows are repeated to fill the rows.
    """
    _, row_count, entry_count = table_shape
    counts = np.tile(counts, row_count // counts.shape[1])[..., None]
    return np.asarray((np.arange(entry_count) < counts) / counts)


def _create_tracker(settings: BaseTabularSettings, spec: PolicySpec) -> SemiMarkovTracker:
    task_spec = spec.get_task_spec()
    defaults = task_spec.get_encoder_defaults(task_spec.get_role(spec.robot_indices[0]))
    decision_column = None
    # A learner of joint actions must decide at the same steps as all other robots.
    can_skip_decisions = settings.actions == "behaviours" and not settings.required_joint_fields
    # A behaviour is a controller that the task provides. `decision_feature` is 0 while the
    # selection of one has no effect, so the robot makes no decision at those steps.
    if can_skip_decisions and defaults is not None and defaults.decision_feature:
        decision_column = task_spec.observation.get_index(defaults.decision_feature)
    observes_rewards = settings.required_joint_fields == JOINT_ACTIONS_AND_REWARDS
    return SemiMarkovTracker(
        spec.shape,
        settings.action_repeat,
        settings.gamma,
        interrupt_events=settings.until,
        joint_reward_count=task_spec.robot_count if observes_rewards and spec.is_training else 0,
        decision_column=decision_column,
    )
