"""The result of one hardware check, and its conversion to text and to a diagnostics message."""

from collections.abc import Iterable
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from marl_nodes.ros import conversions


class CheckResult(NamedTuple):
    """The result of one check.

    Attributes:
        subject: The topic, robot or resource that was checked.
        description: What the check observed.
        fix: The instruction for the operator if the check failed, or else an empty string.
    """

    subject: str
    description: str
    fix: str = ""

    @property
    def has_failed(self) -> bool:
        """Whether the check failed."""
        return bool(self.fix)


def print_results(results: Iterable[CheckResult]) -> None:
    """Print one line for each passed check, and two for each failed one."""
    for result in results:
        summary = f"{result.subject}: {result.description}"
        if result.has_failed:
            print(f"FAIL  {summary}\n      Fix: {result.fix}.", flush=True)
        else:
            print(f"ok    {summary}", flush=True)


def to_diagnostic_array(results: Iterable[CheckResult]) -> DiagnosticArray:
    """Return a message with the current stamp and one status for each result."""
    message = DiagnosticArray()
    message.header.stamp = conversions.get_current_stamp()
    for result in results:
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if result.has_failed else DiagnosticStatus.OK,
            name=result.subject,
            message=result.description,
            values=[KeyValue(key="fix", value=result.fix)],
        )
        message.status.append(status)
    return message


def from_diagnostic_array(message: DiagnosticArray) -> list[CheckResult]:
    """Invert `to_diagnostic_array`."""
    return [
        CheckResult(status.name, status.message, "".join(entry.value for entry in status.values))
        for status in message.status
    ]
