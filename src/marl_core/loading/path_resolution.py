"""Make the paths in unvalidated settings absolute. Malformed values are left for validation.

`policy` is a name such as `scripted`, or the path of a run directory or a checkpoint. `from_bag` is
a ROS bag to pretrain on. `profile` describes a model of robot, and its `base` is a name or a file.
"""

from pathlib import Path
from typing import Any

from marl_core.settings.base import normalize_enum_value
from marl_core.settings.experiment import FIXED_POLICIES, NAMED_POLICIES
from marl_core.settings.robot_profile import expand_profile_shorthand, is_profile_name
from marl_core.storage.run_directory import CHECKPOINT_DIRECTORY, SEED_DIRECTORY_PREFIX
from marl_core.utils.files import parse_path


def list_policy_sections(data: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the sections that can set `policy`: the experiment, its teams and its robots."""
    sections = [data]
    if isinstance(data.get("teams"), dict):
        sections += data["teams"].values()
    if isinstance(data.get("robots"), list):
        sections += data["robots"]
    return [section for section in sections if isinstance(section, dict)]


def resolve_paths(data: dict[str, Any], base_directory: Path) -> None:
    """Resolve each relative `from_bag`, `policy` and `profile` against `base_directory`."""
    bag = data.get("from_bag")
    if bag and isinstance(bag, str):
        data["from_bag"] = _make_absolute_path(bag, base_directory, "from_bag")
    for section in list_policy_sections(data):
        policy = section.get("policy")
        is_policy_text = policy and isinstance(policy, str)
        if is_policy_text and normalize_enum_value(policy) not in NAMED_POLICIES:
            section["policy"] = _make_absolute_path(section["policy"], base_directory, "policy")
        profile = expand_profile_shorthand(section.get("profile"))
        if isinstance(profile, dict):
            section["profile"] = profile
            base = profile.get("base")
            if base and isinstance(base, str) and not is_profile_name(base):
                profile["base"] = _make_absolute_path(base, base_directory, "profile")


def select_run_checkpoints(data: dict[str, Any], run_directory: Path) -> None:
    """Point every trainable policy in a run's settings at the run, if it has checkpoints."""
    has_seed_directories = any(run_directory.glob(f"{SEED_DIRECTORY_PREFIX}*"))
    if not (run_directory / CHECKPOINT_DIRECTORY).exists() and not has_seed_directories:
        return
    data["policy"] = data.get("policy") or "untrained"  # a placeholder that the loop replaces
    data["from_bag"] = None  # the checkpoints have already learned from it
    for section in list_policy_sections(data):
        # None inherits the policy. The fixed ones (scripted, random, idle) have no checkpoint.
        if section.get("policy") not in (None, *FIXED_POLICIES):
            section["policy"] = str(run_directory.absolute())


def _make_absolute_path(path: str, base_directory: Path, setting_name: str) -> str:
    return str((base_directory / parse_path(path, setting_name)).absolute())
