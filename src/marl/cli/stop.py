"""`marl stop`: the emergency stop.

It sends the stop before any other work, never installs or builds, and imports only the standard
library.

A team is the set of ROS nodes that `marl team` starts. A session is a Python interpreter with the
environment variables that reach one ROS domain.
"""

import os
import sys

from marl_nodes.onboard import stop_socket


def stop_robots() -> int:
    """Stop this computer's nodes at once, then all teams on their ROS domains and the terminal's.

    Returns:
        The exit status: 0 if every robot confirmed the stop, or else 1.
    """
    local_nodes = stop_socket.send_stop()  # over Unix sockets, without ROS
    for domain in sorted({node.domain for node in local_nodes}):
        print(f"marl: sent the stop to this computer's nodes on ROS domain {domain}", flush=True)

    # These imports take longer than `send_stop` does, so they follow it.
    import subprocess

    from marl.cli.ros_session import find_terminal_session, get_node_sessions

    node_sessions = get_node_sessions(local_nodes)
    processes = [
        subprocess.Popen(session.get_tool_command("stop"), env=session.environment)
        for session in node_sessions.values()
    ]
    terminal_domain = os.environ.get("ROS_DOMAIN_ID", "").strip() or "0"
    if terminal_domain not in {str(domain) for domain in node_sessions}:
        terminal_session = find_terminal_session()
        if terminal_session is not None:
            # With `--if-any`, it is not an error that the terminal's domain has no team.
            arguments = ["--if-any"] if node_sessions else []
            command = terminal_session.get_tool_command("stop", arguments)
            processes.append(subprocess.Popen(command, env=terminal_session.environment))
    if not processes:
        problem = "no answers can be read" if local_nodes else "no team runs on this computer"
        print(f"marl: {problem}, and this Python has no rclpy; source ROS 2", file=sys.stderr)
        return 1
    exit_statuses = [process.wait() for process in processes]
    return 1 if any(exit_statuses) else 0
