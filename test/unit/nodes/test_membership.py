"""Which nodes a run waits for, and when they count as silent."""

import pytest

from marl_nodes.nodes.world.membership import NO_STEP, Membership
from support.experiments import load_foraging

LEARNERS = ["swift/learner", "steady/learner"]


@pytest.mark.parametrize(
    ("overrides", "startup_names", "required_names"),
    [
        ("world=twin", ["referee", "recorder", *LEARNERS], ["referee", "recorder", *LEARNERS]),
        ("world=twin record=false", ["referee", *LEARNERS], ["referee", *LEARNERS]),
        ("world=emulated", ["referee", "emulator", "recorder", *LEARNERS], ["referee", "emulator"]),
        ("world=robots", ["referee", "recorder"], ["referee"]),
    ],
)
def test_a_real_time_run_continues_without_learners_and_recorder(
    overrides, startup_names, required_names
):
    membership = Membership(load_foraging(*overrides.split()))
    assert membership.list_unresponsive_names(0.0, has_run_started=False) == startup_names
    assert membership.list_unresponsive_names(0.0, has_run_started=True) == required_names
    for name in startup_names:
        assert not membership.is_team_complete()
        membership.record_heartbeat(name, 0.0, 0.0)
    assert membership.is_team_complete()


def test_silence_is_measured_in_tick_time_and_responsiveness_in_monotonic_time():
    membership = Membership(load_foraging("world=robots"))
    assert not membership.is_responsive("referee", 0.0)
    membership.record_heartbeat("referee", tick_time_s=2.0, monotonic_time=100.0)
    assert membership.list_unresponsive_names(3.5, has_run_started=True) == []
    assert membership.list_unresponsive_names(3.75, has_run_started=True) == ["referee"]
    assert membership.is_responsive("referee", 100.29)
    assert not membership.is_responsive("referee", 100.31)


def test_an_old_acknowledgement_is_ignored():
    membership = Membership(load_foraging())
    assert membership.get_acknowledged_step("recorder") == NO_STEP
    membership.record_acknowledgement("recorder", 1, 0)
    membership.record_acknowledgement("recorder", 0, 50)
    assert membership.get_acknowledged_step("recorder") == (1, 0)
