"""Robots with no `policy` setting get a pretrained policy, or are rejected if they are frozen.

A frozen robot does not learn. The mode "team" is `marl team`, which runs the robots as ROS 2 nodes.
Centralized training needs the whole team's experience, so it is impossible in that mode.
A shipped experiment is one that is distributed with marl.
"""

import shlex
from collections.abc import Collection, Sequence

from marl_core.agents import pretrained
from marl_core.agents.policy_resolver import (
    PolicyMismatchError,
    find_self_play_counterpart,
    resolve_policy,
)
from marl_core.agents.resolved_policy import ExecutionMode, PolicyKind
from marl_core.errors import UserError
from marl_core.learners.deep.settings import DeepSettings
from marl_core.loading import loader
from marl_core.settings.experiment import ExperimentSettings, RobotSettings
from marl_core.settings.overrides import AnyOverride
from marl_core.storage.run_directory import SETTINGS_FILE
from marl_core.storage.run_metadata import is_resumed_team
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.paths import has_pretrained_defaults
from marl_core.utils.printing import print_once
from marl_core.validation import derive_experiment

# The sections whose overrides a suggested training command has to repeat.
TRAINING_SECTIONS = (
    "plugins",
    "task",
    "learner",
    "shaping",
    "communication",
    "sharing",  # the name of `communication` in settings format 1
    "profile",
    "teams",
    "robots",
)


def load_experiment_for_execution(
    name: str,
    overrides: Sequence[AnyOverride],
    mode: ExecutionMode,
    played_robots: Collection[str] | None = None,
) -> ExperimentSettings:
    """Load an experiment. A shipped one defaults to the pretrained policies where they match.

    Args:
        name: The name of a shipped experiment, or a path.
        overrides: Settings that replace the file's.
        mode: The command that will run it.
        played_robots: The names of the robots that this process runs, or None for all.

    Raises:
        UserError: One of `played_robots` would be frozen without a policy.
    """
    experiment = loader.load_experiment(name, overrides)
    _check_executable(experiment, mode)
    file = loader.find_experiment_file(name)
    mismatch = ""
    if has_pretrained_defaults(file):
        try:
            experiment, mismatch = _apply_pretrained_policies(experiment, mode)
        except pretrained.DamagedPolicyError as error:
            advice = _format_training_advice(name, overrides, robots=[])
            raise UserError(f"{error}. {advice}") from error
    # The nodes of a resumed run load its file, and must play the policies that it began with.
    is_resumed_run = name.endswith(SETTINGS_FILE) and is_resumed_team(file.parent)
    if not is_resumed_run:
        require_policies(experiment, mode, name, overrides, played_robots, mismatch)
    untrained_names = _join_played_names(_list_robots_without_policy(experiment), played_robots)
    if mismatch and untrained_names:
        print_once(f"{untrained_names} will start untrained, and not pretrained: {mismatch}")
    return experiment


def _check_executable(experiment: ExperimentSettings, mode: ExecutionMode) -> None:
    if experiment.runs > 1:
        raise UserError("runs: only `marl train` takes several runs; set runs=1 and choose a seed")
    if mode == "eval" and experiment.is_real_time:
        raise UserError(f"world: `{experiment.world}` needs the ROS nodes; use `marl team`")
    if not experiment.world_traits.is_simulated and _list_robots_without_policy(experiment):
        raise UserError(
            "policy: physical robots need an explicit policy, such as policy=RUN, "
            "policy=pretrained or policy=scripted"
        )


def _list_robots_without_policy(experiment: ExperimentSettings) -> list[RobotSettings]:
    return [robot for robot in experiment.robots if not experiment.get_explicit_policy(robot)]


def _join_played_names(robots: list[RobotSettings], played_robots: Collection[str] | None) -> str:
    """Return the names of those `robots` that this process runs, separated by commas."""
    names = (robot.name for robot in robots)
    return ", ".join(name for name in names if played_robots is None or name in played_robots)


def _is_frozen(experiment: ExperimentSettings, robot: RobotSettings, mode: ExecutionMode) -> bool:
    return robot.frozen or mode == "eval" or (mode == "team" and not experiment.learn)


def _apply_pretrained_policies(
    experiment: ExperimentSettings, mode: ExecutionMode
) -> tuple[ExperimentSettings, str]:
    """Give the pretrained policies to the robots that have no `policy` setting.

    Returns:
        The updated experiment, and the first reason why a policy does not match its robot. The
        reason is empty if all of them match, or if no pretrained policy applies.
    """
    robots = _list_robots_without_policy(experiment)
    has_deep_learner = any(isinstance(robot.learner, DeepSettings) for robot in robots)
    if not has_deep_learner or not pretrained.list_pretrained_policies(experiment.task.name):
        return experiment, ""
    candidate = derive_experiment(experiment, policy=pretrained.PRETRAINED)
    mismatches = {robot.name: _find_mismatch(candidate, robot, mode) for robot in robots}
    if not any(mismatches.values()):
        return candidate, ""

    # After any mismatch, all robots that learn start untrained, so that none has an advantage.
    updated_robots = []
    for robot in experiment.robots:
        cannot_learn = (
            _is_frozen(experiment, robot, mode) or robot.learner.requires_centralized_training
        )
        has_matching_policy = mismatches.get(robot.name) == ""
        if cannot_learn and has_matching_policy:
            updated_robots.append(robot.replace(policy=pretrained.PRETRAINED))
        else:
            updated_robots.append(robot)
    first_mismatch = next(mismatch for mismatch in mismatches.values() if mismatch)
    return derive_experiment(experiment, robots=updated_robots), first_mismatch


def _find_mismatch(
    experiment: ExperimentSettings, robot: RobotSettings, mode: ExecutionMode
) -> str:
    """Return why the pretrained policy does not match the robot, or an empty string."""
    robot_index = experiment.robot_names.index(robot.name)
    try:
        resolved = resolve_policy(experiment, get_task_spec(experiment), robot_index, mode)
    except PolicyMismatchError as error:
        return str(error)
    saved_algorithm = resolved.metadata.learner.algorithm
    if saved_algorithm != robot.learner.algorithm:
        return (
            f"the pretrained policy for {robot.name} has learner.algorithm={saved_algorithm}, "
            f"not {robot.learner.algorithm}"
        )
    return ""


def require_policies(
    experiment: ExperimentSettings,
    mode: ExecutionMode,
    name: str,
    overrides: Sequence[AnyOverride],
    played_robots: Collection[str] | None = None,
    mismatch: str = "",
) -> None:
    """Raise a `UserError` if a frozen robot would be untrained by default.

    Args:
        experiment: The loaded experiment.
        mode: The command that will run it.
        name: The name that it was loaded with, for the suggested training command.
        overrides: The overrides that it was loaded with, likewise.
        played_robots: The names of the robots that this process runs, or None for all.
        mismatch: Why the pretrained policies were not applied, if they were expected.
    """
    frozen_robots = [
        robot
        for robot in _list_robots_without_policy(experiment)
        if _is_frozen(experiment, robot, mode)
        or (mismatch and robot.learner.requires_centralized_training)
    ]
    if mode == "team":  # In nodes, `self_play` keeps the initial policy of a robot that learns.
        task_spec = get_task_spec(experiment)
        for robot_index, robot in enumerate(experiment.robots):
            if experiment.get_policy(robot) != PolicyKind.SELF_PLAY:
                continue
            counterpart_index = find_self_play_counterpart(experiment, task_spec, robot_index)
            if not experiment.get_explicit_policy(experiment.robots[counterpart_index]):
                frozen_robots.append(robot)
    frozen_names = _join_played_names(frozen_robots, played_robots)
    if frozen_names:
        raise UserError(
            f"{frozen_names} would be frozen and untrained: {mismatch or 'no policy is set'}. "
            f"{_format_training_advice(name, overrides, frozen_robots)}"
        )


def _format_training_advice(
    name: str, overrides: Sequence[AnyOverride], robots: list[RobotSettings]
) -> str:
    """Return a sentence with the `marl train` command that trains `robots`, even if frozen."""
    texts = [str(override) for override in overrides]
    arguments = [text for text in texts if text.strip().startswith(TRAINING_SECTIONS)]
    arguments += [f"robots.{robot.name}.frozen=false" for robot in robots if robot.frozen]
    command = shlex.join(["marl", "train", name, *arguments, "--out", "RUN"])
    return f"Train with `{command}` and set policy=RUN, or set policy=untrained to play untrained"
