"""Turn Ctrl-C into a stop request, so that a run stops between two steps and saves its state."""

import signal
import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# It receives the completed fraction of a run, and returns False to stop the run early.
ProgressCallback = Callable[[float], bool]


def ignore_progress(_completed_fraction: float) -> bool:
    """The `ProgressCallback` that never stops a run."""
    return True


class InterruptHandler:
    """A context manager that catches signals. Outside the main thread it catches none.

    Attributes:
        stop_requested: Whether one of the signals has arrived since the block was entered.
    """

    def __init__(self, signals: Sequence[int] = STOP_SIGNALS) -> None:
        is_main_thread = threading.current_thread() is threading.main_thread()
        self._signals = signals if is_main_thread else ()
        self._previous_handlers: dict[int, Any] = {}
        self.stop_requested = False

    def __enter__(self) -> "InterruptHandler":
        self.stop_requested = False
        self._previous_handlers = {number: signal.getsignal(number) for number in self._signals}
        for signal_number, handler in self._previous_handlers.items():
            is_nohup = signal_number == signal.SIGHUP and handler == signal.SIG_IGN
            if not is_nohup:
                signal.signal(signal_number, self._request_stop)
        return self

    def __exit__(self, *_: object) -> None:
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler)

    def _request_stop(self, _signal_number: int, _frame: FrameType | None) -> None:
        self.stop_requested = True
