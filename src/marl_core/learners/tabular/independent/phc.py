"""Policy hill climbing (Bowling and Veloso, 2002).

Q is learned by Q-learning. After each transition, the stochastic policy moves by `step` towards a
greedy action, and every other action loses an equal amount of probability.

A *model* is one robot's tables in one run (one seed's training).
"""

from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.learners.spec import IncompatibleLearnerError, LearnerSpec, PolicySpec
from marl_core.learners.tabular.base import TabularLearner
from marl_core.learners.tabular.exploration import sample_greedy
from marl_core.learners.tabular.policy import TablePolicy
from marl_core.learners.tabular.sampling import FIRST_DRAW, derive_uniform_sample
from marl_core.learners.tabular.settings import IncrementalTabularSettings
from marl_core.learners.tabular.table_spec import (
    POLICY_TABLE,
    Q_TABLE,
    Shapes,
    TableDimensions,
    TableSpec,
    TabularTraits,
)
from marl_core.learners.tabular.td_update import FULL_ERROR_WEIGHT, apply_q_learning
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch

MIN_START_WEIGHT = 1e-300  # gives a uniform policy where all legal actions have weight 0


class PhcSettings(IncrementalTabularSettings):
    """The settings of `phc`."""

    # These replace the fields' defaults in a task with physics (not a matrix or grid game).
    robot_task_defaults: ClassVar = IncrementalTabularSettings.robot_task_defaults | {"step": 0.03}

    step: float = Field(0.001, ge=0, le=1)
    """The initial step size of the policy, as a probability. A step of 0 keeps the policy fixed."""
    step_half_life: float = Field(20_000, gt=0, le=1e15)
    """The step size is divided by 1 + transitions / step_half_life."""
    start: list[Annotated[float, Field(ge=0, le=1e9)]] | None = None
    """The initial policy, as a weight for each action. If unset, it is uniform."""

    def find_unused_keys(self) -> dict[str, str]:
        """Return the keys that have no effect, each with a clause that gives the reason."""
        reasons = super().find_unused_keys()
        if self.step == 0:
            # `losing_step_ratio` is a setting of the WoLF-PHC subclass.
            keys = ("step_half_life", "losing_step_ratio")
            reasons |= dict.fromkeys(keys, "because learner.step is 0")
        return reasons


class HillClimbingState(NamedTuple):
    """The tables and the step size of `climb_policy`.

    Attributes:
        q_values: [models, states, actions].
        policy: [models, states, actions].
        step_size: The initial step size.
        step_half_life: The number of transitions after which the step size has halved.
    """

    q_values: Array
    policy: Array
    step_size: float
    step_half_life: float


class PhcPolicy(TablePolicy):
    """A stochastic table policy that starts from `learner.start`."""

    settings: PhcSettings

    def _build_initial_rows(self) -> Array:
        rows = super()._build_initial_rows()
        if self.settings.start:
            actions = self.action_lookup.actions[:, self.player_indices, : self.spec.action_count]
            # [models, legal rows, actions], where a legal row lists the legal actions of a state.
            weights = np.array(self.settings.start)[actions.swapaxes(0, 1)] + MIN_START_WEIGHT
            repeat_count = rows.shape[1] // weights.shape[1]
            rows = rows * np.tile(weights, (1, repeat_count, 1))
        return np.asarray(rows / rows.sum(-1, keepdims=True))


class Phc(TabularLearner):
    """Q-learning with a stochastic policy that follows the values slowly."""

    Settings: ClassVar[type[PhcSettings]] = PhcSettings
    tabular_traits = TabularTraits(is_stochastic=True)

    def __init__(self, settings: PhcSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        self.tables[Q_TABLE][:] = settings.initial
        self._climbing = HillClimbingState(
            self.tables[Q_TABLE], self.tables[POLICY_TABLE], settings.step, settings.step_half_life
        )
        self._apply_phc = cache_numba_dispatch(_apply_phc)

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape of one row of each additional table that is indexed by state."""
        return {Q_TABLE: (dimensions.action_count,)}

    @classmethod
    def check_algorithm(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> None:
        weights = settings.start
        if weights is not None and (len(weights) != spec.action_count or not any(weights)):
            raise IncompatibleLearnerError(
                f"it needs {spec.action_count} weights in learner.start that are not all 0, "
                f"not {weights}"
            )

    @classmethod
    def build_policy(cls, settings: Any, spec: PolicySpec, table_spec: TableSpec) -> PhcPolicy:
        return PhcPolicy(settings, spec, table_spec)

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        """Update Q and the policy, and return the sum of the absolute TD errors."""
        return self._apply_phc(transitions, self._climbing, timestep.shared_rng_keys)


@no_alloc_kernel
def climb_policy(
    transition: Any, climbing: HillClimbingState, step_size: float, shared_rng_keys: Array
) -> None:
    """Move the policy of the transition's state towards a greedy action."""
    action_count = transition.action_count
    tie_break_sample = derive_uniform_sample(shared_rng_keys, transition, FIRST_DRAW)
    q_row = climbing.q_values[transition.model_index, transition.state]
    greedy_action = sample_greedy(q_row, action_count, tie_break_sample)

    # `sequence_number` is the number of earlier transitions of the model.
    half_life = climbing.step_half_life
    divisor = (half_life + transition.sequence_number) * max(action_count - 1, 1)
    max_decrease = step_size * half_life / divisor
    probabilities = climbing.policy[transition.model_index, transition.state]
    total_decrease = 0.0
    for action in range(action_count):
        decrease = min(probabilities[action], max_decrease)
        probabilities[action] -= decrease
        total_decrease += decrease
    probabilities[greedy_action] += total_decrease


@no_alloc_kernel
def _apply_phc(transitions: Array, climbing: HillClimbingState, shared_rng_keys: Array) -> float:
    # FULL_ERROR_WEIGHT gives negative TD errors the same weight as positive ones.
    error_sum = apply_q_learning(transitions, climbing.q_values, FULL_ERROR_WEIGHT)
    for transition in transitions:
        climb_policy(transition, climbing, climbing.step_size, shared_rng_keys)
    return error_sum
