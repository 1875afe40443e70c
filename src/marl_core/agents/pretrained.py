"""The shipped policies. Each directory is named after the experiment that trained them."""

from functools import cache
from pathlib import Path
from typing import Any

from marl_core.errors import UserError
from marl_core.settings.yaml_source import read_settings_file
from marl_core.storage import checkpoint
from marl_core.storage.checkpoint import PolicyMetadata
from marl_core.utils.paths import POLICIES_DIRECTORY, list_shipped_experiments

PRETRAINED = "pretrained"  # the value of `policy` that selects a shipped policy


class DamagedPolicyError(UserError):
    """A shipped policy cannot be read."""


@cache
def read_task_data(experiment_name: str) -> dict[str, Any]:
    """Return the `task` section of a shipped experiment, or {} if there is no such experiment."""
    file = list_shipped_experiments().get(experiment_name)
    return dict(read_settings_file(file).data["task"]) if file else {}


@cache
def list_pretrained_policies(task_name: str) -> dict[Path, PolicyMetadata]:
    """Return the headers of a task's shipped policies. Files of other tasks are not read."""
    try:
        return {
            path: checkpoint.load_checkpoint(path)[0]
            for path in sorted(POLICIES_DIRECTORY.glob("*/*.safetensors"))
            if read_task_data(path.parent.name).get("name") == task_name
        }
    except UserError as error:
        raise DamagedPolicyError(f"{error}; installing marl again restores it") from error


def find_pretrained_policy(expected: PolicyMetadata) -> Path:
    """Return the path of the shipped policy that best matches the robot in `expected`."""
    candidates = list_pretrained_policies(expected.task)

    def compute_distance(path: Path) -> tuple[float, ...]:
        """Return a sort key, with the most important criterion first."""
        saved = candidates[path]
        return (
            saved.role != expected.role,  # the kind of player, such as hunter or prey
            saved.find_mismatch(expected) is not None,
            saved.learner.algorithm != expected.learner.algorithm,
            abs(saved.max_speed - expected.max_speed),
            saved.robot != expected.robot,
        )

    if not candidates:
        raise UserError(
            f"there is no pretrained policy for {expected.task} in {POLICIES_DIRECTORY}"
        )
    return min(candidates, key=compute_distance)
