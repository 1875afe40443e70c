"""WoLF-PHC: win or learn fast (Bowling and Veloso, 2002).

This is policy hill climbing with a step that is `losing_step_ratio` times larger while the policy's
expected value is no higher than that of its time average. That damps the oscillation of two such
learners around an equilibrium.

A *model* is one robot's tables in one run (one seed's training).
"""

from typing import Any, NamedTuple

from pydantic import Field

from marl_core.learners.spec import LearnerSpec
from marl_core.learners.tabular.independent.phc import (
    HillClimbingState,
    Phc,
    PhcSettings,
    climb_policy,
)
from marl_core.learners.tabular.table_spec import STATE_VISITS_TABLE, Shapes, TableDimensions
from marl_core.learners.tabular.td_update import FULL_ERROR_WEIGHT, apply_q_learning
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch

AVERAGE_POLICY_TABLE = "average"


class WolfPhcSettings(PhcSettings):
    """The settings of `wolf_phc`."""

    losing_step_ratio: float = Field(2.0, ge=1, le=1000)
    """The policy's step size is multiplied by this while the policy's expected value is no higher
    than that of its time average."""


class WolfState(NamedTuple):
    """What WoLF adds to hill climbing.

    Attributes:
        average_policy: [models, states, actions].
        state_visits: [models, states].
        losing_step_size: The initial step size while the policy is losing.
    """

    average_policy: Array
    state_visits: Array
    losing_step_size: float


class WolfPhc(Phc):
    """Policy hill climbing with a variable step size."""

    Settings = WolfPhcSettings

    def __init__(self, settings: WolfPhcSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        self._wolf = WolfState(
            self.tables[AVERAGE_POLICY_TABLE],
            self.tables[STATE_VISITS_TABLE],
            settings.losing_step_ratio * settings.step,  # `step` is the step size while winning
        )
        self._apply_wolf_phc = cache_numba_dispatch(_apply_wolf_phc)

    @classmethod
    def get_per_state_shapes(cls, settings: Any, dimensions: TableDimensions) -> Shapes:
        """Return the shape, for one state, of each table that is indexed by state."""
        shapes = super().get_per_state_shapes(settings, dimensions)
        return shapes | {AVERAGE_POLICY_TABLE: (dimensions.action_count,), STATE_VISITS_TABLE: ()}

    def update_tables(self, transitions: Array, timestep: AgentTimeStep) -> float:
        return self._apply_wolf_phc(
            transitions, self._climbing, self._wolf, timestep.shared_rng_keys
        )


@no_alloc_kernel
def _apply_wolf_phc(
    transitions: Array, climbing: HillClimbingState, wolf: WolfState, shared_rng_keys: Array
) -> float:
    """Update Q, the average policy and the policy. Return the sum of absolute TD errors.

    `shared_rng_keys` [runs, envs] seed the tie-breaking among greedy actions.
    """
    error_sum = apply_q_learning(transitions, climbing.q_values, FULL_ERROR_WEIGHT)
    for transition in transitions:
        policy = climbing.policy[transition.model_index, transition.state]
        average = wolf.average_policy[transition.model_index, transition.state]
        weight = 1 / wolf.state_visits[transition.model_index, transition.state]
        for action in range(transition.action_count):
            average[action] += weight * (policy[action] - average[action])
    for transition in transitions:
        policy = climbing.policy[transition.model_index, transition.state]
        average = wolf.average_policy[transition.model_index, transition.state]
        q_row = climbing.q_values[transition.model_index, transition.state]
        advantage = 0.0
        for action in range(transition.action_count):
            advantage += (policy[action] - average[action]) * q_row[action]
        step_size = climbing.step_size if advantage > 0 else wolf.losing_step_size
        climb_policy(transition, climbing, step_size, shared_rng_keys)
    return error_sum
