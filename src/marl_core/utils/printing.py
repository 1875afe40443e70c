"""Notices on standard error that a command and its child processes print only once."""

import hashlib
import os
import sys

NOTICES_VARIABLE = "_MARL_NOTICES"  # digests of the notices that a parent process printed
MAX_NOTICES = 1000  # keeps that variable far below the size limit of `exec`
NOTICE_DIGEST_LENGTH = 12  # hexadecimal digits


def print_once(notice: str) -> None:
    """Print `notice`, unless this process or one of its ancestors has printed it.

    Nodes, workers and a command that re-executes itself in marl's private ROS environment all
    inherit `NOTICES_VARIABLE`.
    """
    digest = hashlib.sha256(notice.encode(errors="replace")).hexdigest()[:NOTICE_DIGEST_LENGTH]
    printed_digests = os.environ.get(NOTICES_VARIABLE, "").split()
    if digest not in printed_digests:
        os.environ[NOTICES_VARIABLE] = " ".join([*printed_digests[-MAX_NOTICES:], digest])
        print(f"marl: {notice}", file=sys.stderr)
