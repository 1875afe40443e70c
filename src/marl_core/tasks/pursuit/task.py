"""Pursuit: `hunters` capture faster `prey` among pillars, with a limited detection range.

| | |
|---|---|
| Actions | Wheel motions, or the behaviours (scripted controllers) of `pursuit.behaviours` |
| Observations | Own speed, turn rate and pose; 2 team-mates and 3 opponents; range sectors |
| Reward | 1 to each of the `captors` nearest hunters, once all are within `reach` of the prey |
| Guidance | A hunter's progress towards the prey, and the prey's away from the hunters |
| Ending | The time limit only |

Pillars block the line of sight. A captured prey is moved far from the hunters, and receives a
reward of -1 if its policy is trainable.

With `observe`, there are no captures: the prey are moving targets to keep in view, after Parker's
cooperative multi-robot observation of multiple moving targets (CMOMMT). At each step, the nearest
hunter that sees a prey receives 0.1 over the number of prey.

Guidance is the potential-based shaping reward. A sighting is a message in which a robot tells its
team-mates the position and velocity of its nearest opponent.
A *range sector* is the distance to the nearest surface within one angular sector around a robot.
"""

import math
from itertools import cycle
from typing import ClassVar

import numpy as np
from pydantic import Field

from marl_core.scene.arena import STEP_S, Arena
from marl_core.scene.colours import PALETTE
from marl_core.sensors.egocentric import TeamSensorParameters
from marl_core.sensors.observation_layout import make_range_term
from marl_core.settings.base import Count, make_validation_error
from marl_core.settings.encoder import BEARING_EDGES_RAD, EncoderDefaults
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.task import ArenaSettings
from marl_core.tasks.base import Situation, Task, Verdict, get_penalized_mask, robots_of
from marl_core.tasks.common import placement
from marl_core.tasks.common.steering import StaticMap
from marl_core.tasks.pursuit import behaviours as pursuit_behaviours
from marl_core.tasks.pursuit import observation, rules, sightings
from marl_core.utils.jit import Array
from marl_core.utils.kernel_call import cache_numba_dispatch

DEFAULT_SIZE_M = 2.5
DEFAULT_SIZE_ROBOT_COUNT = 4  # with more robots, the default area grows with their number
QUADRANT_COUNT = 4
DEFAULT_REACH_M = 0.3
PREY_SPACING_M = 1.0
PILLAR_RADIUS_M = 0.15
PILLAR_RING_FRACTION = 0.3  # the radius of the ring of pillars, over the arena's side
PREY_COLOUR = (0.3, 0.85, 0.2)
MIN_REACH_MARGIN_M = 0.01  # added to the distance between the centres of two touching robots
REACH_TOLERANCE_M = 1e-9  # for rounding error in the minimum reach


class PursuitSettings(ArenaSettings):
    """The settings of the task `pursuit`."""

    episode_steps: Count = Field(400, ge=1, le=10_000_000)
    """An episode is truncated after this many steps of 0.1 s."""
    sight: float = Field(1.5, gt=0, le=100)
    """A robot detects objects up to this distance, in m."""
    size: float | None = Field(None, ge=2, le=50)
    """The side of the square arena, in m. The default is 2.5 m, and more above 4 robots."""
    obstacles: Count = Field(4, ge=0, le=16)
    """The number of pillars, which stand on a ring around the centre."""
    captors: Count = Field(1, ge=1, le=31)
    """The number of hunters that must be within `reach` of a prey to capture it."""
    reach: float | None = Field(None, gt=0, le=2)
    """The capture distance between centres, in m. The default is 0.3 m; two `burger` robots touch
    at 0.21 m."""
    observe: bool = False
    """If true, there are no captures, and hunters are rewarded for seeing the prey. The sum of
    their returns is the mean time for which a prey is in view, in s."""
    guidance: float = Field(0.1, ge=0, le=100)
    """The shaping reward for each metre by which a hunter approaches the nearest prey, or a prey
    retreats from the nearest hunter."""

    def find_unused_keys(self) -> dict[str, str]:
        if not self.observe:
            return {}
        return dict.fromkeys(("captors", "reach", "guidance"), "because task.observe is true")


class Pursuit(Task):
    """Hunters capture or track prey. The module docstring has the rules."""

    Settings = PursuitSettings
    roles: ClassVar = {"hunters": "hunter", "prey": "prey"}
    behaviours: ClassVar = {
        "hunter": pursuit_behaviours.HUNTER_BEHAVIOURS,
        "prey": pursuit_behaviours.PREY_BEHAVIOURS,
    }
    sighting_size = sightings.SIGHTING_SIZE

    def __init__(self, experiment: ExperimentSettings, batch: int) -> None:
        super().__init__(experiment, batch)
        settings = experiment.task
        assert isinstance(settings, PursuitSettings)
        robot_count = len(experiment.robots)
        robot_count_factor = math.sqrt(max(robot_count / DEFAULT_SIZE_ROBOT_COUNT, 1))
        # `scale` is the largest robot's radius over that of a TurtleBot3 Burger.
        size = settings.size or DEFAULT_SIZE_M * self.scale * robot_count_factor
        colours = [
            PREY_COLOUR if team_index == rules.PREY else hunter_colour
            for team_index, hunter_colour in zip(self.team_indices, cycle(PALETTE))
        ]
        obstacles = _make_pillar_ring(settings.obstacles, PILLAR_RING_FRACTION * size)
        self.arena = Arena(size, size, robots_of(experiment, colours), obstacles=obstacles)

        exchanges_sightings = experiment.communication.sightings
        terms = list(observation.TERMS)
        if exchanges_sightings:
            terms.append(observation.QUADRANT_TERM)
        self.declare_observation([*terms, make_range_term(settings.sectors)])

        self._is_tracking = settings.observe
        self._prey_count = int(np.count_nonzero(self.team_indices == rules.PREY))
        self._parameters = rules.PursuitParameters(
            team_indices=self.team_indices,
            is_penalized=get_penalized_mask(experiment),
            pillars=self.arena.pillars,
            inflated_pillars=placement.inflate_pillars(self.arena),
            placement_box=placement.inner_box(self.arena),
            hunter_spacing=placement.spacing(self.arena),
            prey_spacing=PREY_SPACING_M * self.scale,
            captor_count=settings.captors,
            reach=settings.reach or DEFAULT_REACH_M * self.scale,
            sight=settings.sight,
            guidance_weight=settings.guidance,
            tracking_reward=STEP_S / max(self._prey_count, 1),
        )
        self._sensor = observation.PursuitSensorParameters(
            teams=TeamSensorParameters(self.team_indices, self.arena.pillars, settings.sight),
            is_symmetric=settings.obstacles % QUADRANT_COUNT == 0,
            observes_quadrant=exchanges_sightings,
        )
        self._static_map = StaticMap(self.arena.walls, self.arena.pillars)
        # Working memory for the kernels. `batch` is the number of environments.
        self._scratch = np.empty((batch, robot_count))

        self._judge_capture_batch = cache_numba_dispatch(rules.judge_capture_batch)
        self._judge_tracking_batch = cache_numba_dispatch(rules.judge_tracking_batch)
        self._observe_batch = cache_numba_dispatch(observation.observe_batch)
        self._compute_hunter_commands = cache_numba_dispatch(
            pursuit_behaviours.compute_hunter_commands
        )
        self._compute_prey_commands = cache_numba_dispatch(pursuit_behaviours.compute_prey_commands)

    @classmethod
    def get_default_team(cls, robot_index: int, robot_count: int) -> str:
        return "prey" if robot_index == robot_count - 1 else "hunters"

    def validate_settings(self) -> None:
        parameters = self._parameters
        hunter_count = len(self.team_indices) - self._prey_count
        if self._prey_count == 0 or hunter_count < parameters.captor_count:
            raise make_validation_error(
                f"this pursuit needs at least {parameters.captor_count} of `hunters` and 1 of "
                f"`prey`, not {hunter_count} and {self._prey_count}",
                "robots",
            )
        pillars = self.arena.obstacles
        min_pillar_distance = 2 * PILLAR_RADIUS_M + parameters.hunter_spacing
        if len(pillars) > 1 and math.dist(pillars[0], pillars[1]) < min_pillar_distance:
            raise make_validation_error(
                f"no robot could pass between {len(pillars)} pillars in an arena of "
                f"{self.arena.width:g} m; enlarge task.size",
                "task",
                "obstacles",
            )
        min_reach = 2 * self.arena.max_robot_radius + MIN_REACH_MARGIN_M
        max_reach = parameters.prey_spacing / 2
        if not min_reach - REACH_TOLERANCE_M <= parameters.reach <= max_reach:
            raise make_validation_error(
                f"should be {min_reach:g} to {max_reach:g} m for these robots, "
                f"not {parameters.reach:g}",
                "task",
                "reach",
            )
        super().validate_settings()

    def reset(self, env_mask: Array, rng_states: Array, poses: Array) -> None:
        rules.reset_batch(env_mask, rng_states, poses, self._parameters)

    def judge(self, situation: Situation, verdict: Verdict) -> None:
        """Write the rewards for the state `situation` into `verdict`."""
        if self._is_tracking:
            self._judge_tracking_batch(situation, verdict, self._parameters)
        else:
            self._judge_capture_batch(situation, verdict, self._parameters, self._scratch)

    def observe(self, bodies: Array, features: Array) -> None:
        self._observe_batch(bodies, features, self._sensor, self._scratch)

    def behave(
        self, role: str, features: Array, behaviour_indices: Array, drive_parameters: Array
    ) -> Array:
        """Return the velocity commands [rows, 2] of the selected behaviours."""
        if role == "hunter":
            compute_commands = self._compute_hunter_commands
        else:
            compute_commands = self._compute_prey_commands
        commands = np.empty((len(features), 2))
        compute_commands(features, behaviour_indices, drive_parameters, self._static_map, commands)
        return commands

    def script(self, role: str, features: Array) -> Array:
        """Return the scripted policy's behaviour indices [rows]."""
        if role == "prey":
            behaviour = pursuit_behaviours.ROAM if self._is_tracking else pursuit_behaviours.FLEE
            return np.full(len(features), behaviour)
        behaviour_indices = np.empty(len(features), np.int64)
        pursuit_behaviours.select_hunter_behaviours(features, behaviour_indices)
        return behaviour_indices

    def encode_sighting(self, features: Array) -> Array:
        return sightings.encode_sighting(features)

    def merge_sighting(self, features: Array, received_sightings: Array) -> None:
        sightings.merge_sighting(features, received_sightings)

    def get_encoder_defaults(self, role: str) -> EncoderDefaults:
        sight = self._parameters.sight
        distance_edges = [0, sight / 3, 0.6 * sight, sight, 2 * sight]  # the last bin: not visible
        # How observations are discretised by default: an input has a bin count or bin edges.
        # `rival0` and `mate0` are the nearest opponent and team-mate, and `A.to_B` is the distance
        # from A to B in m. `inputs` serve behaviours, and `steering_inputs` wheel motions. Each
        # level of `learner.features.awareness` adds one of `neighbour_inputs`. `conditions` and
        # `relations` are the boolean inputs of the encodings with those names.
        return EncoderDefaults(
            inputs={
                "rival0.distance": distance_edges,
                "rival0.bearing": 3,
                "rival0.vy": 3,
                "mate0.distance": distance_edges,
            },
            neighbour_inputs=tuple(
                (f"{name}.to_rival0 < rival0.distance", f"{name}.bearing < rival0.bearing")
                for name in ("mate0", "mate1")
            ),
            steering_inputs={
                "rival0.bearing": BEARING_EDGES_RAD,
                "rival0.distance": distance_edges,
                "own.cos": 3,
                "own.sin": 3,
            },
            conditions=(
                "rival0.seen",
                "rival0.distance < 0.6",
                "rival0.vx < 0",
                "mate0.distance < 0.5",
            ),
            relations=("rival0.seen", "rival0.distance < mate0.distance", "rival0.vy < rival0.vx"),
        )


def _make_pillar_ring(
    pillar_count: int, ring_radius: float
) -> tuple[tuple[float, float, float], ...]:
    """Return evenly spaced pillars on a circle around the origin, for `Arena.obstacles`."""
    angles = [math.tau * (index + 0.5) / pillar_count for index in range(pillar_count)]
    return tuple(
        (ring_radius * math.cos(angle), ring_radius * math.sin(angle), PILLAR_RADIUS_M)
        for angle in angles
    )
