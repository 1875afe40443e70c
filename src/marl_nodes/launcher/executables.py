"""The node executables, and the start-up sequence of a node's process."""

import signal
import sys
from pkgutil import resolve_name
from typing import NamedTuple, NoReturn

from marl_core.errors import EXIT_INTERRUPTED, UserError
from marl_core.utils import threads
from marl_core.utils.dependencies import BAGS, CORE, require_dependencies
from marl_core.utils.garbage_collection import reduce_collections
from marl_core.utils.signals import STOP_SIGNALS, InterruptHandler
from marl_nodes.launcher.error_pipe import forward_errors
from marl_nodes.ros import discovery
from marl_nodes.ros.shutdown import run_and_exit


class Executable(NamedTuple):
    """A node that can be run as a process.

    Attributes:
        class_path: Its class, as `module:name`. It is imported only after ROS is configured.
        extra_dependencies: The libraries that it needs besides CORE.
        stops_robots: It sends zero velocities on a fault. Such a node uses no shared memory, so
            that no other process can delay it.
    """

    class_path: str
    extra_dependencies: tuple[str, ...] = ()
    stops_robots: bool = False


# The names are public: `ros2 run marl_nodes NAME`. marl_nodes/CMakeLists.txt lists them too.
EXECUTABLES = {
    # The world publishes the bodies' states, and the referee computes observations and rewards.
    "world": Executable("marl_nodes.nodes.world.node:WorldNode", ("tensorboardx",)),
    "referee": Executable("marl_nodes.nodes.referee:RefereeNode"),
    "learner": Executable("marl_nodes.nodes.learner:LearnerNode"),
    "recorder": Executable("marl_nodes.nodes.recorder:RecorderNode", tuple(BAGS)),
    # The driver filters a robot's velocity commands, and the supervisor is its watchdog.
    "driver": Executable("marl_nodes.onboard.driver:DriverNode", stops_robots=True),
    "supervisor": Executable("marl_nodes.onboard.supervisor:SupervisorNode", stops_robots=True),
    # The emulator simulates physical robots and their sensors, in real time.
    "emulator": Executable("marl_nodes.nodes.emulator:EmulatorNode"),
}
# By default, each of these would terminate a driver before it had sent a zero velocity.
HANDLED_SIGNALS = (
    *STOP_SIGNALS,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGXCPU,
)


def configure_process(executable_name: str) -> None:
    """Check dependencies, and configure DDS and threads. Call before importing rclpy or NumPy."""
    if executable_name not in EXECUTABLES:
        raise UserError(
            f"unknown node '{executable_name}'; the first argument must be one of "
            f"{', '.join(EXECUTABLES)}"
        )
    require_dependencies((*CORE, *EXECUTABLES[executable_name].extra_dependencies))
    discovery.configure_discovery()
    threads.limit_all_threads()
    reduce_collections()  # of the garbage collector


def run_executable(executable_name: str) -> NoReturn:
    """Run a node with the ROS arguments in `sys.argv`, and exit with its status."""
    run_and_exit(lambda: forward_errors(lambda: _run_node(executable_name)))


def _run_node(executable_name: str) -> int:
    configure_process(executable_name)
    from marl_nodes.ros import transport  # these import rclpy
    from marl_nodes.ros.base_node import start_ros

    executable = EXECUTABLES[executable_name]
    if executable.stops_robots:
        transport.disable_shared_memory()
    else:
        transport.raise_participant_limit()
    with InterruptHandler(HANDLED_SIGNALS) as interrupt:
        start_ros(sys.argv)
        node_class = resolve_name(executable.class_path)
        if interrupt.stop_requested:
            return EXIT_INTERRUPTED
        node = node_class()
        if executable.stops_robots:
            transport.check_no_shared_memory()
        node.serve(interrupt)
    return 0
