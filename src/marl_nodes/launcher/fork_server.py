"""Loads the modules and kernels that a team's nodes have in common once, and forks the nodes.

A team is the set of ROS nodes of one run, and the kernels are numba-compiled functions. The server
reads a `ForkRequest` as JSON, prints the nodes' process ids, and exits. The launcher then adopts
the nodes.

Loading is most of a node's start-up: on two cores, a short run of a team of five nodes takes about
30% longer if each is a new interpreter. The forkserver of `multiprocessing` does not fit either.
It preloads only by importing modules, so it cannot load an experiment's kernels; it keeps the
environment of its first use, while each team has its own; and it forks regardless of threads.

A fork copies only the calling thread, which leaves a library that has other threads in an invalid
state. So rclpy, whose tracer starts threads on import, is imported only by the nodes. If another
library has started a thread, as ONNX Runtime and the game solvers do, each node is a new
interpreter after all.
"""

import ctypes
import gc
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from marl_core.errors import run_with_exit_status
from marl_nodes.launcher import error_pipe
from marl_nodes.launcher.executables import configure_process, run_executable

if TYPE_CHECKING:  # this would import NumPy before `configure_process` has limited its threads
    from marl_nodes.launcher.spawn import ForkRequest, NodeCommand

TERMINATION_SIGNALS = {signal.SIGTERM, signal.SIGHUP}
ADOPTION_POLL_INTERVAL_S = 0.005
# The slow imports of the nodes. None of them imports rclpy.
PRELOADED_MODULES = (
    "marl_core.agents.online_agent",
    "marl_nodes.launcher.process_plan",
    "rcl_interfaces.srv",
    "type_description_interfaces.srv",
)
# The nodes' message packages. Each has Python classes, and C libraries that serialize them.
MESSAGE_PACKAGES = (
    "builtin_interfaces",
    "diagnostic_msgs",
    "geometry_msgs",
    "marl_msgs",
    "nav_msgs",
    "rcl_interfaces",
    "rosgraph_msgs",
    "sensor_msgs",
    "std_msgs",
    "visualization_msgs",
)
TORCH_MODULE = "marl_core.learners.deep.optimizer"


def _preload_dependencies(request: "ForkRequest") -> None:
    """Import the modules and compile the kernels that the requested nodes will use."""
    executable_names = dict.fromkeys(command["arguments"][0] for command in request["commands"])
    for name in executable_names:
        configure_process(name)
    for module_name in PRELOADED_MODULES:
        import_module(module_name)
    _preload_messages()
    if "world" in executable_names:  # a robot's computer lacks the other robots' policies
        from marl_core.agents.default_policies import load_experiment_for_execution
        from marl_core.agents.policy_resolver import get_required_libraries
        from marl_nodes.launcher import process_plan

        experiment = load_experiment_for_execution(request["experiment"], overrides=[], mode="team")
        process_plan.compile_kernels(experiment)
        libraries = get_required_libraries(experiment, "team")
        if "learner" in executable_names and "torch" in libraries and _is_single_threaded():
            import_module(TORCH_MODULE)
    gc.freeze()  # or each node's garbage collector would touch, and so copy, every page


def _preload_messages() -> None:
    """Import the message classes, and the type support that rclpy would load on first use."""
    from rosidl_generator_py import import_type_support

    for package_name in MESSAGE_PACKAGES:
        import_module(f"{package_name}.msg")
        import_type_support(package_name)


def _is_single_threaded() -> bool:
    """Return whether this process has exactly one thread.

    The list in /proc includes the threads of native libraries, which `threading` omits.
    """
    return len(os.listdir("/proc/self/task")) == 1


def _fork_node(command: "NodeCommand", unused_descriptors: list[int]) -> int:
    """Fork a node that closes `unused_descriptors`, and return its process id."""
    server_pid = os.getpid()
    node_pid = os.fork()
    if node_pid != 0:
        return node_pid
    for stream in (sys.stdout, sys.stderr):
        os.dup2(command["log_descriptor"], stream.fileno())
    for descriptor in unused_descriptors:
        os.close(descriptor)
    _run_node(command["arguments"], server_pid)


def _spawn_node(command: "NodeCommand") -> int:
    """Start a node in a new interpreter, and return its process id."""
    module_command = [sys.executable, "-P", "-m", "marl_nodes.launcher.fork_server"]
    error_descriptor = error_pipe.get_inherited_descriptor()
    process = subprocess.Popen(
        [*module_command, str(os.getpid()), *command["arguments"]],
        stdout=command["log_descriptor"],
        stderr=command["log_descriptor"],
        pass_fds=[] if error_descriptor is None else [error_descriptor],
    )
    return process.pid


def _run_node(arguments: list[str], server_pid: int) -> NoReturn:
    """Wait until the launcher has adopted this process, and then run the node."""
    executable_name, *ros_arguments = arguments
    Path("/proc/self/comm").write_text(executable_name)  # the name that `top` shows
    while os.getppid() == server_pid:
        time.sleep(ADOPTION_POLL_INTERVAL_S)
    for signal_number in TERMINATION_SIGNALS:
        signal.signal(signal_number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, TERMINATION_SIGNALS)
    sys.argv[1:] = ros_arguments
    run_executable(executable_name)


def _exit_without_finalization() -> NoReturn:
    """Exit with status 0, without the slow finalization of the interpreter.

    Unlike `os._exit`, C's `exit` lets the OpenMP library delete its file in /dev/shm.
    """
    ctypes.PyDLL(None).exit(0)
    raise AssertionError("exit returned")


def _serve_request() -> NoReturn:
    """Read a `ForkRequest` from standard input, start its nodes, print their ids, and exit."""
    request: ForkRequest = json.load(sys.stdin)
    pid_descriptor = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a library's output is not a process id
    exit_status = run_with_exit_status(
        lambda: error_pipe.forward_errors(lambda: _preload_dependencies(request))
    )
    if exit_status != 0:
        sys.exit(exit_status)
    sys.stdout.flush()
    # The launcher must learn the id of every node, so this process no longer terminates on a
    # signal. A library's thread does not block signals, so they need a handler as well.
    for signal_number in TERMINATION_SIGNALS:
        signal.signal(signal_number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_BLOCK, TERMINATION_SIGNALS)
    log_descriptors = [command["log_descriptor"] for command in request["commands"]]
    for command in request["commands"]:
        if _is_single_threaded():
            node_pid = _fork_node(command, [pid_descriptor, *log_descriptors])
        else:
            node_pid = _spawn_node(command)
        with suppress(BrokenPipeError):  # the nodes detect by themselves that the launcher exited
            os.write(pid_descriptor, f"{node_pid}\n".encode())
    _exit_without_finalization()  # the nodes wait for this exit


if __name__ == "__main__":
    if len(sys.argv) > 1:  # started by `_spawn_node`
        _run_node(sys.argv[2:], server_pid=int(sys.argv[1]))
    _serve_request()
