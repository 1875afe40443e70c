"""A Ray cluster of two nodes on loopback, for the tests and the benchmark."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

RAY_START_COMMAND = [
    sys.executable,
    "-m",
    "ray.scripts.scripts",
    "start",
    "--block",
    "--disable-usage-stats",
    "--num-cpus=1",
    "--num-gpus=0",
    "--object-store-memory=100000000",
]
RAY_ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",
    "RAY_AUTH_MODE": "token",  # else any user of this host could run code in the cluster
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    # Even with usage statistics off, Ray queries cloud metadata addresses. With a proxy of an
    # unknown scheme, the query fails before it opens a socket.
    "http_proxy": "none://localhost",
    "no_proxy": "",
}
HOSTS = ("127.0.0.2", "127.0.0.3")  # Ray would swap 127.0.0.1 for an outward address


def kill_node(node):
    """Kill a Ray node and all its children at once, as a power failure would."""
    with suppress(psutil.NoSuchProcess):
        for process in [*psutil.Process(node.pid).children(recursive=True), node]:
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
    node.wait()


def is_training(node):
    with suppress(psutil.NoSuchProcess):
        children = psutil.Process(node.pid).children(recursive=True)
        return any(child.name().startswith("ray::train") for child in children)


@contextmanager
def start_two_node_cluster():
    """Yield the cluster's address, and the process of the node that is not the head."""
    with socket.create_server((HOSTS[0], 0)) as probe:
        port = probe.getsockname()[1]
    address = f"{HOSTS[0]}:{port}"
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={scratch}"]
        for node_index, role in enumerate((head, [f"--address={address}"])):
            first_port = 21000 + 1000 * node_index
            log = Path(scratch) / f"{node_index}.log"
            ports = [f"--min-worker-port={first_port}", f"--max-worker-port={first_port + 999}"]
            with log.open("w") as log_file:
                node = subprocess.Popen(
                    [*RAY_START_COMMAND, *role, *ports, f"--node-ip-address={HOSTS[node_index]}"],
                    env=os.environ | RAY_ENVIRONMENT,
                    stdout=log_file,
                    stderr=log_file,
                )
            stack.callback(kill_node, node)
            while "block forever" not in log.read_text():
                assert node.poll() is None, log.read_text()
                time.sleep(0.1)
        yield address, node
