"""The executor for local parallel jobs."""

import multiprocessing
import operator
import os
from contextlib import nullcontext
from functools import partial

import pytest

from marl.jobs.process_pool import ProcessPool, WorkerLostError, run_parallel_jobs
from marl.sweep import executor
from support.processes import wait_until

# A job must be importable by a worker, and test modules are not. These come from the standard
# library. Each is called with the progress callback.
REPORT_HALF_DONE = operator.methodcaller("__call__", 0.5)
GET_CALLBACK_MODULE = operator.attrgetter("__module__")
RAISE_TYPE_ERROR = partial(operator.add, 1)


class ExitWhenUnpickled:
    def __reduce__(self):
        return os._exit, (1,)


def test_results_are_in_job_order_and_no_worker_remains():
    fractions = []
    jobs = [REPORT_HALF_DONE, GET_CALLBACK_MODULE, REPORT_HALF_DONE]
    previous_children = multiprocessing.active_children()
    results = run_parallel_jobs("title", jobs, lambda _title: nullcontext(fractions.append))
    assert results == [True, "marl.jobs.process_pool", True]
    assert fractions[-1] == 1
    assert multiprocessing.active_children() == previous_children


def test_exception_of_a_job_is_raised_with_the_workers_traceback():
    with pytest.raises(TypeError, match="unsupported operand") as error:
        run_parallel_jobs("title", [RAISE_TYPE_ERROR])
    assert "Traceback" in str(error.value.__cause__)


def test_lost_worker_fails_only_its_own_job():
    with ProcessPool(worker_count=1) as pool:
        lost_task = pool.submit(ExitWhenUnpickled())
        next_task = pool.submit(REPORT_HALF_DONE)
        wait_until(lambda: next_task in pool.wait())
    assert next_task.get_result() is True
    with pytest.raises(WorkerLostError, match="the worker process died"):
        lost_task.get_result()


def test_seed_batch_fails_if_its_worker_dies_on_every_attempt(monkeypatch):
    monkeypatch.setattr(executor, "MAX_RETRIES", 1)
    with executor.open_local_executor(worker_count=1) as local_executor:
        task = local_executor.submit(ExitWhenUnpickled())
        results = wait_until(lambda: local_executor.wait(0.1))
    assert task.attempt_count == 2
    assert results[task].message.startswith("the worker process died on all 2 attempts")
