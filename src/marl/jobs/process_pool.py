"""The executor for parallel jobs on this host: `marl sweep`, `reproduce` and `fairness` use it."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from ctypes import c_double
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from typing import Any, Generic, Self, TypeVar

from marl.jobs.hooks import ProgressTracker, ignore_progress
from marl_core.errors import MarlError
from marl_core.utils import memory, threads
from marl_core.utils.signals import InterruptHandler, ProgressCallback

Result = TypeVar("Result")

MEMORY_PER_WORKER_BYTES = 2e9
POLL_INTERVAL_S = 0.2

_worker_progress = c_double()  # in a worker, replaced by memory that its parent can read


class WorkerLostError(MarlError):
    """A job's worker process died on every attempt."""


@dataclass(eq=False)
class PoolTask(Generic[Result]):
    """A job that was submitted to a `ProcessPool`.

    Attributes:
        job: A picklable function. Its argument is a callback for its completed fraction.
        progress: The job's completed fraction, as of the last call of `ProcessPool.wait`.
        attempt_count: How many times the job was started.
        future: The latest attempt, or None if the job is still queued.
    """

    job: Callable[[ProgressCallback], Result]
    progress: float = 0.0
    attempt_count: int = 0
    future: futures.Future[Result] | None = None

    def get_result(self) -> Result:
        """Return the result of a finished job, or raise its exception or `WorkerLostError`."""
        assert self.future, "the job has not started"
        try:
            return self.future.result()
        except futures.BrokenExecutor as error:
            attempts = f" on all {self.attempt_count} attempts" if self.attempt_count > 1 else ""
            raise WorkerLostError(
                f"the worker process died{attempts}; the machine may be out of memory"
            ) from error


class _Worker:
    """One worker process, with a separate executor: a dead process fails all of an executor's jobs.

    Attributes:
        progress: The current job's completed fraction, in shared memory.
    """

    def __init__(self, temporary_directory: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.progress = context.RawValue(c_double)
        self.processes: set[BaseProcess] = set()  # empty until the first job starts the process
        self._executor = futures.ProcessPoolExecutor(
            max_workers=1,
            mp_context=context,
            initializer=_initialize_worker,
            initargs=(temporary_directory, self.progress),
        )

    def submit(self, job: Callable[[ProgressCallback], Result]) -> futures.Future[Result]:
        self.progress.value = 0.0
        previous_children = set(multiprocessing.active_children())
        with _block_sigint():
            future = self._executor.submit(job, _report_progress)
        self.processes |= set(multiprocessing.active_children()) - previous_children
        return future

    def close(self) -> None:
        for process in self.processes:
            process.kill()
        self._executor.shutdown()


class ProcessPool:
    """Runs jobs in worker processes, in the order of submission. Use it as a context manager.

    Workers ignore Ctrl-C. They are killed when the context ends, and exit if this process dies.

    Args:
        worker_count: The maximum number of workers. The default is `get_default_worker_count()`.
        max_retries: How many times a job is started again after its worker has died.
    """

    def __init__(self, worker_count: int | None = None, max_retries: int = 0) -> None:
        self.worker_count = worker_count or get_default_worker_count()
        self._max_retries = max_retries
        self._temporary_directory = tempfile.TemporaryDirectory(
            prefix="marl-", ignore_cleanup_errors=True
        )
        self._queue: deque[PoolTask[Any]] = deque()
        self._idle_workers: list[_Worker] = []
        self._running: dict[futures.Future[Any], tuple[PoolTask[Any], _Worker]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception_info: object) -> None:
        for worker in self._idle_workers:
            worker.close()
        for _, worker in self._running.values():
            worker.close()
        self._temporary_directory.cleanup()

    def submit(self, job: Callable[[ProgressCallback], Result]) -> PoolTask[Result]:
        """Queue `job`, and start it if a worker is free."""
        task = PoolTask(job)
        self._queue.append(task)
        self._start_queued_tasks()
        return task

    def wait(self, timeout_s: float = POLL_INTERVAL_S) -> list[PoolTask[Any]]:
        """Start queued jobs, wait for one to finish, and return the newly finished tasks."""
        self._start_queued_tasks()
        done_futures = futures.wait(self._running, timeout_s, futures.FIRST_COMPLETED).done
        for task, worker in self._running.values():
            task.progress = worker.progress.value

        finished_tasks = []
        for future in done_futures:
            task, worker = self._running.pop(future)
            if isinstance(future.exception(), futures.BrokenExecutor):
                worker.close()
                if task.attempt_count <= self._max_retries:
                    self._queue.appendleft(task)
                    continue
            else:
                self._idle_workers.append(worker)
            task.progress = 1.0
            finished_tasks.append(task)
        return finished_tasks

    def terminate_running_jobs(self) -> None:
        """Send SIGTERM to the busy workers and wait for their jobs, so that a run can save."""
        for _, worker in self._running.values():
            for process in worker.processes:
                process.terminate()
        futures.wait(self._running)

    def _start_queued_tasks(self) -> None:
        while self._queue and len(self._running) < self.worker_count:
            if self._idle_workers:
                worker = self._idle_workers.pop()
            else:
                worker = _Worker(self._temporary_directory.name)
            try:
                future = worker.submit(self._queue[0].job)
            except futures.BrokenExecutor:  # the worker died while it was idle
                worker.close()
                continue
            task = self._queue.popleft()
            task.future = future
            task.attempt_count += 1
            self._running[future] = (task, worker)


def get_default_worker_count() -> int:
    """Return the number of workers that this host's cores and memory allow, at least 1."""
    max_workers_in_memory = int(memory.get_total_memory() / MEMORY_PER_WORKER_BYTES)
    return max(min(len(os.sched_getaffinity(0)), max_workers_in_memory), 1)


def run_parallel_jobs(
    title: str,
    jobs: Sequence[Callable[[ProgressCallback], Result]],
    track_progress: ProgressTracker = ignore_progress,
) -> list[Result]:
    """Run `jobs` on all cores, and return their results in the same order.

    The jobs start in order, so list long ones first. The first exception of a job is raised here.

    Raises:
        KeyboardInterrupt: The user pressed Ctrl-C.
        WorkerLostError: A worker process died.
    """
    with (
        InterruptHandler() as interrupt,
        track_progress(title) as on_progress,
        ProcessPool() as pool,
    ):
        tasks = [pool.submit(job) for job in jobs]
        results: dict[PoolTask[Result], Result] = {}
        while len(results) < len(tasks):
            finished_tasks = pool.wait()
            if interrupt.stop_requested:
                raise KeyboardInterrupt
            for task in finished_tasks:
                results[task] = task.get_result()
            on_progress(sum(task.progress for task in tasks) / len(tasks))
    return [results[task] for task in tasks]


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Block SIGINT in this thread while the context is active.

    Processes that start in this context inherit the mask, so only this one handles Ctrl-C.
    """
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


# The remaining functions of this module run in a worker process.


def _initialize_worker(temporary_directory: str, shared_progress: c_double) -> None:
    global _worker_progress
    _worker_progress = shared_progress
    threads.limit_all_threads()
    tempfile.tempdir = temporary_directory  # a killed worker cannot remove its own files
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a plugin's print must not corrupt --json
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _report_progress(fraction: float) -> bool:
    _worker_progress.value = fraction
    return True


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
