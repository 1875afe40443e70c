"""Static descriptions of a task, its observations and its actions.

A spec holds no episode state. `marl_core.tasks.registry.get_task_spec` returns that of an
experiment.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Protocol

from marl_core.env.markov_game import LegalActions, MarkovGame
from marl_core.env.turn_schedule import TurnSchedule
from marl_core.scene.arena import Arena
from marl_core.settings.encoder import EncoderDefaults
from marl_core.utils.jit import Array

RANGES_SLICE = "ranges"  # the name of the slice with each angular sector's nearest distance
NO_COLUMN = -1  # in kernels, the index of an observation column that does not exist


class FeatureKind(StrEnum):
    """The quantity that one column of an observation holds."""

    FLAG = "flag"  # 0 or 1
    INTEGER = "integer"
    DIRECTION = "direction"  # the cosine or the sine of an angle
    VELOCITY = "velocity"  # linear or angular
    POSITION_X = "position_x"
    POSITION_Y = "position_y"
    DISTANCE = "distance"
    ANGLE = "angle"
    SCALAR = "scalar"  # any other real number


@dataclass(frozen=True)
class FeatureSpec:
    """One column of an observation.

    Attributes:
        name: The name that checkpoints, exports and `learner.features` use.
        kind: The quantity in the column.
        unit: The physical value that reads as 1, such as "m" or "0.25 m/s". Empty if there is none.
        low: The nominal lower bound. Encoders bin between the bounds; values are not clipped.
        high: The nominal upper bound. Both bounds of a discrete feature are inclusive.
    """

    name: str
    kind: FeatureKind
    unit: str
    low: float
    high: float

    @property
    def is_discrete(self) -> bool:
        return self.kind in (FeatureKind.FLAG, FeatureKind.INTEGER)


class SliceKind(StrEnum):
    """The structure of a group of adjacent columns."""

    EGO_VELOCITY = "own_velocity"  # forward speed and turn rate
    EGO_POSE = "own_pose"  # x, y, and the cosine and sine of the yaw, in the arena frame
    POINT = "point"  # see `PointColumns`
    BODY = "body"  # a point, then its velocity in the robot frame
    RANGES = "ranges"  # the distance to the nearest surface in each sector
    VALUES = "values"  # unstructured


@dataclass(frozen=True)
class ObservationSlice:
    """The named columns from `start` up to, but not including, `stop`."""

    name: str
    kind: SliceKind
    start: int
    stop: int

    @property
    def columns(self) -> slice:
        return slice(self.start, self.stop)


class PointColumns(NamedTuple):
    """The column indices of a point that is observed in the robot frame.

    Attributes:
        visible: The flag that is 0 while the point is not detected. None if it always is.
        cos: The cosine of its bearing.
        sin: The sine of its bearing.
        distance: Its distance in m. None if only the bearing is observed.
    """

    visible: int | None
    cos: int
    sin: int
    distance: int | None


@dataclass(frozen=True)
class ObservationSpec:
    """The layout of one robot's observation vector.

    Attributes:
        features: One entry for each column.
        slices: Named groups of columns. They are in order, and cover every column once.
    """

    features: tuple[FeatureSpec, ...]
    slices: tuple[ObservationSlice, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @property
    def size(self) -> int:
        return len(self.features)

    @cached_property
    def points(self) -> Mapping[str, PointColumns]:
        """The columns of every point and body, by slice name."""
        points = {}
        for group in self.slices:
            if group.kind not in (SliceKind.POINT, SliceKind.BODY):
                continue
            has_flag = self.features[group.start].kind is FeatureKind.FLAG
            cos_index = group.start + 1 if has_flag else group.start
            distance_index = cos_index + 2
            points[group.name] = PointColumns(
                visible=group.start if has_flag else None,
                cos=cos_index,
                sin=cos_index + 1,
                distance=distance_index if distance_index < group.stop else None,
            )
        return points

    def get_index(self, feature_name: str) -> int:
        """Return the column of a feature. Raises KeyError if there is no such feature."""
        if feature_name not in self.names:
            raise KeyError(f"the observation has no feature {feature_name!r}")
        return self.names.index(feature_name)

    def get_feature(self, feature_name: str) -> FeatureSpec:
        """Return a feature by name. Raises KeyError if there is no such feature."""
        return self.features[self.get_index(feature_name)]

    def find_slice(self, slice_name: str) -> ObservationSlice | None:
        """Return a slice by name, or None if there is no such slice."""
        return next((group for group in self.slices if group.name == slice_name), None)

    def get_slice(self, slice_name: str) -> ObservationSlice:
        """Return a slice by name. Raises KeyError if there is no such slice."""
        group = self.find_slice(slice_name)
        if group is None:
            raise KeyError(f"the observation has no slice {slice_name!r}")
        return group

    def append_slice(self, slice_name: str, features: Sequence[FeatureSpec]) -> "ObservationSpec":
        """Return a new spec that has `features` as its last slice."""
        group = ObservationSlice(slice_name, SliceKind.VALUES, self.size, self.size + len(features))
        return ObservationSpec((*self.features, *features), (*self.slices, group))


class ActionKind(StrEnum):
    """What an action stands for. The first three are the values of `learner.actions`."""

    PRIMITIVES = "primitives"  # a fixed pair of wheel speeds
    BEHAVIOURS = "behaviours"  # one of the task's feedback controllers
    CONTINUOUS = "continuous"  # linear and angular velocity, as fractions of the robot's limits
    MOVES = "moves"  # a move in a game


@dataclass(frozen=True)
class ActionSpec:
    """The action space of one robot.

    Attributes:
        kind: What an action stands for.
        names: The discrete actions by index, or the dimensions of a continuous action.
        low: The lower bound of each dimension of a continuous action.
        high: The upper bound of each dimension of a continuous action.
    """

    kind: ActionKind
    names: tuple[str, ...]
    low: float = -1.0
    high: float = 1.0

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def is_continuous(self) -> bool:
        return self.kind is ActionKind.CONTINUOUS

    @property
    def discrete_names(self) -> tuple[str, ...]:
        """The names of the action indices in messages. A continuous action has the index 0."""
        return ("continuous",) if self.is_continuous else self.names


class GuidanceMode(StrEnum):
    """How a task provides its shaping reward, which the API calls guidance."""

    POTENTIAL = "potential"  # `BaseTask.judge` sets `Verdict.potential`
    DIRECT = "direct"  # `BaseTask.judge` sets `Verdict.guidance`
    DIMINISHED = "diminished"  # as DIRECT, but scaled down when the robot's recent reward is high


class RobotController(Protocol):
    """A task's stateless scripted policy. See `BaseTask.script`."""

    def script(self, role: str, features: Array) -> Array: ...


class BehaviourLibrary(Protocol):
    """A task's stateless feedback controllers. See `Task.behave`."""

    def behave(
        self, role: str, features: Array, behaviour_indices: Array, drive_parameters: Array, /
    ) -> Array: ...


class SightingCodec(Protocol):
    """Converts detections to and from *sightings*, the messages that share them with teammates.

    See `BaseTask.encode_sighting`.
    """

    def encode_sighting(self, features: Array) -> Array: ...

    def merge_sighting(self, features: Array, sightings: Array) -> None: ...


@dataclass(frozen=True, eq=False)
class TaskSpec:
    """Everything about an experiment's task that is constant during a run.

    Attributes:
        name: The value of `task.name`.
        has_physics: True for a robot task, and False for a grid or matrix game.
        is_builtin: False if a plugin defines the task.
        arena: The scene, or a game's board.
        max_episode_steps: The step at which an episode is truncated.
        observation: The layout of the task's observation, without the inputs that an agent adds.
        actions: The action space of each robot, under the experiment's policies and learners.
        legal_actions: The actions that are legal in each state.
        markov_game: The transition and reward tables, if the task is a finite game.
        team_names: Every team that the task defines.
        team_indices: Each robot's index into `team_names`, [robots].
        competing_teams: The teams that can win a game. Empty if there is no winner.
        robot_roles: The role of each robot, such as hunter or prey. Robots with one role can
            exchange policies.
        behaviours: The names of each role's feedback controllers. Empty for a game.
        turns: The steps at which each robot acts.
        guidance_mode: How the task provides its shaping reward.
        encoder_defaults: The suggested inputs of a tabular learner's state encoder, by role.
        sighting_size: The length of a sighting message, or 0 if the task has none.
        sighting_codec: None if the task has no sightings.
        controller: The scripted policy.
        behaviour_library: None for a game.
    """

    name: str
    has_physics: bool
    is_builtin: bool
    arena: Arena
    max_episode_steps: int
    observation: ObservationSpec
    actions: tuple[ActionSpec, ...]
    legal_actions: LegalActions
    markov_game: MarkovGame | None
    team_names: tuple[str, ...]
    team_indices: Array
    competing_teams: tuple[str, ...]
    robot_roles: tuple[str, ...]
    behaviours: Mapping[str, tuple[str, ...]]
    turns: tuple[TurnSchedule, ...]
    guidance_mode: GuidanceMode
    encoder_defaults: Mapping[str, EncoderDefaults]
    sighting_size: int
    sighting_codec: SightingCodec | None
    controller: RobotController
    behaviour_library: BehaviourLibrary | None

    @property
    def features(self) -> tuple[str, ...]:
        """The name of each observation column."""
        return self.observation.names

    @property
    def robot_count(self) -> int:
        return len(self.robot_roles)

    @cached_property
    def move_names(self) -> tuple[tuple[str, ...], ...]:
        """The name of each action index of each robot."""
        return tuple(action_spec.discrete_names for action_spec in self.actions)

    @property
    def uses_potential(self) -> bool:
        return self.guidance_mode is GuidanceMode.POTENTIAL

    def get_role(self, robot_index: int) -> str:
        return self.robot_roles[robot_index]

    def get_encoder_defaults(self, role: str) -> EncoderDefaults | None:
        return self.encoder_defaults.get(role)
