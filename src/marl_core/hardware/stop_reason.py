"""The reasons for which a robot does not execute its policy's action.

Each robot has a driver node, which filters its velocity commands, and a supervisor node, which
stops it if the driver is silent. The world is the central node that publishes all poses. A robot
moves only while it is armed.
"""

from enum import IntEnum
from typing import NamedTuple


class StopReason(IntEnum):
    """Why a driver stops or slows its robot.

    The values equal the constants of marl_msgs/Report. Bags store them, so they must not change.
    """

    NONE = 0
    DISARMED = 1
    EMERGENCY_STOP = 2
    WORLD_UNREACHABLE = 3
    SUPERVISOR_SILENT = 4
    DRIVER_SILENT = 5
    INVALID_ACTION = 6
    STALE_ACTION = 7
    LATE_ACTION = 8
    STALE_POSE = 9
    TILTED_POSE = 10
    OUTSIDE_ARENA = 11
    POSE_CHECK = 12
    POSE_MISMATCH = 13
    UNCOMMANDED_MOTION = 14
    STALE_SCAN = 15
    BLIND_LIDAR = 16
    FENCE = 17
    COLLISION = 18
    UNKNOWN_OBSTACLE = 19
    BLOCKED = 20
    BACKUP_LIMIT = 21
    DOCKED = 22
    WHEELS_DISABLED = 23
    NO_EMERGENCY_STOP = 24

    @property
    def description(self) -> str:
        """The text for the operator. Code must compare the enum, and never this text."""
        return _DESCRIPTIONS[self]


_DESCRIPTIONS = {
    StopReason.NONE: "",
    StopReason.DISARMED: "disarmed; `marl arm` arms it",
    StopReason.EMERGENCY_STOP: "emergency stop; `marl arm` clears it",
    StopReason.WORLD_UNREACHABLE: "no message from the world",
    StopReason.SUPERVISOR_SILENT: "its supervisor is silent",
    StopReason.DRIVER_SILENT: "its driver is silent",
    StopReason.INVALID_ACTION: "the action is not a finite number",
    StopReason.STALE_ACTION: "the action is stale",
    StopReason.LATE_ACTION: "the action is that of an earlier step",
    StopReason.STALE_POSE: "the pose is stale",
    StopReason.TILTED_POSE: (
        "its pose is tilted; floor.up is probably not the vertical axis, or the robot has tipped"
    ),
    StopReason.OUTSIDE_ARENA: "it is outside the arena; carry it in, and check its pose",
    StopReason.POSE_CHECK: "it is turning on the spot to check its pose",
    StopReason.POSE_MISMATCH: "its pose does not follow its commands",
    StopReason.UNCOMMANDED_MOTION: (
        "its base drove without a command; a reflex or another node is probably in control"
    ),
    StopReason.STALE_SCAN: "the scan is stale",
    StopReason.BLIND_LIDAR: "its scans have almost no valid range; check the lidar",
    StopReason.FENCE: "it would leave the arena",
    StopReason.COLLISION: "it would collide",
    StopReason.UNKNOWN_OBSTACLE: "an unknown obstacle is ahead",
    StopReason.BLOCKED: "it is pushing without moving",
    StopReason.BACKUP_LIMIT: "its base has a backup limit, so it does not reverse",
    StopReason.DOCKED: "it is on its dock",
    StopReason.WHEELS_DISABLED: "its wheels are switched off",
    StopReason.NO_EMERGENCY_STOP: "the service in profile.emergency_stop is missing, or has failed",
}

# These occur in normal operation, so the operator is not notified of them.
ROUTINE_REASONS = frozenset(
    {
        StopReason.NONE,
        StopReason.FENCE,
        StopReason.COLLISION,
        StopReason.BLOCKED,
        StopReason.BACKUP_LIMIT,
    }
)


class Fault(NamedTuple):
    """A condition that disarms the robot until the operator arms it again.

    Attributes:
        reason: The check that failed.
        likely_cause: A diagnosis for the operator; may be empty.
    """

    reason: StopReason
    likely_cause: str = ""

    @property
    def description(self) -> str:
        """The text for the operator."""
        cause = f": {self.likely_cause}" if self.likely_cause else ""
        return f"disarmed, because {self.reason.description}{cause}"
