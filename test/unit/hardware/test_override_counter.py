"""The fraction of steps in which drivers overrode their policies."""

import pytest

from marl_core.errors import UserError
from marl_core.hardware.override_counter import OVERRIDES_FILE_NAME, OverrideCounter
from marl_core.hardware.stop_reason import StopReason


def test_shares_are_by_robot_and_reason_and_continue_after_a_resume(tmp_path):
    counter = OverrideCounter(["a", "b"], tmp_path)
    for reason in (StopReason.NONE, StopReason.FENCE, StopReason.STALE_ACTION):
        counter.add_step([reason, StopReason.NONE])
    counter.save()
    resumed_counter = OverrideCounter(["a", "b"], tmp_path)
    resumed_counter.add_step([StopReason.STALE_ACTION, StopReason.NONE])
    assert resumed_counter.compute_override_shares() == {
        "a": {"stale_action": 0.5, "fence": 0.25},
        "b": {},
    }


@pytest.mark.parametrize("content", ["{", "[]", '{"a": {"fence": "x"}}', '{"b": {}}'])
def test_corrupt_counts_are_a_user_error_that_names_the_file(tmp_path, content):
    (tmp_path / OVERRIDES_FILE_NAME).write_text(content)
    with pytest.raises(UserError, match=OVERRIDES_FILE_NAME):
        OverrideCounter(["a"], tmp_path)
