"""Starts a team (the ROS nodes of one run) as children of this process, and stops them.

The fork server is a temporary process that loads what the nodes have in common, and forks them.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypedDict

from marl_nodes.launcher import error_pipe
from marl_nodes.launcher.process_plan import NodeProcess, TeamPlan

POLL_INTERVAL_S = 0.05
EXIT_POLL_INTERVAL_S = 0.01
STOP_TIMEOUT_S = 10.0  # for the nodes to save and exit, before they are killed
FORK_SERVER_NAME = "the fork server"  # in error messages
_PR_SET_CHILD_SUBREAPER = 36  # from <linux/prctl.h>


class NodeCommand(TypedDict):
    """How to run one node."""

    arguments: list[str]  # the executable's name, and then its ROS arguments
    log_descriptor: int  # for its standard output and error


class ForkRequest(TypedDict):
    """The JSON that the fork server reads from its standard input."""

    experiment: str  # the path of the settings file
    commands: list[NodeCommand]


class _AdoptedProcess:
    """A child process that `subprocess` did not start. Its methods are those of `Popen`."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._exit_status: int | None = None

    def poll(self) -> int | None:
        if self._exit_status is None:
            exited_pid, wait_status = os.waitpid(self.pid, os.WNOHANG)
            if exited_pid:
                self._exit_status = os.waitstatus_to_exitcode(wait_status)
        return self._exit_status

    def send_signal(self, signal_number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal_number)


class NodeGroup:
    """The running nodes of one team."""

    def __init__(self, environment: dict[str, str], error_descriptor: int) -> None:
        """All nodes get the variables `environment`, and the write end of an `ErrorPipe`."""
        self._environment = environment | {error_pipe.DESCRIPTOR_VARIABLE: str(error_descriptor)}
        self._error_descriptor = error_descriptor
        self._processes: dict[str, _AdoptedProcess | subprocess.Popen[str]] = {}  # by node name
        self._fork_server_status = 0

    def start_nodes(
        self, plan: TeamPlan, log_descriptors: Sequence[int], should_continue: Callable[[], bool]
    ) -> None:
        """Start the planned processes. Call `stop_nodes` afterwards, even if this raises.

        Args:
            plan: The team.
            log_descriptors: Where each of `plan.processes` writes its output.
            should_continue: Polled while the fork server loads. False cancels the start.
        """
        forked_commands = {}
        experiment_path = ""
        for process, log_descriptor in zip(plan.processes, log_descriptors, strict=True):
            arguments = _build_arguments(process)
            # A plugin may have started threads, which makes forking unsafe.
            if process.is_forkable and not plan.has_plugins:
                command = NodeCommand(arguments=arguments, log_descriptor=log_descriptor)
                forked_commands[process.node_name] = command
                experiment_path = process.parameters["experiment"]
            else:
                self._processes[process.node_name] = self._start_module(
                    ["marl_nodes", *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log_descriptor,
                    stderr=log_descriptor,
                )
        if forked_commands:
            self._fork_nodes(experiment_path, forked_commands, should_continue)

    def get_pids(self) -> dict[str, int]:
        """Return the process id of each started node, by node name."""
        return {name: process.pid for name, process in self._processes.items()}

    def get_exit_statuses(self) -> dict[str, int]:
        """Return the status of each node that has exited, or the fork server's if it failed."""
        if self._fork_server_status != 0:
            return {FORK_SERVER_NAME: self._fork_server_status}
        statuses = {name: process.poll() for name, process in self._processes.items()}
        return {name: status for name, status in statuses.items() if status is not None}

    def stop_nodes(self) -> None:
        """Send SIGTERM, and SIGKILL after STOP_TIMEOUT_S. Return when all nodes have exited."""
        processes = self._processes.values()
        for process in processes:
            process.send_signal(signal.SIGTERM)
        deadline = time.monotonic() + STOP_TIMEOUT_S
        while any(process.poll() is None for process in processes):
            if time.monotonic() > deadline:
                for process in processes:
                    process.send_signal(signal.SIGKILL)
            time.sleep(EXIT_POLL_INTERVAL_S)

    def _fork_nodes(
        self,
        experiment_path: str,
        commands: dict[str, NodeCommand],
        should_continue: Callable[[], bool],
    ) -> None:
        """Run the fork server until it exits, and adopt the nodes whose ids it has printed."""
        request = ForkRequest(experiment=experiment_path, commands=list(commands.values()))
        log_descriptors = [command["log_descriptor"] for command in commands.values()]
        with (
            _adopt_orphans(),
            self._start_module(
                ["marl_nodes.launcher.fork_server"],
                log_descriptors,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log_descriptors[0],
            ) as server,
        ):
            assert server.stdin and server.stdout
            try:
                with suppress(BrokenPipeError), server.stdin:  # its exit status reports that
                    json.dump(request, server.stdin)
                while server.poll() is None and should_continue():  # it may compile for a minute
                    time.sleep(POLL_INTERVAL_S)
            finally:
                server.terminate()
                # A server that failed or was cancelled has printed fewer ids than `commands`.
                for node_name, pid_line in zip(commands, server.stdout, strict=False):
                    self._processes[node_name] = _AdoptedProcess(int(pid_line))
        self._fork_server_status = server.returncode

    def _start_module(
        self, module_and_arguments: list[str], descriptors: Sequence[int] = (), **streams: Any
    ) -> "subprocess.Popen[str]":
        """Start `python -m MODULE ...`, which inherits `descriptors` and the error pipe."""
        # Ctrl-C would print a traceback in an interpreter that is still starting. So the child
        # inherits a blocked SIGINT, and the launcher forwards Ctrl-C as SIGTERM.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", *module_and_arguments],
                env=self._environment,
                pass_fds=[self._error_descriptor, *descriptors],
                text=True,
                errors="replace",
                **streams,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _build_arguments(process: NodeProcess) -> list[str]:
    arguments = [process.executable, "--ros-args", "-r", f"__ns:={process.namespace}"]
    arguments += ["--enclave", process.node_name]
    for name, value in process.parameters.items():
        # ROS parses the value as YAML, so it is quoted to stay a string.
        arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    return arguments


@contextmanager
def _adopt_orphans() -> Iterator[None]:
    """Within this context, a descendant whose parent exits becomes a child of this process."""
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))
