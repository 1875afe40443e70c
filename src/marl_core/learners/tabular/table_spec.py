"""Static descriptions of a tabular algorithm, and of the tables that it needs for a task.

A *game* is a grid or matrix game, which has no physics. The tables that *one model* stores are
those of one robot for one seed. Rows are *blended* if a state's values are a weighted mean of
several active rows, as in tile coding.
"""

import math
from dataclasses import dataclass

from marl_core.encoders.layout import EncoderLayout, build_layout
from marl_core.encoders.saturation import SATURATION_LEVEL_COUNT
from marl_core.env.specs import TaskSpec
from marl_core.learners.spec import PolicySpec
from marl_core.learners.tabular.settings import BaseTabularSettings
from marl_core.settings.encoder import FeatureSettings

# Table names are array names in checkpoints, and so keep their spelling.
POLICY_TABLE = "policy"  # action values or probabilities, from which a frozen policy acts
Q_TABLE = "q"  # the action values of an algorithm whose policy table holds something else
STATE_VISITS_TABLE = "arrivals"  # [models, rows]
ACTION_VISITS_TABLE = "visits"  # [models, rows, entries]
TRANSITION_COUNT_TABLE = "time"  # [models]
VISIT_TABLES = (STATE_VISITS_TABLE, ACTION_VISITS_TABLE)

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True, kw_only=True)
class TabularTraits:
    """The properties of a tabular algorithm that do not depend on its settings.

    Attributes:
        default_encoding: The encoding if `learner.features.kind` is unset. If it is empty, a game
            has one row for each state, and a robot task uses bins.
        default_grouping: Which inputs are encoded jointly, if `learner.features.groups` is unset.
        uses_minimum_t_norm: A fuzzy rule's strength is its least membership, not their product.
        is_stochastic: The policy table holds probabilities, not action values.
        exploration_table: The table that the policy acts from during training.
        inference_tables: The tables that acting needs if rows are blended, with the learned one
            first. If there is none, the algorithm needs exactly one row for each state.
        updates_rows_directly: Its update rule reads and writes the active rows, so that its
            rows are always blended. Otherwise it sees a table with one row for each state.
        supports_averaging: The mean of two robots' tables is a valid table.
        requires_model: It plans with the game's model, which includes all players' rewards.
        has_joint_action_entries: If the algorithm observes joint actions, its rows have one entry
            for each joint action.
        max_joint_actions: The limit in tasks without a model, which keeps a decision under 1 ms.
        unused_settings: Inherited settings that the algorithm never reads.
    """

    default_encoding: str = ""
    default_grouping: str = "together"
    uses_minimum_t_norm: bool = False
    is_stochastic: bool = False
    exploration_table: str = POLICY_TABLE
    inference_tables: tuple[str, ...] = ()
    updates_rows_directly: bool = False
    supports_averaging: bool = True
    requires_model: bool = False
    has_joint_action_entries: bool = True
    max_joint_actions: int = 10_000
    unused_settings: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TableDimensions:
    """The sizes from which an algorithm derives the shapes of its tables.

    Attributes:
        row_count: The rows of a table, over all saturation levels. With diminishing reward, the
            level tells how close a robot's recent reward is to the threshold `shaping.tau`.
        input_count: The inputs of the encoder, or 0 without one.
        action_count: The robot's actions.
        action_counts_by_player: The actions of every robot in the task.
    """

    row_count: int
    input_count: int
    action_count: int
    action_counts_by_player: tuple[int, ...]

    @property
    def player_count(self) -> int:
        return len(self.action_counts_by_player)

    @property
    def max_action_count(self) -> int:
        return max(self.action_counts_by_player)

    @property
    def joint_action_count(self) -> int:
        return math.prod(self.action_counts_by_player)


@dataclass(frozen=True, kw_only=True)
class TableSpec:
    """The tables of one algorithm with given settings, in one task.

    Attributes:
        traits: The algorithm's traits.
        layout: The encoder's layout, or None if there is one row for each state of a game.
        dimensions: The sizes that the shapes derive from.
        is_blended: Whether a state's values are a weighted combination of active rows.
        coalition_mask: None unless the policy table is a distribution over joint actions. Then it
            has one bit for each player that draws the joint action with the same random number.
        row_shapes: The shape of one row of each table that is indexed by state.
        table_shapes: The shape of each table that one model stores.
    """

    traits: TabularTraits
    layout: EncoderLayout | None
    dimensions: TableDimensions
    is_blended: bool
    coalition_mask: int | None
    row_shapes: Shapes
    table_shapes: Shapes

    @property
    def row_count(self) -> int:
        return self.dimensions.row_count

    @property
    def entry_count(self) -> int:
        """The number of floats that one model stores."""
        return sum(math.prod(shape) for shape in self.table_shapes.values())


def get_action_counts(task_spec: TaskSpec) -> tuple[int, ...]:
    """Return the number of discrete actions of each robot."""
    return tuple(len(names) for names in task_spec.move_names)


def build_table_layout(
    settings: BaseTabularSettings, spec: PolicySpec, traits: TabularTraits
) -> EncoderLayout | None:
    """Return the encoder's layout, or None if the table has a row for each state of a game."""
    task_spec = spec.get_task_spec()
    role = task_spec.get_role(spec.robot_indices[0])
    kind = settings.features.kind or traits.default_encoding
    has_feature_settings = settings.features != FeatureSettings.model_validate({})
    # A task's encoder defaults are the inputs that it suggests for the robot's kind of player.
    if not (kind or has_feature_settings or task_spec.get_encoder_defaults(role)):
        return None
    return build_layout(
        settings.features,
        task_spec,
        role,
        kind=kind or "bins",
        default_grouping=traits.default_grouping,
        is_steering=settings.actions != "behaviours",  # wheel motions, not the task's controllers
    )


def list_feature_levels(task_spec: TaskSpec) -> list[range]:
    """Return the values of each feature of a game, whose combinations are its states.

    A robot task has none, so that without an encoder its table has a single row.
    """
    if task_spec.has_physics:
        return []
    return [
        range(int(feature.low), int(feature.high) + 1) for feature in task_spec.observation.features
    ]


def compute_table_dimensions(spec: PolicySpec, layout: EncoderLayout | None) -> TableDimensions:
    """Return the sizes for the robots of `spec`, with the encoder of `layout`."""
    task_spec = spec.get_task_spec()
    if layout is None:
        row_count = math.prod(map(len, list_feature_levels(task_spec)))
    else:
        row_count = layout.row_count
    if spec.uses_diminishing_reward:
        row_count *= SATURATION_LEVEL_COUNT
    return TableDimensions(
        row_count=row_count,
        input_count=0 if layout is None else len(layout.inputs),
        action_count=spec.action_count,
        action_counts_by_player=get_action_counts(task_spec),
    )
