"""The result keys `policies` and `task_differences`: what each robot played.

A *source* is where a policy comes from: a path, or a name such as `scripted`. The
`NON_TRAINABLE_KINDS` have no parameters. A *frozen* robot does not learn. A `self_play` robot uses
the policy of its *counterpart*, which is a trainable robot with the same role.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

from marl_core.agents.policy_resolver import build_policy_metadata, find_self_play_counterpart
from marl_core.agents.resolved_policy import NON_TRAINABLE_KINDS, PolicyKind
from marl_core.agents.saved_policy import load_saved_policy
from marl_core.env.specs import TaskSpec
from marl_core.errors import UserError
from marl_core.settings.experiment import ExperimentSettings
from marl_core.tasks.registry import get_task_spec

TRAINED = "trained"  # the source of a policy that the run itself trained
SOURCES_WITHOUT_CHECKPOINT = (*NON_TRAINABLE_KINDS, PolicyKind.UNTRAINED, TRAINED)
MAX_VALUE_LENGTH = 60  # characters, in a table
POLICY_HEADINGS = ("Robot", "Policy", "Task settings that differ from its training")


class SettingDifference(TypedDict):
    """A task setting's value in a policy's training and in the current run."""

    training: Any
    run: Any


# By dotted key. It is None if the task settings of the training are unknown.
TaskDifferences = dict[str, SettingDifference] | None


class PolicyRow(NamedTuple):
    """The cells under `POLICY_HEADINGS`."""

    robot: str
    source: str
    differences: str


def list_policy_sources(experiment: ExperimentSettings, is_training: bool) -> dict[str, str]:
    """Return each robot's policy as in the settings. This reads no file."""
    sources = {}
    for robot in experiment.robots:
        source = experiment.get_policy(robot)
        is_trained = is_training and not robot.frozen and source != PolicyKind.SELF_PLAY
        sources[robot.name] = (
            TRAINED if is_trained and experiment.has_trainable_policy(robot) else source
        )
    return sources


def summarize_policies(experiment: ExperimentSettings, is_training: bool = False) -> dict[str, Any]:
    """Return the result's `policies` and `task_differences`, each by robot name."""
    task_spec = get_task_spec(experiment)
    sources = list_policy_sources(experiment, is_training)
    differences = {
        robot_name: _compare_task_settings(experiment, task_spec, sources, robot_index)
        for robot_index, robot_name in enumerate(experiment.robot_names)
    }
    return {"policies": sources, "task_differences": differences}


def _compare_task_settings(
    experiment: ExperimentSettings,
    task_spec: TaskSpec,
    sources: Mapping[str, str],
    robot_index: int,
) -> TaskDifferences:
    """Return the task settings that differ between a robot's training and this experiment."""
    try:
        if sources[experiment.robot_names[robot_index]] == PolicyKind.SELF_PLAY:
            robot_index = find_self_play_counterpart(experiment, task_spec, robot_index)
        if sources[experiment.robot_names[robot_index]] in SOURCES_WITHOUT_CHECKPOINT:
            return {}
        source = experiment.get_policy(experiment.robots[robot_index])
        expected = build_policy_metadata(experiment, task_spec, robot_index)
        training_settings = load_saved_policy(source, expected).metadata.task_settings
    except (UserError, OSError):  # the file may exist only on the robot's own computer
        return None
    if training_settings is None:
        return None
    return {
        f"task.{key}": SettingDifference(training=training_settings[key], run=value)
        for key, value in experiment.task.model_dump(mode="json").items()
        if training_settings.get(key, value) != value
    }


def format_policies(result: Mapping[str, Any]) -> list[PolicyRow]:
    """Return one table row for each robot, from the result's `policies` and `task_differences`.

    A summary of release 0.1.0 has neither key, and gives no rows.
    """
    differences = result.get("task_differences", {})
    return [
        PolicyRow(robot, str(source), _format_differences(differences.get(robot, {})))
        for robot, source in result.get("policies", {}).items()
    ]


def _format_differences(differences: TaskDifferences) -> str:
    if differences is None:
        return "unknown"
    return ", ".join(
        f"{key}={_format_value(values['run'])} (trained with {_format_value(values['training'])})"
        for key, values in differences.items()
    )


def _format_value(value: Any) -> str:
    if value is None:
        return "unset"
    text = value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}..."
