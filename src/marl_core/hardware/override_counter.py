"""Counts the steps in which each robot's driver did not execute its policy's action.

A driver is the node that filters a robot's velocity commands. It overrides an action by stopping or
slowing the robot.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from marl_core.hardware.stop_reason import StopReason
from marl_core.utils.files import ParseError, translate_parse_errors, write_json

OVERRIDES_FILE_NAME = "overrides.json"
_STORED_COUNTS_ADAPTER = TypeAdapter(dict[str, dict[str, int]])


def _get_reason_key(reason: StopReason) -> str:
    return reason.name.lower()


class OverrideCounter:
    """The number of steps for each robot and each `StopReason`, stored in the run directory."""

    def __init__(self, robot_names: Sequence[str], run_directory: Path) -> None:
        """Start from the counts in `run_directory`, which a resumed run has, or else from zero."""
        self._path = run_directory / OVERRIDES_FILE_NAME
        self._counts: dict[str, Counter[str]] = {name: Counter() for name in robot_names}
        if self._path.exists():
            with translate_parse_errors(self._path, "a run's counts of overridden steps"):
                stored_counts = _STORED_COUNTS_ADAPTER.validate_json(self._path.read_bytes())
                for robot_name, counts in self._counts.items():
                    if robot_name not in stored_counts:
                        raise ParseError(f"field {robot_name} is missing")
                    counts.update(stored_counts[robot_name])

    def add_step(self, reasons: Sequence[StopReason]) -> None:
        """Count one step. `reasons` has one entry for each robot; NONE if it is not overridden."""
        for counts, reason in zip(self._counts.values(), reasons, strict=True):
            counts[_get_reason_key(reason)] += 1

    def save(self) -> None:
        """Write the counts to the run directory."""
        write_json(self._path, self._counts)

    def compute_override_shares(self) -> dict[str, dict[str, float]]:
        """Return each robot's fraction of overridden steps by reason, largest first."""
        return {
            robot_name: {
                reason_key: count / counts.total()
                for reason_key, count in counts.most_common()
                if reason_key != _get_reason_key(StopReason.NONE) and count
            }
            for robot_name, counts in self._counts.items()
        }
