"""XML profiles that limit DDS to the loopback interface, or to UDP without shared memory."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

LOOPBACK = "127.0.0.1"
MAX_LOCAL_PARTICIPANTS = 119  # the ports of one domain allow no more
MAX_PEER_PARTICIPANTS = 32  # on each static peer, as in ROS's range LOCALHOST


def _add_nested_elements(parent: Element, path: str, text: str | None = None) -> Element:
    """Add one new element for each name in `path`, and return the innermost."""
    for name in path.split("/"):
        parent = SubElement(parent, name)
    parent.text = text
    return parent


def build_fast_dds_profile(peers: Sequence[str] | None) -> str:
    """Return XML for unicast discovery over UDP, with this host and with `peers`.

    If `peers` is None, only the loopback interface is used. FASTDDS_BUILTIN_TRANSPORTS decides
    whether shared memory is added.
    """
    root = Element("profiles", xmlns="http://www.eprosima.com")
    transport = _add_nested_elements(root, "transport_descriptors/transport_descriptor")
    _add_nested_elements(transport, "transport_id", "udp")
    _add_nested_elements(transport, "type", "UDPv4")
    port_count = MAX_LOCAL_PARTICIPANTS if peers is None else MAX_PEER_PARTICIPANTS
    _add_nested_elements(transport, "maxInitialPeersRange", str(port_count))
    if peers is None:
        _add_nested_elements(transport, "interfaceWhiteList/address", LOOPBACK)
    participant = SubElement(root, "participant", profile_name="marl", is_default_profile="true")
    rtps = _add_nested_elements(participant, "rtps")
    _add_nested_elements(rtps, "userTransports/transport_id", "udp")
    builtin = _add_nested_elements(rtps, "builtin")
    # An explicit unicast locator disables multicast.
    _add_nested_elements(builtin, "metatrafficUnicastLocatorList/locator/udpv4")
    initial_peers = _add_nested_elements(builtin, "initialPeersList")
    for address in dict.fromkeys([*(peers or ()), LOOPBACK]):
        _add_nested_elements(initial_peers, "locator/udpv4/address", address)
    return tostring(root, "unicode")


def build_cyclone_loopback_profile() -> str:
    """Return a value for CYCLONEDDS_URI. It follows what ROS generates for the range LOCALHOST."""
    root = Element("CycloneDDS")
    domain = _add_nested_elements(root, "Domain")
    _add_nested_elements(domain, "General/Interfaces/NetworkInterface").set("address", LOOPBACK)
    _add_nested_elements(domain, "Discovery/MaxAutoParticipantIndex", str(MAX_LOCAL_PARTICIPANTS))
    return tostring(root, "unicode")
