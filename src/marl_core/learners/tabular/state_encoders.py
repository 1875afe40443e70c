"""Map each model's observation to the index of a state.

A *model* is one robot's tables in one run (one seed's training in a batch). A *slot* holds the
active table rows and weights of one encoded observation. A *game* is a grid or matrix game, which
has no physics.

With diminishing reward, a robot's reward is scaled down once its recent sum reaches `shaping.tau`.
Its *headroom* is tau minus that sum. The *saturation level* is part of the state: 0 for a headroom
above 1, 1 for a headroom in (0, 1], and otherwise 2.
"""

from abc import abstractmethod

import numpy as np

from marl_core.encoders.encoder import FeatureEncoder
from marl_core.encoders.saturation import get_saturation_level
from marl_core.env.agent_features import HEADROOM_FEATURE
from marl_core.env.specs import NO_COLUMN
from marl_core.learners.spec import LearnerSpec, PolicySpec
from marl_core.learners.tabular.settings import BaseTabularSettings
from marl_core.learners.tabular.table_spec import TableSpec, list_feature_levels
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.state import StateDict, Stateful

SLOTS_PER_ENV = 2  # of a `SlotStateEncoder`: for the previous and the current decision


class StateEncoder(Stateful):
    """Tracks the current state of each model in each environment.

    Attributes:
        states: [models, envs].
    """

    def __init__(self, spec: PolicySpec) -> None:
        self.states = np.zeros((spec.run_count * spec.robot_count, spec.env_count), np.int64)

    @abstractmethod
    def update_states(self, observations: Array, due: Array) -> None:
        """Update `states` from `observations` [runs, robots, envs, size].

        Only the entries where `due` [models, envs] is non-zero must be updated. Those robots
        select a new action at this step.
        """

    def state_dict(self) -> StateDict:
        return {}


class GameStateEncoder(StateEncoder):
    """Computes a game's state index, with the saturation level and integer features as digits."""

    def __init__(self, spec: PolicySpec) -> None:
        super().__init__(spec)
        levels = list_feature_levels(spec.get_task_spec())
        self._min_values = np.array([level.start for level in levels], np.int64)
        self._value_counts = np.array([len(level) for level in levels], np.int64)
        self._headroom_column = _find_headroom_column(spec)

    def update_states(self, observations: Array, due: Array) -> None:
        _compute_state_indices(
            observations, self._min_values, self._value_counts, self._headroom_column, self.states
        )


class FeatureStateEncoder(StateEncoder):
    """A state encoder that is defined by `learner.features`.

    Attributes:
        encoder: The encoder of all models.
        features: The encoded observations.
    """

    def __init__(self, spec: PolicySpec, encoder: FeatureEncoder, slot_count: int) -> None:
        super().__init__(spec)
        self.encoder = encoder
        self.features = encoder.allocate_features(len(self.states), slot_count)

    def state_dict(self) -> StateDict:
        return {"encoder": self.encoder, "features": self.features}


class RowStateEncoder(FeatureStateEncoder):
    """Uses the single active row of an encoding as the state. Each environment has one slot."""

    def __init__(self, spec: PolicySpec, encoder: FeatureEncoder) -> None:
        super().__init__(spec, encoder, slot_count=spec.env_count)
        self._slots = np.tile(np.arange(spec.env_count), (len(self.states), 1))

    def update_states(self, observations: Array, due: Array) -> None:
        self.encoder.encode(observations.reshape(*due.shape, -1), due, self._slots, self.features)
        self.states[:] = self.features.rows[..., 0]

    def encode_sequence(self, model_index: int, observations: Array) -> Array:
        """Return the states [steps] of `observations` [steps, size], without changing `states`."""
        step_count = len(observations)
        features = self.encoder.allocate_features(1, step_count)
        due = np.ones((1, step_count), np.int8)
        slots = np.arange(step_count)[None]
        self.encoder.encode(observations[None], due, slots, features, model_index)
        return features.rows[0, :, 0]


class SlotStateEncoder(FeatureStateEncoder):
    """For encodings with several active rows. The state is the index of the observation's slot.

    Each environment alternates between two slots, so that the features of the previous decision
    are still there when its transition is learned.
    """

    def __init__(self, spec: PolicySpec, encoder: FeatureEncoder) -> None:
        super().__init__(spec, encoder, slot_count=SLOTS_PER_ENV * spec.env_count)
        self._env_count = spec.env_count
        self.states[:] = np.arange(spec.env_count)

    def update_states(self, observations: Array, due: Array) -> None:
        np.add(self.states, self._env_count, out=self.states, where=due > 0)
        self.states %= SLOTS_PER_ENV * self._env_count
        self.encoder.encode(observations.reshape(*due.shape, -1), due, self.states, self.features)


def create_state_encoder(
    settings: BaseTabularSettings, spec: PolicySpec, table_spec: TableSpec
) -> StateEncoder:
    """Return the state encoder for the layout of `table_spec`."""
    # `layout` is the structure of a feature encoder. Without one, each game state has a row.
    if table_spec.layout is None:
        return GameStateEncoder(spec)
    total_steps = spec.total_steps if isinstance(spec, LearnerSpec) else 0
    encoder = FeatureEncoder(
        table_spec.layout,
        [(seed, robot_index) for seed in spec.seeds for robot_index in spec.robot_indices],
        headroom_column=_find_headroom_column(spec),
        uses_minimum_t_norm=table_spec.traits.uses_minimum_t_norm,
        decision_count=total_steps * spec.env_count // settings.action_repeat,
    )
    if table_spec.is_blended:  # several rows are active at once, as in tile coding
        return SlotStateEncoder(spec, encoder)
    return RowStateEncoder(spec, encoder)


def _find_headroom_column(spec: PolicySpec) -> int:
    if not spec.uses_diminishing_reward:
        return NO_COLUMN
    return spec.observation_spec.get_index(HEADROOM_FEATURE)


@no_alloc_kernel
def _compute_state_indices(
    observations: Array, min_values: Array, value_counts: Array, headroom_column: int, states: Array
) -> None:
    """Write `states` [models, envs] as mixed-radix numbers, with the saturation level first.

    `min_values` and `value_counts` [features] give the range of each integer feature.
    """
    run_count, robot_count, env_count, _ = observations.shape
    for run_index, robot_index, env_index in np.ndindex(run_count, robot_count, env_count):
        observation = observations[run_index, robot_index, env_index]
        state = get_saturation_level(observation, headroom_column)
        for column, value_count in enumerate(value_counts):
            digit = int(observation[column]) - min_values[column]
            state = state * value_count + min(max(digit, 0), value_count - 1)
        states[run_index * robot_count + robot_index, env_index] = state
