"""Stop reasons in the Report message."""

import pytest
from marl_msgs.msg import Report, State

from marl_core.hardware.stop_reason import StopReason
from marl_nodes.nodes.world.real_time_stepper import get_override_reason


def test_report_constants_equal_the_enum():
    constants = {
        name: getattr(Report, name)
        for name in dir(type(Report))
        if name.isupper() and not name.startswith("_")
    }
    assert constants == {reason.name: reason.value for reason in StopReason}


@pytest.mark.parametrize(
    ("reported_reason", "reported_step", "expected_reason"),
    [
        (Report.NONE, 7, StopReason.NONE),
        (Report.FENCE, 7, StopReason.FENCE),
        (Report.NONE, 6, StopReason.LATE_ACTION),
        (Report.DISARMED, 6, StopReason.DISARMED),
    ],
)
def test_action_of_an_earlier_step_is_an_override(reported_reason, reported_step, expected_reason):
    report = Report(reason=reported_reason, step=reported_step)
    assert get_override_reason(report, State(step=7)) is expected_reason
