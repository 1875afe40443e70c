"""Find the settings that a user gave and that the experiment's other settings disable.

An *override* is a `key=value` from the command line, a ROS parameter or a Python keyword. The
section `shaping` configures diminishing reward, which scales a robot's reward down once its recent
sum reaches `tau`.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from marl_core.errors import UserError
from marl_core.inheritance import filter_learner_settings
from marl_core.learners.registry import ALGORITHMS
from marl_core.settings.base import SettingsSection
from marl_core.settings.communication import CommunicationSettings
from marl_core.settings.errors import Key
from marl_core.settings.experiment import ExperimentSettings, RobotSettings
from marl_core.settings.shaping import SHAPING_PARAMETERS
from marl_core.settings.yaml_source import SettingsDocument
from marl_core.tasks.registry import TASKS
from marl_core.utils.printing import print_once

# The sections that robots inherit from the experiment, and that can have unused keys.
INHERITED_SECTIONS = ("learner", "shaping")


class UnusedSetting(NamedTuple):
    """A setting that has no effect.

    Attributes:
        key: The dotted key.
        source: The override as it was typed, or the file and the line.
        reason: A clause that continues "KEY has no effect".
        is_error: Whether it stops the command. If not, it is printed as a notice.
    """

    key: str
    source: str
    reason: str
    is_error: bool = True

    def format_message(self) -> str:
        return f"{self.source}: {self.key} has no effect {self.reason}"


def report_unused_settings(settings: Sequence[UnusedSetting]) -> None:
    """Raise the first error among `settings` as a `UserError`, or else print the notices."""
    errors = [setting for setting in settings if setting.is_error]
    if errors:
        raise UserError(errors[0].format_message())
    for setting in settings:
        print_once(setting.format_message())


def intersect_unused_settings(variants: Sequence[Sequence[UnusedSetting]]) -> list[UnusedSetting]:
    """Return the settings that are unused in every variant (combination of settings) of a sweep.

    One variant, such as a baseline, may leave unused a setting that the others need.
    """
    common_keys = {setting.key for setting in variants[0]}
    for settings in variants[1:]:
        common_keys &= {setting.key for setting in settings}
    return [setting for setting in variants[0] if setting.key in common_keys]


def find_unused_settings(
    experiment: ExperimentSettings, document: SettingsDocument, overrides: Collection[str]
) -> list[UnusedSetting]:
    """Return the settings in `document` that have no effect.

    Args:
        experiment: The result of validating `document`.
        document: What the user wrote, with the overrides applied and nothing inherited.
        overrides: The overrides as text, which is how `document` records their positions.
    """
    return list(_UnusedSettingFinder(experiment, document, overrides).find_settings())


class _UnusedSettingFinder:
    """Implements `find_unused_settings`, which documents the arguments.

    A finding is an `UnusedSetting`. A setting is shadowed if a more specific one replaces it for
    every robot. The `reasons` dictionaries map a key to its `UnusedSetting.reason`.
    """

    def __init__(
        self, experiment: ExperimentSettings, document: SettingsDocument, overrides: Collection[str]
    ) -> None:
        self._experiment = experiment
        self._document = document
        self._overrides = overrides
        robots = document.data["robots"]  # a list, or the number of robots
        self._robot_data = robots if isinstance(robots, list) else [{}] * len(experiment.robots)

    def find_settings(self) -> Iterator[UnusedSetting]:
        yield from self._find_in_section("task", self._experiment.task.find_unused_keys())
        yield from self._find_in_section("communication", self._list_communication_reasons())
        for section in INHERITED_SECTIONS:
            yield from self._find_in_inherited_section(section)
            yield from self._find_in_robot_sections(section)
        yield from self._find_shadowed_policy()
        yield from self._find_shadowed_team_settings()

    def _find_in_section(self, section: str, reasons: dict[str, str]) -> Iterator[UnusedSetting]:
        settings = getattr(self._experiment, section)
        for name in _list_keys(self._document.data.get(section)):
            if name in reasons and self._is_deliberate((section, name), settings, name):
                yield self._create_finding((section, name), reasons[name])

    def _find_in_inherited_section(self, section: str) -> Iterator[UnusedSetting]:
        """Check the experiment's `learner` or `shaping` against the robots that inherit it."""
        experiment = self._experiment
        all_indices = list(range(len(experiment.robots)))
        trainable_indices = [
            index
            for index in all_indices
            if experiment.has_trainable_policy(experiment.robots[index])
        ]
        robot_indices = trainable_indices or all_indices
        inherited_names = {
            index: self._list_inherited_names(index, section) for index in robot_indices
        }
        for name in _list_keys(self._document.data.get(section)):
            key = (section, *name.split("."))
            findings = [
                self._check_robot_setting(index, section, name, key)
                for index in robot_indices
                if name in inherited_names[index]
            ]
            # The setting is unused only if every robot that inherits it has a finding.
            if findings and findings[0] is not None and None not in findings:
                yield findings[0]
            elif not findings and self._is_shadowed(key, robot_indices):
                example = f"robots.{experiment.robot_names[robot_indices[0]]}.{section}.{name}"
                yield self._create_finding(key, f"because no robot inherits it; set {example}")

    def _find_in_robot_sections(self, section: str) -> Iterator[UnusedSetting]:
        for robot_index, robot_data in enumerate(self._robot_data):
            for name in _list_keys(robot_data.get(section)):
                key: Key = ("robots", robot_index, section, *name.split("."))
                finding = self._check_robot_setting(robot_index, section, name, key)
                if finding is not None:
                    yield finding

    def _find_shadowed_policy(self) -> Iterator[UnusedSetting]:
        """Check an override of `policy`, which applies only to the robots that have none."""
        experiment = self._experiment
        policies = [experiment.get_policy(robot) for robot in experiment.robots]
        key = ("policy",)
        if experiment.policy and experiment.policy not in policies and self._is_override(key):
            example = f"robots.{experiment.robot_names[0]}.policy"
            yield self._create_finding(key, f"because every robot has its own; set {example}")

    def _find_shadowed_team_settings(self) -> Iterator[UnusedSetting]:
        """Check overrides of `teams`, which apply only to the robots that do not set the key."""
        for team_name, team in self._experiment.teams.items():
            members = [robot for robot in self._experiment.robots if robot.team == team_name]
            for name, value in team:
                key = ("teams", team_name, name)
                is_applied = any(getattr(robot, name) in (None, value) for robot in members)
                if value and members and not is_applied and self._is_override(key):
                    example = f"robots.{members[0].name}.{name}"
                    reason = f"because its robots have their own; set {example}"
                    yield self._create_finding(key, reason)

    def _list_inherited_names(self, robot_index: int, section: str) -> set[str]:
        robot_section = self._robot_data[robot_index].get(section, {})
        common = self._document.data.get(section, {})
        inherited = filter_learner_settings(common, robot_section.get("algorithm"))
        return set(_list_keys(inherited)) - set(_list_keys(robot_section))

    def _list_communication_reasons(self) -> dict[str, str]:
        robots = self._experiment.robots
        if len({robot.team for robot in robots}) == len(robots):
            reason = "because no team has more than one robot"
            return dict.fromkeys(CommunicationSettings.model_fields, reason)
        return self._experiment.communication.find_unused_keys()

    def _list_learner_reasons(self, robot: RobotSettings) -> dict[str, str]:
        experiment = self._experiment
        reasons = ALGORITHMS[robot.learner.algorithm].find_unused_keys(robot.learner)
        if not TASKS[experiment.task.name].has_physics:
            reasons["idle_penalty"] = f"in {experiment.task.name}, a game with no physics"
        if robot.learner.algorithm == "nash_q" and len(experiment.robots) != 2:
            reasons["selection"] = "unless there are exactly two robots"
        return reasons

    def _check_robot_setting(
        self, robot_index: int, section: str, name: str, key: Key
    ) -> UnusedSetting | None:
        """Check one robot's use of the setting `name`, which the document has at `key`."""
        if section == "shaping":
            return self._check_shaping(robot_index, key) if name in SHAPING_PARAMETERS else None
        robot = self._experiment.robots[robot_index]
        reason = self._list_learner_reasons(robot).get(name)
        if reason and self._is_deliberate(key, robot.learner, name):
            return self._create_finding(key, reason)
        return None

    def _check_shaping(self, robot_index: int, key: Key) -> UnusedSetting | None:
        """Check a parameter of the shaping function, such as `tau`.

        An explicit `function: none` takes precedence over it. That is an error only if the file's
        `none` disables an override.
        """
        experiment = self._experiment
        robot = experiment.robots[robot_index]
        if robot.shaping.function == "none":
            function_key: Key = ("shaping", "function")
            if "function" in self._robot_data[robot_index].get("shaping", {}):
                function_key = ("robots", robot_index, *function_key)
            remedy_key = function_key if len(function_key) > len(key) else (*key[:-1], "function")
            reason = (
                f"because shaping.function is none ({self._document.get_position(function_key)}); "
                f"set {self._format_key(remedy_key)}=negative_step"
            )
            is_error = self._is_override(key) and not self._is_override(function_key)
            return self._create_finding(key, reason, is_error)
        if not experiment.has_trainable_policy(robot):
            reason = f"on the policy `{experiment.get_policy(robot)}`"
            return self._create_finding(key, reason, is_error=False)
        return None

    def _is_shadowed(self, key: Key, robot_indices: Sequence[int]) -> bool:
        """Return whether `key` is an override that the file replaces for all of these robots."""
        if not self._is_override(key):
            return False
        expected = _get_nested_value(self._experiment, key)
        for index in robot_indices:
            has_value = _get_nested_value(self._experiment.robots[index], key) == expected
            robot_position = self._document.positions.get(("robots", index, *key))
            if has_value or robot_position in self._overrides:
                return False
        return True

    def _is_deliberate(self, key: Key, section: SettingsSection, name: str) -> bool:
        """Return whether the user chose the value of the setting `name`, which is at `key`.

        The result is False for a default value that a file merely lists, as a template does.
        """
        *parent_names, field_name = name.split(".")
        section = _get_nested_value(section, tuple(parent_names))
        value = getattr(section, field_name)
        if value and self._is_override(key):
            return True
        default = type(section).model_fields[field_name].default
        # In a task with physics (not a matrix or grid game), `robot_task_defaults` replace the
        # fields' defaults.
        robot_task_default = getattr(section, "robot_task_defaults", {}).get(field_name, default)
        return value not in (default, robot_task_default)

    def _is_override(self, key: Key) -> bool:
        return self._document.get_position(key) in self._overrides

    def _create_finding(self, key: Key, reason: str, is_error: bool = True) -> UnusedSetting:
        position = self._document.get_position(key)
        return UnusedSetting(self._format_key(key), position, reason, is_error)

    def _format_key(self, key: Key) -> str:
        """Return the dotted key, with a robot's name instead of its index."""
        robot_names = self._experiment.robot_names
        return ".".join(robot_names[part] if isinstance(part, int) else part for part in key)


def _list_keys(section: dict[str, Any] | None) -> Iterator[str]:
    """Yield the keys of a section that have a value. Those inside `features` are dotted."""
    for name, value in (section or {}).items():
        if name == "features" and isinstance(value, dict):
            yield from (f"features.{feature_key}" for feature_key in _list_keys(value))
        elif name == "features" and value:
            yield "features.kind"  # `features: tiles` is short for `features: {kind: tiles}`
        elif value is not None:
            yield name


def _get_nested_value(settings: SettingsSection, key: Key) -> Any:
    """Return the value at the path `key`, or None if `settings` lack it."""
    value: Any = settings
    for name in key:
        value = getattr(value, str(name), None)
    return value
