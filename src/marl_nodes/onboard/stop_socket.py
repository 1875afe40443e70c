"""Unix sockets through which `marl stop` reaches the worlds and drivers on this computer.

A world node coordinates a run, and a driver node publishes one robot's `cmd_vel`. The sockets need
neither ROS nor DDS discovery, so a stop works from any terminal and takes milliseconds.
They are in the abstract namespace: the kernel lists them, and removes each one when its
process ends. This module imports only the standard library.
"""

import os
import re
import socket
import struct
from pathlib import Path
from typing import NamedTuple

STOP_REQUEST = b"stop"
RECEIVE_TIMEOUT_S = 0.01  # from a client's connection to its request
_ADDRESS_PATTERN = re.compile(r"@(marl-stop-(world|driver)-(\d+)-\d+)$", re.MULTILINE)
_PEER_CREDENTIALS = struct.Struct("iII")  # struct ucred: the process, user and group ids


class LocalNode(NamedTuple):
    """A node on this computer that has a `StopListener`.

    Attributes:
        name: "world" or "driver".
        domain: Its ROS domain id.
        pid: Its process id.
        uid: The id of the user who runs it.
    """

    name: str
    domain: int
    pid: int
    uid: int


class StopListener:
    """The receiving socket of one node."""

    def __init__(self, node_name: str, domain: int) -> None:
        """`node_name` is "world" or "driver", and `domain` is the node's ROS domain id."""
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind(f"\0marl-stop-{node_name}-{domain}-{os.getpid()}")
        self._socket.listen()
        self._socket.setblocking(False)

    def is_stop_requested(self) -> bool:
        """Drain the queue of connections, and return whether any of them sent a stop."""
        is_requested = False
        while True:
            try:
                connection, _ = self._socket.accept()
            except BlockingIOError:
                return is_requested
            with connection:
                if _receive_request(connection) == STOP_REQUEST:
                    is_requested = True


def find_nodes() -> list[LocalNode]:
    """Return the real-time worlds and the drivers that run on this computer."""
    return _broadcast_request(b"", domain=None)


def send_stop(domain: int | None = None) -> list[LocalNode]:
    """Stop all nodes of `find_nodes`, or only those on `domain`. Return the nodes reached."""
    return _broadcast_request(STOP_REQUEST, domain)


def _receive_request(connection: socket.socket) -> bytes:
    try:
        connection.settimeout(RECEIVE_TIMEOUT_S)
        return connection.recv(len(STOP_REQUEST))
    except OSError:  # the client timed out or disconnected
        return b""


def _broadcast_request(request: bytes, domain: int | None) -> list[LocalNode]:
    nodes = []
    socket_table = Path("/proc/net/unix").read_text(errors="replace")
    for address, node_name, domain_text in sorted(set(_ADDRESS_PATTERN.findall(socket_table))):
        node_domain = int(domain_text)
        if domain is not None and node_domain != domain:
            continue
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.setblocking(False)
                connection.connect(f"\0{address}")
                connection.send(request)
                credentials = connection.getsockopt(
                    socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size
                )
            except OSError:  # the node has exited since the table was read
                continue
        pid, uid, _ = _PEER_CREDENTIALS.unpack(credentials)
        nodes.append(LocalNode(node_name, node_domain, pid, uid))
    return nodes
