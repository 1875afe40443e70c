"""The settings that the robots of a `marl team` run of ROS nodes actually ran with.

Each robot has a learner node, whose ROS parameters can make its settings differ from those of the
world node, which steps the run. A *frozen* robot acts but does not learn.
"""

import json
from collections.abc import Iterable, Mapping
from operator import attrgetter
from pathlib import Path

from pydantic import TypeAdapter
from typing_extensions import TypedDict  # pydantic needs this version before Python 3.12

from marl_core.settings.experiment import ExperimentSettings, RobotSettings
from marl_core.utils.files import translate_parse_errors, warn_on_os_error, write_json
from marl_core.validation import parse_experiment

CHANGES_FILE = "changes.json"
CHANGE_HEADINGS = ("Robot", "Setting changed during the run", "Episode", "Step")


class SettingChange(TypedDict):
    """A setting of one robot that was changed while a run was in progress."""

    run: str  # the run's id
    episode: int
    step: int
    robot: str
    name: str  # the dotted key within the robot's settings, such as `shaping.tau`
    value: float


def serialize_robot_settings(experiment: ExperimentSettings, robot_name: str) -> str:
    """Return, as JSON, the settings in which a learner node may differ from the world node."""
    robot = _get_robot(experiment, robot_name)
    settings = robot.model_dump(mode="json", include={"learner", "shaping"})
    settings["policy"] = experiment.get_policy(robot)
    settings["frozen"] = robot.frozen or not experiment.learn
    return json.dumps(settings)


def apply_robot_settings(
    experiment: ExperimentSettings, reported_settings: Mapping[str, str]
) -> ExperimentSettings:
    """Return `experiment` with the settings that its learner nodes reported.

    Args:
        experiment: The world node's settings.
        reported_settings: Each learner node's `serialize_robot_settings`, by the robot's name.
    """
    expected = {name: serialize_robot_settings(experiment, name) for name in experiment.robot_names}
    effective = expected | dict(reported_settings)
    if effective == expected:
        return experiment
    data = experiment.to_dict()
    for robot_data in data["robots"]:
        robot_data.update(json.loads(effective[robot_data["name"]]))
    data["learn"] = not all(robot_data["frozen"] for robot_data in data["robots"])
    if not data["learn"]:
        # `learn: false` already freezes all robots, and lets a later `marl train` train them.
        for robot_data, robot in zip(data["robots"], experiment.robots, strict=True):
            robot_data["frozen"] = robot.frozen
    return parse_experiment(data, import_plugins=False)


def format_changes(changes: Iterable[SettingChange]) -> list[tuple[str, ...]]:
    """Return a table's rows, under `CHANGE_HEADINGS`."""
    return [
        (
            change["robot"],
            f"{change['name']}={change['value']:g}",
            str(change["episode"]),
            str(change["step"]),
        )
        for change in changes
    ]


class ChangeLog:
    """A run's `changes.json`. A resumed run appends to it.

    Attributes:
        changes: All changes so far, in order.
    """

    def __init__(self, run_directory: Path) -> None:
        self._path = run_directory / CHANGES_FILE
        self.changes: list[SettingChange] = []
        if self._path.exists():
            with translate_parse_errors(self._path, "a run's list of changed settings"):
                adapter = TypeAdapter(list[SettingChange])
                self.changes = adapter.validate_json(self._path.read_bytes(), strict=True)

    def add_change(self, experiment: ExperimentSettings, change: SettingChange) -> None:
        """Record `change`, unless the setting already has that value."""
        current_value = attrgetter(change["name"])(_get_robot(experiment, change["robot"]))
        for earlier in self.changes:
            if (earlier["robot"], earlier["name"]) == (change["robot"], change["name"]):
                current_value = earlier["value"]
        if change["value"] != current_value:
            self.changes.append(change)
            with warn_on_os_error(str(self._path)):
                write_json(self._path, self.changes)


def _get_robot(experiment: ExperimentSettings, robot_name: str) -> RobotSettings:
    return experiment.robots[experiment.robot_names.index(robot_name)]
