"""Complete unvalidated settings with the values that they inherit.

From the lowest precedence to the highest, a value comes from the settings class, the defaults of
the task and of the algorithm, the experiment, the robot's team, and the robot. The functions here
skip malformed data, which validation then reports with its key.
"""

from typing import Any

from marl_core.learners.registry import ALGORITHMS
from marl_core.settings import encoder
from marl_core.settings.base import normalize_enum_value
from marl_core.settings.carry_over import find_redefined_keys, find_unsupported_keys
from marl_core.settings.learner import LearnerSettings
from marl_core.settings.migrations import RENAMED_KEYS
from marl_core.settings.overrides import expand_robot_count
from marl_core.settings.robot_profile import expand_profile_shorthand
from marl_core.settings.task import TaskSettings
from marl_core.tasks.base import BaseTask
from marl_core.tasks.registry import TASKS

DEFAULT_TASK: str = TaskSettings.model_fields["name"].default
DEFAULT_ALGORITHM: str = LearnerSettings.model_fields["algorithm"].default


def apply_inheritance(data: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of an experiment's settings in which each robot has all that it inherits."""
    task_class = _find_task_class(data)
    data = _apply_task_defaults(data, task_class) if task_class else dict(data)
    has_physics = task_class is not None and task_class.has_physics  # a grid game has none
    robots = expand_robot_count(data.get("robots"))
    if isinstance(robots, list):
        data["robots"] = []
        for robot_index, robot in enumerate(robots):
            if isinstance(robot, dict):
                if task_class:
                    robot = {"team": task_class.get_default_team(robot_index, len(robots))} | robot
                robot = _inherit_sections(_inherit_team_speed(robot, data), data)
                robot = _apply_robot_task_defaults(robot) if has_physics else robot
            data["robots"].append(robot)
    return _apply_robot_task_defaults(data) if has_physics else data


def filter_learner_settings(learner: dict[str, Any], algorithm: Any) -> dict[str, Any]:
    """Return those of a learner's settings that still apply when `algorithm` takes them over.

    A key that no algorithm has is kept, so that validation reports it.
    """
    target_class = _find_settings_class(algorithm)
    if target_class is None:
        return learner
    foreign_keys = learner.keys() - target_class.model_fields.keys()
    dropped_keys = find_unsupported_keys(learner, target_class)
    source_class = _find_settings_class(learner.get("algorithm"))
    if source_class is not None:
        # Both algorithms have these keys, but with different meanings.
        dropped_keys |= find_redefined_keys(source_class, target_class)
    is_source_unregistered = source_class is None and isinstance(learner.get("algorithm"), str)
    dropped_keys |= {key for key in foreign_keys if is_source_unregistered or _is_known_key(key)}
    return {key: value for key, value in learner.items() if key not in dropped_keys}


def prepare_algorithm_override(data: dict[str, Any], key: str, algorithm: Any) -> None:
    """If the override `key` sets an algorithm, drop the settings that do not carry over to it."""
    common = _get_section(data, "learner")
    for robot_index, robot in enumerate(_list_robots(data)):
        learner = _get_section(robot, "learner")
        algorithm_keys = [
            f"robots.{robot_index}.learner.algorithm",
            f"robots.{robot.get('name')}.learner.algorithm",
        ]
        if "algorithm" not in learner:
            algorithm_keys.append("learner.algorithm")
        if learner and key in algorithm_keys:
            with_algorithm = {"algorithm": common.get("algorithm")} | learner
            kept_settings = filter_learner_settings(with_algorithm, algorithm)
            robot["learner"] = {
                name: value for name, value in learner.items() if name in kept_settings
            }
    if common and key == "learner.algorithm":
        data["learner"] = filter_learner_settings(common, algorithm)


def set_default_algorithm(data: dict[str, Any]) -> None:
    """Make the default algorithm explicit, if the experiment's learner settings are meant for it.

    They are not if every robot names an algorithm, or if the default lacks one of their keys.
    """
    common = _get_section(data, "learner")
    if not common or "algorithm" in common:
        return
    robots = _list_robots(data)
    if robots and all("algorithm" in _get_section(robot, "learner") for robot in robots):
        return
    if common.keys() <= ALGORITHMS[DEFAULT_ALGORITHM].Settings.model_fields.keys():
        common["algorithm"] = DEFAULT_ALGORITHM


def restore_omitted_settings(data: dict[str, Any]) -> None:
    """Complete the robots' learners in upgraded stored settings. Import any plugins first.

    A stored robot omits a value that equals the experiment's. Release 0.1.0 also did so for keys
    that are no longer inherited: those with another meaning in the robot's algorithm, and those
    that version 2 of the settings format renamed in the experiment's algorithm but not in a robot's
    plugin algorithm.
    """
    common = _get_section(data, "learner")
    common_class = _find_settings_class(common.get("algorithm"))
    for robot in _list_robots(data):
        learner = _get_section(robot, "learner")
        robot_class = _find_settings_class(learner.get("algorithm"))
        if common_class is None or robot_class is None:
            continue
        for key in find_redefined_keys(common_class, robot_class) & common.keys():
            learner.setdefault(key, common[key])
        for old_name, new_name, _ in RENAMED_KEYS:
            if old_name in robot_class.model_fields and new_name in common:
                learner.setdefault(old_name, common[new_name])


def _apply_task_defaults(data: dict[str, Any], task_class: type[BaseTask]) -> dict[str, Any]:
    """Return a copy of `data` with the task's defaults. Only `train` is merged key by key."""
    merged = task_class.defaults | data
    if "train" in task_class.defaults and isinstance(merged["train"], dict):
        merged["train"] = task_class.defaults["train"] | merged["train"]
    return merged


def _apply_robot_task_defaults(parent_settings: dict[str, Any]) -> dict[str, Any]:
    """Add `robot_task_defaults`: an algorithm's defaults outside matrix and grid games.

    `parent_settings` is a robot or the experiment, whose `learner` section names the algorithm.
    """
    learner = _get_section(parent_settings, "learner")
    settings_class = _find_settings_class(learner.get("algorithm"))
    if settings_class is None:
        return parent_settings
    return parent_settings | {"learner": settings_class.robot_task_defaults | learner}


def _inherit_team_speed(robot: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """Return `robot` with its team's `max_speed`, unless the robot sets that key."""
    team_name = str(normalize_enum_value(robot.get("team")))
    max_speed = _get_section(_get_section(data, "teams"), team_name).get("max_speed")
    return {"max_speed": max_speed} | robot if max_speed else robot


def _inherit_sections(robot: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `robot` with the experiment's `learner`, `shaping` and `profile`.

    `shaping` holds the reward shaping, and `profile` the robot model's dimensions and topics.
    """
    merged = dict(robot)
    common, specific = data.get("learner", {}), robot.get("learner", {})
    if isinstance(common, dict) and isinstance(specific, dict):
        merged["learner"] = _merge_learners(common, specific)

    common, specific = data.get("shaping", {}), robot.get("shaping", {})
    if isinstance(common, dict) and isinstance(specific, dict):
        merged["shaping"] = common | specific

    common = expand_profile_shorthand(data.get("profile", {}))
    specific = expand_profile_shorthand(robot.get("profile", {}))
    if isinstance(common, dict) and isinstance(specific, dict):
        # A profile that names its own `base` model inherits nothing.
        merged["profile"] = specific if "base" in specific else common | specific
    return merged


def _merge_learners(common: dict[str, Any], specific: dict[str, Any]) -> dict[str, Any]:
    """Return a robot's `specific` settings, with those that it inherits from `common`."""
    inherited = filter_learner_settings(common, specific.get("algorithm"))
    merged = inherited | specific
    if "features" in inherited and "features" in specific:
        inherited_features = encoder.expand_features_shorthand(inherited["features"])
        specific_features = encoder.expand_features_shorthand(specific["features"])
        if isinstance(inherited_features, dict) and isinstance(specific_features, dict):
            merged["features"] = inherited_features | specific_features
    return merged


def _find_task_class(data: dict[str, Any]) -> type[BaseTask] | None:
    name = normalize_enum_value(_get_section(data, "task").get("name", DEFAULT_TASK))
    return TASKS[name] if isinstance(name, str) and name in TASKS else None


def _find_settings_class(algorithm: Any) -> type[LearnerSettings] | None:
    name = normalize_enum_value(algorithm)
    return ALGORITHMS[name].Settings if isinstance(name, str) and name in ALGORITHMS else None


def _is_known_key(key: str) -> bool:
    """Return whether any algorithm has this key. It imports algorithms until it finds one."""
    return any(key in ALGORITHMS[name].Settings.model_fields for name in ALGORITHMS)


def _get_section(parent_settings: dict[str, Any], name: str) -> dict[str, Any]:
    """Return a section, or an empty dictionary if it is missing or malformed."""
    section = parent_settings.get(name)
    return section if isinstance(section, dict) else {}


def _list_robots(data: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the robots, with an empty dictionary for each one that is malformed."""
    robots = data.get("robots")
    if not isinstance(robots, list):
        return []
    return [robot if isinstance(robot, dict) else {} for robot in robots]
