"""Finds the interpreter and the environment with which an operator command can reach a team.

`marl stop` uses this module, so it imports only the standard library and never builds anything.

A team is the set of ROS nodes that `marl team` starts, and its `world` node coordinates the run.
The operator commands include `marl arm`, which lets robots drive, and the emergency `marl stop`.
"""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from marl.runtime.build_messages import add_message_paths_if_built
from marl.runtime.interpreter import add_source_paths
from marl.runtime.managed_environment import find_runtime_variables, get_runtime_python
from marl_core.errors import UserError
from marl_core.utils.dependencies import find_missing_dependencies
from marl_nodes import LAUNCHER_PID_VARIABLE
from marl_nodes.onboard import stop_socket
from marl_nodes.onboard.stop_socket import LocalNode
from marl_nodes.ros import discovery


class RosSession(NamedTuple):
    """A Python executable that has rclpy, and the environment variables to run it with."""

    python: str
    environment: dict[str, str]

    def get_tool_command(self, tool_name: str, arguments: Sequence[str] = ()) -> list[str]:
        """Return the command that runs a module of `marl_nodes.tools`."""
        return [self.python, "-m", f"marl_nodes.tools.{tool_name}", *arguments]


def get_node_sessions(nodes: Iterable[LocalNode]) -> dict[int, RosSession]:
    """Return, by ROS domain id, the session in which this user started one of `nodes`."""
    sessions: dict[int, RosSession] = {}
    for node in nodes:
        if node.uid != os.getuid() or node.domain in sessions:
            continue
        try:
            sessions[node.domain] = _read_process_session(Path(f"/proc/{node.pid}"))
        except OSError:  # the node has exited
            continue
    return sessions


def find_terminal_session() -> RosSession | None:
    """Return this interpreter if it has rclpy, or else the private runtime if it is installed.

    The private runtime is the ROS 2 environment that marl installs in its cache directory.
    """
    if find_missing_dependencies(["rclpy"]):
        python = get_runtime_python()
        environment = find_runtime_variables()
        if environment is None:
            return None
    else:
        python = Path(sys.executable)
        environment = dict(os.environ)
    environment = add_source_paths(add_message_paths_if_built(python, environment))
    return _create_session(str(python), environment)


def find_team_session() -> RosSession | None:
    """Return the session of the local `world` node whose robots `marl arm` should enable, if any.

    Raises:
        UserError: If several worlds qualify.
    """
    world_nodes = [node for node in stop_socket.find_nodes() if node.name == "world"]
    sessions = get_node_sessions(world_nodes)
    configured_domain = discovery.get_configured_domain()
    if configured_domain is not None:
        if configured_domain in sessions:
            return sessions[configured_domain]
        # Only a simulation may be armed on a domain other than the configured one.
        # `NETWORK_VARIABLE` is "1" for the nodes of physical robots.
        sessions = {
            domain: session
            for domain, session in sessions.items()
            if session.environment[discovery.NETWORK_VARIABLE] != "1"
        }
    if len(sessions) > 1:
        domains = " or ".join(str(domain) for domain in sessions)
        raise UserError(f"several teams run on this computer; set ROS_DOMAIN_ID to {domains}")
    return next(iter(sessions.values()), None)


def _create_session(python: str, environment: dict[str, str]) -> RosSession:
    # PYTHONSAFEPATH keeps modules in the working directory from shadowing marl's.
    return RosSession(python, environment | {"PYTHONSAFEPATH": "1"})


def _read_process_session(process_directory: Path) -> RosSession:
    """Return the session of the running node whose /proc directory is `process_directory`."""
    environment = {}
    for entry in os.fsdecode((process_directory / "environ").read_bytes()).split("\0"):
        name, separator, value = entry.partition("=")
        if separator:
            environment[name] = value
    environment.pop(LAUNCHER_PID_VARIABLE, None)
    environment.setdefault(discovery.NETWORK_VARIABLE, "0")
    python, _, _ = os.fsdecode((process_directory / "cmdline").read_bytes()).partition("\0")
    if "/" in python:  # a bare name is looked up on the node's PATH
        python = str((process_directory / "cwd").readlink() / python)
    return _create_session(python, environment)
