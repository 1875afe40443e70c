"""A repeated matrix game: one of the classic games, or one with the user's payoffs.

| | |
|---|---|
| Actions | One for each row, for each column, and so on for further players |
| Observations | A constant |
| Reward | The player's payoff |
| Ending | Every move ends a game |
"""

from collections.abc import Iterator
from string import ascii_lowercase
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from marl_core.env.markov_game import (
    GameTransition,
    JointAction,
    MarkovGame,
    StateFeatures,
    build_markov_game,
)
from marl_core.settings.base import CaseInsensitive, find_inapplicable_keys, make_validation_error
from marl_core.tasks.games.board import NO_BOARD
from marl_core.tasks.games.finite_game import FiniteGame, FiniteGameSettings
from marl_core.utils.jit import Array

MAX_ACTION_COUNT = len(ascii_lowercase)  # unnamed actions are called a, b, c and so on
MAX_JOINT_ACTION_COUNT = 4096
MAX_PAYOFF = 1e7
FORMAT_HINT = "Put each robot's array under its name, as in {a: [[3, 0], [5, 1]], b: ...}"
ClassicGame = Literal[
    "matching_pennies", "three_pennies", "rock_paper_scissors", "climbing", "penalty", "chicken"
]
CLASSIC_ACTION_NAMES = {
    "matching_pennies": ("heads", "tails"),
    "three_pennies": ("heads", "tails"),
    "rock_paper_scissors": ("rock", "paper", "scissors"),
    "chicken": ("swerve", "dare"),
}


class MatrixSettings(FiniteGameSettings):
    """The settings of the task `matrix`."""

    game: Annotated[ClassicGame, CaseInsensitive] = "matching_pennies"
    """The classic game to play: `matching_pennies`, `three_pennies`, `rock_paper_scissors`,
    `climbing`, `penalty` or `chicken`."""
    penalty: float = Field(-100, ge=-MAX_PAYOFF, le=MAX_PAYOFF)
    """The payoff k for miscoordination in the `penalty` game."""
    payoffs: Any = None
    """Custom payoffs, which replace `game`: an array under each robot's name, or one for all."""

    def find_unused_keys(self) -> dict[str, str]:
        """Return the settings that have no effect, each with its reason."""
        # `scatter` is the fraction of games that start in a random state.
        reasons = {"scatter": "in a matrix game, which has one state"}
        if self.payoffs is not None:
            return reasons | dict.fromkeys(("game", "penalty"), "because task.payoffs is set")
        return reasons | find_inapplicable_keys("task.game", self.game, {"penalty": ("penalty",)})

    @field_validator("payoffs")
    @classmethod
    def _validate_payoffs(cls, payoffs: Any) -> Any:
        if payoffs is None:
            return None
        if isinstance(payoffs, dict):
            return {str(name): _convert_to_floats(array) for name, array in payoffs.items()}
        return _convert_to_floats(payoffs)


class MatrixGame(FiniteGame):
    """A game with one state, whose payoffs `MatrixSettings` selects."""

    Settings = MatrixSettings

    def build_game(self, settings: FiniteGameSettings) -> MarkovGame:
        assert isinstance(settings, MatrixSettings)
        if settings.payoffs is None:
            payoffs = _build_classic_payoffs(settings.game, settings.penalty)
            action_names = CLASSIC_ACTION_NAMES.get(settings.game)
        else:
            payoffs = _stack_custom_payoffs(settings.payoffs, self._experiment.robot_names)
            action_names = None
        action_counts = payoffs.shape[1:]
        self.features = ("state",)
        self.move_names = [
            action_names or tuple(ascii_lowercase[:count]) for count in action_counts
        ]
        self.create_board(NO_BOARD)

        def list_transitions(
            _state: StateFeatures, actions: JointAction
        ) -> Iterator[GameTransition]:
            # The probability is 1, and a next state of None ends the game.
            yield GameTransition(1, None, [player_payoffs[actions] for player_payoffs in payoffs])

        return build_markov_game(
            feature_sizes=[1],
            action_counts=action_counts,
            initial_states=[(0,)],
            list_transitions=list_transitions,
        )


def _convert_to_floats(payoffs: Any) -> Any:
    """Return `payoffs` as nested lists of floats, or raise a validation error."""
    try:
        array = np.array(payoffs, float)
    except (TypeError, ValueError, OverflowError) as error:
        message = f"should hold only numbers, in rows of equal length. {FORMAT_HINT}"
        raise make_validation_error(message) from error
    if array.size == 0 or not (abs(array) <= MAX_PAYOFF).all():
        message = f"should hold numbers between {-MAX_PAYOFF:g} and {MAX_PAYOFF:g}"
        raise make_validation_error(message)
    return array.tolist()


def _build_classic_payoffs(game: ClassicGame, penalty: float) -> Array:
    """Return the payoffs, [players, first player's actions, second player's actions, ...]."""
    # The row player's payoffs in matching pennies and in rock, paper, scissors.
    pennies_payoffs = np.array([[1.0, -1.0], [-1.0, 1.0]])
    rock_paper_scissors_payoffs = np.array([[0.0, -1.0, 1.0], [1.0, 0.0, -1.0], [-1.0, 1.0, 0.0]])
    payoffs_by_game: dict[str, Any] = {
        "matching_pennies": [pennies_payoffs, -pennies_payoffs],
        # The first player gains by matching the second, the second by matching the third, and the
        # third by differing from the first.
        "three_pennies": np.broadcast_arrays(
            pennies_payoffs[:, :, None], pennies_payoffs[None], -pennies_payoffs[:, None]
        ),
        "rock_paper_scissors": [rock_paper_scissors_payoffs, -rock_paper_scissors_payoffs],
        "climbing": [[[11, -30, 0], [-30, 7, 6], [0, 0, 5]]] * 2,
        "penalty": [[[10, 0, penalty], [0, 2, 0], [penalty, 0, 10]]] * 2,
        "chicken": [[[6, 2], [7, 0]], [[6, 7], [2, 0]]],
    }
    return np.array(payoffs_by_game[game], float)


def _stack_custom_payoffs(payoffs: Any, robot_names: list[str]) -> Array:
    """Return `task.payoffs` in the layout of `_build_classic_payoffs`.

    A plain list is one array that all players share. A list of the players' arrays is not
    accepted, because it cannot be told apart from a matrix of payoff pairs.
    """
    if not isinstance(payoffs, dict):
        arrays = [np.array(payoffs)] * len(robot_names)
    elif set(payoffs) == set(robot_names):
        arrays = [np.array(payoffs[name]) for name in robot_names]
    else:
        message = f"give one array for each of {', '.join(robot_names)}"
        raise make_validation_error(message, "task", "payoffs")

    shapes = list(dict.fromkeys(array.shape for array in arrays))
    if len(shapes) > 1 or len(shapes[0]) != len(robot_names):
        actual_shapes = " and ".join(" by ".join(map(str, shape)) or "1" for shape in shapes)
        message = (
            f"{len(robot_names)} robots need one shape with an axis for each, "
            f"not {actual_shapes}. {FORMAT_HINT}"
        )
        raise make_validation_error(message, "task", "payoffs")
    if max(shapes[0]) > MAX_ACTION_COUNT or arrays[0].size > MAX_JOINT_ACTION_COUNT:
        message = (
            f"the shape {shapes[0]} is too large: the limits are {MAX_ACTION_COUNT} actions for a "
            f"player, and {MAX_JOINT_ACTION_COUNT} joint actions"
        )
        raise make_validation_error(message, "task", "payoffs")
    return np.array(arrays, float)
