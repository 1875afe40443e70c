"""What reports and exports need to know of a task, apart from its rules.

Recordings and bags store it for a plugin's task, so that they can be read without the plugin.
"""

import json
from dataclasses import asdict, dataclass, replace
from itertools import cycle
from typing import Any

from pydantic import BaseModel, ValidationError

from marl_core.env.specs import TaskSpec
from marl_core.env.turn_schedule import EVERY_STEP, TurnSchedule
from marl_core.scene.arena import Arena
from marl_core.scene.colours import PALETTE
from marl_core.settings.experiment import ExperimentSettings
from marl_core.tasks.base import robots_of
from marl_core.tasks.registry import get_task_spec


@dataclass(frozen=True)
class TaskDescription:
    """The static properties of a task.

    Attributes:
        arena: The arena, with its robots and regions (discs without physics, such as food).
        features: The name of each observation column.
        turns: The steps at which each robot moves: all of them, unless the game is turn-based.
        competing_teams: The teams that can win an episode, or none if the task has no winner.
        has_model: Whether it is a finite Markov game.
        is_known: False if neither the task's plugin nor a stored description is available. Then
            only `arena.robots` is real, and the rest are placeholders.
    """

    arena: Arena
    features: tuple[str, ...]
    turns: tuple[TurnSchedule, ...]
    competing_teams: tuple[str, ...]
    has_model: bool
    is_known: bool = True

    @classmethod
    def from_spec(cls, task_spec: TaskSpec) -> "TaskDescription":
        return cls(
            arena=task_spec.arena,
            features=task_spec.features,
            turns=task_spec.turns,
            competing_teams=task_spec.competing_teams,
            has_model=task_spec.markov_game is not None,
        )


class _StoredTask(BaseModel, defer_build=True):
    """The JSON of `serialize_task`. The arena has no robots, since the experiment lists them."""

    arena: Arena
    robot_colours: list[tuple[float, float, float]]
    features: tuple[str, ...]
    turns: tuple[TurnSchedule, ...]
    contenders: tuple[str, ...]  # `competing_teams`
    has_model: bool


def serialize_task(task_spec: TaskSpec) -> dict[str, Any] | None:
    """Return JSON data for `describe_task`, or None for a built-in task, which needs none."""
    if task_spec.is_builtin:
        return None
    description = TaskDescription.from_spec(task_spec)
    data = {
        "arena": asdict(replace(description.arena, robots=())),
        "robot_colours": [robot.colour for robot in description.arena.robots],
        "features": description.features,
        "turns": description.turns,
        "contenders": description.competing_teams,
        "has_model": description.has_model,
    }
    # A plugin may have put NumPy values in any of these.
    return dict(json.loads(json.dumps(data, default=lambda array: array.tolist())))


def describe_task(experiment: ExperimentSettings, stored_data: Any = None) -> TaskDescription:
    """Describe the experiment's task, even if its plugin is not imported.

    Args:
        experiment: The run's settings.
        stored_data: The run's `serialize_task`. It is used if the task is not registered. If it is
            missing or invalid too, the result is a placeholder whose `is_known` is false.
    """
    if experiment.is_task_registered:
        return TaskDescription.from_spec(get_task_spec(experiment))
    return _parse_stored_task(experiment, stored_data) or TaskDescription(
        arena=Arena(width=1.0, depth=1.0, robots=robots_of(experiment, cycle(PALETTE))),
        features=(),
        turns=(EVERY_STEP,) * len(experiment.robots),
        competing_teams=(),
        has_model=False,
        is_known=False,
    )


def advise_plugin_option(experiment: ExperimentSettings) -> str:
    """Return advice on how to supply the task of an experiment that was read without plugins."""
    plugin_list = f" (the run names {', '.join(experiment.plugins)})" if experiment.plugins else ""
    return (
        f"the task '{experiment.task.name}' comes from a plugin that was not imported"
        f"{plugin_list}; if you trust its code, name it with --plugin FILE"
    )


def _parse_stored_task(experiment: ExperimentSettings, data: Any) -> TaskDescription | None:
    """Return the description that `serialize_task` stored as `data`.

    The result is None if `data` is missing or malformed, or does not fit the experiment.
    """
    try:
        stored = _StoredTask.model_validate(data)
    except ValidationError:
        return None
    arena = stored.arena
    colours = [
        *stored.robot_colours,
        *(region.colour for region in arena.regions),
        *(mark.colour for mark in arena.marks),
    ]
    is_valid = (
        len(stored.robot_colours) == len(stored.turns) == len(experiment.robots)
        and min(arena.width, arena.depth) > 0
        and all(turn.period > 0 for turn in stored.turns)
        and all(0 <= channel <= 1 for colour in colours for channel in colour)
    )
    if not is_valid:
        return None
    return TaskDescription(
        arena=replace(arena, robots=robots_of(experiment, stored.robot_colours)),
        features=stored.features,
        turns=stored.turns,
        competing_teams=stored.contenders,
        has_model=stored.has_model,
    )
