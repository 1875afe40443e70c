"""Keepaway: 3 `keepers` hold the ball against 2 slower `takers` (after Stone and Sutton, 2001).

| | |
|---|---|
| Actions | Wheel motions, or the behaviours (scripted controllers) of `keepaway.behaviours` |
| Observations | Own speed, turn rate and pose; the ball; the other robots; 13 state variables |
| Reward | 0.1 a step to each keeper, so a return is in seconds; -0.1 to each trainable taker |
| Guidance | None |
| Ending | A taker reaches the ball, the ball leaves the square, or the time limit |

Guidance is a task's shaping reward. `keepaway.observation` defines the state variables.
"""

from typing import ClassVar

import numpy as np
from pydantic import Field

from marl_core.scene.arena import STEP_S, Arena, Mark
from marl_core.scene.colours import FIELD_GREEN, TEAM_COLOURS, WHITE
from marl_core.sensors.egocentric import TeamSensorParameters
from marl_core.sensors.observation_layout import make_range_term
from marl_core.settings.base import Count, make_validation_error
from marl_core.settings.encoder import BEARING_EDGES_RAD, EncoderDefaults
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.task import ArenaSettings
from marl_core.tasks.base import Situation, Task, Verdict, get_penalized_mask, robots_of
from marl_core.tasks.common.steering import StaticMap
from marl_core.tasks.keepaway import behaviours as keepaway_behaviours
from marl_core.tasks.keepaway import observation, rules
from marl_core.utils.jit import Array
from marl_core.utils.kernel_call import cache_numba_dispatch

DEFAULT_SIZE_M = 2.4
MIN_SIZE_M = 1.6
BORDER_M = 0.3  # between the square and the walls
LINE_WIDTH_M = 0.02


class KeepawaySettings(ArenaSettings):
    """The settings of the task `keepaway`."""

    sight: float = Field(8.0, gt=0, le=100)
    """A robot detects objects up to this distance, in m. The limit does not apply to the 13
    distances and angles (Stone and Sutton's state variables) in its observation."""
    sectors: Count = Field(0, ge=0, le=360)
    """The number of angular sectors in which a robot observes the distance to the nearest
    surface."""
    size: float | None = Field(None, ge=MIN_SIZE_M, le=40)
    """The side of the square that the ball must stay in, in m. The default is 2.4 m."""


class Keepaway(Task):
    """Keepers hold a ball against takers. The module docstring has the rules."""

    Settings = KeepawaySettings
    roles: ClassVar = {"keepers": "keeper", "takers": "taker"}
    behaviours: ClassVar = {
        "keeper": keepaway_behaviours.KEEPER_BEHAVIOURS,
        "taker": keepaway_behaviours.TAKER_BEHAVIOURS,
    }

    def __init__(self, experiment: ExperimentSettings, batch: int) -> None:
        super().__init__(experiment, batch)
        settings = experiment.task
        assert isinstance(settings, KeepawaySettings)
        # `scale` is the largest robot's radius over that of a TurtleBot3 Burger.
        size = settings.size or DEFAULT_SIZE_M * self.scale
        arena_size = size + 2 * BORDER_M * self.scale
        outline_size = size + 2 * LINE_WIDTH_M
        self.arena = Arena(
            width=arena_size,
            depth=arena_size,
            robots=robots_of(experiment, [TEAM_COLOURS[index] for index in self.team_indices]),
            marks=(
                Mark(0, 0, arena_size, arena_size, FIELD_GREEN),
                Mark(0, 0, outline_size, outline_size, WHITE),
                Mark(0, 0, size, size, FIELD_GREEN),
            ),
            ball=True,
        )
        self.declare_observation([*observation.TERMS, make_range_term(settings.sectors)])

        taker_rewards = np.where(get_penalized_mask(experiment), -STEP_S, 0.0)
        self._parameters = rules.KeepawayParameters(
            team_indices=self.team_indices,
            robot_radii=self.arena.robot_radii,
            step_rewards=np.where(self.team_indices == rules.KEEPERS, STEP_S, taker_rewards),
            half_size=size / 2,
        )
        self._sensor = TeamSensorParameters(self.team_indices, self.arena.pillars, settings.sight)
        self._sensor_scratch = observation.KeepawaySensorScratch(
            sort_keys=np.empty((batch, rules.ROBOT_COUNT)),
            ranking=np.empty((batch, rules.ROBOT_COUNT), np.int64),
            state_variables=np.empty((batch, observation.STATE_VARIABLE_COUNT)),
        )
        self._static_map = StaticMap(self.arena.walls, self.arena.pillars)

        self._judge_batch = cache_numba_dispatch(rules.judge_batch)
        self._observe_batch = cache_numba_dispatch(observation.observe_batch)
        self._compute_keeper_commands = cache_numba_dispatch(
            keepaway_behaviours.compute_keeper_commands
        )
        self._compute_taker_commands = cache_numba_dispatch(
            keepaway_behaviours.compute_taker_commands
        )

    @classmethod
    def get_default_team(cls, robot_index: int, robot_count: int) -> str:
        return "keepers" if robot_index < rules.KEEPER_COUNT else "takers"

    def validate_settings(self) -> None:
        keeper_count, taker_count = np.bincount(self.team_indices, minlength=2)
        if (keeper_count, taker_count) != (rules.KEEPER_COUNT, rules.TAKER_COUNT):
            raise make_validation_error(
                f"keepaway takes {rules.KEEPER_COUNT} of `keepers` and {rules.TAKER_COUNT} of "
                f"`takers`, not {keeper_count} and {taker_count}",
                "robots",
            )
        size = 2 * self._parameters.half_size
        min_size = MIN_SIZE_M * self.scale
        if size < min_size:
            raise make_validation_error(
                f"these robots need at least {min_size:.2f} m, not {size:g}", "task", "size"
            )

    def reset(self, env_mask: Array, rng_states: Array, poses: Array) -> None:
        rules.reset_batch(env_mask, rng_states, poses, self._parameters)

    def judge(self, situation: Situation, verdict: Verdict) -> None:
        """Write the rewards and endings for the state `situation` into `verdict`."""
        self._judge_batch(situation, verdict, self._parameters)

    def observe(self, bodies: Array, features: Array) -> None:
        self._observe_batch(bodies, features, self._sensor, self._sensor_scratch)

    def behave(
        self, role: str, features: Array, behaviour_indices: Array, drive_parameters: Array
    ) -> Array:
        """Return each row's linear and angular velocity under the behaviour that it selected."""
        commands = np.empty((len(features), 2))
        if role == "keeper":
            half_size = self._parameters.half_size
            self._compute_keeper_commands(
                features, behaviour_indices, drive_parameters, self._static_map, half_size, commands
            )
        else:
            self._compute_taker_commands(
                features, behaviour_indices, drive_parameters, self._static_map, commands
            )
        return commands

    def script(self, role: str, features: Array) -> Array:
        """Return the index of the behaviour that the scripted policy selects for each row."""
        if role == "taker":
            return np.full(len(features), keepaway_behaviours.GO_TO_BALL)
        behaviour_indices = np.empty(len(features), np.int64)
        keepaway_behaviours.select_keeper_behaviours(features, behaviour_indices)
        return behaviour_indices

    def get_encoder_defaults(self, role: str) -> EncoderDefaults:
        # How observations are discretised by default: an input has a bin count or bin edges. K1 is
        # the keeper nearest to the ball, K2 and K3 are the others, T is a taker and C is the
        # centre. `A-B` is a distance in m, and `A-B-C` is the angle at B in rad.
        # `steering_inputs` apply if the actions are wheel motions. `conditions` and `relations` are
        # the inputs of the encodings so named. While `decision_feature` is 0, actions are ignored.
        return EncoderDefaults(
            inputs={"K1-T1": 6, "K1-C": [0, 0.4, 0.8, 1.2], "K2-K1-T": 4, "K3-K1-T": 4},
            steering_inputs={"ball.bearing": BEARING_EDGES_RAD, "ball.distance": 4},
            conditions=("K1-T1 < 0.7", "K1-T1 < 1.1", "K2-K1-T > 0.6", "K3-K1-T > 0.6"),
            relations=("K1-T1 < K1-K2", "K2-T < K3-T", "K2-K1-T < K3-K1-T"),
            decision_feature="own.is_K1" if role == "keeper" else "",
        )
