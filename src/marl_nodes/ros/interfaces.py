"""Look up message and service classes by their ROS type names."""

from pkgutil import resolve_name
from typing import Any

INTERFACE_PACKAGE_SUFFIXES = ("_msgs", "_srvs", "_interfaces")


def get_type_name(message_class: type) -> str:
    """Return a name such as `std_msgs/msg/Bool`."""
    return f"{message_class.__module__.partition('.')[0]}/msg/{message_class.__name__}"


def find_interface(type_name: str) -> Any:
    """Return the class for a name such as `std_srvs/srv/SetBool`, or None if not installed."""
    package, _, remainder = type_name.partition("/")
    interface_type, _, class_name = remainder.partition("/")
    # The name may come from the network, so only an interface package's modules are imported.
    if interface_type not in ("msg", "srv") or not package.endswith(INTERFACE_PACKAGE_SUFFIXES):
        return None
    try:
        return resolve_name(f"{package}.{interface_type}:{class_name}")
    except (AttributeError, ImportError, ValueError):
        return None
