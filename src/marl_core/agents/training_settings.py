"""The task settings that a saved policy was trained with."""

from pathlib import Path
from typing import Any

from marl_core.agents import pretrained
from marl_core.agents.resolved_policy import PolicyKind, is_onnx_policy
from marl_core.errors import UserError
from marl_core.loading import loader
from marl_core.storage.checkpoint import PolicyMetadata
from marl_core.storage.run_directory import CHECKPOINT_DIRECTORY, SETTINGS_FILE
from marl_core.storage.run_metadata import read_run_metadata
from marl_core.tasks.registry import TASKS
from marl_core.utils.paths import POLICIES_DIRECTORY


def find_task_settings(path: Path, saved: PolicyMetadata) -> dict[str, Any] | None:
    """Return the task settings of the checkpoint at `path`, or None if they are unknown.

    If its header `saved` has none, they come from the shipped experiment or run that trained it.
    """
    if saved.task_settings is not None:
        return saved.task_settings
    if path.resolve().parent.parent == POLICIES_DIRECTORY.resolve():
        data = pretrained.read_task_data(path.resolve().parent.name)
        return TASKS[saved.task].Settings.model_validate(data).model_dump(mode="json")
    if path.parent.name != CHECKPOINT_DIRECTORY or is_onnx_policy(saved):
        return None
    try:
        return _read_run_task_settings(path.parent.parent, saved)
    except (UserError, OSError):
        return None


def _read_run_task_settings(directory: Path, saved: PolicyMetadata) -> dict[str, Any] | None:
    """Return the run's task settings if the robot learned there. Otherwise return None.

    A run also saves the policies of robots that did not learn in it.
    """
    command = read_run_metadata(directory).command
    experiment = loader.load_experiment(str(directory / SETTINGS_FILE), import_plugins=False)
    if saved.robot not in experiment.robot_names or experiment.task.name != saved.task:
        return None
    robot = experiment.robots[experiment.robot_names.index(saved.robot)]
    learns_only_in_training = (
        robot.learner.requires_centralized_training
        or experiment.get_policy(robot) == PolicyKind.SELF_PLAY
    )
    # `learn` enables learning in the ROS nodes of `marl team`.
    could_learn = command == "train" or (experiment.learn and not learns_only_in_training)
    return experiment.task.model_dump(mode="json") if could_learn and not robot.frozen else None
