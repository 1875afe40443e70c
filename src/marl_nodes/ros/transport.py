"""Selects the Fast DDS transports of a process: UDP, with or without shared memory.

A team is the set of ROS nodes of one run. MARL_NETWORK is 0 for the nodes of a simulation, which
stay on this host, and 1 for those of a run on physical robots.
"""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

from marl_core.errors import UserError
from marl_nodes.ros import dds_profiles, discovery
from marl_nodes.ros.shutdown import teardown_stack


def configure_operator() -> None:
    """Configure DDS for an operator's command, such as `marl stop`. Call before `rclpy.init`.

    A command that addresses a team on this host inherits MARL_NETWORK from the team's nodes, and
    then uses their discovery settings.
    """
    if discovery.NETWORK_VARIABLE in os.environ:
        discovery.configure_discovery()
    else:
        # Keep the user's discovery settings. With a discovery server, set ROS_SUPER_CLIENT, or the
        # server would send this process only the topics that it uses.
        discovery.request_whole_graph()
    disable_shared_memory()


def disable_shared_memory() -> None:
    """Use only UDP, in a process that stops robots. Call before `rclpy.init`.

    Fast DDS locks a reader's shared memory to write to it. A process that is suspended while it
    holds that lock would delay each zero-velocity command by a second.
    """
    is_localhost_only = os.environ.get("ROS_LOCALHOST_ONLY") == "1"
    has_localhost_range = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    has_user_profile = any(os.environ.get(name) for name in discovery.PROFILE_VARIABLES)
    if os.environ.get(discovery.NETWORK_VARIABLE) == "0":
        _use_fast_dds_profile(peers=None, builtin_transports="NONE")
    elif (is_localhost_only or has_localhost_range) and not has_user_profile:
        # The range LOCALHOST always adds shared memory, so an equivalent profile replaces it.
        peers = [] if is_localhost_only else discovery.get_static_peers()
        _use_fast_dds_profile(peers, builtin_transports="NONE")
    elif os.environ.get("FASTDDS_BUILTIN_TRANSPORTS", "DEFAULT") == "DEFAULT":
        os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "UDPv4"


def check_no_shared_memory() -> None:
    """Raise UserError if the user's DDS settings override `disable_shared_memory`.

    Call this after the node has been created.
    """
    if b"/dev/shm/fast" in Path("/proc/self/maps").read_bytes():
        raise UserError(
            "Fast DDS uses shared memory here, which can delay a robot's stop by a second. For "
            "this command, unset FASTDDS_BUILTIN_TRANSPORTS; and either unset your DDS profile, "
            "or give it only UDP transports and set ROS_AUTOMATIC_DISCOVERY_RANGE=SYSTEM_DEFAULT"
        )


def raise_participant_limit() -> None:
    """Let a large simulated team discover all of its nodes. Call before `rclpy.init`.

    ROS's range LOCALHOST discovers only the first 32 processes.
    """
    is_large_team = os.environ.get(discovery.LARGE_TEAM_VARIABLE) == "1"
    if is_large_team and not discovery.is_network_enabled():
        _use_fast_dds_profile(peers=None, builtin_transports="SHM")


def _use_fast_dds_profile(peers: Sequence[str] | None, builtin_transports: str) -> None:
    """Write a UDP profile for `peers` (None: loopback only), and select it in the environment.

    `builtin_transports` is what Fast DDS adds to the profile's UDP transport: "NONE" for nothing,
    or "SHM" for shared memory.
    """
    if "fastrtps" not in get_rmw_implementation_identifier():
        return
    profile_file = tempfile.NamedTemporaryFile(prefix="marl-dds-")  # noqa: SIM115
    teardown_stack.enter_context(profile_file)
    profile_file.write(dds_profiles.build_fast_dds_profile(peers).encode())
    profile_file.flush()
    os.environ["FASTDDS_DEFAULT_PROFILES_FILE"] = profile_file.name
    # Jazzy reads only the older variable, and later releases warn that it is deprecated.
    if os.environ.get("ROS_DISTRO", "jazzy") == "jazzy":
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = profile_file.name
    for name in ("ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY"):
        os.environ.pop(name, None)
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SYSTEM_DEFAULT"
    # With this, the process stays on this host even if it cannot read the profile.
    os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = builtin_transports
