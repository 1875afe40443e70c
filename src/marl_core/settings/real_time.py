"""The settings of the worlds that run in real time: `emulated`, `ros_gz` and `robots`.

These are emulated robots, Gazebo through `ros_gz_bridge`, and physical robots. A *driver* is the
node that filters a robot's velocity commands, and a *base* is the robot's drive hardware. A base
with *reflexes* moves by itself after a bump. A *body* is a robot or the ball.
"""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from marl_core.settings.base import CaseInsensitive, SettingsSection, make_validation_error
from marl_core.settings.robot_profile import NAME_PLACEHOLDER, Topic


class FloorSettings(SettingsSection):
    """The section `floor`: localisation in the physical arena, and the drivers' safety limits."""

    poses: Annotated[Literal["mocap", "odom"], CaseInsensitive] = "mocap"
    """The source of poses: motion capture (`mocap`), or odometry from each robot's `start` pose."""
    mocap: Topic = "/vrpn_mocap/{name}/pose"
    """The topic of each body's PoseStamped. `{name}` is the robot's name, or `ball`."""
    up: Annotated[Literal["z", "y"], CaseInsensitive] = "z"
    """The vertical axis of the motion capture frame. With `y`, the floor's y axis is its -z."""
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The x, y (m) and yaw (rad) of the arena's centre in the motion capture's floor plane."""
    drift: float = Field(0.01, ge=0, le=0.5)
    """With odometry, the growth of the geofence's margin for each metre of wheel travel, in m."""
    heading_error: float = Field(0.035, ge=0, le=0.5)
    """With odometry, the largest error in the yaw of a robot's `start`, in rad."""
    heading_drift: float = Field(0.00015, ge=0, le=0.1)
    """With odometry, the largest drift of the heading over time (gyroscope bias), in rad/s."""
    ranges: Annotated[Literal["poses", "scan"], CaseInsensitive] = "poses"
    """The source of a robot's observed distances to the nearest surface in each angular sector
    (`task.sectors`): they are computed from the `poses`, or measured by its lidar `scan`."""
    margin: float = Field(0.03, ge=0.01, le=1)
    """The minimum distance between a robot's footprint and the arena's boundary, in m."""
    walls: bool | None = None
    """The arena has solid walls, which robots may touch. A ball game on `robots` must set this."""
    contact_speed: float | None = Field(None, ge=0, le=0.5)
    """The maximum speed at which a robot may hit a robot, a pillar or a solid wall, in m/s. Unset,
    it is 0 if any robot has `profile.reflexes`, else 0.25 in a task with a ball, else 0.1."""
    reaction: float = Field(0.25, ge=0.1, le=2)
    """The delay that a driver assumes between a stop command and the base's braking, in s."""
    lag: float = Field(0.05, ge=0, le=0.5)
    """The base's typical command latency, in s. Poses are predicted this far ahead."""
    homing_timeout: float = Field(60.0, ge=1, le=3600)
    """The timeout for driving to the start poses, in s. The episode then starts regardless."""
    onboard: bool | None = None
    """Each robot starts its learner and driver itself. Unset, this is true only on `robots`."""

    @field_validator("mocap")
    @classmethod
    def _require_name_placeholder(cls, topic: str) -> str:
        if NAME_PLACEHOLDER not in topic:
            raise make_validation_error(
                f"should contain {NAME_PLACEHOLDER}, so that each body has a separate topic"
            )
        return topic

    def get_mocap_topic(self, body_name: str) -> str:
        """Return the motion capture topic of a robot or of the ball."""
        return self.mocap.replace(NAME_PLACEHOLDER, body_name)


class EmulatorSettings(SettingsSection):
    """The section `emulator`: the imperfections and faults of emulated robots."""

    delay: float = Field(0.03, ge=0, le=2)
    """The latency of every sensor message and every command, in s."""
    noise: float = Field(0.002, ge=0, le=0.2)
    """The standard deviation of the noise on poses (m and rad) and on scan ranges (m)."""
    loss: float = Field(0.01, ge=0, le=1)
    """The fraction of sensor messages, commands and lidar beams that are dropped."""
    drift: float = Field(0.005, ge=0, le=0.5)
    """The odometry error for each metre driven, in m and rad. Wheel slip adds to it."""
    walls: bool = True
    """The arena has solid walls. With `false`, only the drivers keep the robots inside it."""
    clutter: list[tuple[float, float, Annotated[float, Field(gt=0)]]] = Field([], max_length=32)
    """The x, y and radius, in m, of extra pillars that only the emulator has in its arena."""
    sweep: float = Field(0.2, gt=0, le=0.2)
    """The time from a scan's first beam to its last, in s."""
    up: Annotated[Literal["z", "y"], CaseInsensitive] | None = None
    """The vertical axis that the emulated motion capture uses. Unset, it is `floor.up`."""
    pose_sources: dict[str, str] = Field({})
    """The body that each pose topic actually tracks. `{a: b, b: a}` swaps two robots."""
    blind: bool = False
    """Every beam of every scan is NaN."""
    fault_time: float = Field(0.0, ge=0)
    """The time after the emulator's start from which `up`, `pose_sources` and `blind` apply (s)."""
    reflexes: bool | None = None
    """Bases reverse for 0.5 s after a bump, and limit reversing. Unset, the profile decides."""
