"""The interface through which a sweep runs seed batches, and its implementation on this host.

A seed batch is several seeds of the same settings, which one worker trains together.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from marl.jobs.process_pool import ProcessPool, WorkerLostError
from marl.sweep.worker import BatchFailure, BatchRequest, BatchResult, train_seed_batch
from marl_core.utils.signals import ProgressCallback

MAX_RETRIES = 5  # of a seed batch whose worker or node has died


class BatchExecutor(Protocol):
    """Runs `train_seed_batch` in other processes, and retries a batch whose process dies."""

    max_running: int | None
    """How many requests the caller may have unfinished at once. None is no limit."""

    def submit(self, request: BatchRequest) -> object:
        """Return a handle that identifies the request in the result of `wait`."""

    def wait(self, timeout_s: float) -> dict[object, BatchResult]:
        """Return the results of the requests that finished since the last call."""


class LocalExecutor:
    """A `BatchExecutor` on a `ProcessPool`."""

    def __init__(self, pool: ProcessPool) -> None:
        self.max_running: int | None = pool.worker_count
        self._pool = pool

    def submit(self, request: BatchRequest) -> object:
        return self._pool.submit(partial(_run_request, request))

    def wait(self, timeout_s: float) -> dict[object, BatchResult]:
        results: dict[object, BatchResult] = {}
        for task in self._pool.wait(timeout_s):
            try:
                results[task] = task.get_result()
            except WorkerLostError as error:
                results[task] = BatchFailure.from_exception(error)
        return results


@contextmanager
def open_local_executor(worker_count: int | None) -> Iterator[LocalExecutor]:
    """Provide an executor with `worker_count` processes, by default one for each usable core."""
    with ProcessPool(worker_count, MAX_RETRIES) as pool:
        yield LocalExecutor(pool)


def _run_request(request: BatchRequest, _progress_callback: ProgressCallback) -> BatchResult:
    return train_seed_batch(request)
