"""The firmware of an emulated base, which determines the velocity that a command results in.

A *base* is a robot's drive platform. Its *bump reflex* reverses it briefly after a collision. With
a *backup limit*, it reverses only over a distance that it has just driven forward.
"""

import math

from marl_core.settings.robot_profile import Profile

COMMAND_TIMEOUT_S = 0.5
BUMP_REFLEX_DURATION_S = 0.5
BUMP_REFLEX_SPEED_MPS = -0.15
MAX_BACKUP_DISTANCE_M = 0.1  # the largest allowance for reversing that forward driving builds up


class EmulatedBase:
    """A base with an optional command timeout, bump reflex and backup limit.

    Attributes:
        are_wheels_enabled: False while the emergency stop is engaged.
        has_reflexes: Whether the base reverses after a bump.
    """

    def __init__(self, profile: Profile, has_reflexes: bool | None) -> None:
        """Create a stopped base.

        Args:
            profile: The robot model, which selects the timeout, the reflex and the backup limit.
            has_reflexes: Unless None, it overrides `profile.reflexes` and `profile.backup_limit`.
        """
        self.are_wheels_enabled = True
        self.has_reflexes = profile.reflexes if has_reflexes is None else has_reflexes
        self._has_backup_limit = profile.backup_limit if has_reflexes is None else has_reflexes
        self._command_timeout_s = COMMAND_TIMEOUT_S if profile.command_timeout else math.inf
        self._command = (0.0, 0.0)
        self._command_time = 0.0
        self._reflex_end_time = -math.inf
        self._backup_allowance_m = 0.0

    def set_command(self, time: float, v: float, w: float) -> None:
        """Receive `v` in m/s and `w` in rad/s at `time` in s."""
        self._command = (v, w)
        self._command_time = time

    def step(self, time: float, duration_s: float, is_bumped: bool) -> tuple[float, float]:
        """Return the velocity in m/s and rad/s to drive at for `duration_s` from `time`."""
        if not self.are_wheels_enabled:
            return 0.0, 0.0
        if is_bumped and self.has_reflexes:
            self._reflex_end_time = time + BUMP_REFLEX_DURATION_S
        if time < self._reflex_end_time:
            return BUMP_REFLEX_SPEED_MPS, 0.0
        if time - self._command_time > self._command_timeout_s:
            return 0.0, 0.0
        v, w = self._command
        if self._has_backup_limit:
            v = max(v, -self._backup_allowance_m / duration_s)
            allowance_m = self._backup_allowance_m + v * duration_s
            self._backup_allowance_m = min(allowance_m, MAX_BACKUP_DISTANCE_M)
        return v, w
