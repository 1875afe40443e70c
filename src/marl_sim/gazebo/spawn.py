"""Adds models to the Gazebo server in this process.

DART sorts the models that appear in one tick by their memory addresses, and that order changes the
rounding of contact forces. So a simulation is reproducible only if each model has its own tick.
"""

import json
import shutil
import subprocess
from importlib import import_module

from marl_core.errors import MarlError, UserError
from marl_sim.gazebo import sdf_elements
from marl_sim.gazebo.sdf import WORLD_NAME

CREATE_SERVICE = f"/world/{WORLD_NAME}/create"
ATTEMPT_TIMEOUTS_MS = (2000, 5000, 15000)


def spawn_model(model_sdf: str, is_harmonic: bool) -> None:
    """Request a new model, which appears in the next tick. Harmonic is a release of Gazebo.

    Gazebo can drop a reply under load, so the request is retried. That is safe, because Gazebo
    rejects a second model with the same name.
    """
    # Not every installation of Gazebo Harmonic has Python bindings for gz-transport.
    send_request = _request_with_cli if is_harmonic else _request_with_bindings
    document = sdf_elements.format_document(model_sdf)
    for timeout_ms in ATTEMPT_TIMEOUTS_MS:
        if send_request(document, timeout_ms):
            return
    raise MarlError(
        f"Gazebo does not answer on {CREATE_SERVICE} after {len(ATTEMPT_TIMEOUTS_MS)} attempts"
    )


def _request_with_bindings(document: str, timeout_ms: int) -> bool:
    request_type = import_module("gz.msgs.entity_factory_pb2").EntityFactory
    reply_type = import_module("gz.msgs.boolean_pb2").Boolean
    node = import_module("gz.transport").Node()
    request = request_type(sdf=document)
    has_reply, reply = node.request(CREATE_SERVICE, request, request_type, reply_type, timeout_ms)
    return bool(has_reply and reply.data)


def _request_with_cli(document: str, timeout_ms: int) -> bool:
    if not shutil.which("gz"):
        raise UserError("world: the `gz` command is not on the PATH")
    command = ["gz", "service", "-s", CREATE_SERVICE, "--timeout", str(timeout_ms)]
    command += ["--reqtype", "gz.msgs.EntityFactory", "--reptype", "gz.msgs.Boolean"]
    command += ["--req", f"sdf: {json.dumps(document)}"]
    # A new session keeps the terminal's SIGINT from the child; this process handles it.
    completed = subprocess.run(command, capture_output=True, text=True, start_new_session=True)
    return "data: true" in completed.stdout
