"""One robot's policy in one file: its parameters, with metadata that gives them their meaning."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, SerializeAsAny

from marl_core.errors import MarlError, UserError
from marl_core.settings.errors import SettingsError
from marl_core.settings.experiment import UnregisteredLearnerSettings
from marl_core.settings.learner import ONNX_ALGORITHM, LearnerSettings
from marl_core.settings.migrations import upgrade_learner_settings
from marl_core.settings.shaping import ShapingSettings
from marl_core.storage.run_directory import CHECKPOINT_DIRECTORY
from marl_core.storage.tensor_file import Arrays, TensorFileFormat
from marl_core.utils.files import ParseError, translate_parse_errors
from marl_core.validation import parse_learner_settings

# Version 2 has the keys of settings format 2, and is otherwise the same as version 1.
FORMAT = TensorFileFormat("checkpoint", 2)


class PolicyMetadata(BaseModel):
    """What a policy was trained for. The field names are keys of the checkpoint's header.

    Attributes:
        task: The task's name.
        role: The robot's kind of player, such as hunter. Policies are interchangeable in a role.
        robot: The robot's name.
        max_speed: The robot's maximum speed, in m/s.
        features: The name of each input of the policy.
        actions: The name of each action, or of each dimension of a continuous action.
        learner: The settings of the algorithm.
        shaping: The settings of diminishing reward, which scales a robot's reward down once its
            recent sum reaches a threshold.
        task_settings: The section `task` of the training, or None if it is unknown.
    """

    task: str
    role: str
    robot: str
    max_speed: float
    features: tuple[str, ...]
    actions: tuple[str, ...]
    learner: SerializeAsAny[LearnerSettings]
    shaping: ShapingSettings
    task_settings: dict[str, Any] | None = None

    def find_mismatch(self, expected: "PolicyMetadata") -> str | None:
        """Return why this policy cannot control the robot that `expected` describes, or None."""
        if (self.task, self.role) != (expected.task, expected.role):
            return f"it is a {self.role} in {self.task}, not a {expected.role} in {expected.task}"
        observation_mismatch = _compare_names("observations", self.features, expected.features)
        return observation_mismatch or _compare_names("actions", self.actions, expected.actions)


def get_checkpoint_path(run_directory: Path, robot_name: str) -> Path:
    """Return the path of a robot's checkpoint in `run_directory`. The file need not exist."""
    return run_directory / CHECKPOINT_DIRECTORY / f"{robot_name}.safetensors"


def check_finite(robot_name: str, arrays: Arrays) -> None:
    """Raise a `MarlError` if learning has diverged. Call it before overwriting any good file."""
    array_name = _find_non_finite_array(arrays)
    if array_name is not None:
        raise MarlError(
            f"learning diverged: the array `{array_name}` of {robot_name} has values that are not "
            "finite; lower learner.learning_rate"
        )


def save_checkpoint(path: Path, metadata: PolicyMetadata, parameters: Arrays) -> None:
    """Write a checkpoint atomically, unless its parameters have diverged."""
    check_finite(metadata.robot, parameters)
    FORMAT.save(path, metadata.model_dump(mode="json"), parameters)


def load_checkpoint(path: Path, require_algorithm: bool = True) -> tuple[PolicyMetadata, Arrays]:
    """Return the metadata and the parameters of a checkpoint of any version.

    Args:
        path: The checkpoint.
        require_algorithm: A reader that will not run the policy passes false, to accept an
            algorithm whose plugin is not imported.
    """
    header, parameters = FORMAT.load(path)
    with translate_parse_errors(path, "a marl checkpoint"):
        learner = _parse_learner(header.get("learner"))
        metadata = PolicyMetadata.model_validate(header | {"learner": learner})
        array_name = _find_non_finite_array(parameters)
        if array_name is not None:
            raise ParseError(f"the array `{array_name}` has values that are not finite")
    if require_algorithm and isinstance(learner, UnregisteredLearnerSettings):
        raise UserError(
            f"{path} needs the algorithm '{learner.algorithm}'; name its file in `plugins`"
        )
    return metadata, parameters


def _parse_learner(section: Any) -> LearnerSettings:
    if not isinstance(section, dict) or "algorithm" not in section:
        raise ParseError("`learner.algorithm` is missing")
    if section["algorithm"] == ONNX_ALGORITHM:  # an exported model, which no learner implements
        return LearnerSettings.model_validate(upgrade_learner_settings(section))
    try:
        return parse_learner_settings(section, import_plugins=False)
    except SettingsError as error:
        raise SettingsError(("learner", *error.key), error.problem) from error


def _find_non_finite_array(arrays: Arrays) -> str | None:
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            return name
    return None


def _compare_names(label: str, saved: Sequence[str], expected: Sequence[str]) -> str | None:
    """Describe the first difference between two lists of names, or return None if they match."""
    pairs = zip_longest(saved, expected, fillvalue="nothing")
    for number, (saved_name, expected_name) in enumerate(pairs, start=1):
        if saved_name != expected_name:
            return (
                f"it has {len(saved)} {label} and the experiment has {len(expected)}; number "
                f"{number} is {saved_name} in the policy and {expected_name} in the experiment"
            )
    return None
