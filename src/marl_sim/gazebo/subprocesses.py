"""Starts Gazebo's programs, isolated from other runs and terminated with this process."""

import os
import subprocess
import uuid
from collections.abc import Sequence
from pathlib import Path

# `gz` is a wrapper that forwards no signals. This script runs the command "$@" with its output in
# the file "$0". It kills its process group when the command exits, or when its own stdin closes,
# which also happens if this process is killed.
_SUPERVISOR_SCRIPT = '{ "$@" </dev/null >"$0" 2>&1; kill -KILL 0; } & read -r _; kill -KILL 0'


def isolate_transport() -> None:
    """Give this process and its children a unique gz-transport partition on the loopback interface.

    By default, all of a user's Gazebo instances share topics and announce them on the network.
    """
    os.environ.pop("GZ_RELAY", None)
    os.environ.update(GZ_PARTITION=f"marl-{uuid.uuid4().hex}", GZ_IP="127.0.0.1")


def start_process(command: Sequence[str], log_path: Path) -> "subprocess.Popen[bytes]":
    """Start `command` with its output in `log_path`. Closing the result's stdin terminates it."""
    return subprocess.Popen(
        ["sh", "-c", _SUPERVISOR_SCRIPT, log_path, *command],
        stdin=subprocess.PIPE,
        start_new_session=True,
    )
