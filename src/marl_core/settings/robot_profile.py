"""Robot profiles: the dimensions, the limits and the ROS interface of a model of robot.

The *driver* is the node that filters a robot's velocity commands before they reach its mobile base.
The *team* is all nodes of a `marl team` run. The key `base` is unrelated to the mobile base: it
names the profile whose values another one starts from.
"""

import re
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from marl_core.settings.base import (
    CaseInsensitive,
    SettingsSection,
    format_unknown_name,
    make_validation_error,
    normalize_enum_value,
)
from marl_core.settings.yaml_source import read_settings_file
from marl_core.utils.paths import PROFILES_DIRECTORY
from marl_core.utils.registry import Registry

DEFAULT_PROFILE = "burger"
NAME_PLACEHOLDER = "{name}"  # in a topic, for the robot's name
# The values of these keys differ between any two shipped profiles.
IDENTIFYING_KEYS = ("radius", "track", "wheel_radius", "mass")
TOPIC_PATTERN = re.compile(r"/?(?!\d)(_?[A-Za-z0-9])+(/(?!\d)(_?[A-Za-z0-9])+)*")


def _validate_topic(topic: str) -> str:
    if not TOPIC_PATTERN.fullmatch(topic.replace(NAME_PLACEHOLDER, "name")):
        raise make_validation_error(f"'{topic}' is not a ROS topic name")
    return topic


Topic = Annotated[str, Field(max_length=200), AfterValidator(_validate_topic)]


class Profile(SettingsSection):
    """The section `profile`, which describes a differential-drive robot."""

    radius: float = Field(ge=0.06, le=0.5)
    """The radius of the circle that the robot sweeps when it rotates without advancing, in m."""
    track: float = Field(ge=0.05, le=1)
    """The distance between the wheels, in m."""
    wheel_radius: float = Field(ge=0.015, le=0.15)
    """The radius of each wheel, in m."""
    mass: float = Field(ge=0.2, le=50)
    """The robot's mass, in kg."""
    max_speed: float = Field(ge=0.01, le=0.5)
    """The maximum speed of each wheel, in m/s."""
    max_turn: float = Field(ge=0.1, le=3.2)
    """The maximum angular velocity, in rad/s."""
    acceleration: float = Field(ge=0.2, le=3)
    """The maximum acceleration of each wheel, in m/s^2."""
    cmd_vel: Topic = "cmd_vel"
    """The command topic. Topics are relative to the robot's namespace; `{name}` is its name."""
    stamped: bool = True
    """The base takes TwistStamped. With `false`, it takes Twist."""
    reliable: bool = True
    """Commands use reliable QoS. Sensors are always read as best effort, to match any publisher."""
    odom: Topic = "odom"
    """The topic of the robot's nav_msgs/Odometry."""
    scan: Topic | None = "scan"
    """The topic of the robot's sensor_msgs/LaserScan, or null if it has no lidar."""
    scan_pose: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The lidar's x, y (m) and yaw (rad), relative to the middle of the axle."""
    scan_stamp: Annotated[Literal["start", "end"], CaseInsensitive] = "start"
    """Whether a scan is stamped at the `start` of its sweep, as LaserScan specifies, or its end."""
    scan_height: float = Field(0.15, gt=0, le=2)
    """The height of the lidar's beam above the floor, in m."""
    height: float = Field(0.16, gt=0, le=2)
    """The height of the whole robot, in m. An emulated beam passes over a lower robot."""
    command_timeout: bool = False
    """The base stops by itself when commands cease. If not, the driver node, which publishes the
    commands, must run on the robot."""
    reflexes: bool = False
    """The base moves by itself after a bump. `floor.contact_speed` then defaults to 0 for all
    robots, so that they avoid all contact."""
    backup_limit: bool = False
    """The base may refuse to reverse, so its driver never commands it to."""
    emergency_stop: Topic | None = None
    """A service that disables the motors, with one bool in its request. A stop calls it."""

    @model_validator(mode="after")
    def _check_track(self) -> Self:
        if self.track > 2 * self.radius:
            raise make_validation_error(
                f"the wheels must lie within the robot's radius, so track can be at most "
                f"{2 * self.radius:g} m, not {self.track:g}",
                "track",
            )
        return self

    def get_topic(self, field_name: str, robot_name: str) -> str:
        """Return a topic of one robot, relative to the team's namespace unless it is absolute.

        Args:
            field_name: `cmd_vel`, `odom`, `scan` or `emergency_stop`. It must not be null.
            robot_name: The robot's name, which is also its namespace.
        """
        topic: str = getattr(self, field_name).replace(NAME_PLACEHOLDER, robot_name)
        return topic if topic.startswith("/") else f"{robot_name}/{topic}"


PLUGIN_PROFILES: Registry[Profile] = Registry("profile")


def list_shipped_profiles() -> dict[str, Path]:
    """Return the files in config/profiles, by name."""
    return {path.stem: path for path in sorted(PROFILES_DIRECTORY.glob("*.yaml"))}


def is_profile_name(base: str) -> bool:
    """Return whether `base` names a shipped or a plugin's profile. If not, it is a file's path."""
    name = normalize_enum_value(base)
    return name in list_shipped_profiles() or name in PLUGIN_PROFILES


def expand_profile_shorthand(profile: Any) -> Any:
    """Convert `profile: waffle` to `profile: {base: waffle}`."""
    return {"base": profile} if isinstance(profile, str) else profile


def merge_base_profile(profile: Any) -> Any:
    """Return the values of the profile's `base`, updated with the profile's other keys."""
    profile = expand_profile_shorthand(profile)
    if not isinstance(profile, dict):
        return profile
    changes = dict(profile)
    base = str(changes.pop("base")) if "base" in changes else _identify_base(changes)
    return _read_base_profile(base) | changes


def load_profile(base: str = DEFAULT_PROFILE) -> Profile:
    """Return the profile with this name, or in this file."""
    return Profile.model_validate(_read_base_profile(base))


def _read_base_profile(base: str) -> dict[str, Any]:
    name = normalize_enum_value(base)
    if name in PLUGIN_PROFILES:
        return PLUGIN_PROFILES[name].model_dump()
    if name in list_shipped_profiles():
        return deepcopy(_read_shipped_profile(name))
    path = Path(base)
    if path.is_file():
        return dict(read_settings_file(path).data)
    if path.suffix:
        raise make_validation_error(f"there is no file {base}")
    known_names = [*list_shipped_profiles(), *PLUGIN_PROFILES]
    raise make_validation_error(format_unknown_name("profile", path.name, known_names))


@cache
def _read_shipped_profile(name: str) -> dict[str, Any]:
    """Return the unvalidated values of a shipped profile. The caller must not modify them."""
    return dict(read_settings_file(list_shipped_profiles()[name]).data)


def _identify_base(profile: dict[str, Any]) -> str:
    """Return the shipped profile with the dimensions in `profile`, or else the default.

    A stored run lists its profile's values but not its name. It must still get the safety
    settings of its base, such as `reflexes`, where it does not list them.
    """
    for name in list_shipped_profiles():
        candidate = _read_shipped_profile(name)
        # `str` makes the numbers of JSON sources comparable with YAML's unconverted scalars.
        if all(str(profile.get(key)) == candidate[key] for key in IDENTIFYING_KEYS):
            return name
    return DEFAULT_PROFILE
