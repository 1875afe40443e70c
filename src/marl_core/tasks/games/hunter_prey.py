"""Hunter Prey: agents of unequal speed race to a stationary prey, which respawns when it is caught.

| | |
|---|---|
| Actions | Up, down, left, right; with `rules: text`, also stay |
| Observations | The offsets, in rows and columns, to the prey and to each other agent |
| Reward | 1 for stepping onto the prey |
| Guidance | For any other move, the change in 1 / d, where d is the distance to the prey |
| Ending | The time limit only |

Guidance is the shaping reward. `rules: text` follows the text of the paper (Sun, Chang, Wu and Lin,
2018) instead of its code. Every move's guidance is then 0.99 P(s') - P(s), and it is diminished
along with the reward: multiplied by a factor that falls as the agent's recent reward grows. The
paper's potential P = 1 / d is infinite on the prey, so P = 1 / (1 + d) here.
"""

from typing import NamedTuple

import numpy as np

from marl_core.env.specs import GuidanceMode
from marl_core.scene.arena import Region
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

PREY_REGION = Region(0.25 * CELL_SIZE_M, TARGET_COLOUR)  # the disc that depicts the prey
TEXT_RULES_GAMMA = 0.99  # the discount in the guidance, with `rules: text`


class Prey(NamedTuple):
    """The episode state of the prey."""

    cells: Array  # [envs, 2]
    uses_text_rules: bool  # selects the formula of the guidance towards the prey


class HunterPrey(TurnBasedGrid):
    """Agents race to a stationary prey. The module docstring has the rules."""

    Settings = TurnBasedGridSettings
    uses_potential = False  # `judge` writes the guidance itself, and not a potential

    def __init__(self, experiment: ExperimentSettings, env_count: int) -> None:
        super().__init__(experiment, env_count)
        size = self._grid.size
        self.create_board((size, size), [PREY_REGION])
        if self._uses_text_rules:
            self.guidance_mode = GuidanceMode.DIMINISHED
        other_agents = [f"other{number}" for number in range(1, len(experiment.robots))]
        self.features = tuple(
            f"{target}.{axis}" for target in ("prey", *other_agents) for axis in ("down", "right")
        )
        # The integer values that each feature can take.
        self.feature_levels = (range(1 - size, size),) * len(self.features)
        self._prey = Prey(np.zeros((env_count, 2), np.int64), self._uses_text_rules)
        self._step_envs = cache_numba_dispatch(_step_envs)

    def judge(self, situation: Situation, verdict: Verdict) -> None:
        """Apply the action in `situation`, and write the reward and guidance into `verdict`."""
        self._step_envs(self._grid, self._prey, self.regions, situation, verdict)

    def observe(self, bodies: Array, features: Array) -> None:
        """Write each agent's observation into `features`. A grid game has no `bodies`."""
        _write_observations(self._grid.agent_cells, self._prey.cells, features)

    def script(self, role: str, features: Array) -> Array:
        """Return the scripted policy's actions, which move towards the prey.

        `role`, the kind of player, is unused, because all players have one scripted policy.
        """
        offsets = features.reshape(len(features), -1, 2)
        origins = np.zeros((len(features), 2))  # the agent's cell, since offsets are relative to it
        # The prey is the target, and the other agents are obstacles.
        return self._select_approach_actions(origins, offsets[:, :1], offsets[:, 1:])

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"prey_cells": self._prey.cells}


@no_alloc_kernel
def _step_envs(
    grid: GridState, prey: Prey, regions: Array, situation: Situation, verdict: Verdict
) -> None:
    """Apply one turn in each environment, and move `regions`, the discs that depict the state.

    `situation.choices` has the actions, and `situation.streams` the random number generator states.
    """
    agent_count = grid.agent_cells.shape[1]
    # `situation.steps` is each environment's step index in its episode, and 0 is the reset.
    for env_index in range(len(situation.steps)):
        if situation.steps[env_index] == 0:
            _spawn_prey(env_index, grid, prey, situation.streams)
        else:
            _step_env(env_index, grid, prey, situation, verdict)
        for agent_index in range(agent_count):
            cell = grid.agent_cells[env_index, agent_index]
            set_region_cell(regions, env_index, agent_index, cell, grid.size)
        set_region_cell(regions, env_index, agent_count, prey.cells[env_index], grid.size)


@no_alloc_kernel
def _step_env(
    env_index: int, grid: GridState, prey: Prey, situation: Situation, verdict: Verdict
) -> None:
    """Move the agent whose turn it is, and write its reward and guidance."""
    agent_index = get_moving_agent(grid, situation.steps[env_index])
    agent_cell = grid.agent_cells[env_index, agent_index]
    prey_cell = prey.cells[env_index]
    previous_distance = get_grid_distance(agent_cell, prey_cell)
    move_agent(grid, env_index, agent_index, situation.choices[env_index, agent_index])
    is_caught = get_grid_distance(agent_cell, prey_cell) == 0
    if is_caught:
        verdict.reward[env_index, agent_index] = 1
        _spawn_prey(env_index, grid, prey, situation.streams)
    distance = get_grid_distance(agent_cell, prey_cell)
    if prey.uses_text_rules:
        guidance = TEXT_RULES_GAMMA / (1 + distance) - 1 / (1 + previous_distance)
        verdict.guidance[env_index, agent_index] = guidance
    elif not is_caught:
        verdict.guidance[env_index, agent_index] = 1 / distance - 1 / previous_distance


@no_alloc_kernel
def _spawn_prey(env_index: int, grid: GridState, prey: Prey, rng_states: Array) -> None:
    """Move the prey to a uniformly sampled free cell."""
    while True:
        row, column = divmod(sample_index(rng_states, env_index, grid.size**2), grid.size)
        if not is_cell_occupied(grid, env_index, row, column):
            prey.cells[env_index, ROW] = row
            prey.cells[env_index, COLUMN] = column
            return


@no_alloc_kernel
def _write_observations(agent_cells: Array, prey_cells: Array, features: Array) -> None:
    for env_index in range(len(features)):
        for agent_index in range(agent_cells.shape[1]):
            observation = features[env_index, agent_index]
            _write_observation(
                agent_cells[env_index], prey_cells[env_index], agent_index, observation
            )


@no_alloc_kernel
def _write_observation(
    agent_cells: Array, prey_cell: Array, agent_index: int, observation: Array
) -> None:
    """Write one agent's offsets to the prey, and then to each other agent."""
    for axis in range(2):
        observation[axis] = prey_cell[axis] - agent_cells[agent_index, axis]
    start = 2  # after the prey's offsets in rows and in columns
    for other_index in range(len(agent_cells)):
        if other_index == agent_index:
            continue
        for axis in range(2):
            offset = agent_cells[other_index, axis] - agent_cells[agent_index, axis]
            observation[start + axis] = offset
        start += 2
