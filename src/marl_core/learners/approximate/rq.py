"""rQ-learning (Morales, 2003).

This is Q-learning in which a state is the set of relations that are true. An *r-action* has some
relations as preconditions, and some actions, one of which is executed at random. Without
`r_actions`, each action is an r-action with no precondition.

A *relation* is a boolean input of the state encoder: it is not ordinal, and its bin 0 means false.
"""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from pydantic import Field

from marl_core.env.markov_game import LegalActions
from marl_core.learners.spec import IncompatibleLearnerError, PolicySpec
from marl_core.learners.tabular.independent.q_learning import QLearning
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.learners.tabular.sampling import FIRST_DRAW, derive_uniform_sample
from marl_core.learners.tabular.settings import ActionValueSettings
from marl_core.learners.tabular.table_spec import (
    ACTION_VISITS_TABLE,
    POLICY_TABLE,
    Shapes,
    TableDimensions,
    TableSpec,
    TabularTraits,
)
from marl_core.learners.tabular.transitions import allocate_queries
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.base import SettingsSection, format_unknown_name
from marl_core.utils.jit import Array, no_alloc_kernel

MAX_STATES = 4096  # with r-actions, since the applicable ones are listed for each state


class RAction(SettingsSection):
    """A relational action: a set of actions with preconditions."""

    when: list[str] = Field([], max_length=64)
    """The relations that must all be true."""
    do: list[str] = Field(min_length=1)
    """The actions, one of which is executed at random."""


class RqSettings(ActionValueSettings):
    """The settings of `rq`."""

    r_actions: list[RAction] = Field([], max_length=64)
    """Each relational action has the form {when: [RELATION, ...], do: [ACTION, ...]}, and applies
    where all its relations are true. In a state where none applies, all are allowed."""


class RActionPolicy(TablePolicy):
    """Selects an r-action from the table, and then one of its actions at random."""

    settings: RqSettings

    def __init__(self, settings: RqSettings, spec: PolicySpec, table_spec: TableSpec) -> None:
        super().__init__(settings, spec, table_spec)
        # A query identifies one robot in one environment. `action_lookup` has its legal actions.
        self._queries = allocate_queries(self.action_lookup, spec.run_count, spec.env_count).ravel()
        action_names = _get_action_names(spec)
        self._option_counts = np.array([len(r_action.do) for r_action in settings.r_actions])
        # [r-actions, options]: the actions of each r-action.
        self._options = np.zeros((len(settings.r_actions), self._option_counts.max()), np.int64)
        for options, r_action in zip(self._options, settings.r_actions, strict=True):
            options[: len(r_action.do)] = [action_names.index(name) for name in r_action.do]

    def _build_legal_actions(self) -> LegalActions:
        """Return the r-actions that apply in each state, in the same form for every player."""
        assert self.table_spec.layout is not None
        inputs = self.table_spec.layout.inputs
        r_actions = self.settings.r_actions
        legal_actions = []
        for bins in product(*(range(encoder_input.bin_count) for encoder_input in inputs)):
            true_relations = {
                encoder_input.name
                for encoder_input, bin_index in zip(inputs, bins, strict=True)
                if bin_index > 0
            }
            applicable = [
                index
                for index, r_action in enumerate(r_actions)
                if true_relations.issuperset(r_action.when)
            ]
            allowed = applicable or range(len(r_actions))
            legal_actions.append([allowed] * self.table_spec.dimensions.player_count)
        return LegalActions.from_lists(legal_actions, len(r_actions))

    def _select_actions(self, timestep: AgentTimeStep) -> Array:
        # An executed action does not identify its r-action, so the learner gets the selected one.
        # It reads `decision_timestep`, the timestep with the rewards since the previous decision.
        previous_r_actions = self.decisions.actions.copy()
        self.decision_timestep = self.decision_timestep._replace(
            executed_actions=previous_r_actions
        )
        r_actions = super()._select_actions(timestep)
        samples = np.empty(r_actions.size)
        _draw_samples(self._queries, timestep.shared_rng_keys, samples)
        option_counts = self._option_counts[r_actions]
        option_indices = (samples.reshape(r_actions.shape) * option_counts).astype(int)
        return np.asarray(self._options[r_actions, option_indices])


class Rq(QLearning):
    """Q-learning over relations and r-actions."""

    Settings = RqSettings
    # Another policy's data has only executed actions, which do not identify their r-actions.
    capabilities = replace(QLearning.capabilities, is_off_policy=False)
    tabular_traits = TabularTraits(default_encoding="relations")

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape of one state's entry in each table: one value for each r-action."""
        row_shape = (len(settings.r_actions) or dimensions.action_count,)
        shapes: Shapes = {POLICY_TABLE: row_shape}
        if settings.schedule == "visits":
            shapes[ACTION_VISITS_TABLE] = row_shape
        return shapes

    @classmethod
    def check_algorithm(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> None:
        if not settings.r_actions:
            return
        layout = table_spec.layout
        assert layout is not None
        if layout.kind == "vq" or layout.row_count > MAX_STATES:  # vq: vector quantization
            raise IncompatibleLearnerError(
                f"it supports learner.r_actions for at most {MAX_STATES:,} states of relations or "
                f"bins, not {layout.row_count:,} states of {layout.kind}"
            )
        relations = [
            encoder_input.name for encoder_input in layout.inputs if not encoder_input.is_ordinal
        ]
        for r_action in settings.r_actions:
            _check_names("relation", r_action.when, relations)
            _check_names("action", r_action.do, _get_action_names(spec))

    @classmethod
    def build_policy(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> TablePolicy:
        if settings.r_actions:
            return RActionPolicy(settings, spec, table_spec)
        return TablePolicy(settings, spec, table_spec)


@no_alloc_kernel
def _draw_samples(queries: Array, shared_rng_keys: Array, out: Array) -> None:
    """Write one uniform sample in [0, 1) to `out` for each query (a run, robot and environment)."""
    # `shared_rng_keys` [runs, envs] seed this step's samples. `FIRST_DRAW` selects a robot's first.
    for query_index, query in enumerate(queries):
        out[query_index] = derive_uniform_sample(shared_rng_keys, query, FIRST_DRAW)


def _get_action_names(spec: PolicySpec) -> list[str]:
    return list(spec.get_task_spec().move_names[spec.robot_indices[0]])


def _check_names(category: str, names: list[str], known_names: list[str]) -> None:
    for name in names:
        if name not in known_names:
            problem = format_unknown_name(category, name, known_names)
            raise IncompatibleLearnerError(f"it cannot use learner.r_actions: {problem}")
