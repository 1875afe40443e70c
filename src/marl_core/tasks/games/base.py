"""The base class of grid and matrix games, which have no physics.

No simulator moves the players: a game's `judge`, its reward function, applies their actions itself.
"""

from collections.abc import Sequence
from itertools import cycle
from typing import ClassVar

import numpy as np

from marl_core.scene.arena import Mark, Region
from marl_core.scene.colours import PALETTE, Colour
from marl_core.settings.base import make_validation_error
from marl_core.settings.experiment import ExperimentSettings
from marl_core.tasks.base import BaseTask, robots_of
from marl_core.tasks.games.board import STAY, create_board_arena
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel

# The learner settings that only apply to robots, each with the value that disables it.
ROBOT_ONLY_LEARNER_SETTINGS = {"action_repeat": 1, "actions": "primitives", "team_radius": None}


class Game(BaseTask):
    """A task with discrete moves and no physics.

    A subclass sets `features` (the observation's column names), `feature_levels` (the integers that
    each can take) and `move_names` (each player's action names), and calls `create_board`.
    """

    # `twin` names the built-in batched simulator, the only value of `world` that a game accepts.
    defaults: ClassVar = {"world": "twin"}
    # By team. Robots with the same role can exchange policies.
    roles: ClassVar = {"players": "player"}
    move_names: Sequence[tuple[str, ...]]

    def __init__(self, experiment: ExperimentSettings, env_count: int) -> None:
        super().__init__(experiment, env_count)
        player_count = len(experiment.robots)
        self._player_index_by_role = {self.get_role(index): index for index in range(player_count)}

    def create_board(
        self,
        board_shape: tuple[int, int],
        objects: Sequence[Region] = (),
        markings: Sequence[Mark] = (),
        player_colours: Sequence[Colour] = PALETTE,
    ) -> None:
        """Set `arena` and `regions`, which display the game in reports and in RViz.

        A region is a displayed disc. `regions` has their positions in m, [envs, regions, 2].

        Args:
            board_shape: The number of rows and of columns, or `NO_BOARD`.
            objects: The movable objects. In `regions`, they follow the players.
            markings: The fixed markings.
            player_colours: The players' colours, repeated as necessary.
        """
        players = robots_of(self._experiment, cycle(player_colours))
        self.arena = create_board_arena(board_shape, players, objects, markings)
        self.regions = np.zeros((len(self.regions), len(self.arena.regions), 2))

    def get_role(self, robot_index: int) -> str:
        """Return a role that no other player has, because a policy depends on the player index."""
        return f"player {robot_index + 1}"

    def get_player_index(self, role: str) -> int:
        """Return the index of the player that has `role`."""
        return self._player_index_by_role[role]

    def are_actions_legal(self, actions: Sequence[int]) -> bool:
        if len(actions) != len(self.move_names):
            return False
        return all(
            0 <= action < len(names) for action, names in zip(actions, self.move_names, strict=True)
        )

    def validate_settings(self) -> None:
        for robot, move_names in zip(self._experiment.robots, self.move_names, strict=True):
            if self._experiment.get_policy(robot) == "idle" and move_names[0] != STAY:
                raise make_validation_error(
                    f"{robot.name} cannot be idle: this game has no `{STAY}` action", "policy"
                )


def validate_game_settings(experiment: ExperimentSettings) -> None:
    """Reject the settings that only apply to robots. Call this before constructing the game."""
    game_name = experiment.task.name
    if experiment.world != "twin":
        raise make_validation_error(
            f"{game_name} is a game with no physics; use world=twin", "world"
        )
    for robot_index, robot in enumerate(experiment.robots):
        if robot.max_speed:
            message = f"the players of {game_name} have no wheels"
            if hasattr(experiment.task, "speeds"):
                message += "; set task.speeds"
            raise make_validation_error(message, "robots", robot_index, "max_speed")
        for key, disabled_value in ROBOT_ONLY_LEARNER_SETTINGS.items():
            default_value = type(robot.learner).model_fields[key].default
            if getattr(robot.learner, key) not in (disabled_value, default_value):
                raise make_validation_error(
                    f"{game_name} is played move by move, with no physics; leave this unset",
                    "learner",
                    key,
                )
        if experiment.get_policy(robot) == "self_play":
            raise make_validation_error(
                f"self_play is impossible in {game_name}, where no policy fits two players; "
                "let both learn",
                "policy",
            )


@no_alloc_kernel
def sample_index(rng_states: Array, env_index: int, count: int) -> int:
    """Return a uniformly distributed integer from 0 to `count - 1`."""
    return int(rng.uniform(rng_states, env_index, 0.0, float(count)))
