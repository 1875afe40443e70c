"""Chooses a team's ROS domain and middleware, so that a simulation cannot reach real robots.

A team is the set of ROS nodes of one run.
"""

import sys

from marl_core.settings.world_traits import WorldTraits
from marl_nodes.ros import discovery


def choose_network_variables(world_traits: WorldTraits) -> dict[str, str]:
    """Return the environment variables for a team's nodes, and print any surprising choice."""
    domain = discovery.get_configured_domain()
    if not world_traits.is_simulated:
        if not domain and not discovery.is_security_enabled():
            _print_notice(
                "this team is on ROS domain 0, which every ROS computer on the network joins by "
                "default. Any of them can drive or arm the robots; set ROS_DOMAIN_ID"
            )
        return {"ROS_DOMAIN_ID": str(domain or 0)}

    variables = {}
    # The configured middleware if it cannot be confined to this host, or else an empty string.
    middleware = discovery.get_replaced_middleware()
    if middleware:
        variables["RMW_IMPLEMENTATION"] = ""  # `marl stop` and `marl arm` copy it from the nodes
        _print_notice(
            f"a simulation stays on this host with the default DDS, and not {middleware}. Unset "
            "RMW_IMPLEMENTATION for tools such as `ros2 topic` and RViz to see it"
        )
    # Only a real-time simulation publishes `cmd_vel`, which a physical robot would obey.
    if domain is not None and world_traits.is_real_time and discovery.has_network_settings():
        _print_notice(
            f"ROS_DOMAIN_ID={domain} is configured to reach other computers, so this simulation "
            "takes a free domain. To choose its domain, unset the peers, DDS profiles and security"
        )
        domain = None
    if domain is not None:
        variables["ROS_DOMAIN_ID"] = str(domain)
        return variables

    reserved_domain = str(discovery.reserve_free_domain())
    variables["ROS_DOMAIN_ID"] = reserved_domain
    variables[discovery.RESERVED_DOMAIN_VARIABLE] = reserved_domain
    if discovery.is_security_enabled():
        # A keystore is valid only for its own domain. So security is disabled, and the nodes use
        # the profile of a large team, which binds only the loopback interface.
        variables["ROS_SECURITY_ENABLE"] = "false"
        variables[discovery.LARGE_TEAM_VARIABLE] = "1"
    return variables


def _print_notice(text: str) -> None:
    print(f"marl: {text}", file=sys.stderr)
