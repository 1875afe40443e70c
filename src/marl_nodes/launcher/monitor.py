"""Runs a team without `ros2 launch`: relays its logs, reports its failure, and stops all nodes.

A team is the set of ROS nodes of one run. Its world node coordinates the run, and writes the
progress and the summary that this module reads.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from marl_core.errors import EXIT_INTERRUPTED, MarlError, UserError
from marl_core.storage import progress_file
from marl_core.storage.run_directory import SUMMARY_FILE, read_summary
from marl_core.utils.signals import ProgressCallback
from marl_nodes.launcher.error_pipe import ErrorPipe
from marl_nodes.launcher.process_plan import TeamPlan
from marl_nodes.launcher.spawn import POLL_INTERVAL_S, NodeGroup

LOG_FORMAT = "[{severity}] [{name}]: {message}"
# A node that has not yet installed its signal handlers is terminated by the signal itself.
NORMAL_EXIT_STATUSES = (0, EXIT_INTERRUPTED, -signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP)


def run_team(
    plan: TeamPlan,
    episode_count: int,
    progress_callback: ProgressCallback,
    environment: dict[str, str],
) -> dict[str, Any] | None:
    """Run a team with a world node, until it finishes or `progress_callback` returns False.

    Args:
        plan: The team.
        episode_count: The run's length, including the episodes before a resume.
        progress_callback: Called with the completed fraction.
        environment: The variables in which the nodes can import marl and the plugins.

    Returns:
        The run's summary, or None if the team was stopped before its world node had started.
    """
    directory = plan.run_directory
    progress_file.remove_progress(directory)  # a crash may have left it
    initial_fraction = plan.completed_episode_count / episode_count
    fraction = initial_fraction

    def report_progress() -> bool:
        nonlocal fraction
        fraction = max(fraction, progress_file.read_progress(directory))
        return progress_callback(fraction)

    def has_started() -> bool:
        return fraction > initial_fraction or (directory / SUMMARY_FILE).exists()

    supervise_processes(plan, report_progress, has_started, environment)
    summary = read_summary(directory)
    if summary is not None:
        progress_callback(summary["episodes"] / episode_count)
    return summary


def supervise_processes(
    plan: TeamPlan,
    should_continue: Callable[[], bool],
    has_started: Callable[[], bool],
    environment: dict[str, str],
) -> None:
    """Run the planned processes until one exits or `should_continue` is False. Then stop all.

    Args:
        plan: The processes.
        should_continue: Polled while they run.
        has_started: Whether the run has begun. Until then, a node that fails while it is being
            stopped is not an error: Gazebo does so while it loads.
        environment: The variables in which the nodes can import marl and the plugins.

    Raises:
        MarlError: A node failed. It is a UserError if a node exited with that status.
    """
    print(f"marl: ROS_DOMAIN_ID={plan.environment['ROS_DOMAIN_ID']}", file=sys.stderr)
    node_environment = environment | plan.environment
    node_environment.setdefault("RCUTILS_CONSOLE_OUTPUT_FORMAT", LOG_FORMAT)
    error_pipe = ErrorPipe()
    log_relays = [_LogRelay() for _ in plan.processes]
    nodes = NodeGroup(node_environment, error_pipe.write_descriptor)
    try:
        try:
            nodes.start_nodes(
                plan, [relay.write_descriptor for relay in log_relays], should_continue
            )
        finally:
            error_pipe.close_write_end()
            for relay in log_relays:
                os.close(relay.write_descriptor)
        plan.write_pid_file(nodes.get_pids())
        while not nodes.get_exit_statuses() and should_continue():
            time.sleep(POLL_INTERVAL_S)
        first_statuses = nodes.get_exit_statuses()
    finally:
        nodes.stop_nodes()
        plan.write_pid_file({})
    for relay in log_relays:
        relay.join()
    first_error = error_pipe.read_first_message()
    _check_exit_statuses(first_statuses, first_error)  # the cause, rather than its consequences
    if first_statuses or has_started():
        _check_exit_statuses(nodes.get_exit_statuses(), first_error)


class _LogRelay(threading.Thread):
    """Copies one node's output, except INFO logs, to `sys.stderr`, above the progress bar."""

    def __init__(self) -> None:
        super().__init__()
        self._read_descriptor, self.write_descriptor = os.pipe()
        self.start()

    def run(self) -> None:
        with open(self._read_descriptor, errors="replace") as pipe:
            for line in pipe:
                if not line.startswith("[INFO]"):
                    with suppress(OSError):  # the terminal may be closed; the node must not block
                        sys.stderr.write(line)


def _check_exit_statuses(statuses: dict[str, int], error_message: str | None) -> None:
    """Raise if a node failed. A negative status is the number of the signal that killed it."""
    failures = {
        name: status for name, status in statuses.items() if status not in NORMAL_EXIT_STATUSES
    }
    if not failures:
        return
    name = min(failures, key=failures.__getitem__)  # a killed node comes first
    status = failures[name]
    if status < 0:
        raise MarlError(f"{name} was killed by {signal.Signals(-status).name}")
    error_class = UserError if UserError.exit_status in failures.values() else MarlError
    raise error_class(error_message or f"{name} failed with status {status}")
