"""Environment variables for DDS discovery, which isolate a simulation from hardware and other runs.

This module needs only the standard library, since `marl stop` imports it in any Python.
"""

import os
import socket
from contextlib import ExitStack

from marl_core.errors import MarlError, UserError
from marl_nodes.ros import dds_profiles

NETWORK_VARIABLE = "MARL_NETWORK"  # 1 for the nodes of a run on physical robots
LARGE_TEAM_VARIABLE = "MARL_CROWD"  # 1 to discover more than 32 processes on this host
RESERVED_DOMAIN_VARIABLE = "_MARL_RESERVED_DOMAIN"  # a launcher's result of reserve_free_domain
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")

MAX_DOMAIN_ID = 232
MAX_RESERVED_DOMAIN_ID = 101  # the ports of higher domains overlap Linux's ephemeral ports
# RTPS derives the UDP ports of a domain as base + gain * domain + offset.
_RTPS_PORT_BASE = 7400
_RTPS_DOMAIN_GAIN = 250
_DISCOVERY_PORT_OFFSETS = (0, 10, 12, 14)  # multicast, and unicast of the first three participants

# Each of these configures DDS for a network, which may have physical robots.
_NETWORK_CONFIG_VARIABLES = (
    "ROS_DISCOVERY_SERVER",
    "ROS2_EASY_MODE",
    "FASTDDS_ENVIRONMENT_FILE",
    "CYCLONEDDS_URI",
    *PROFILE_VARIABLES,
)
_VARIABLES_UNSET_IN_SIMULATION = (
    "ROS_STATIC_PEERS",
    "ROS_SUPER_CLIENT",
    "ROS_LOCALHOST_ONLY",
    "FASTDDS_BUILTIN_TRANSPORTS",
    *_NETWORK_CONFIG_VARIABLES,
)
_DDS_MIDDLEWARES = ("rmw_fastrtps_cpp", "rmw_fastrtps_dynamic_cpp", "rmw_cyclonedds_cpp")

_domain_locks = ExitStack()  # never closed: a reservation lasts until this process exits


def is_network_enabled() -> bool:
    """Return whether this process may communicate with other hosts."""
    return os.environ.get(NETWORK_VARIABLE) == "1"


def check_network_mode(is_simulated: bool) -> None:
    """Raise UserError unless the network is enabled exactly for physical robots.

    A node configures discovery before it can read its settings, so it checks them afterwards.
    """
    if is_simulated and is_network_enabled():
        raise UserError(
            f"only world=robots may communicate with other hosts; unset {NETWORK_VARIABLE}"
        )
    if not is_simulated and not is_network_enabled():
        raise UserError(
            f"world=robots communicates with other hosts; set {NETWORK_VARIABLE}=1 to reach the "
            "robots"
        )


def get_replaced_middleware() -> str:
    """Return RMW_IMPLEMENTATION if a simulation must replace it, or else an empty string.

    A middleware that ignores discovery ranges cannot be confined to this host.
    """
    middleware = os.environ.get("RMW_IMPLEMENTATION", "")
    return "" if middleware in _DDS_MIDDLEWARES else middleware


def get_static_peers() -> list[str]:
    """Return the addresses in ROS_STATIC_PEERS."""
    peers = os.environ.get("ROS_STATIC_PEERS", "").split(";")
    return [peer.strip() for peer in peers if peer.strip()]


def is_security_enabled() -> bool:
    """Return whether the environment enables SROS2."""
    return os.environ.get("ROS_SECURITY_ENABLE") == "true"


def has_network_settings() -> bool:
    """Return whether the environment configures ROS for communication with other hosts."""
    has_remote_peers = bool(set(get_static_peers()) - {dds_profiles.LOOPBACK, "localhost"})
    has_network_config = any(os.environ.get(name) for name in _NETWORK_CONFIG_VARIABLES)
    return has_remote_peers or has_network_config or is_security_enabled()


def configure_discovery() -> None:
    """Limit discovery to this host, unless the network is enabled. Call before importing rclpy."""
    if is_network_enabled():
        request_whole_graph()
        return
    os.environ[NETWORK_VARIABLE] = "0"
    for name in _VARIABLES_UNSET_IN_SIMULATION:
        os.environ.pop(name, None)
    if get_replaced_middleware():
        del os.environ["RMW_IMPLEMENTATION"]
    os.environ.update(
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
        CYCLONEDDS_URI=dds_profiles.build_cyclone_loopback_profile(),
        SKIP_DEFAULT_XML="1",
        SKIP_DEFAULT_XML_FILE="1",
    )


def request_whole_graph() -> None:
    """Become a super client: a discovery server sends other clients only the topics they use."""
    if os.environ.get("ROS_DISCOVERY_SERVER"):
        os.environ["ROS_SUPER_CLIENT"] = "TRUE"


def get_configured_domain() -> int | None:
    """Return ROS_DOMAIN_ID, or None if it is unset or empty. Raise UserError if it is invalid."""
    text = os.environ.get("ROS_DOMAIN_ID", "").strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) > MAX_DOMAIN_ID:
        raise UserError(f"ROS_DOMAIN_ID is '{text}'; it must be a number from 0 to {MAX_DOMAIN_ID}")
    return int(text)


def reserve_free_domain() -> int:
    """Return a ROS domain that no process on this host uses, and lock it until this one exits."""
    for domain in range(MAX_RESERVED_DOMAIN_ID, 0, -1):  # users tend to choose low numbers
        if _are_discovery_ports_free(domain) and _try_lock_domain(domain):
            return domain
    raise MarlError(f"every ROS domain from 1 to {MAX_RESERVED_DOMAIN_ID} is in use on this host")


def is_domain_reserved(domain: int) -> bool:
    """Return whether this node's launcher found `domain` unused and reserved it."""
    return os.environ.get(RESERVED_DOMAIN_VARIABLE) == str(domain)


def _are_discovery_ports_free(domain: int) -> bool:
    first_port = _RTPS_PORT_BASE + _RTPS_DOMAIN_GAIN * domain
    for offset in _DISCOVERY_PORT_OFFSETS:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            try:
                probe.bind((dds_profiles.LOOPBACK, first_port + offset))
            except OSError:
                return False
    return True


def _try_lock_domain(domain: int) -> bool:
    # An abstract socket name is shared by all users, and the kernel frees it after a crash.
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0marl-domain-{domain}")
    except OSError:
        lock.close()
        return False
    _domain_locks.enter_context(lock)
    return True
