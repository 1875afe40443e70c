"""Find and read the file that a robot's `policy` setting refers to."""

from pathlib import Path
from typing import NamedTuple

from marl_core.agents import pretrained
from marl_core.agents.onnx_policy import ONNX_SUFFIX, read_onnx_files
from marl_core.agents.training_settings import find_task_settings
from marl_core.errors import UserError
from marl_core.learners.policy import Parameters
from marl_core.settings.base import format_unknown_name
from marl_core.settings.experiment import NAMED_POLICIES
from marl_core.settings.learner import ONNX_ALGORITHM, LearnerSettings
from marl_core.storage.checkpoint import PolicyMetadata, get_checkpoint_path, load_checkpoint


class SavedPolicy(NamedTuple):
    """The header and the arrays of the checkpoint or the ONNX model at `path`."""

    path: Path
    metadata: PolicyMetadata
    parameters: Parameters


def load_saved_policy(source: str, expected: PolicyMetadata) -> SavedPolicy:
    """Read a policy, without checking that it matches the robot.

    Args:
        source: "pretrained" for a policy that ships with marl, or the path of a run directory, a
            checkpoint or an ONNX model.
        expected: Describes the robot that the policy is for.
    """
    if source == pretrained.PRETRAINED:
        path = pretrained.find_pretrained_policy(expected)
    else:
        path = _find_policy_file(Path(source), expected.robot)
    if path.suffix.lower() == ONNX_SUFFIX:
        metadata, parameters = _build_onnx_header(expected), read_onnx_files(path)
    else:
        metadata, parameters = load_checkpoint(path)
    # The task's settings during training, or None if unknown or of another task.
    task_settings = find_task_settings(path, metadata) if metadata.task == expected.task else None
    return SavedPolicy(
        path, metadata.model_copy(update={"task_settings": task_settings}), parameters
    )


def _build_onnx_header(expected: PolicyMetadata) -> PolicyMetadata:
    """Return a header with the settings of `expected`, since an ONNX file has no header."""
    common_settings = expected.learner.model_dump(include=set(LearnerSettings.model_fields))
    learner = LearnerSettings.model_validate(common_settings | {"algorithm": ONNX_ALGORITHM})
    return expected.model_copy(update={"learner": learner, "task_settings": None})


def _find_policy_file(path: Path, robot_name: str) -> Path:
    """Return `path` if it is a file, or else the robot's policy file in that run directory."""
    if path.is_file():
        return path
    if not path.is_dir():
        hint = format_unknown_name("policy", path.name, NAMED_POLICIES)
        raise UserError(f"there is no run directory or file {path} (or: {hint})")
    checkpoint_path = get_checkpoint_path(path, robot_name)
    for candidate in (path / f"{robot_name}{ONNX_SUFFIX}", checkpoint_path):
        if candidate.is_file():
            return candidate
    seed_directories = sorted(path.glob("seed_*"))
    if seed_directories:
        raise UserError(
            f"{path} holds {len(seed_directories)} runs; choose one, such as {seed_directories[0]}"
        )
    saved_names = [file.stem for file in sorted(checkpoint_path.parent.glob("*.safetensors"))]
    raise UserError(
        f"{path} has no checkpoint for the robot '{robot_name}' "
        f"(it has: {', '.join(saved_names) or 'none'})"
    )
