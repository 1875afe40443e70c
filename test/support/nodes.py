"""Start single nodes, as `ros2 run` does."""

import os
from pathlib import Path

from support.commands import NODE_COMMAND
from support.processes import start_process

# The executable and namespace of each node of a foraging team in lockstep.
FORAGING_NODES = (
    ("world", "/"),
    ("referee", "/"),
    ("learner", "/swift"),
    ("learner", "/steady"),
    ("recorder", "/"),
)
FROZEN_TWIN = ("world=twin", "learn=false")


def start_node(executable, domain, *parameters, namespace="/"):
    """Return a context manager for a foraging node's process. Each parameter is `name=value`.

    Under `colcon test`, MARL_NODE_DIRECTORY has the installed executables.
    """
    installed_directory = os.environ.get("MARL_NODE_DIRECTORY")
    if installed_directory:
        command = [Path(installed_directory) / executable]
    else:
        command = [*NODE_COMMAND, executable]
    command += ["--ros-args", "-r", f"__ns:={namespace}"]
    for parameter in ("experiment=foraging", *parameters):
        command += ["-p", parameter.replace("=", ":=", 1)]
    return start_process(command, ROS_DOMAIN_ID=str(domain))
