"""Check that a tabular algorithm fits a task. Each function raises `IncompatibleLearnerError`.

Rows are *blended* if a state's values are a weighted mean of several table rows, as with tile
coding. A *game* is a grid or matrix game, and its model is its transition and reward tables.
"""

import math

import numpy as np

from marl_core.encoders.layout import COORDINATES, EncoderLayout
from marl_core.env.turn_schedule import EVERY_STEP
from marl_core.learners.spec import IncompatibleLearnerError, PolicySpec
from marl_core.learners.tabular.settings import BaseTabularSettings
from marl_core.learners.tabular.table_spec import TableSpec, TabularTraits, get_action_counts
from marl_core.settings.learner import JOINT_ACTIONS_AND_REWARDS
from marl_core.utils.memory import describe_memory_shortage

BYTES_PER_ENTRY = np.dtype(float).itemsize


def check_tables(settings: BaseTabularSettings, spec: PolicySpec, table_spec: TableSpec) -> None:
    """Run the checks that apply to every tabular algorithm."""
    if table_spec.layout is not None:
        _check_encoding(settings, spec, table_spec, table_spec.layout)
    if spec.is_training:
        _check_joint_learning(settings, spec, table_spec.traits)
    _check_memory(spec, table_spec)


def check_simultaneous_moves(spec: PolicySpec) -> None:
    """Refuse a turn-based task."""
    if spec.get_task_spec().turns[0] != EVERY_STEP:
        raise IncompatibleLearnerError(
            "it needs simultaneous moves, and this task is turn-based; use q or dqn"
        )


def check_joint_action_count(spec: PolicySpec, max_count: int) -> None:
    """Refuse more than `max_count` joint actions, unless the task is a small game with a model."""
    count = math.prod(get_action_counts(spec.get_task_spec()))
    if spec.markov_game is None and count > max_count:
        raise IncompatibleLearnerError(
            f"it supports at most {max_count:,} joint actions, not {count:,}; "
            "use fewer robots or learner.behaviours"
        )


def _check_encoding(
    settings: BaseTabularSettings, spec: PolicySpec, table_spec: TableSpec, layout: EncoderLayout
) -> None:
    traits = table_spec.traits
    if traits.requires_model:
        raise IncompatibleLearnerError(
            "it plans with the model of a small game, so it supports neither robot tasks nor "
            "learner.features"
        )
    actions_differ_by_state = np.ptp(spec.get_task_spec().legal_actions.actions, axis=0).any()
    if actions_differ_by_state:
        raise IncompatibleLearnerError(
            "it does not support learner.features in a game whose legal actions differ from state "
            "to state"
        )
    # With `COORDINATES`, the algorithm reads the inputs' values, and not rows of an encoder.
    if traits.default_encoding == COORDINATES and layout.kind != COORDINATES:
        raise IncompatibleLearnerError(
            f"it partitions the inputs itself, so learner.features.kind must be unset, "
            f"not {layout.kind}"
        )
    # An algorithm that can act from blended rows lists the tables for that in `inference_tables`.
    if layout.active_row_count > 1 and not traits.inference_tables:
        raise IncompatibleLearnerError(
            f"it needs one row for each state, but learner.features activates "
            f"{layout.active_row_count}; use bins, conditions, relations or vq, without groups"
        )
    # `learner.until` lists the events that end a repeated action early.
    if "change" in settings.until and table_spec.is_blended:
        raise IncompatibleLearnerError(
            "it blends rows, so its state changes at every step; remove `change` from learner.until"
        )


def _check_joint_learning(
    settings: BaseTabularSettings, spec: PolicySpec, traits: TabularTraits
) -> None:
    """Check an algorithm that learns from other robots' actions or rewards."""
    # `required_joint_fields` is empty, or names all robots' actions and possibly their rewards.
    observes_joint_actions = bool(settings.required_joint_fields)
    if observes_joint_actions or traits.requires_model:
        check_simultaneous_moves(spec)
    if observes_joint_actions and settings.until:
        raise IncompatibleLearnerError(
            "it must decide at the same steps as the other robots, so learner.until must be empty"
        )
    if settings.required_joint_fields == JOINT_ACTIONS_AND_REWARDS or traits.requires_model:
        reason = "it computes equilibria from all robots' raw rewards"
        # Diminishing reward scales a robot's reward down when its recent sum is high.
        if spec.uses_diminishing_reward:
            raise IncompatibleLearnerError(f"{reason}, so it does not support diminishing reward")
        # `team_reward` adds the teammates' rewards to a robot's own.
        if settings.team_reward:
            raise IncompatibleLearnerError(f"{reason}, so it does not support learner.team_reward")
    if observes_joint_actions and traits.has_joint_action_entries:
        check_joint_action_count(spec, traits.max_joint_actions)


def _check_memory(spec: PolicySpec, table_spec: TableSpec) -> None:
    # The size of one robot's tables in one run (one seed's training).
    model_bytes = BYTES_PER_ENTRY * table_spec.entry_count
    shortage = describe_memory_shortage(model_bytes * spec.run_count * spec.robot_count)
    if shortage is None:
        return
    advice = "use dqn or ippo, which need no table, or coarser learner.features"
    if spec.run_count > 1 and describe_memory_shortage(model_bytes) is None:
        advice += " or fewer runs"
    raise IncompatibleLearnerError(
        f"it needs tables for {float(table_spec.row_count):.3g} states, which {shortage}; {advice}"
    )
