"""The files from which `marl resume` continues a run."""

import time
from pathlib import Path

from marl_core.errors import UserError
from marl_core.storage.migrations import agent_state, tabular_state, trainer_state
from marl_core.storage.tensor_file import Arrays, TensorFileFormat
from marl_core.utils.state import Stateful, StateMismatchError, StoredState

FORMAT = TensorFileFormat("resume state", 2)
STATE_DIRECTORY = "state"
# The owner name of the state of `marl train`. It cannot collide: no robot's name has a hyphen.
TRAINER_STATE_NAME = "the-training"
MAX_SAVING_FRACTION = 0.05  # of a run's wall time


def get_state_path(run_directory: Path, owner_name: str) -> Path:
    """Return the state file of a robot, or of `TRAINER_STATE_NAME`."""
    return run_directory / STATE_DIRECTORY / f"{owner_name}.safetensors"


def read_state(path: Path) -> Arrays:
    """Return the arrays of a state file, under the keys of the current format."""
    header, arrays = FORMAT.load(path)
    if header["version"] == 1:
        # The order matters: `tabular_state` expects the keys that `agent_state` produces.
        arrays = agent_state.upgrade_state(arrays)
        arrays = tabular_state.upgrade_state(arrays)
        arrays = trainer_state.upgrade_state(arrays)
    return arrays


def restore_state(owner: Stateful, path: Path) -> None:
    """Overwrite the state of `owner` with that in the file at `path`."""
    state = StoredState(read_state(path))
    try:
        owner.load_state_dict(state)
    except StateMismatchError as error:
        raise UserError(f"{path} does not fit the run's settings: {error}") from error


class SaveTimer:
    """Schedules periodic saves. The first one is due immediately.

    Args:
        interval_s: The time between two saves. It is lengthened if saving would otherwise take
            more than `MAX_SAVING_FRACTION` of the time.
    """

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._next_save_time = 0.0
        self._last_check_time = 0.0

    def is_due(self) -> bool:
        """Return whether to save now, and record the time as the start of that save."""
        self._last_check_time = time.monotonic()
        return self._last_check_time >= self._next_save_time

    def schedule_next_save(self) -> None:
        """Schedule the next save. The time since `is_due` counts as this save's duration."""
        current_time = time.monotonic()
        save_duration_s = current_time - self._last_check_time
        delay_s = max(self._interval_s, save_duration_s / MAX_SAVING_FRACTION)
        self._next_save_time = current_time + delay_s
