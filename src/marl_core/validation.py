"""Turn plain data into an `ExperimentSettings`, and check it against its task and algorithms.

The settings classes check each value. This module selects those classes from the registries, and
makes the checks that need the task. Every function raises a `SettingsError` for invalid settings.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from marl_core.inheritance import (
    DEFAULT_ALGORITHM,
    DEFAULT_TASK,
    apply_inheritance,
    restore_omitted_settings,
)
from marl_core.learners.registry import ALGORITHMS
from marl_core.scene.arena import WALL_OFFSET, Arena
from marl_core.settings import migrations
from marl_core.settings.base import SettingsSection, format_unknown_name, normalize_enum_value
from marl_core.settings.errors import Key, SettingsError, translate_validation_errors
from marl_core.settings.experiment import (
    ExperimentSettings,
    UnregisteredLearnerSettings,
    UnregisteredTaskSettings,
)
from marl_core.settings.learner import LearnerSettings
from marl_core.tasks.base import BaseTask
from marl_core.tasks.games.base import validate_game_settings
from marl_core.tasks.registry import TASKS, create_task
from marl_core.utils import plugins
from marl_core.utils.registry import Registry

# The fields of a robot's profile (the description of its model) that name a topic or a service.
PROFILE_TOPIC_KEYS = ("cmd_vel", "odom", "scan", "emergency_stop")


def parse_experiment(data: Mapping[str, Any], import_plugins: bool = True) -> ExperimentSettings:
    """Return the experiment that plain data describes, such as a sweep's or a bag's.

    Args:
        data: Settings of any format, with absolute paths. They are not modified.
        import_plugins: If false, no plugin that `data` names is imported, and a task or an
            algorithm that is not registered keeps its settings unchecked. Commands that only
            read a run use this, so that they run none of its code.
    """
    upgraded = deepcopy(dict(data))
    migrations.upgrade_settings(upgraded)
    if import_plugins:
        plugins.load_plugins(upgraded.get("plugins"))
    # In a run's stored settings, a robot omits each value that equals the experiment's.
    if migrations.is_stored_settings(upgraded):
        restore_omitted_settings(upgraded)
    return build_experiment(upgraded, allow_unregistered=not import_plugins)


def build_experiment(data: dict[str, Any], allow_unregistered: bool) -> ExperimentSettings:
    """As `parse_experiment`, for data of the current format whose plugins are imported."""
    # Fill in the task's defaults, and the settings that each robot inherits.
    data = apply_inheritance(data)
    data["task"] = _parse_task_section(data.get("task", {}), allow_unregistered)
    data["learner"] = _parse_learner_section(
        data.get("learner", {}), ("learner",), allow_unregistered
    )
    robots = data["robots"] if isinstance(data.get("robots"), list) else []
    for robot_index, robot in enumerate(robots):
        if isinstance(robot, dict) and "learner" in robot:
            key = ("robots", robot_index, "learner")
            robot["learner"] = _parse_learner_section(robot["learner"], key, allow_unregistered)
    with translate_validation_errors():
        experiment = ExperimentSettings.model_validate(data)
    validate_experiment(experiment)
    return experiment


def parse_learner_settings(data: Mapping[str, Any], import_plugins: bool = True) -> LearnerSettings:
    """Return one `learner` section of any format, as the settings class of its algorithm.

    Args:
        data: The section, such as a checkpoint's or the keywords of `marl.train_on`.
        import_plugins: If false, an algorithm that is not registered keeps its settings unchecked.
    """
    upgraded = migrations.upgrade_learner_settings(dict(data))
    settings: LearnerSettings = _parse_learner_section(
        upgraded, key=(), allow_unregistered=not import_plugins
    )
    return settings


def derive_experiment(experiment: ExperimentSettings, **changes: Any) -> ExperimentSettings:
    """Return a validated variant of `experiment`. It constructs the task, so it is not fast.

    Args:
        experiment: The original, which is not modified.
        **changes: New values of top-level settings. A dictionary for a section, such as
            `train={"steps": 100}`, changes only those keys. Robots do not inherit the changes:
            pass `robots=[robot.replace(...), ...]` to change their `learner` or `shaping`.
    """
    for name, value in changes.items():
        section = getattr(experiment, name, None)
        if isinstance(section, SettingsSection) and isinstance(value, dict):
            with translate_validation_errors((name,)):
                changes[name] = section.model_validate(dict(section) | value)
    variant = experiment.replace(**changes)
    validate_experiment(variant)
    return variant


def validate_experiment(experiment: ExperimentSettings) -> None:
    """Check that the task can be run with these settings. An unregistered task is not checked."""
    if not experiment.is_task_registered:
        return
    task_class = TASKS[experiment.task.name]
    _check_teams(experiment, task_class)
    _check_behaviours(experiment, task_class)
    with translate_validation_errors():
        task = _create_validated_task(experiment, task_class)
    # A sighting is a message in which a robot tells its team-mates what it detects.
    if experiment.communication.sightings and not task.sighting_size:
        problem = f"only pursuit and hunter_grid have sightings, not {experiment.task.name}"
        raise SettingsError(("communication", "sightings"), problem)
    if experiment.is_real_time:
        _check_pose_source(experiment, task.arena)
        _check_range_source(experiment)
        _check_emulated_pose_sources(experiment, task.arena)
        _check_distinct_topics(experiment)


def _parse_task_section(section: Any, allow_unregistered: bool) -> Any:
    """Return the section `task` as the settings class of its task.

    A malformed section is returned unchanged, for `ExperimentSettings` to report.
    """
    if not isinstance(section, dict):
        return section
    name = normalize_enum_value(section.get("name", DEFAULT_TASK))
    is_registered = _check_registration(name, TASKS, ("task", "name"), allow_unregistered)
    settings_class = TASKS[name].Settings if is_registered else UnregisteredTaskSettings
    with translate_validation_errors(("task",)):
        return settings_class.model_validate(section | {"name": name})


def _parse_learner_section(section: Any, key: Key, allow_unregistered: bool) -> Any:
    """Return the `learner` section at `key` as the settings class of its algorithm.

    A malformed section is returned unchanged, for `ExperimentSettings` to report.
    """
    if not isinstance(section, dict):
        return section
    name = normalize_enum_value(section.get("algorithm", DEFAULT_ALGORITHM))
    is_registered = _check_registration(name, ALGORITHMS, (*key, "algorithm"), allow_unregistered)
    settings_class = ALGORITHMS[name].Settings if is_registered else UnregisteredLearnerSettings
    with translate_validation_errors(key):
        return settings_class.model_validate(section | {"algorithm": name})


def _check_registration(
    name: Any, registry: Registry[Any], key: Key, allow_unregistered: bool
) -> bool:
    """Return whether `name` is in `registry`, and raise if it is not and has to be."""
    if name in (None, ""):
        raise SettingsError(key, f"has no value; choose from {', '.join(sorted(registry))}")
    if isinstance(name, str) and name in registry:
        return True
    if isinstance(name, str) and allow_unregistered:
        return False
    known_names = [*registry, *plugins.get_entry_points().names]
    raise SettingsError(key, format_unknown_name(registry.category, name, known_names))


def _create_validated_task(experiment: ExperimentSettings, task_class: type[BaseTask]) -> BaseTask:
    try:
        # A task without physics is a grid or matrix game.
        if not task_class.has_physics:
            validate_game_settings(experiment)
        task = create_task(experiment, env_count=0)
        task.validate_settings()
    except (PydanticCustomError, ValidationError):
        raise
    except ValueError as error:
        if task_class.__module__.startswith("marl_core."):
            raise  # a programming error
        raise SettingsError(("task",), str(error)) from error  # a plugin rejects its settings
    return task


def _check_teams(experiment: ExperimentSettings, task_class: type[BaseTask]) -> None:
    names_by_key: dict[Key, str] = {("teams", name): name for name in experiment.teams}
    for robot_index, robot in enumerate(experiment.robots):
        names_by_key["robots", robot_index, "team"] = robot.team
    for key, team_name in names_by_key.items():
        if team_name not in task_class.roles:
            raise SettingsError(key, format_unknown_name("team", team_name, task_class.roles))


def _check_behaviours(experiment: ExperimentSettings, task_class: type[BaseTask]) -> None:
    """Check `learner.behaviours`: the task's scripted controllers that a policy selects among."""
    key = ("learner", "behaviours")
    known_names = {name for names in task_class.behaviours.values() for name in names}
    for robot in experiment.robots:
        for name in robot.learner.behaviours:
            if not known_names:
                raise SettingsError(key, f"{experiment.task.name} is a game, and a game has none")
            if name not in known_names:
                raise SettingsError(key, format_unknown_name("behaviour", name, known_names))
        if robot.learner.behaviours and robot.learner.actions != "behaviours":
            problem = f"these need learner.actions=behaviours, not {robot.learner.actions}"
            raise SettingsError(key, problem)


def _check_pose_source(experiment: ExperimentSettings, arena: Arena) -> None:
    """Check that `floor.poses` suits the task, and that each `start` is inside the arena.

    The section `floor` configures real-time runs. `floor.poses` is motion capture or odometry.
    """
    uses_odometry = experiment.floor.poses == "odom"
    if uses_odometry and arena.ball:
        raise SettingsError(
            ("floor", "poses"),
            f"{experiment.task.name} needs the ball's position, which odometry cannot give; "
            "use mocap",
        )
    wall_normals, wall_offsets = arena.walls[:, :WALL_OFFSET], arena.walls[:, WALL_OFFSET]
    for robot_index, robot in enumerate(experiment.robots):
        key = ("robots", robot_index, "start")
        if robot.start is None:
            if uses_odometry and not experiment.world_traits.is_simulated:
                raise SettingsError(key, "odometry needs the initial pose: give [x, y, yaw]")
            continue
        x, y, _ = robot.start
        if (wall_normals @ (x, y) > wall_offsets).any():
            raise SettingsError(key, f"({x:g}, {y:g}) lies outside the arena")


def _check_range_source(experiment: ExperimentSettings) -> None:
    """Check that every robot has a lidar, if `floor.ranges` takes the ranges from its scans."""
    if experiment.floor.ranges != "scan":
        return
    if experiment.world_traits.uses_ros_gz_bridge:
        raise SettingsError(("floor", "ranges"), "the robots of `ros_gz` have no lidar")
    for robot in experiment.robots:
        if not robot.profile.scan:
            raise SettingsError(("floor", "ranges"), f"the profile of {robot.name} has no scan")


def _check_emulated_pose_sources(experiment: ExperimentSettings, arena: Arena) -> None:
    """Check the names in `emulator.pose_sources`: the body that each pose topic really tracks."""
    pose_sources = experiment.emulator.pose_sources
    for body_name in (*pose_sources, *pose_sources.values()):
        if body_name not in arena.body_names:
            problem = format_unknown_name("body", body_name, arena.body_names)
            raise SettingsError(("emulator", "pose_sources"), problem)


def _check_distinct_topics(experiment: ExperimentSettings) -> None:
    for field_name in PROFILE_TOPIC_KEYS:
        topics = [
            robot.profile.get_topic(field_name, robot.name)
            for robot in experiment.robots
            if getattr(robot.profile, field_name)
        ]
        if len(set(topics)) < len(topics):
            problem = "two robots share this topic; make it relative, or put {name} in it"
            raise SettingsError(("profile", field_name), problem)
