"""The arming protocol under stops, outages and replayed requests."""

from hypothesis import given
from hypothesis import strategies as st

from marl_core.hardware.arming_lease import NO_TOKEN, ArmingAuthority, ArmingLease
from marl_core.hardware.timing import CONTROL_PERIOD_S


class ArmingNetwork:
    """A world and two drivers that exchange their arming state in each control period."""

    def __init__(self, is_simulated=False):
        self.authority = ArmingAuthority(robot_count=2, is_simulated=is_simulated)
        self.leases = [ArmingLease(), ArmingLease()]
        self._time = 0.0

    def exchange_messages(self, duration_s=0.2, connected_robots=(0, 1)):
        """Run for `duration_s`, and return whether each driver is then armed."""
        authority = self.authority
        for _ in range(round(duration_s / CONTROL_PERIOD_S)):
            self._time += CONTROL_PERIOD_S
            for robot_index, lease in enumerate(self.leases):
                lease.check_timeout(self._time)
                if robot_index in connected_robots:
                    authority.handle_driver_report(
                        robot_index, lease.token, lease.is_armed, lease.is_stopped
                    )
                    granted_token = authority.granted_tokens[robot_index]
                    lease.handle_world_message(self._time, granted_token, authority.is_stopped)
        return [lease.is_armed for lease in self.leases]

    def create_request(self):
        """Return the stop count and the tokens that `marl arm` would send now."""
        return self.authority.stop_count, [lease.token for lease in self.leases]

    def arm_all(self):
        stop_count, tokens = self.create_request()
        self.authority.grant_tokens(stop_count, tokens)
        return self.exchange_messages()


def test_only_simulated_robots_are_armed_automatically_and_only_once():
    assert ArmingNetwork().exchange_messages() == [False, False]
    network = ArmingNetwork(is_simulated=True)
    assert network.exchange_messages() == [True, True]
    network.leases[0] = ArmingLease()
    assert network.exchange_messages() == [False, True]


def test_stop_applies_to_a_driver_that_connects_later():
    network = ArmingNetwork(is_simulated=True)
    network.authority.trigger_emergency_stop()
    assert network.exchange_messages(duration_s=5) == [False, False]
    assert network.leases[0].is_stopped
    assert network.arm_all() == [True, True]


def test_only_an_outage_longer_than_the_lease_disarms():
    network = ArmingNetwork()
    network.arm_all()
    network.exchange_messages(duration_s=1.8, connected_robots=[1])
    assert network.exchange_messages() == [True, True]
    network.exchange_messages(duration_s=2.1, connected_robots=[1])
    assert network.exchange_messages(duration_s=5) == [False, True]
    assert network.arm_all() == [True, True]


def test_stop_during_a_short_outage_disarms_the_disconnected_driver():
    network = ArmingNetwork()
    network.arm_all()
    network.authority.trigger_emergency_stop()
    network.exchange_messages(duration_s=0.5, connected_robots=[1])
    assert network.exchange_messages(duration_s=5) == [False, False]


def test_stop_that_reaches_only_an_armed_driver_stops_the_team():
    network = ArmingNetwork()
    network.arm_all()
    network.leases[1].trigger_emergency_stop()
    assert network.exchange_messages() == [False, False]
    assert network.arm_all() == [True, True]


def test_stop_that_reaches_only_a_disarmed_driver_stops_the_team():
    network = ArmingNetwork()
    network.authority.grant_tokens(stop_count=0, tokens=[network.leases[0].token, NO_TOKEN])
    assert network.exchange_messages() == [True, False]
    network.leases[1].trigger_emergency_stop()
    assert network.exchange_messages() == [False, False]


@given(
    events=st.lists(st.sampled_from(["arm", "idle", "exchange", "outage", "restart"]), max_size=12),
    is_simulated=st.booleans(),
)
def test_no_request_from_before_a_stop_clears_it(events, is_simulated):
    network = ArmingNetwork(is_simulated)
    earlier_requests = []
    for event in events:
        earlier_requests.append(network.create_request())
        if event == "arm":
            network.arm_all()
        elif event == "restart":
            network.leases[0] = ArmingLease()
        elif event == "exchange":
            network.exchange_messages(duration_s=2.5)
        elif event == "outage":
            network.exchange_messages(duration_s=2.5, connected_robots=[1])
    network.authority.trigger_emergency_stop()
    for stop_count, tokens in earlier_requests:
        network.authority.grant_tokens(stop_count, tokens)
        assert network.exchange_messages() == [False, False]
