"""A synchronous writer of TensorBoard scalars."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from marl_core.utils.files import warn_on_os_error
from marl_core.utils.imports import hide_module


class TensorBoardWriter:
    """Writes each event immediately, and only warns if the disk is full.

    tensorboardX's `SummaryWriter` is not used, because its background thread dies on a full disk,
    after which its queue blocks the run.

    Args:
        directory: Where to create the event file.
        initial_step: TensorBoard discards the points of earlier event files after this step.
    """

    def __init__(self, directory: Path, initial_step: int) -> None:
        with hide_module("torch"):  # importing it would take longer than a short run
            from tensorboardX import RecordWriter
            from tensorboardX.proto import event_pb2

        self._directory = directory
        self._event_class = event_pb2.Event
        directory.mkdir(exist_ok=True)
        path = directory.absolute() / f"events.out.tfevents.{time.time_ns()}"
        self._record_writer = RecordWriter(str(path))
        # With this format version, a START event discards earlier points from its step on.
        self._write_event(file_version="brain.Event:2")
        self._write_event(step=initial_step + 1, session_log={"status": "START"})

    def add_scalars(self, step: int, scalars: Mapping[str, float | None]) -> None:
        """Write one point for each tag in `scalars` whose value is not None."""
        values = [
            {"tag": tag, "simple_value": value}
            for tag, value in scalars.items()
            if value is not None
        ]
        self._write_event(step=step, summary={"value": values})

    def close(self) -> None:
        with warn_on_os_error(str(self._directory)):
            self._record_writer.close()

    def _write_event(self, **fields: Any) -> None:
        event = self._event_class(wall_time=time.time(), **fields)
        with warn_on_os_error(str(self._directory)):
            self._record_writer.write(event.SerializeToString())
            self._record_writer.flush()
