"""The base class of tabular, approximate and fuzzy learners.

A `TablePolicy` encodes states, holds the tables and selects actions. The learner turns the policy's
decisions into transitions, and passes them to the algorithm's update rule.

A *model* is one robot's tables in one run (one seed's training). Rows are *blended* if a state's
values are a weighted mean of several table rows, as with tile coding. A *frozen* policy neither
explores nor learns. The *layout* describes the state encoder, and is None if the tables have one
row for each state of a game.
"""

from abc import abstractmethod
from typing import Any, ClassVar

from marl_core.errors import UserError
from marl_core.learners.base import NO_METRICS, Capabilities, Learner, Metrics
from marl_core.learners.policy import Parameters
from marl_core.learners.spec import IncompatibleLearnerError, LearnerSpec, PolicySpec
from marl_core.learners.tabular.blended_policy import BlendedTablePolicy
from marl_core.learners.tabular.compatibility import check_tables
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.learners.tabular.policy_history import PolicyHistory
from marl_core.learners.tabular.settings import BaseTabularSettings
from marl_core.learners.tabular.state_encoders import FeatureStateEncoder
from marl_core.learners.tabular.table_spec import (
    ACTION_VISITS_TABLE,
    POLICY_TABLE,
    STATE_VISITS_TABLE,
    TRANSITION_COUNT_TABLE,
    VISIT_TABLES,
    Shapes,
    TableDimensions,
    TableSpec,
    TabularTraits,
    build_table_layout,
    compute_table_dimensions,
)
from marl_core.learners.tabular.transitions import TransitionBuilder
from marl_core.learners.timestep import AgentTimeStep
from marl_core.learners.wrappers.semi_markov import REPEATING
from marl_core.settings.base import find_inapplicable_keys
from marl_core.settings.encoder import KINDS_BY_KEY
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict

POLICY_HISTORY_ARRAY = "trail"  # its name in checkpoints
UPDATES_PER_METRICS = 1000  # reporting after every update would cost more than the update


class TabularLearner(Learner):
    """Updates the tables of a `TablePolicy`.

    An algorithm declares its `tabular_traits`, lists its tables in `get_per_state_shapes`, and
    implements `update_tables`.

    Attributes:
        tables: The policy's tables.
    """

    capabilities = Capabilities(handles_action_repeat=True)
    tabular_traits: ClassVar[TabularTraits] = TabularTraits()
    policy: TablePolicy

    def __init__(self, settings: BaseTabularSettings, spec: LearnerSpec) -> None:
        self.settings = settings
        self.spec = spec
        self.policy = self.create_policy(settings, spec)
        self.tables = self.policy.tables
        self._transition_builder = TransitionBuilder(
            settings.get_learning_rate_schedule(),
            self.policy.store,
            self.policy.action_lookup,
            self.policy.decisions,
            self._has_joint_action_entries(settings),
        )
        table_spec = self.policy.table_spec
        # Vector quantization (vq) fits its codebook to the first observations.
        self._learns_codebook = table_spec.layout is not None and table_spec.layout.kind == "vq"
        self._history: PolicyHistory | None = None
        # In a game with one state, record how the action probabilities change.
        if table_spec.layout is None and table_spec.row_count == 1:
            self._history = PolicyHistory(len(self.policy.player_indices), spec.action_count)
        self._has_several_runs = spec.run_count > 1
        self._td_error_sum = 0.0
        self._td_error_count = 0
        self._updates_since_metrics = 0

    @abstractmethod
    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float | None:
        """Apply the update rule.

        Args:
            transitions: At least one record of `TRANSITION_DTYPE`.
            timestep: The step at which they end, with the rewards since each previous decision.

        Returns:
            The sum of the absolute TD errors, or None if the algorithm has no TD error.
        """

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape of one state's row in each further table that is indexed by state.

        The policy table is implied, with one entry for each action, unless it is listed. The
        tables of `VISIT_TABLES` are counted before each update if they are listed.
        """
        return {}

    @classmethod
    def get_unindexed_table_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape, for one model, of each table that is not indexed by state."""
        return {}

    @classmethod
    def get_coalition_mask(cls, settings: Any, spec: PolicySpec) -> int | None:
        """Return a bit for each player that shares the draw of a joint action, or None.

        None means that the policy table is over the robot's actions, not over joint actions.
        """
        return None

    @classmethod
    def check_algorithm(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> None:
        """Raise `IncompatibleLearnerError` for a limit that is specific to the algorithm."""

    @classmethod
    def build_policy(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> TablePolicy:
        """Return the policy, for settings that are known to be compatible."""
        if table_spec.is_blended:
            return BlendedTablePolicy(settings, spec, table_spec)
        return TablePolicy(settings, spec, table_spec)

    @classmethod
    def create_policy(cls, settings: Any, spec: PolicySpec) -> TablePolicy:
        try:
            cls.check_compatibility(settings, spec)
        except IncompatibleLearnerError as error:
            raise UserError(f"these robots cannot use {settings.algorithm}: {error}") from error
        return cls.build_policy(settings, spec, cls.get_table_spec(settings, spec))

    @classmethod
    def check_compatibility(cls, settings: Any, spec: PolicySpec) -> None:
        task_spec = spec.get_task_spec()
        if settings.has_continuous_actions and not task_spec.has_physics:
            raise IncompatibleLearnerError(
                f"it has continuous actions, and {task_spec.name} has only discrete moves; use q"
            )
        try:
            table_spec = cls.get_table_spec(settings, spec)
        except UserError as error:
            raise IncompatibleLearnerError(
                f"it cannot use these learner.features: {error}"
            ) from error
        check_tables(settings, spec, table_spec)
        cls.check_algorithm(settings, spec, table_spec)

    @classmethod
    def get_table_spec(cls, settings: Any, spec: PolicySpec) -> TableSpec:
        """Describe the tables without allocating them.

        Raises:
            UserError: `settings.features` does not fit the task.
        """
        traits = cls.tabular_traits
        layout = build_table_layout(settings, spec, traits)
        dimensions = compute_table_dimensions(spec, layout)
        has_overlapping_rows = layout is not None and layout.active_row_count > 1
        is_blended = traits.updates_rows_directly or has_overlapping_rows
        row_shapes = cls._get_all_row_shapes(settings, dimensions)
        shapes = {name: (dimensions.row_count, *shape) for name, shape in row_shapes.items()}
        shapes |= cls.get_unindexed_table_shapes(settings, dimensions)
        shapes[TRANSITION_COUNT_TABLE] = ()

        stored_names: tuple[str, ...]
        if not spec.is_training:
            stored_names = traits.inference_tables if is_blended else (POLICY_TABLE,)
        elif is_blended and not traits.updates_rows_directly:
            # The other tables exist only as `linear_adapter`'s temporary buffers of blended rows.
            stored_names = (*traits.inference_tables, *VISIT_TABLES, TRANSITION_COUNT_TABLE)
        else:
            stored_names = tuple(shapes)
        return TableSpec(
            traits=traits,
            layout=layout,
            dimensions=dimensions,
            is_blended=is_blended,
            coalition_mask=cls.get_coalition_mask(settings, spec),
            row_shapes=row_shapes,
            table_shapes={name: shapes[name] for name in stored_names if name in shapes},
        )

    @classmethod
    def _get_all_row_shapes(
        cls, settings: BaseTabularSettings, dimensions: TableDimensions
    ) -> Shapes:
        shapes: Shapes = {POLICY_TABLE: (dimensions.action_count,)}
        # GLIE (greedy in the limit with infinite exploration) needs each state's visit count.
        if settings.get_exploration_schedule().is_glie:
            shapes[STATE_VISITS_TABLE] = ()
        # The learning rate decays with this power of the action's visit count.
        if settings.get_learning_rate_schedule().visit_power:
            is_joint = cls._has_joint_action_entries(settings)
            entry_count = dimensions.joint_action_count if is_joint else dimensions.action_count
            shapes[ACTION_VISITS_TABLE] = (entry_count,)
        return shapes | cls.get_per_state_shapes(settings, dimensions)

    @classmethod
    def _has_joint_action_entries(cls, settings: BaseTabularSettings) -> bool:
        return bool(settings.required_joint_fields) and cls.tabular_traits.has_joint_action_entries

    @classmethod
    def get_required_libraries(cls, settings: Any, is_learning: bool) -> tuple[str, ...]:
        kind = settings.features.kind or cls.tabular_traits.default_encoding
        may_blend = kind in ("tiles", "kanerva", "fuzzy") or settings.features.groups is not None
        libraries: tuple[str, ...] = ()
        if is_learning or may_blend:  # a blended policy solves its stage games when frozen too
            libraries += cls.capabilities.training_libraries
        if is_learning and kind == "vq":
            libraries += ("scipy",)
        return libraries

    @classmethod
    def find_unused_keys(cls, settings: Any) -> dict[str, str]:
        kind = settings.features.kind or cls.tabular_traits.default_encoding or "bins"
        reasons = super().find_unused_keys(settings)
        for key, reason in find_inapplicable_keys(
            "learner.features.kind", kind, KINDS_BY_KEY
        ).items():
            reasons[f"features.{key}"] = reason
        return reasons | dict.fromkeys(
            cls.tabular_traits.unused_settings, f"on {settings.algorithm}"
        )

    def learn(self, timestep: AgentTimeStep) -> Metrics:
        """Learn from the policy's latest decisions.

        Returns:
            After every `UPDATES_PER_METRICS` updates, the mean absolute TD error as `td_error`.
            There are no metrics for several runs in one batch, whose errors are summed together.
        """
        policy = self.policy
        transitions = self._transition_builder.build_transitions(policy.decision_timestep)
        if self._learns_codebook:
            self._collect_codebook_samples()
        if not len(transitions):
            return NO_METRICS
        if self._history is not None and self._history.count_update():
            probabilities = policy.get_action_probabilities(slice(None))[:, 0]
            self._history.add_sample(self.tables[TRANSITION_COUNT_TABLE], probabilities)
        # With blended rows, `end_update` distributes the changes over the underlying table rows.
        policy.store.begin_update(transitions)
        td_error_sum = self.update_tables(transitions, policy.decision_timestep)
        policy.store.end_update(transitions)

        if td_error_sum is None or self._has_several_runs:
            return NO_METRICS
        self._td_error_sum += td_error_sum
        self._td_error_count += len(transitions)
        self._updates_since_metrics += 1
        if self._updates_since_metrics < UPDATES_PER_METRICS:
            return NO_METRICS
        return self._flush_metrics()

    def _flush_metrics(self) -> Metrics:
        metrics = {"td_error": self._td_error_sum / self._td_error_count}
        self._td_error_sum = 0.0
        self._td_error_count = 0
        self._updates_since_metrics = 0
        return metrics

    def _collect_codebook_samples(self) -> None:
        """Collect input coordinates for each model that has no codebook yet.

        Such a model learns nothing, and so acts at random.
        """
        state_encoder = self.policy.state_encoder
        assert isinstance(state_encoder, FeatureStateEncoder)
        for model_index in state_encoder.encoder.list_models_without_codebook():
            # The environments in which the model selects a new action at this step.
            is_due = self.policy.decisions.statuses[model_index] != REPEATING
            coordinates = state_encoder.features.coordinates[model_index, is_due]
            state_encoder.encoder.add_codebook_samples(model_index, coordinates)
            self._transition_builder.discard_previous_states(model_index)

    def on_discontinuity(self) -> None:
        """Mark lost observations: no transition may span the previous and the next step."""
        self._transition_builder.discard_previous_states()

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        parameters = self.policy.get_parameters(run_index, robot_index)
        if self._history is not None:
            model_index = self.policy.get_model_index(run_index, robot_index)
            parameters[POLICY_HISTORY_ARRAY] = self._history.get_samples(model_index)
        return parameters

    def copy_from(self, run_index: int, offline_learner: Any) -> None:
        """Initialize a run from a pretrained learner that has one run and one environment."""
        for robot_index in range(self.spec.robot_count):
            parameters = offline_learner.get_parameters(0, robot_index)
            self.set_parameters(run_index, robot_index, parameters)

    def state_dict(self) -> StateDict:
        return {"transitions": self._transition_builder, "history": self._history}
