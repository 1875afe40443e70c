"""Checks that the disk has enough free space for the run's bag."""

import shutil
from pathlib import Path

from marl_core.scene.arena import STEP_S
from marl_core.settings.experiment import ExperimentSettings
from marl_nodes.checks.check_result import CheckResult

BAG_BYTES_PER_ROBOT_SECOND = 40e3  # with motion capture at 120 Hz and a lidar
MAX_CHECKED_DURATION_S = 3600.0  # a longer run needs space for only this duration
# The smaller of these two is reserved for checkpoints.
RESERVED_BYTES = 200e6
RESERVED_DISK_FRACTION = 0.1
BYTES_PER_MB = 1e6


def get_available_bytes(directory: Path) -> float:
    """Return the space that a bag may still use on the disk of `directory`; may be negative."""
    usage = shutil.disk_usage(directory)
    return usage.free - min(RESERVED_BYTES, RESERVED_DISK_FRACTION * usage.total)


def check_disk(experiment: ExperimentSettings, episode_steps: int, directory: Path) -> CheckResult:
    """Check that the bag fits into `directory`, if each episode lasts `episode_steps` steps."""
    duration_s = min(experiment.episodes * episode_steps * STEP_S, MAX_CHECKED_DURATION_S)
    required_bytes = duration_s * len(experiment.robots) * BAG_BYTES_PER_ROBOT_SECOND
    available_bytes = max(get_available_bytes(directory), 0)
    description = (
        f"{available_bytes / BYTES_PER_MB:,.0f} MB available, "
        f"and the bag of {duration_s / 60:.0f} minutes "
        f"may take {required_bytes / BYTES_PER_MB:,.0f} MB"
    )
    if available_bytes < required_bytes:
        fix = "free some space, choose another --out, or set record=false"
        return CheckResult("disk", description, fix)
    return CheckResult("disk", description)
