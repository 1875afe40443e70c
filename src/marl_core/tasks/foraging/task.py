"""Foraging with a fixed supply of food.

| | |
|---|---|
| Actions | Motions, or the behaviours `wait`, `nearest_food`, `second_food`, `centre` |
| Observations | Own velocity; the centre; the 3 nearest items and robots; range sectors |
| Reward | 1 for each item, to the nearest robot within `reach` of it |
| Guidance | Progress towards the nearest visible item, or towards the nest |
| Ending | The time limit only |

With a `nest`, a robot carries one item at a time, observes whether it has one, and is rewarded when
it brings the item to the centre.

Each item has a free-running periodic timer. When it expires, an item that was collected reappears
at a random position. The supply is therefore independent of how fast the robots collect, so an item
that one robot leaves is available to another.

*Behaviours* are controllers that a policy can select in place of wheel motions. *Guidance* is the
potential-based shaping reward. `judge` computes the rewards, and `script` is the scripted policy.
A *range sector* is the distance to the nearest surface within one angular sector around a robot.
"""

import math
from itertools import cycle
from typing import ClassVar

import numpy as np
from pydantic import Field

from marl_core.scene.arena import Arena, Mark, Region
from marl_core.scene.colours import PALETTE
from marl_core.sensors.observation_layout import make_range_term
from marl_core.settings.base import Count
from marl_core.settings.encoder import BEARING_EDGES_RAD, BinSpec, EncoderDefaults
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.task import ArenaSettings
from marl_core.tasks.base import Situation, Task, Verdict, robots_of
from marl_core.tasks.common import placement
from marl_core.tasks.foraging import behaviours as forager_behaviours
from marl_core.tasks.foraging import observation, rules
from marl_core.utils.jit import Array
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict

DEFAULT_REACH_M = 0.15
DEFAULT_AREA_PER_ROBOT_M2 = 2
MIN_DEFAULT_SIZE_M = 2.0
DEFAULT_ITEMS_PER_ROBOT = 1.5
NEST_RADIUS_FRACTION = 1 / 8  # of the side of the arena
FOOD_COLOUR = (0.2, 0.7, 0.25)
NEST_COLOUR = (0.8, 0.6, 0.25)
# A region is a disc without physics that the task moves. A load is an item that a robot carries.
ITEM_REGION = Region(radius=0.05, colour=FOOD_COLOUR)
LOAD_REGION = Region(radius=0.04, colour=FOOD_COLOUR, height=0.175)  # on top of a robot


class ForagingSettings(ArenaSettings):
    """The settings of the task `foraging`."""

    size: float | None = Field(None, ge=0.5, le=50)
    """The side of the square arena, in m. The default gives 2 m² a robot, and is at least 2 m."""
    food: Count | None = Field(None, ge=1, le=256)
    """The maximum number of items on the floor. The default is three for every two robots."""
    refill_steps: Count = Field(210, ge=1, le=10_000_000)
    """The period of each item's timer, in steps. When it expires, a collected item reappears."""
    reach: float | None = Field(None, ge=0.02, le=1)
    """A robot collects an item within this distance of its centre, in m. The default is 0.15 m."""
    nest: bool = False
    """If true, an item is rewarded only once a robot has carried it to the centre."""
    guidance: float = Field(0.3, ge=0, le=100)
    """The shaping reward for each metre of progress towards the nearest visible item, or towards
    the centre while the robot carries one."""


class Foraging(Task):
    """Robots collect food items. The module docstring has the rules."""

    Settings = ForagingSettings
    # The role of each team, and the behaviours of each role.
    roles: ClassVar = {"foragers": "forager"}
    behaviours: ClassVar = {"forager": forager_behaviours.BEHAVIOURS}

    def __init__(self, experiment: ExperimentSettings, batch: int) -> None:
        """`batch` is the number of environments."""
        super().__init__(experiment, batch)
        settings = experiment.task
        assert isinstance(settings, ForagingSettings)
        robot_count = len(experiment.robots)
        default_size = max(MIN_DEFAULT_SIZE_M, math.sqrt(DEFAULT_AREA_PER_ROBOT_M2 * robot_count))
        # `scale` is the largest robot's radius over that of a TurtleBot3 Burger.
        size = settings.size or self.scale * default_size
        item_count = settings.food or math.ceil(DEFAULT_ITEMS_PER_ROBOT * robot_count)

        regions = [ITEM_REGION] * item_count
        marks = []
        terms = list(observation.TERMS)  # each is a group of observation columns
        nest_radius = 0.0
        if settings.nest:
            nest_radius = size * NEST_RADIUS_FRACTION
            regions += [LOAD_REGION] * robot_count
            # A floor marking with a `depth` of 0 is a disc.
            marks.append(Mark(x=0, y=0, width=2 * nest_radius, depth=0, colour=NEST_COLOUR))
            terms.append(observation.CARRYING_TERM)
        robots = robots_of(experiment, cycle(PALETTE))
        self.arena = Arena(size, size, robots, regions=tuple(regions), marks=tuple(marks))
        self.declare_observation([*terms, make_range_term(settings.sectors)])

        self._has_nest = settings.nest
        self.regions = np.full((batch, len(regions), 2), np.nan)  # x and y; NaN while absent
        self._state = rules.ForagingState(
            regions=self.regions, refill_timers=np.zeros((batch, item_count), np.int64)
        )
        self._parameters = rules.ForagingParameters(
            placement_box=placement.inner_box(self.arena),
            robot_spacing=placement.spacing(self.arena),
            pillars=self.arena.pillars,
            refill_steps=settings.refill_steps,
            reach=settings.reach or DEFAULT_REACH_M * self.scale,
            sight=settings.sight,
            guidance_weight=settings.guidance,
            nest_radius=nest_radius,
        )
        self._sensor = observation.ForagingSensorParameters(settings.sight, settings.nest)
        self._sensor_scratch = observation.ForagingSensorScratch(
            item_distances=np.empty((batch, item_count)),
            robot_distances=np.empty((batch, robot_count)),
        )

        self._judge_batch = cache_numba_dispatch(rules.judge_batch)
        self._observe_batch = cache_numba_dispatch(observation.observe_batch)

    def reset(self, env_mask: Array, rng_states: Array, poses: Array) -> None:
        """Start an episode where `env_mask` is True, and write the initial `poses`."""
        rules.reset_batch(env_mask, rng_states, poses, self._state, self._parameters)

    def judge(self, situation: Situation, verdict: Verdict) -> None:
        self._judge_batch(situation, verdict, self._state, self._parameters)

    def observe(self, bodies: Array, features: Array) -> None:
        """Write `features` [envs, robots, features] for the body states [envs, bodies, 6]."""
        self._observe_batch(bodies, self.regions, features, self._sensor, self._sensor_scratch)

    def behave(
        self, role: str, features: Array, behaviour_indices: Array, drive_parameters: Array
    ) -> Array:
        """Run one behaviour for each row of `features`. Return (v, w) in m/s and rad/s."""
        commands = np.empty((len(features), 2))
        forager_behaviours.compute_commands(
            features, behaviour_indices, drive_parameters, self._has_nest, commands
        )
        return commands

    def script(self, role: str, features: Array) -> Array:
        """Return the behaviour that the scripted policy selects for each row of `features`.

        `role`, the kind of player, is unused, because all players have one scripted policy.
        """
        behaviour_indices = np.empty(len(features), np.int64)
        forager_behaviours.select_behaviours(features, self._has_nest, behaviour_indices)
        return behaviour_indices

    def get_encoder_defaults(self, role: str) -> EncoderDefaults:
        """Return how observations are discretised by default: by a bin count or by bin edges.

        `food0` and `robot0` are the nearest item and robot, and `A.to_B` is a distance in m.
        `neighbour_inputs` are added for each nearby robot, and `steering_inputs` replace `inputs`
        if the actions are wheel motions. `conditions` and `relations` are the boolean inputs of
        the encodings with those names.
        """
        load_inputs: dict[str, BinSpec] = {}
        nest_inputs: dict[str, BinSpec] = {}
        if self._has_nest:
            load_inputs["carrying"] = None
            nest_inputs["centre.bearing"] = BEARING_EDGES_RAD
        food_flags = (*load_inputs, "food0.seen", "food1.seen")
        return EncoderDefaults(
            inputs={
                **load_inputs,
                "food0.distance": [0, 0.4, 0.8, 1.4, 3, 4],
                "food1.distance": [0, 1, 3, 4],
                "centre.distance": 3,
            },
            neighbour_inputs=tuple(
                (f"robot{slot}.to_food0 < food0.distance",)
                for slot in range(observation.SLOT_COUNT)
            ),
            steering_inputs={
                **load_inputs,
                "food0.bearing": BEARING_EDGES_RAD,
                "food0.seen": None,
                **nest_inputs,
            },
            conditions=(*food_flags, "centre.distance < 0.3", "robot0.distance < 0.4"),
            relations=(*food_flags, "food0.distance < centre.distance"),
        )

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"timers": self._state.refill_timers}
