"""Limit the thread pools of numeric libraries, which busy-wait and starve other processes."""

import os
import time
from pathlib import Path
from typing import NamedTuple

PROC_STAT = Path("/proc/stat")
CGROUP_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")  # a container's CPU time for each period
IDLE_COLUMN = 4  # in each `cpuN` line of /proc/stat
THREAD_LIMIT_VARIABLE = "OMP_NUM_THREADS"  # Ray sets it for its workers
POLL_INTERVAL_S = 0.5
# With fewer cores available than this, two threads wait for each other and are slower than one.
MIN_CORES_FOR_TWO_THREADS = 1.75


class _CpuTimes(NamedTuple):
    idle_s: float  # summed over the cores that this process may use
    process_s: float
    thread_s: float  # of the calling thread


def limit_numpy_threads() -> None:
    """Give NumPy's BLAS one thread, unless the user has chosen. Call it before importing NumPy."""
    for variable in ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")


def limit_all_threads() -> None:
    """Call `limit_numpy_threads`, and also give OpenMP, which torch uses, one thread."""
    limit_numpy_threads()
    os.environ.setdefault(THREAD_LIMIT_VARIABLE, "1")


class ThreadCountController:
    """Allows a second thread for as long as a second core is otherwise idle."""

    def __init__(self) -> None:
        self._last_poll_time = time.monotonic()
        self._last_cpu_times = _read_cpu_times()
        self._thread_count = 1
        self._allows_two_threads = _are_two_threads_allowed()

    def get_thread_count(self) -> int:
        """Return 1 or 2, from the CPU load during the last poll interval."""
        elapsed_s = time.monotonic() - self._last_poll_time
        if self._allows_two_threads and elapsed_s >= POLL_INTERVAL_S:
            cpu_times = _read_cpu_times()
            idle_s = cpu_times.idle_s - self._last_cpu_times.idle_s
            process_s = cpu_times.process_s - self._last_cpu_times.process_s
            thread_s = cpu_times.thread_s - self._last_cpu_times.thread_s
            # The bound excludes the busy-waiting threads of other libraries in this process.
            used_s = min(process_s, self._thread_count * thread_s)
            has_second_core = idle_s + used_s >= MIN_CORES_FOR_TWO_THREADS * elapsed_s
            self._thread_count = 2 if has_second_core else 1
            self._last_poll_time += elapsed_s
            self._last_cpu_times = cpu_times
        return self._thread_count


def _are_two_threads_allowed() -> bool:
    """Return whether `THREAD_LIMIT_VARIABLE` and the container's CPU quota permit two threads."""
    if os.environ.get(THREAD_LIMIT_VARIABLE) == "1":
        return False
    if not CGROUP_CPU_QUOTA.exists():
        return True
    quota, period = CGROUP_CPU_QUOTA.read_text().split()
    return quota == "max" or int(quota) >= 2 * int(period)


def _read_cpu_times() -> _CpuTimes:
    idle_ticks = 0
    if PROC_STAT.exists():
        allowed_cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
        rows = [line.split() for line in PROC_STAT.read_text().splitlines()]
        idle_ticks = sum(int(row[IDLE_COLUMN]) for row in rows if row[0] in allowed_cores)
    return _CpuTimes(idle_ticks / os.sysconf("SC_CLK_TCK"), time.process_time(), time.thread_time())
