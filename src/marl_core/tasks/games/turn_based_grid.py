"""The base class of Gathering and Hunter Prey (Sun, Chang, Wu and Lin, 2018).

Up to four agents start in the corners of a square board. In each round they move in order: by
default the first once, the second twice and so on. A move off the board or onto another agent has
no effect.

The published results come from the authors' code, whose rules differ from the text of their paper.
`task.rules` selects between the two.
"""

from itertools import accumulate
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.env.turn_schedule import TurnSchedule
from marl_core.settings.base import CaseInsensitive, Count, make_validation_error
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.task import TaskSettings
from marl_core.tasks.games.base import Game
from marl_core.tasks.games.board import COLUMN, DIRECTIONS, OFFSETS, ROW, STAY
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.state import StateDict

START_CORNERS = np.array([(0, 0), (1, 1), (0, 1), (1, 0)])  # as fractions of the board
# Costs in `_select_approach_actions`, in moves. Both exceed any distance on a board.
MISSING_TARGET_DISTANCE = 99
BLOCKED_MOVE_PENALTY = 999


class TurnBasedGridSettings(TaskSettings):
    """The settings of the task `hunter_prey`, which `gathering` extends."""

    episode_steps: Count | None = Field(None, ge=1, le=10_000_000)  # type: ignore[assignment]
    """The time limit of an episode, in moves. If it is unset, `rounds` applies."""
    rounds: Count = Field(1000, ge=1, le=100_000)
    """The number of rounds in an episode. In a round, each agent makes its moves in turn."""
    rules: Annotated[Literal["code", "text"], CaseInsensitive] = "code"
    """`code` follows the code of Sun et al. (2018), which gave their results. `text` follows their
    paper."""
    size: Count = Field(5, ge=3, le=15)
    """The number of cells along each side of the board."""
    speeds: list[Annotated[Count, Field(ge=1, le=16)]] | None = None
    """Each agent's number of moves in a round. The default is 1, 2, 3 and 4."""

    def find_unused_keys(self) -> dict[str, str]:
        """Return each key that has no effect, with the reason."""
        return {"rounds": "because task.episode_steps is set"} if self.episode_steps else {}


class GridState(NamedTuple):
    """The board and the agents on it."""

    size: int  # cells along each side
    action_offsets: Array  # [actions, 2]: the change in row and column
    moving_agents: Array  # [steps of a round]: the index of the agent that moves
    agent_cells: Array  # [envs, agents, 2]


class TurnBasedGrid(Game):
    """A game in which agents of unequal speed take turns on a square board."""

    def __init__(self, experiment: ExperimentSettings, env_count: int) -> None:
        super().__init__(experiment, env_count)
        settings = experiment.task
        assert isinstance(settings, TurnBasedGridSettings)
        agent_count = len(experiment.robots)
        if agent_count > len(START_CORNERS):
            raise make_validation_error(
                f"{settings.name} has corners for 4 agents, not {agent_count}", "robots"
            )
        speeds = settings.speeds or range(1, agent_count + 1)
        if len(speeds) != agent_count:
            message = f"give one for each of the {agent_count} agents, not {len(speeds)}"
            raise make_validation_error(message, "task", "speeds")
        round_steps = sum(speeds)
        # A step is one move. Each agent moves in the steps [start, end) of every round.
        self.turns = [
            TurnSchedule(start=end - speed, end=end, period=round_steps)
            for end, speed in zip(accumulate(speeds), speeds, strict=True)
        ]
        self.max_episode_steps = settings.episode_steps or settings.rounds * round_steps
        self._uses_text_rules = settings.rules == "text"
        action_names = (STAY, *DIRECTIONS) if self._uses_text_rules else DIRECTIONS
        self.move_names = [action_names] * agent_count  # each agent's action names
        self._start_cells = START_CORNERS[:agent_count] * (settings.size - 1)
        self._grid = GridState(
            size=settings.size,
            action_offsets=np.array([OFFSETS[name] for name in action_names]),
            moving_agents=np.repeat(np.arange(agent_count), speeds),
            agent_cells=np.zeros((env_count, agent_count, 2), np.int64),
        )

    def validate_settings(self) -> None:
        super().validate_settings()
        for robot in self._experiment.robots:
            is_trainable = self._experiment.has_trainable_policy(robot)
            if is_trainable and robot.learner.requires_centralized_training:
                raise make_validation_error(
                    "agents that move in turn cannot learn as one team; choose dqn, hysteretic_dqn "
                    "or ippo, with learner.shared=false",
                    "learner",
                )

    def reset(self, env_mask: Array, rng_states: Array, poses: Array) -> None:
        """Put the agents in their corners, in the environments where `env_mask` is True."""
        self._grid.agent_cells[env_mask] = self._start_cells

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"cells": self._grid.agent_cells}

    def _select_approach_actions(self, cells: Array, targets: Array, obstacles: Array) -> Array:
        """Return the unblocked action [rows] that ends nearest to a target.

        Args:
            cells: The agent's cell, [rows, 2].
            targets: The targets' cells, [rows, targets, 2], with NaN for an absent one.
            obstacles: The occupied cells, [rows, obstacles, 2].
        """
        destinations = (cells[:, None] + self._grid.action_offsets)[:, :, None]
        distances = abs(destinations - targets[:, None]).sum(axis=-1)  # [rows, actions, targets]
        costs = np.nan_to_num(distances, nan=MISSING_TARGET_DISTANCE).min(axis=-1)
        is_blocked = (destinations == obstacles[:, None]).all(axis=-1).any(axis=-1)
        costs[is_blocked] += BLOCKED_MOVE_PENALTY
        return np.asarray(costs.argmin(axis=-1))


@no_alloc_kernel
def get_moving_agent(grid: GridState, step: int) -> int:
    """Return the index of the agent whose move leads to `step`."""
    return int(grid.moving_agents[(step - 1) % len(grid.moving_agents)])


@no_alloc_kernel
def is_cell_occupied(grid: GridState, env_index: int, row: int, column: int) -> bool:
    """Return whether an agent of environment `env_index` is in the cell (`row`, `column`)."""
    cells = grid.agent_cells[env_index]
    for agent_index in range(len(cells)):
        if cells[agent_index, ROW] == row and cells[agent_index, COLUMN] == column:
            return True
    return False


@no_alloc_kernel
def move_agent(grid: GridState, env_index: int, agent_index: int, action: int) -> None:
    """Apply an action, unless it leads off the board or onto an agent."""
    if not 0 <= action < len(grid.action_offsets):  # an external node can publish any action
        return
    cell = grid.agent_cells[env_index, agent_index]
    row = cell[ROW] + grid.action_offsets[action, ROW]
    column = cell[COLUMN] + grid.action_offsets[action, COLUMN]
    is_on_board = 0 <= row < grid.size and 0 <= column < grid.size
    if is_on_board and not is_cell_occupied(grid, env_index, row, column):
        cell[ROW] = row
        cell[COLUMN] = column
