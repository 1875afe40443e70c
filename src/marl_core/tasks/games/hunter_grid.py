"""Tan's hunter grid (1993): hunters with a short visual depth search for prey that moves at random.

| | |
|---|---|
| Actions | Up, down, left, right. A move into a wall has no effect, and cells can be shared |
| Observations | The offsets to the nearest prey and partner within `depth`, and the hunter's cell |
| Reward | 1 to each captor, and -0.1 for any other move |
| Ending | A capture, or the time limit |

A capture is a hunter on a prey's cell or, with `joint`, two hunters that are each on or next to it.
Captures are checked after the hunters move, and again after the prey moves. Unlike in the paper,
all positions are sampled again in every episode.

A scout is a robot that observes but cannot capture. A sighting is the message in which a robot
tells the others its own cell, and that of the prey if it sees one.
"""

from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.scene.arena import Region
from marl_core.settings.base import Count, make_validation_error
from marl_core.settings.encoder import EncoderDefaults
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.task import TaskSettings
from marl_core.tasks.base import Situation, Verdict
from marl_core.tasks.games.base import Game, sample_index
from marl_core.tasks.games.board import (
    CELL_SIZE_M,
    COLUMN,
    DIRECTIONS,
    OFFSETS,
    ROW,
    TARGET_COLOUR,
    get_grid_distance,
    set_region_cell,
)
from marl_core.utils.jit import Array, kernel, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict

PREY_FEATURES = ("prey.seen", "prey.down", "prey.right")
PARTNER_FEATURES = ("partner.seen", "partner.down", "partner.right")
FEATURES = (*PREY_FEATURES, *PARTNER_FEATURES, "own.row", "own.column")
# The index in FEATURES at which each group starts.
PREY_START = FEATURES.index("prey.seen")
PARTNER_START = FEATURES.index("partner.seen")
EGO_CELL_START = FEATURES.index("own.row")
# The indices within the group of the prey or the partner.
SEEN, DOWN, RIGHT = range(3)

PREY = Region(0.25 * CELL_SIZE_M, TARGET_COLOUR)  # the disc that depicts a prey
MOVE_COST = 0.1
ACTION_OFFSETS = np.array([OFFSETS[name] for name in DIRECTIONS])
SEARCH_RADIUS = 2  # cells from the centre, at which a scripted hunter circles
Depth = Annotated[Count, Field(ge=0, le=30)]


class HunterGridSettings(TaskSettings):
    """The settings of the task `hunter_grid`."""

    episode_steps: Count = Field(2000, ge=1, le=10_000_000)
    """The time limit of an episode, in moves."""
    size: Count = Field(10, ge=2, le=30)
    """The number of cells along each side of the board."""
    prey: Count = Field(1, ge=1, le=16)
    """The number of prey."""
    depth: Depth = 4
    """How far a hunter sees in each direction, in cells."""
    scouts: list[Depth] = Field([], max_length=31)
    """Each entry makes one of the last robots a scout, which observes but cannot capture, and is
    how far it sees, in cells."""
    joint: bool = False
    """Whether a capture requires two hunters, each on or next to the prey's cell."""


class HuntRules(NamedTuple):
    """The constants of the step kernel."""

    board_size: int
    hunter_count: int  # the first robots are hunters, and the others are scouts
    captor_count: int  # how many hunters a capture requires
    capture_distance: int  # in moves


class HunterGrid(Game):
    """Hunters search a board for prey. The module docstring has the rules."""

    Settings = HunterGridSettings
    # The twin (the built-in 2D simulator) is the batched world. A grid game uses no physics.
    defaults: ClassVar = {"world": "twin", "train": {"steps": 50_000, "envs": 1}}
    # A sighting has the layout of the prey's and the partner's features, with cells for offsets.
    sighting_size = len(PREY_FEATURES) + len(PARTNER_FEATURES)

    def __init__(self, experiment: ExperimentSettings, env_count: int) -> None:
        super().__init__(experiment, env_count)
        settings = experiment.task
        assert isinstance(settings, HunterGridSettings)
        robot_count = len(experiment.robots)
        hunter_count = robot_count - len(settings.scouts)
        self._rules = HuntRules(
            board_size=settings.size,
            hunter_count=hunter_count,
            captor_count=2 if settings.joint else 1,
            capture_distance=1 if settings.joint else 0,
        )
        if hunter_count < self._rules.captor_count:
            raise make_validation_error(
                f"a capture requires {self._rules.captor_count} robots that are not scouts, "
                f"but {len(settings.scouts)} of the {robot_count} are in task.scouts",
                "robots",
            )
        self.create_board((settings.size, settings.size), [PREY] * settings.prey)
        self.features = FEATURES
        offsets = range(1 - settings.size, settings.size)
        target_levels = (range(2), offsets, offsets)
        cell_levels = (range(settings.size), range(settings.size))
        # The integers that each feature can take.
        self.feature_levels = (*target_levels, *target_levels, *cell_levels)
        self.move_names = [DIRECTIONS] * robot_count
        self._depths = np.array([settings.depth] * hunter_count + settings.scouts)
        # The robots, and then the prey.
        self._cells = np.zeros((env_count, robot_count + settings.prey, 2), np.int64)
        self._step_hunts = cache_numba_dispatch(_step_hunts)

    def get_encoder_defaults(self, role: str) -> EncoderDefaults:
        # A tabular learner's state: the prey's features, and optionally the partner's.
        return EncoderDefaults(dict.fromkeys(PREY_FEATURES), (PARTNER_FEATURES,))

    def reset(self, env_mask: Array, rng_states: Array, poses: Array) -> None:
        """Do nothing: `judge` samples the cells, at step 0."""

    def judge(self, situation: Situation, verdict: Verdict) -> None:
        """Apply the actions in `situation`, and write the rewards and endings into `verdict`."""
        self._step_hunts(self._rules, self._cells, self.regions, situation, verdict)

    def observe(self, bodies: Array, features: Array) -> None:
        _write_observations(self._cells, self._depths, features)

    def script(self, role: str, features: Array) -> Array:
        """Take a shortest path to the prey. If none is visible, circle the centre.

        `role`, the kind of player, is unused, because all players have one scripted policy.
        """
        centre = np.full(2, self._rules.board_size // 2)
        cells = features[:, EGO_CELL_START : EGO_CELL_START + 2]
        to_centre = centre - cells - 0.5  # to the top left corner of the cell `centre`
        tangent = to_centre[:, ::-1] * (1, -1)  # rotated by a quarter turn
        radial_error = abs(to_centre).max(axis=1, keepdims=True) - SEARCH_RADIUS
        to_prey = features[:, PREY_START + DOWN : PREY_START + RIGHT + 1]
        sees_prey = features[:, PREY_START + SEEN, None] != 0
        direction = np.where(sees_prey, to_prey, tangent + to_centre * radial_error)
        return np.asarray((direction @ ACTION_OFFSETS.T).argmax(axis=1))

    def encode_sighting(self, features: Array) -> Array:
        return _encode_sightings(features, self.sighting_size)

    def merge_sighting(self, features: Array, sightings: Array) -> None:
        _merge_sightings(features, sightings)

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"cells": self._cells}


@kernel
def _encode_sightings(features: Array, sighting_size: int) -> Array:
    """Report the prey's cell, if it is visible, and the sender's cell as that of a partner."""
    sightings = np.zeros((len(features), sighting_size))
    for row in range(len(features)):
        sightings[row, PREY_START + SEEN] = features[row, PREY_START + SEEN]
        sightings[row, PARTNER_START + SEEN] = 1
        for axis in range(2):
            coordinate = features[row, EGO_CELL_START + axis]
            prey_offset = features[row, PREY_START + DOWN + axis]
            sightings[row, PREY_START + DOWN + axis] = coordinate + prey_offset
            sightings[row, PARTNER_START + DOWN + axis] = coordinate
    return sightings


@kernel
def _merge_sightings(features: Array, sightings: Array) -> None:
    """Fill in the prey and the partner from `sightings`, in each row that does not see them."""
    for row in range(len(features)):
        for start in (PREY_START, PARTNER_START):
            if sightings[row, start + SEEN] > 0 and features[row, start + SEEN] == 0:
                features[row, start + SEEN] = 1
                for axis in range(2):
                    index = start + DOWN + axis
                    offset = sightings[row, index] - features[row, EGO_CELL_START + axis]
                    features[row, index] = offset


@no_alloc_kernel
def _step_hunts(
    rules: HuntRules, cells: Array, regions: Array, situation: Situation, verdict: Verdict
) -> None:
    for env_index in range(len(cells)):
        env_cells = cells[env_index]
        # `situation.steps` is each environment's step index in its episode, and 0 is the reset.
        if situation.steps[env_index] == 0:
            for index, axis in np.ndindex(env_cells.shape):
                # `streams` has each environment's random number generator state.
                coordinate = sample_index(situation.streams, env_index, rules.board_size)
                env_cells[index, axis] = coordinate
        else:
            _step_hunt(env_index, rules, env_cells, situation, verdict)
        for index in range(len(env_cells)):
            # `regions` has the positions at which the robots and the prey are displayed.
            set_region_cell(regions, env_index, index, env_cells[index], rules.board_size)


@no_alloc_kernel
def _step_hunt(
    env_index: int, rules: HuntRules, cells: Array, situation: Situation, verdict: Verdict
) -> None:
    """Move one environment's robots, and then its prey. `cells` is [robots + prey, 2]."""
    rewards = verdict.reward[env_index]
    robot_count = len(rewards)
    for robot_index in range(robot_count):
        _move_cell(cells[robot_index], situation.choices[env_index, robot_index], rules.board_size)
        if robot_index < rules.hunter_count:
            rewards[robot_index] = -MOVE_COST
    has_capture = _reward_captures(rules, cells, rewards)
    if not has_capture:
        for prey_index in range(robot_count, len(cells)):
            action = sample_index(situation.streams, env_index, len(ACTION_OFFSETS))
            _move_cell(cells[prey_index], action, rules.board_size)
        has_capture = _reward_captures(rules, cells, rewards)
    verdict.terminated[env_index] = has_capture


@no_alloc_kernel
def _move_cell(cell: Array, action: int, board_size: int) -> None:
    """Apply `action` to `cell` [2] in place. A move into a wall has no effect."""
    if not 0 <= action < len(ACTION_OFFSETS):  # an external node can publish any action
        return
    for axis in range(2):
        cell[axis] = min(max(cell[axis] + ACTION_OFFSETS[action, axis], 0), board_size - 1)


@no_alloc_kernel
def _reward_captures(rules: HuntRules, cells: Array, rewards: Array) -> bool:
    """Set each captor's entry of `rewards` [robots] to 1, and return whether there is a capture."""
    has_capture = False
    for prey_index in range(len(rewards), len(cells)):
        nearby_count = 0
        for hunter_index in range(rules.hunter_count):
            if get_grid_distance(cells[hunter_index], cells[prey_index]) <= rules.capture_distance:
                nearby_count += 1
        if nearby_count < rules.captor_count:
            continue
        has_capture = True
        for hunter_index in range(rules.hunter_count):
            if get_grid_distance(cells[hunter_index], cells[prey_index]) <= rules.capture_distance:
                rewards[hunter_index] = 1
    return has_capture


@no_alloc_kernel
def _write_observations(cells: Array, depths: Array, features: Array) -> None:
    for env_index in range(len(cells)):
        for robot_index in range(len(depths)):
            observation = features[env_index, robot_index]
            _write_observation(cells[env_index], depths, robot_index, observation)


@no_alloc_kernel
def _write_observation(cells: Array, depths: Array, robot_index: int, observation: Array) -> None:
    """Fill in one robot's zeroed `observation`. Of equally near targets, it sees the first."""
    observation[EGO_CELL_START + ROW] = cells[robot_index, ROW]
    observation[EGO_CELL_START + COLUMN] = cells[robot_index, COLUMN]
    for target_index in range(len(cells)):
        down = cells[target_index, ROW] - cells[robot_index, ROW]
        right = cells[target_index, COLUMN] - cells[robot_index, COLUMN]
        if target_index == robot_index or max(abs(down), abs(right)) > depths[robot_index]:
            continue
        start = PARTNER_START if target_index < len(depths) else PREY_START
        nearest_distance = abs(observation[start + DOWN]) + abs(observation[start + RIGHT])
        if observation[start + SEEN] == 0 or abs(down) + abs(right) < nearest_distance:
            observation[start + SEEN] = 1
            observation[start + DOWN] = down
            observation[start + RIGHT] = right
