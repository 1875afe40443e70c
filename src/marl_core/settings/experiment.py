"""The top-level settings of an experiment, and those of its teams, robots and training.

These classes check only what needs no task or learner. Create an `ExperimentSettings` with
`loading.loader.load_experiment`, `validation.parse_experiment` or `validation.derive_experiment`.

A *team* is a side in a task, while `marl team` runs an experiment as ROS nodes. The *world* is what
moves the robots, and `twin` is the built-in 2D simulator. A *driver* is the node that filters a
robot's velocity commands. `floor` is the setup of a real-time arena, `profile` describes a model of
robot, and `shaping` scales a robot's reward down once its recent sum reaches a threshold.
"""

import hashlib
import json
import re
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from marl_core.settings.base import (
    CaseInsensitive,
    Count,
    SettingsSection,
    make_validation_error,
    normalize_enum_value,
)
from marl_core.settings.carry_over import find_redefined_keys
from marl_core.settings.communication import CommunicationSettings
from marl_core.settings.learner import LearnerSettings
from marl_core.settings.migrations import SETTINGS_VERSION
from marl_core.settings.real_time import EmulatorSettings, FloorSettings
from marl_core.settings.robot_profile import Profile, merge_base_profile
from marl_core.settings.shaping import ShapingSettings
from marl_core.settings.task import TaskSettings
from marl_core.settings.world_traits import WORLD_TRAITS, WorldName, WorldTraits

MAX_ROBOTS = 32
MIN_REAL_TIME_FACTOR = 0.1
# The values of `policy` that have no parameters to learn, and all values that are not paths.
FIXED_POLICIES = ("scripted", "random", "idle")
NAMED_POLICIES = ("pretrained", "untrained", "self_play", *FIXED_POLICIES)
# The names of other nodes, namespaces and bodies.
RESERVED_NAMES = ("marl", "world", "referee", "emulator", "recorder", "recorded", "ball")
ROBOT_NAME_PATTERN = re.compile(r"[A-Za-z](_?[A-Za-z0-9]){0,39}")
SETTINGS_DIGEST_LENGTH = 16  # hexadecimal digits


def _normalize_policy(policy: Any) -> Any:
    """Normalise the spelling of a named policy. A path is case-sensitive, and stays unchanged."""
    name = normalize_enum_value(policy)
    return name if name in NAMED_POLICIES else policy


NonEmptyString = Annotated[str, Field(min_length=1)]
PolicySource = Annotated[NonEmptyString | None, BeforeValidator(_normalize_policy)]
ProfileWithBase = Annotated[Profile, BeforeValidator(merge_base_profile)]
Device = Annotated[Literal["cpu", "cuda"], CaseInsensitive]
Speed = Annotated[float, Field(ge=0.01, le=0.5)]  # m/s


class UnregisteredTaskSettings(TaskSettings):
    """The settings of a task whose plugin was not imported. Its keys are kept unchecked."""

    model_config = ConfigDict(extra="allow")


class UnregisteredLearnerSettings(LearnerSettings):
    """The settings of an algorithm whose plugin was not imported. Its keys are kept unchecked."""

    model_config = ConfigDict(extra="allow")


class TeamSettings(SettingsSection):
    """The section `teams.NAME`: defaults for the robots of one team."""

    policy: PolicySource = None
    """The policy of the team's robots that set none. It replaces the experiment's."""
    max_speed: Speed | None = None
    """The maximum speed of the team's robots that set none, in m/s."""


class RobotSettings(SettingsSection):
    """One entry of `robots`, including what it inherits from the experiment and its team."""

    name: str
    """The robot's name, which is also its ROS namespace."""
    team: Annotated[str, CaseInsensitive]
    """One of the task's teams. Unset, the task assigns one by the robot's index in the list."""
    max_speed: Speed | None = None
    """The maximum speed, in m/s. Unset, it is the profile's."""
    profile: ProfileWithBase
    """Another profile, or the values that differ from the experiment's `profile`."""
    policy: PolicySource = None
    """The robot's policy. It replaces the team's and the experiment's."""
    frozen: bool = False
    """The robot's policy is not updated while the others learn, in `marl train` too."""
    start: tuple[float, float, float] | None = None
    """With `floor.poses: odom`, the x, y (m) and yaw (rad) at the robot's first odometry."""
    address: NonEmptyString | None = None
    """The directory for `marl send` and `marl collect`, such as `ubuntu@swift.local:marl`."""
    learner: SerializeAsAny[LearnerSettings]
    """The values that differ from the experiment's `learner`."""
    shaping: ShapingSettings
    """The values that differ from the experiment's `shaping`."""

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if not ROBOT_NAME_PATTERN.fullmatch(name):
            raise make_validation_error(
                f"'{name}' cannot be a ROS namespace: start with a letter, and use up to 40 "
                "letters and digits, with single underscores between them"
            )
        if name in RESERVED_NAMES:
            raise make_validation_error(f"'{name}' is reserved; choose another name")
        return name

    @model_validator(mode="after")
    def _check_max_speed(self) -> Self:
        limit = self.profile.max_speed
        if self.effective_max_speed > limit:
            raise make_validation_error(
                f"its profile allows at most {limit:g} m/s, not {self.max_speed:g}", "max_speed"
            )
        return self

    @property
    def effective_max_speed(self) -> float:
        """`max_speed`, or the profile's if that is unset, in m/s."""
        return self.max_speed or self.profile.max_speed


class TrainSettings(SettingsSection):
    """The section `train`, for `marl train`."""

    steps: Count = Field(4_000_000, ge=1, le=10**12)
    """The total number of environment steps, summed over all envs."""
    envs: Count = Field(128, ge=1, le=8192)
    """The number of parallel envs that collect experience for each model."""
    randomise: bool = True
    """Each episode draws its command delay, wheel grip and pose noise (domain randomisation)."""
    pool: Count = Field(8, ge=1, le=64)
    """The maximum number of the other team's past policies, the latest included, that a team with
    `policy: self_play` uses at once."""
    eval_episodes: Count = Field(100, ge=1, le=100_000)
    """The number of episodes in the greedy evaluation that ends training."""


class _ArenaWithBallFlag(Protocol):
    """The part of `scene.arena.Arena`, which is in a higher layer, that `has_walls` reads."""

    @property
    def ball(self) -> bool: ...


class ExperimentSettings(SettingsSection):
    """All settings of an experiment. Plugins know this class as `marl.extend.Experiment`."""

    version: Count = Field(SETTINGS_VERSION, ge=SETTINGS_VERSION, le=SETTINGS_VERSION)
    """The settings format. A file of format 1, or with no version, is upgraded as it is loaded."""
    plugins: list[NonEmptyString] = Field([], max_length=32)
    """Files (`lab.py`) or modules that register tasks, learners or robots. Their code is run."""
    task: SerializeAsAny[TaskSettings] = Field(default={}, validate_default=True)
    world: Annotated[WorldName, CaseInsensitive] = "gazebo"
    """What moves the robots: `twin` (the built-in 2D simulator), `gazebo` or, for `marl team`,
    `emulated`, `ros_gz` or `robots`. Matrix and grid games use `twin`."""
    seed: Count = Field(0, ge=0, lt=2**32)
    """The seed from which all random numbers are derived."""
    episodes: Count = Field(20, ge=1, le=1_000_000)
    """The number of episodes that `marl team` and `marl eval` run."""
    runs: Count = Field(1, ge=1, le=256)
    """The number of consecutive seeds, starting at `seed`, that `marl train` trains at once."""
    policy: PolicySource = None
    """`pretrained`, `untrained`, `scripted`, `random`, `idle`, `self_play`, a run or a file."""
    learn: bool = True
    """Robots learn in `marl team`. With `false`, they neither explore nor update their policies."""
    device: Device = "cpu"
    """The device of deep learners' gradient steps, `cpu` or `cuda`. They act on the CPU."""
    record: bool = True
    """`marl team` records a bag."""
    report: bool = True
    """A run writes `report.html` when it ends. With `false`, `marl report` can write it later."""
    split_mb: float = Field(256.0, ge=0.01, le=1e6)
    """The size at which a bag continues in a new file, in MB."""
    from_bag: NonEmptyString | None = None
    """A bag, or a run directory of `marl team`, on which `marl train` pretrains off-policy
    learners."""
    checkpoint_every: float = Field(30.0, ge=0.1, le=86_400)
    """The interval between checkpoints, in s. It grows if saving takes over 5% of the time."""
    gui: bool = False
    """Gazebo's window is opened."""
    real_time_factor: float | None = Field(None, ge=0, le=1000)
    """The limit on simulated seconds per second, or 0 for none. Unset: 1 with `gui`, else 0."""
    start_timeout: float = Field(180.0, ge=1, le=86_400)
    """How long a node waits for the other nodes to start, in s."""
    step_timeout: float = Field(20.0, ge=2, le=86_400)
    """How long a node waits for a step, in s."""
    train: TrainSettings = Field(default={}, validate_default=True)
    learner: SerializeAsAny[LearnerSettings] = Field(default={}, validate_default=True)
    shaping: ShapingSettings = Field(default={}, validate_default=True)
    communication: CommunicationSettings = Field(default={}, validate_default=True)
    profile: ProfileWithBase = Field(default={}, validate_default=True)
    """`burger`, `waffle`, `turtlebot4`, `create3`, `generic` or a file; or {base: NAME, ...}."""
    floor: FloorSettings = Field(default={}, validate_default=True)
    emulator: EmulatorSettings = Field(default={}, validate_default=True)
    teams: dict[str, TeamSettings] = Field(default={})
    """Defaults for the robots of each team."""
    robots: list[RobotSettings] = Field(min_length=1, max_length=MAX_ROBOTS)
    """A list of robots, or their number."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        robot_names = self.robot_names
        for robot_index, name in enumerate(robot_names):
            if name in robot_names[:robot_index]:
                message = f"two robots are named '{name}'"
                raise make_validation_error(message, "robots", robot_index, "name")
        if self.real_time_factor and self.real_time_factor < MIN_REAL_TIME_FACTOR:
            message = f"should be 0, for no limit, or at least {MIN_REAL_TIME_FACTOR}"
            raise make_validation_error(message, "real_time_factor")
        if self.gui and not self.world_traits.needs_gazebo_bindings:
            message = f"only the worlds `gazebo` and `emulated` have a window, not `{self.world}`"
            raise make_validation_error(message, "gui")
        return self

    @property
    def robot_names(self) -> list[str]:
        return [robot.name for robot in self.robots]

    @property
    def world_traits(self) -> WorldTraits:
        return WORLD_TRAITS[self.world]

    @property
    def is_real_time(self) -> bool:
        """Whether the world steps by the wall clock, and moves its robots through drivers."""
        return self.world_traits.is_real_time

    @property
    def is_onboard(self) -> bool:
        """Whether each robot starts its learner and driver nodes itself, on its own computer.

        If not, the launcher starts them with the other nodes. The default is true only for physical
        robots.
        """
        if not self.is_real_time:
            return False
        if self.floor.onboard is None:
            return not self.world_traits.is_simulated
        return self.floor.onboard

    @property
    def is_task_registered(self) -> bool:
        """False if the task comes from a plugin that was not imported."""
        return not isinstance(self.task, UnregisteredTaskSettings)

    def has_walls(self, arena: _ArenaWithBallFlag) -> bool:
        """Return whether drivers may rely on solid walls, and so let robots touch them.

        Unless `floor.walls` is set, they do so only in a simulated ball game, where robots must
        reach a ball that has rolled to a wall.
        """
        if self.floor.walls is not None:
            return self.floor.walls
        if self.world_traits.uses_emulator:
            return arena.ball and self.emulator.walls
        return arena.ball and self.world_traits.uses_ros_gz_bridge

    def get_explicit_policy(self, robot: RobotSettings) -> str | None:
        """Return the policy of the robot, or else of its team, or else of the experiment."""
        team = self.teams.get(robot.team)
        team_policy = team.policy if team else None
        return robot.policy or team_policy or self.policy

    def get_policy(self, robot: RobotSettings) -> str:
        """Return the robot's policy: one of `NAMED_POLICIES`, or an absolute path."""
        return self.get_explicit_policy(robot) or "untrained"

    def has_trainable_policy(self, robot: RobotSettings) -> bool:
        """Return whether the robot's policy has parameters, even if they are frozen."""
        return self.get_policy(robot) not in FIXED_POLICIES

    def compute_settings_digest(self) -> str:
        """Return a digest of the settings on which all nodes of a `marl team` run must agree."""
        common_keys = {"task", "seed", "episodes", "communication"}
        if self.is_real_time:
            # Each robot may have a separate copy of the file, so more of it is compared.
            common_keys |= {"world", "floor", "learn"}
            robot_details = [
                robot.model_dump(exclude={"policy", "address"}) for robot in self.robots
            ]
        else:
            robot_details = [robot.model_dump(include={"profile"}) for robot in self.robots]
        # What the referee node, which computes the rewards, reads of each robot's settings.
        referee_inputs = [
            (
                robot.name,
                robot.team,
                robot.effective_max_speed,
                robot.learner.model_dump(include={"team_reward", "team_weight", "team_radius"}),
                robot.learner.required_joint_fields,
            )
            for robot in self.robots
        ]
        text = json.dumps([self.model_dump(include=common_keys), referee_inputs, robot_details])
        return hashlib.sha256(text.encode()).hexdigest()[:SETTINGS_DIGEST_LENGTH]

    def to_dict(self) -> dict[str, Any]:
        """Return all settings as JSON data, for `validation.parse_experiment` or a file.

        A robot omits the values that it would inherit, so that a later override still reaches it.
        """
        data = self.model_dump(mode="json")
        for robot, robot_data in zip(self.robots, data["robots"], strict=True):
            team = self.teams.get(robot.team)
            if robot.max_speed == (team.max_speed if team else None):
                del robot_data["max_speed"]
            for section in ("learner", "shaping", "profile"):
                inherited = dict(data[section])
                if section == "learner":
                    # A key that means something else to the robot's algorithm is not inherited.
                    for key in find_redefined_keys(type(self.learner), type(robot.learner)):
                        del inherited[key]
                robot_data[section] = _omit_inherited_values(robot_data[section], inherited)
        return data


def _omit_inherited_values(values: dict[str, Any], inherited: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in values.items()
        if key not in inherited or inherited[key] != value
    }
