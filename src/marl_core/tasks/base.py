"""The base classes of tasks: `BaseTask` for any set of rules, and `Task` for robots in an arena.

One task object serves a batch of environments. Arrays are [envs, robots, ...] unless their shape
is given. `bodies` is [envs, bodies, 6], with the columns `X` to `YAW_RATE` of `scene.arena`.

A *body* is a robot or the ball, which the *world* (a simulator, or physical robots) moves. A
*region* is a disc without physics, such as food. A *game* is a grid or matrix game, which has no
physics. A *role* is a kind of player, such as hunter. A *behaviour* is a controller that a policy
can select, such as driving to the nearest food. The *referee* calls `judge` after each step.
`chance` is the name under which plugins import `utils.rng`, the random number functions.
"""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from marl_core.env.actions import build_robot_action_spec
from marl_core.env.markov_game import LegalActions, MarkovGame
from marl_core.env.specs import (
    ActionKind,
    ActionSpec,
    BehaviourLibrary,
    GuidanceMode,
    ObservationSpec,
    TaskSpec,
)
from marl_core.env.turn_schedule import EVERY_STEP
from marl_core.scene.arena import Arena, Robot
from marl_core.scene.colours import Colour
from marl_core.scene.physics_constants import REFERENCE_RADIUS
from marl_core.sensors.observation_layout import (
    ObservationTerm,
    build_observation_spec,
    infer_observation_spec,
    list_feature_names,
)
from marl_core.settings.encoder import EncoderDefaults
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.task import TaskSettings
from marl_core.tasks.common import placement
from marl_core.utils.jit import Array
from marl_core.utils.state import AttributeState, StateDict, Stateful, StoredState


class Situation(NamedTuple):
    """The input of `judge`: the state of every environment after one step.

    Attributes:
        bodies: The pose and velocity of each body, [envs, bodies, 6].
        steps: The step within the episode, [envs]. It is 0 right after a reset.
        streams: The random number generator states for `chance.uniform`, [envs].
        poses: The x, y and yaw of each body, [envs, bodies, 3]. Overwrite them for a restart,
            which repositions the bodies within the episode.
        choices: The actions that led to this state, [envs, robots].
    """

    bodies: Array
    steps: Array
    streams: Array
    poses: Array
    choices: Array


class Verdict(NamedTuple):
    """The output of `judge`. The referee zeroes every array before each step.

    Attributes:
        reward: The task reward, [envs, robots].
        potential: The potential for potential-based reward shaping, [envs, robots].
        on_offer: True while reward is available and the robot is expected to move,
            [envs, robots]. Only at such steps does a stationary robot count as idle.
        terminated: True if the episode has reached a terminal state, [envs].
        restart: True to move the bodies to `Situation.poses` within the episode, [envs].
        guidance: The shaping reward, if `uses_potential` is False, [envs, robots].
        game_over: In an episode of repeated games, True if one has ended and the next one starts
            here, [envs].
    """

    reward: Array
    potential: Array
    on_offer: Array
    terminated: Array
    restart: Array
    guidance: Array
    game_over: Array


class BaseTask(Stateful):
    """The rules and observations that robot tasks and games have in common.

    A subclass's `__init__` sets `arena` and `features`, and any other attribute that applies.

    Args:
        experiment: The settings. A task reads `experiment.task` and `experiment.robots`.
        batch: The number of environments. It is 0 if only `spec` will be read.

    Attributes:
        Settings: The class of the `task` section.
        roles: The role of each team. Robots with one role can exchange policies.
        behaviours: The behaviour names of each role.
        defaults: Experiment settings whose default differs for this task.
        has_physics: False if the referee applies the actions itself, with no world.
        uses_potential: False if `judge` sets `Verdict.guidance` instead of `Verdict.potential`.
        sighting_size: The length of a sighting (a message with a robot's detections for its
            team-mates), or 0 if the task has none.
        arena: The scene, or a game's board.
        features: The name of each observation column.
        regions: The position in m of each of `arena.regions`, or NaN while it is absent,
            [envs, regions, 2].
        goals: Each team's score, [envs, teams], if an episode has a winner.
        team_indices: Each robot's index into `roles`, [robots].
        max_episode_steps: The step at which an episode is truncated.
        turns: The steps at which each robot acts.
        guidance_mode: How the task provides its shaping reward. It follows `uses_potential`.
        move_names: In a game, the name of each move of each player.
        feature_levels: In a game, the integer values that each feature takes.
        markov_game: In a finite game, the transition and reward tables.
    """

    Settings: ClassVar[type[TaskSettings]]
    roles: ClassVar[dict[str, str]]
    behaviours: ClassVar[dict[str, tuple[str, ...]]] = {}
    defaults: ClassVar[dict[str, Any]] = {}
    has_physics: ClassVar[bool] = False
    uses_potential: ClassVar[bool] = True
    sighting_size: ClassVar[int] = 0

    arena: Arena
    features: tuple[str, ...]
    goals: Array | None = None
    move_names: Sequence[tuple[str, ...]]
    feature_levels: tuple[range, ...] = ()
    markov_game: MarkovGame | None = None

    def __init__(self, experiment: ExperimentSettings, batch: int) -> None:
        self._experiment = experiment
        self._observation_terms: Sequence[ObservationTerm] = ()
        team_names = list(self.roles)
        self.team_indices = np.array([team_names.index(robot.team) for robot in experiment.robots])
        self.regions: Array = np.zeros((batch, 0, 2))
        self.max_episode_steps = experiment.task.episode_steps
        self.turns = [EVERY_STEP] * len(experiment.robots)
        self.guidance_mode = GuidanceMode.POTENTIAL if self.uses_potential else GuidanceMode.DIRECT

    @abstractmethod
    def reset(self, env_mask: Array, rng_states: Array, poses: Array) -> None:
        """Start a new episode in some environments.

        Args:
            env_mask: True for each environment to reset, [envs].
            rng_states: The random number generator states for `chance.uniform`, [envs].
            poses: Output. The initial x, y and yaw of each body, [envs, bodies, 3].
        """

    @abstractmethod
    def judge(self, situation: Situation, verdict: Verdict) -> None:
        """Apply the rules to `situation`, and write the rewards and endings into `verdict`."""

    @abstractmethod
    def observe(self, bodies: Array, features: Array) -> None:
        """Write each robot's observation into `features` [envs, robots, features].

        `features` starts zeroed. Its last `task.sectors` columns are the range sectors, which
        `ObservationBuilder` writes after this call. Each is the distance to the nearest surface in
        one angular sector around the robot.
        """

    @abstractmethod
    def script(self, role: str, features: Array) -> Array:
        """Return the scripted policy's actions [rows] for the observations [rows, features].

        A robot calls this on its own computer, so it must not read episode state.
        """

    @classmethod
    def get_default_team(cls, robot_index: int, robot_count: int) -> str:
        """Return the team of a robot whose settings name none."""
        return next(iter(cls.roles))

    def validate_settings(self) -> None:
        """Raise a validation error if the experiment cannot be played."""

    def get_role(self, robot_index: int) -> str:
        team_index = int(self.team_indices[robot_index])
        return list(self.roles.values())[team_index]

    def get_encoder_defaults(self, role: str) -> EncoderDefaults | None:
        """Return the suggested encoder inputs, or None for one table row per observation."""
        return None

    def are_actions_legal(self, actions: Sequence[int]) -> bool:
        """Return whether `judge` accepts `actions`, which has one action index for each robot."""
        return True

    def encode_sighting(self, features: Array) -> Array:
        """Return the detections in `features` [rows, features] as messages for team-mates.

        The result is [rows, sighting_size], in a frame that all robots share.
        """
        raise NotImplementedError(f"{type(self).__name__} has no sightings")

    def merge_sighting(self, features: Array, sightings: Array) -> None:
        """Add a team-mate's `sightings` to `features` in place. A row of zeros has no effect."""
        raise NotImplementedError(f"{type(self).__name__} has no sightings")

    def declare_observation(self, terms: Sequence[ObservationTerm]) -> None:
        """Set `features` from `terms`, so that kinds and units need not be inferred from names."""
        self._observation_terms = terms
        self.features = list_feature_names(terms)

    def state_dict(self) -> StateDict:
        return {"regions": self.regions, "goals": self.goals}

    @property
    def competing_teams(self) -> list[str]:
        """The teams that can win a game."""
        return [] if self.goals is None else list(self.roles)

    @cached_property
    def spec(self) -> TaskSpec:
        """The static description of this task. Read it only after `__init__` has returned."""
        robot_roles = tuple(self.get_role(index) for index in range(len(self.team_indices)))
        encoder_defaults = {}
        for role in dict.fromkeys(robot_roles):
            role_defaults = self.get_encoder_defaults(role)
            if role_defaults is not None:
                encoder_defaults[role] = role_defaults
        action_specs = self._build_action_specs()
        return TaskSpec(
            name=self._experiment.task.name,
            has_physics=self.has_physics,
            is_builtin=type(self).__module__.startswith("marl_core."),
            arena=self.arena,
            max_episode_steps=self.max_episode_steps,
            observation=self._build_observation_spec(),
            actions=action_specs,
            legal_actions=self._build_legal_actions(action_specs),
            markov_game=self.markov_game,
            team_names=tuple(self.roles),
            team_indices=self.team_indices,
            competing_teams=tuple(self.competing_teams),
            robot_roles=robot_roles,
            behaviours=self.behaviours,
            turns=tuple(self.turns),
            guidance_mode=self.guidance_mode,
            encoder_defaults=encoder_defaults,
            sighting_size=self.sighting_size,
            sighting_codec=self if self.sighting_size else None,
            controller=self,
            behaviour_library=self._get_behaviour_library(),
        )

    def _build_observation_spec(self) -> ObservationSpec:
        # A subclass may have replaced the features that its parent declared.
        if list_feature_names(self._observation_terms) == tuple(self.features):
            return build_observation_spec(self._observation_terms, self.arena)
        return infer_observation_spec(self.features, self.arena, self.feature_levels)

    def _build_action_specs(self) -> tuple[ActionSpec, ...]:
        return tuple(ActionSpec(ActionKind.MOVES, tuple(names)) for names in self.move_names)

    def _build_legal_actions(self, action_specs: Sequence[ActionSpec]) -> LegalActions:
        if self.markov_game is not None:
            return self.markov_game.legal_actions
        action_counts = [len(action_spec.discrete_names) for action_spec in action_specs]
        all_actions = [range(count) for count in action_counts]
        return LegalActions.from_lists([all_actions], max(action_counts))

    def _get_behaviour_library(self) -> BehaviourLibrary | None:
        return None


class Task(AttributeState, BaseTask):
    """A task for differential-drive robots in an arena. Plugin tasks derive from this class.

    Attributes:
        KEPT: The attributes that the default `state_dict` saves. A plugin appends its own.
        scale: The largest robot's radius over that of a TurtleBot3 Burger. Default lengths are
            multiplied by it.
    """

    KEPT: tuple[str, ...] = ("regions", "goals")
    has_physics = True

    def __init__(self, experiment: ExperimentSettings, batch: int) -> None:
        super().__init__(experiment, batch)
        self.scale = max(robot.profile.radius for robot in experiment.robots) / REFERENCE_RADIUS

    @abstractmethod
    def behave(
        self, role: str, features: Array, behaviour_indices: Array, drive_parameters: Array, /
    ) -> Array:
        """Run one behaviour for each row.

        A robot calls this on its own computer, so it must not read episode state.

        Args:
            role: The role of all rows.
            features: The observations, [rows, features].
            behaviour_indices: Indices into `behaviours[role]`, [rows].
            drive_parameters: One row of `Arena.drive_parameters` for each row.

        Returns:
            The commands [rows, 2]: linear velocity in m/s and angular velocity in rad/s.
        """

    def validate_settings(self) -> None:
        placement.check_capacity(self.arena)

    def load_state_dict(self, state: StoredState) -> None:
        """Restore the attributes in `KEPT`, and any arrays that `state_dict` adds to them."""
        AttributeState.load_state_dict(self, state)
        BaseTask.load_state_dict(self, state)

    def _build_action_specs(self) -> tuple[ActionSpec, ...]:
        return tuple(
            build_robot_action_spec(
                self.behaviours[self.get_role(robot_index)],
                self._experiment.get_policy(robot),
                robot.learner,
            )
            for robot_index, robot in enumerate(self._experiment.robots)
        )

    def _get_behaviour_library(self) -> BehaviourLibrary:
        return self


def robots_of(experiment: ExperimentSettings, colours: Iterable[Colour]) -> tuple[Robot, ...]:
    """Return the experiment's robots for an `Arena`, with one of `colours` each."""
    pairs = zip(experiment.robots, colours, strict=False)  # `colours` may be an endless cycle
    return tuple(
        Robot(robot.name, robot.effective_max_speed, colour, robot.profile)
        for robot, colour in pairs
    )


def get_penalized_mask(experiment: ExperimentSettings) -> Array:
    """Return whether each robot receives negative rewards for its losses, [robots].

    An opponent with a fixed policy receives none, so that a run's total return, and the entropy of
    the robots' shares of it, are those of the team that learns.
    """
    return np.array([experiment.has_trainable_policy(robot) for robot in experiment.robots])
