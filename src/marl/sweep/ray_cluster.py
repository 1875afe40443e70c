"""Run a sweep's seed batches on the user's Ray cluster. Only `--address` imports Ray.

A seed batch is several seeds of the same settings, which one worker trains together.
"""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any
from urllib.parse import urlsplit

from marl.sweep.executor import MAX_RETRIES
from marl.sweep.worker import BatchFailure, BatchRequest, BatchResult, train_seed_batch
from marl_core.errors import UserError

CONNECT_TIMEOUT_S = 5


def check_address(address: str) -> None:
    """Raise `UserError` if nothing listens at `address`. Ray itself would retry for minutes."""
    if address == "auto":
        return
    usage = f"--address: write HOST:PORT or auto, not '{address}'"
    try:
        url = urlsplit(f"//{address}")
        if not url.port or url.path:
            raise UserError(usage)
        socket.create_connection((url.hostname, url.port), CONNECT_TIMEOUT_S).close()
    except ValueError as error:
        raise UserError(usage) from error
    except OSError as error:
        raise UserError(f"--address: no cluster answers at {address} ({error})") from error


class RayExecutor:
    """A `BatchExecutor` that runs each seed batch as a Ray task on one core.

    Args:
        ray: The module `ray`, already connected to a cluster.
        max_running: The maximum number of unfinished tasks, or None for no limit.
    """

    def __init__(self, ray: Any, max_running: int | None) -> None:
        self.max_running = max_running
        self._ray = ray
        self._remote_function = ray.remote(num_cpus=1, max_retries=MAX_RETRIES)(train_seed_batch)
        self._pending_references: list[object] = []

    def submit(self, request: BatchRequest) -> object:
        """Start a task, and return the Ray object reference that identifies it in `wait`."""
        reference: object = self._remote_function.remote(request)
        self._pending_references.append(reference)
        return reference

    def wait(self, timeout_s: float) -> dict[object, BatchResult]:
        """Wait up to `timeout_s` for a task, and map its object reference to its result."""
        finished_references, self._pending_references = self._ray.wait(
            self._pending_references, timeout=timeout_s
        )
        return {reference: self._get_result(reference) for reference in finished_references}

    def _get_result(self, reference: object) -> BatchResult:
        try:
            result: BatchResult = self._ray.get(reference)
        except self._ray.exceptions.RayTaskError as error:
            return BatchFailure.from_exception(error.cause)
        except self._ray.exceptions.RayError as error:
            return BatchFailure(
                f"the worker or its node died on all {MAX_RETRIES + 1} attempts "
                f"({type(error).__name__})"
            )
        return result


@contextmanager
def open_ray_executor(address: str, max_running: int | None) -> Iterator[RayExecutor]:
    """Connect to the cluster at `address` for the duration of the context."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"  # Ray reads this on import
    with redirect_stdout(sys.stderr):  # Ray prints events, such as a lost node
        import ray

        try:
            try:
                ray.init(address, logging_level="error", log_to_driver=False)
            except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
                raise UserError(f"--address: cannot join Ray at {address}: {error}") from error
            yield RayExecutor(ray, max_running)
        finally:
            ray.shutdown()
