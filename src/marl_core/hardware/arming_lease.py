"""The arming protocol between the world and the drivers.

Each driver publishes a random token. `marl arm` asks the world to grant the current tokens, and the
world repeats its grants in every Floor message. A driver is armed only while it receives a grant
of its current token. It replaces the token at every stop and after every outage, so a delayed,
duplicated or replayed message cannot arm it again.

A driver is the node that filters a robot's velocity commands, and moves the robot only while it is
armed. The world is the central node that tracks all robots. Its Floor messages carry their poses
and the grants. Times are in s, on the monotonic clock.
"""

import math
import secrets
from collections.abc import Sequence

LEASE_TIMEOUT_S = 2.0  # without a message from the world, after which a driver disarms
NO_TOKEN = 0
TOKEN_BIT_COUNT = 62


def _generate_token() -> int:
    return NO_TOKEN + 1 + secrets.randbits(TOKEN_BIT_COUNT)


class ArmingLease:
    """A driver's side of the protocol. It starts disarmed.

    Attributes:
        token: The token that the world must grant to arm this driver.
        is_armed: Whether the world currently grants `token`.
        is_stopped: Whether an emergency stop is latched. Only a new grant clears it.
    """

    def __init__(self) -> None:
        self.token = _generate_token()
        self.is_armed = False
        self.is_stopped = False
        self._last_message_time = math.inf  # infinite while no timeout is running

    def revoke_token(self) -> None:
        """Disarm this robot alone, and invalidate all earlier grants."""
        self.token = _generate_token()
        self.is_armed = False

    def trigger_emergency_stop(self) -> None:
        """Disarm and latch the stop. The world stops the team when it receives the next report."""
        self.revoke_token()
        self.is_stopped = True

    def check_timeout(self, current_time: float) -> None:
        """Disarm if no message from the world has arrived for `LEASE_TIMEOUT_S`."""
        if current_time - self._last_message_time > LEASE_TIMEOUT_S:
            self.revoke_token()
            self._last_message_time = math.inf

    def handle_world_message(
        self, current_time: float, granted_token: int, is_world_stopped: bool
    ) -> None:
        """Process one Floor message.

        Args:
            current_time: The message's arrival time.
            granted_token: The token that the world grants to this robot, or `NO_TOKEN`.
            is_world_stopped: Whether the world has latched an emergency stop.
        """
        self.check_timeout(current_time)
        self._last_message_time = current_time
        if granted_token == self.token:
            self.is_armed = True
            self.is_stopped = False
        elif self.is_armed:
            self.revoke_token()
        if is_world_stopped:
            self.is_stopped = True


class ArmingAuthority:
    """The world's side of the protocol.

    Attributes:
        granted_tokens: For each robot, the granted token or `NO_TOKEN`.
        is_stopped: Whether an emergency stop is latched.
        stop_count: The number of emergency stops so far. An arming request must quote it, so a
            request from before a stop cannot clear that stop.
    """

    def __init__(self, robot_count: int, is_simulated: bool) -> None:
        """Start without grants. With `is_simulated`, each robot is armed once automatically."""
        self.granted_tokens = [NO_TOKEN] * robot_count
        self.is_stopped = False
        self.stop_count = 0
        self._is_driver_stopped = [False] * robot_count  # as of each driver's last report
        self._may_auto_arm = [is_simulated] * robot_count

    def trigger_emergency_stop(self) -> None:
        """Withdraw all grants and latch the stop."""
        robot_count = len(self.granted_tokens)
        self.granted_tokens = [NO_TOKEN] * robot_count
        self._may_auto_arm = [False] * robot_count
        self.is_stopped = True
        self.stop_count += 1

    def grant_tokens(self, stop_count: int, tokens: Sequence[int]) -> bool:
        """Process an arming request, which also clears an emergency stop.

        Args:
            stop_count: The value of `stop_count` that the requester last received.
            tokens: For each robot, the token to grant, or `NO_TOKEN` to keep its current grant.

        Returns:
            Whether the request was accepted.
        """
        if stop_count != self.stop_count or len(tokens) != len(self.granted_tokens):
            return False
        self.granted_tokens = [
            current_token if requested_token == NO_TOKEN else requested_token
            for requested_token, current_token in zip(tokens, self.granted_tokens, strict=True)
        ]
        self.is_stopped = False
        return True

    def handle_driver_report(
        self, robot_index: int, token: int, is_armed: bool, is_stopped: bool
    ) -> None:
        """Process the `ArmingLease` attributes that one driver has reported."""
        is_newly_stopped = is_stopped and not self._is_driver_stopped[robot_index]
        self._is_driver_stopped[robot_index] = is_stopped
        has_outdated_grant = self.granted_tokens[robot_index] not in (NO_TOKEN, token)
        if (is_newly_stopped and not self.is_stopped) or (is_stopped and has_outdated_grant):
            # The driver has received an emergency stop that did not reach the world.
            self.trigger_emergency_stop()
        if is_armed:
            self._may_auto_arm[robot_index] = False
        if self._may_auto_arm[robot_index]:
            self.granted_tokens[robot_index] = token
        elif self.granted_tokens[robot_index] != token:
            self.granted_tokens[robot_index] = NO_TOKEN
