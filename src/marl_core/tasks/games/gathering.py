"""Gathering: agents of unequal speed collect apples from the middle of a board.

| | |
|---|---|
| Actions | Up, down, left, right; with `rules: text`, also stay |
| Observations | A one-hot plane of the board for each agent, and a plane for the apples |
| Reward | 1 for stepping onto an apple |
| Ending | The time limit only |

Each apple has a periodic timer, which advances after every move of any agent. An apple that spawns
under an agent is lost. With `rules: text`, an apple respawns `spawn_time` rounds after it was
collected, or as soon after that as its cell is free.

The agents move in turn, one move in each step, and a *round* has the moves of all of them. An
agent's *speed* is its number of moves in a round. The rules follow Sun, Chang, Wu and Lin (2018):
`rules: code` their code, and `rules: text` their paper.
A *region* is a disc that displays an agent or an apple.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from pydantic import Field

from marl_core.scene.arena import Region, X, Y
from marl_core.settings.base import Count
from marl_core.settings.experiment import ExperimentSettings
from marl_core.tasks.base import Situation, Verdict
from marl_core.tasks.games.base import sample_index
from marl_core.tasks.games.board import (
    CELL_SIZE_M,
    COLUMN,
    ROW,
    TARGET_COLOUR,
    get_grid_distance,
    set_region_cell,
)
from marl_core.tasks.games.turn_based_grid import (
    GridState,
    TurnBasedGrid,
    TurnBasedGridSettings,
    get_moving_agent,
    is_cell_occupied,
    move_agent,
)
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict

APPLE = Region(0.2 * CELL_SIZE_M, TARGET_COLOUR)


class GatheringSettings(TurnBasedGridSettings):
    """The settings of the task `gathering`."""

    spawn_time: Count = Field(5, ge=1, le=100_000)
    """The period of the timer that respawns each apple, in moves. With `rules: text`, it is the
    number of rounds from an apple's collection to its respawn."""


class Apples(NamedTuple):
    """The constants and the episode state of the apples."""

    cells: Array  # [apples, 2]
    spawn_period: int  # moves
    uses_text_rules: bool
    timers: Array  # [envs, apples]: the moves until each spawns
    is_present: Array  # [envs, apples]


class Gathering(TurnBasedGrid):
    """Agents collect apples on a board. The module docstring has the rules."""

    Settings = GatheringSettings

    def __init__(self, experiment: ExperimentSettings, env_count: int) -> None:
        super().__init__(experiment, env_count)
        settings = experiment.task
        assert isinstance(settings, GatheringSettings)
        self._all_cells = np.array(list(product(range(settings.size), repeat=2)))
        centre = settings.size // 2
        # The apple cells are at a Manhattan distance below `size // 2` from the centre cell.
        apple_cells = self._all_cells[abs(self._all_cells - centre).sum(axis=1) < centre]
        self.create_board((settings.size, settings.size), [APPLE] * len(apple_cells))

        agent_planes = [f"agent{index + 1}" for index in range(len(experiment.robots))]
        self.features = tuple(
            f"{plane}.{row}_{column}"
            for plane in (*agent_planes, "apple")
            for row, column in self._all_cells
        )
        self.feature_levels = (range(2),) * len(self.features)  # each feature is 0 or 1

        spawn_period = settings.spawn_time
        if self._uses_text_rules:
            spawn_period *= len(self._grid.moving_agents)  # the moves in a round
        self._apples = Apples(
            cells=apple_cells,
            spawn_period=spawn_period,
            uses_text_rules=self._uses_text_rules,
            timers=np.zeros((env_count, len(apple_cells)), np.int64),
            is_present=np.zeros((env_count, len(apple_cells)), bool),
        )
        self._step_envs = cache_numba_dispatch(_step_envs)
        self._write_observations = cache_numba_dispatch(_write_observations)

    def reset(self, env_mask: Array, rng_states: Array, poses: Array) -> None:
        super().reset(env_mask, rng_states, poses)
        _reset_apples(env_mask, rng_states, self._apples)

    def judge(self, situation: Situation, verdict: Verdict) -> None:
        """Apply the actions in `situation.choices`, and write the rewards into `verdict`."""
        self._step_envs(self._grid, self._apples, self.regions, situation, verdict)

    def observe(self, bodies: Array, features: Array) -> None:
        self._write_observations(self._grid, self._apples, features)

    def script(self, role: str, features: Array) -> Array:
        """Return the scripted actions: towards the nearest apple, or else towards the centre.

        `role`, the kind of player, is unused, because all players have one scripted policy.
        """
        # [rows, agents + 1, cells]: the last plane holds the apples.
        planes = features.reshape(len(features), -1, len(self._all_cells))
        agent_cells = self._all_cells[planes[:, :-1].argmax(axis=-1)]
        is_target = planes[:, -1] > 0
        centre_index = len(self._all_cells) // 2
        is_target[:, centre_index] |= ~is_target.any(axis=1)
        targets = np.where(is_target[..., None], self._all_cells, np.nan)
        player_cells = agent_cells[:, self.get_player_index(role)]
        return self._select_approach_actions(player_cells, targets, agent_cells)

    def state_dict(self) -> StateDict:
        apples = {"apple_timers": self._apples.timers, "apple_present": self._apples.is_present}
        return super().state_dict() | apples


@no_alloc_kernel
def _reset_apples(env_mask: Array, rng_states: Array, apples: Apples) -> None:
    max_delay = 1 if apples.uses_text_rules else apples.spawn_period
    for env_index in range(len(env_mask)):
        if not env_mask[env_index]:
            continue
        for apple_index in range(len(apples.cells)):
            delay = 1 + sample_index(rng_states, env_index, max_delay)
            apples.timers[env_index, apple_index] = delay
            apples.is_present[env_index, apple_index] = False


@no_alloc_kernel
def _step_envs(
    grid: GridState, apples: Apples, regions: Array, situation: Situation, verdict: Verdict
) -> None:
    # `situation.steps` is each environment's step index in its episode, and 0 is the reset.
    for env_index in range(len(situation.steps)):
        _step_env(env_index, grid, apples, situation, verdict)
        _update_regions(env_index, grid, apples, regions)


@no_alloc_kernel
def _step_env(
    env_index: int, grid: GridState, apples: Apples, situation: Situation, verdict: Verdict
) -> None:
    """Move the agent whose turn it is, and then collect and spawn the apples."""
    step = situation.steps[env_index]
    agent_index = get_moving_agent(grid, step)
    if step > 0:  # step 0 follows a reset, so no action has led to it
        move_agent(grid, env_index, agent_index, situation.choices[env_index, agent_index])
    agent_cell = grid.agent_cells[env_index, agent_index]
    for apple_index in range(len(apples.cells)):
        index = (env_index, apple_index)
        cell = apples.cells[apple_index]
        apples.timers[index] -= 1
        if apples.is_present[index] and get_grid_distance(agent_cell, cell) == 0:
            verdict.reward[env_index, agent_index] = 1
            apples.is_present[index] = False
            if apples.uses_text_rules:
                apples.timers[index] = apples.spawn_period
        if apples.timers[index] <= 0:
            is_occupied = is_cell_occupied(grid, env_index, cell[ROW], cell[COLUMN])
            apples.is_present[index] = not is_occupied
            apples.timers[index] = 0 if apples.uses_text_rules else apples.spawn_period


@no_alloc_kernel
def _update_regions(env_index: int, grid: GridState, apples: Apples, regions: Array) -> None:
    agent_count = grid.agent_cells.shape[1]
    for agent_index in range(agent_count):
        cell = grid.agent_cells[env_index, agent_index]
        set_region_cell(regions, env_index, agent_index, cell, grid.size)
    for apple_index in range(len(apples.cells)):
        region_index = agent_count + apple_index
        if apples.is_present[env_index, apple_index]:
            set_region_cell(regions, env_index, region_index, apples.cells[apple_index], grid.size)
        else:
            regions[env_index, region_index, X] = np.nan  # NaN hides the region
            regions[env_index, region_index, Y] = np.nan


@no_alloc_kernel
def _write_observations(grid: GridState, apples: Apples, features: Array) -> None:
    agent_count = grid.agent_cells.shape[1]
    for env_index in range(len(features)):
        observations = features[env_index]
        for agent_index in range(agent_count):
            cell = grid.agent_cells[env_index, agent_index]
            _set_plane_cell(observations, agent_index, cell, grid.size)
        for apple_index in range(len(apples.cells)):
            if apples.is_present[env_index, apple_index]:
                _set_plane_cell(observations, agent_count, apples.cells[apple_index], grid.size)


@no_alloc_kernel
def _set_plane_cell(observations: Array, plane_index: int, cell: Array, board_size: int) -> None:
    """Set one cell of one plane in all of `observations` [agents, features]."""
    feature_index = (plane_index * board_size + cell[ROW]) * board_size + cell[COLUMN]
    for agent_index in range(len(observations)):
        observations[agent_index, feature_index] = 1
