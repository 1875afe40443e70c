"""Progress display on standard error: a bar on a terminal, and occasional lines in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from marl.jobs.hooks import ProgressListener

BAR_REFRESH_INTERVAL_S = 0.2
LOG_LINE_INTERVAL_S = 15.0


@contextmanager
def show_progress_bar(title: str, delay_s: float = 0) -> Iterator[ProgressListener]:
    """Provide a function that displays the completed fraction of some work.

    Args:
        title: The label of the work.
        delay_s: For work that is usually brief. If it is above 0, the bar is erased at the end,
            and a log gets its first line only after this many seconds.
    """
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        yield _create_line_logger(console, title, delay_s)
        return

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=console,
        auto_refresh=False,
        redirect_stdout=False,
        transient=delay_s > 0,
    )
    task_id = bar.add_task(title, total=1)
    next_refresh_time = 0.0

    def update_bar(fraction: float) -> None:
        nonlocal next_refresh_time
        if time.monotonic() >= next_refresh_time or fraction >= 1:
            next_refresh_time = time.monotonic() + BAR_REFRESH_INTERVAL_S
            bar.update(task_id, completed=fraction, refresh=True)

    with bar:
        yield update_bar


def _create_line_logger(console: Console, title: str, delay_s: float) -> ProgressListener:
    next_line_time = time.monotonic() + delay_s

    def log_line(fraction: float) -> None:
        nonlocal next_line_time
        if time.monotonic() >= next_line_time:
            next_line_time = time.monotonic() + LOG_LINE_INTERVAL_S
            console.print(f"{title}: {fraction:.0%}", soft_wrap=True)

    return log_line
