"""Check that an allocation fits in physical memory before it is made."""

import os

from marl_core.errors import UserError

USABLE_FRACTION = 0.8  # of physical memory, for one allocation
BYTES_PER_GB = 1e9


def get_total_memory() -> int:
    """Return the size of this machine's physical memory, in bytes."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def describe_memory_shortage(byte_count: int) -> str | None:
    """Return a clause such as "would take 20 GB, and ...", or None if `byte_count` fits."""
    total_bytes = get_total_memory()
    if byte_count <= USABLE_FRACTION * total_bytes:
        return None
    required_gb, total_gb = byte_count / BYTES_PER_GB, total_bytes / BYTES_PER_GB
    return f"would take {required_gb:,.3g} GB, and this machine has {total_gb:.0f} GB"


def check_memory(description: str, byte_count: int, advice: str) -> None:
    """Raise a `UserError` if `byte_count` does not fit.

    Args:
        description: What would be allocated, such as "the replay buffer".
        byte_count: Its size.
        advice: Which settings reduce it.
    """
    shortage = describe_memory_shortage(byte_count)
    if shortage:
        raise UserError(f"{description} {shortage}; {advice}")
