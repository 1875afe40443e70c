"""Soccer between `blue` and `red`, on a walled pitch with cut corners.

| | |
|---|---|
| Actions | Wheel motions, or the behaviours (scripted controllers) of `soccer.behaviours` |
| Observations | Own speed, turn rate and pose; the ball; both goals; 2 team-mates, 3 opponents |
| Reward | 1 to each robot of the scoring team, and -1 to each of the other |
| Guidance | The ball's progress towards the opponents' goal, and the team's towards the ball |
| Ending | A team has `goals` goals, or the time limit; the team with more goals wins |

A goal is a strip of floor along the end wall. Each goal is followed by a kick-off. A ball that has
been stuck for `stuck_steps` is moved to a free position nearer the centre.

Guidance is the potential-based shaping reward.
"""

import math
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from marl_core.scene.arena import Arena, Mark
from marl_core.scene.colours import FIELD_GREEN, TEAM_COLOURS, WHITE
from marl_core.sensors.egocentric import TeamSensorParameters
from marl_core.sensors.observation_layout import make_range_term
from marl_core.settings.base import CaseInsensitive, Count, make_validation_error
from marl_core.settings.encoder import BEARING_EDGES_RAD, EncoderDefaults
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.task import ArenaSettings
from marl_core.tasks.base import Situation, Task, Verdict, robots_of
from marl_core.tasks.common import placement
from marl_core.tasks.common.steering import StaticMap
from marl_core.tasks.soccer import behaviours as soccer_behaviours
from marl_core.tasks.soccer import observation, rules
from marl_core.utils.jit import Array
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict

MAX_TEAM_SIZE = 5
DEFAULT_LENGTH_M = 2.4
DEFAULT_LENGTH_TEAM_SIZE = 2  # with larger teams, the default area grows with their size
LENGTH_TO_WIDTH_RATIO = 1.5
LENGTH_TO_GOAL_HALF_WIDTH_RATIO = 7
CORNER_CUT_M = 0.25
LINE_WIDTH_M = 0.02
CENTRE_CIRCLE_OUTER_DIAMETER_M = 0.62
CENTRE_CIRCLE_INNER_DIAMETER_M = 0.58


class SoccerSettings(ArenaSettings):
    """The settings of the task `soccer`."""

    sight: float = Field(8.0, gt=0, le=100)
    """A robot detects objects up to this distance, in m."""
    sectors: Count = Field(0, ge=0, le=360)
    """The number of angular sectors in which a robot observes the distance to the nearest
    surface."""
    size: float | None = Field(None, ge=1.5, le=50)
    """The pitch's length in m, 1.5 times its width. The default is 2.4 m, or more above 2 v 2."""
    goals: Count = Field(1, ge=1, le=1000)
    """The number of goals that wins a game."""
    start: Annotated[Literal["kick_off", "random"], CaseInsensitive] = "kick_off"
    """`kick_off` starts each team in its own half. `random` places robots and ball anywhere."""
    stuck_steps: Count = Field(80, ge=10, le=10_000_000)
    """A ball that stays within 0.1 m of one position for this many steps is moved."""
    guidance: float = Field(0.3, ge=0, le=100)
    """The shaping reward for each metre of the ball's progress towards the opponents' goal."""


class Soccer(Task):
    """Two teams push a ball into the goals. The module docstring has the rules."""

    Settings = SoccerSettings
    # The role of each team, and the behaviours of each role.
    roles: ClassVar = {"blue": "player", "red": "player"}
    behaviours: ClassVar = {"player": soccer_behaviours.BEHAVIOURS}

    def __init__(self, experiment: ExperimentSettings, batch: int) -> None:
        """`batch` is the number of environments."""
        super().__init__(experiment, batch)
        settings = experiment.task
        assert isinstance(settings, SoccerSettings)
        self._largest_team_size = int(np.bincount(self.team_indices).max())
        team_size_factor = math.sqrt(max(self._largest_team_size / DEFAULT_LENGTH_TEAM_SIZE, 1))
        # `scale` is the largest robot's radius over that of a TurtleBot3 Burger.
        length = settings.size or DEFAULT_LENGTH_M * self.scale * team_size_factor
        width = length / LENGTH_TO_WIDTH_RATIO
        goal_half_width = length / LENGTH_TO_GOAL_HALF_WIDTH_RATIO
        self.arena = Arena(
            width=length,
            depth=width,
            robots=robots_of(experiment, [TEAM_COLOURS[index] for index in self.team_indices]),
            marks=_make_markings(length, width, goal_half_width),
            corner=CORNER_CUT_M * self.scale,
            ball=True,
        )
        self.declare_observation([*observation.TERMS, make_range_term(settings.sectors)])

        self.goals = np.zeros((batch, len(self.roles)), np.int64)
        self._state = rules.SoccerState(
            goals=self.goals, stuck_ball=np.zeros((batch, rules.STUCK_BALL_COLUMN_COUNT))
        )
        self._parameters = rules.SoccerParameters(
            team_indices=self.team_indices,
            pillars=self.arena.pillars,
            placement_box=placement.inner_box(self.arena),
            robot_spacing=placement.spacing(self.arena),
            half_length=length / 2,
            goal_half_width=goal_half_width,
            goals_to_win=settings.goals,
            has_random_start=settings.start == "random",
            max_stuck_steps=settings.stuck_steps,
            guidance_weight=settings.guidance,
        )
        self._sensor = observation.SoccerSensorParameters(
            teams=TeamSensorParameters(self.team_indices, self.arena.pillars, settings.sight),
            half_length=length / 2,
        )
        self._sensor_scratch = np.empty((batch, len(experiment.robots)))
        self._pitch = soccer_behaviours.Pitch(
            static_map=StaticMap(self.arena.walls, self.arena.pillars),
            half_length=length / 2,
            goal_half_width=goal_half_width,
        )

        self._judge_batch = cache_numba_dispatch(rules.judge_batch)
        self._observe_batch = cache_numba_dispatch(observation.observe_batch)
        self._compute_commands = cache_numba_dispatch(soccer_behaviours.compute_commands)

    @classmethod
    def get_default_team(cls, robot_index: int, robot_count: int) -> str:
        return "blue" if robot_index < robot_count / 2 else "red"

    def validate_settings(self) -> None:
        if self._largest_team_size > MAX_TEAM_SIZE:
            raise make_validation_error(
                f"soccer takes at most {MAX_TEAM_SIZE} robots a side, "
                f"not {self._largest_team_size}",
                "robots",
            )
        super().validate_settings()

    def reset(self, env_mask: Array, rng_states: Array, poses: Array) -> None:
        """Start an episode where `env_mask` is True, and write the initial `poses`."""
        rules.reset_batch(env_mask, rng_states, poses, self._state, self._parameters)

    def judge(self, situation: Situation, verdict: Verdict) -> None:
        """Write the rewards and endings for the state `situation` into `verdict`."""
        self._judge_batch(situation, verdict, self._state, self._parameters)

    def observe(self, bodies: Array, features: Array) -> None:
        """Write `features` [envs, robots, features] for the body states [envs, bodies, 6]."""
        self._observe_batch(bodies, features, self._sensor, self._sensor_scratch)

    def behave(
        self, role: str, features: Array, behaviour_indices: Array, drive_parameters: Array
    ) -> Array:
        """Run one behaviour for each row of `features`. Return (v, w) in m/s and rad/s."""
        commands = np.empty((len(features), 2))
        self._compute_commands(features, behaviour_indices, drive_parameters, self._pitch, commands)
        return commands

    def script(self, role: str, features: Array) -> Array:
        """Return the behaviour that the scripted policy selects for each row of `features`.

        `role`, the kind of player, is unused, because all players have one scripted policy.
        """
        behaviour_indices = np.empty(len(features), np.int64)
        soccer_behaviours.select_behaviours(features, self._pitch.half_length, behaviour_indices)
        return behaviour_indices

    def get_encoder_defaults(self, role: str) -> EncoderDefaults:
        is_behind_ball = "own.x < ball.x"
        neighbours = ("rival0", "mate0", "rival1", "mate1", "rival2")
        # How observations are discretised by default: an input has a bin count or bin edges.
        # `rival0` and `mate0` are the nearest opponent and team-mate, and `A.to_ball` is the
        # distance from A to the ball in m. `neighbour_inputs` are added for each nearby robot, and
        # `steering_inputs` replace `inputs` if the actions are wheel motions. `conditions` and
        # `relations` are the boolean inputs of the encodings with those names.
        return EncoderDefaults(
            inputs={
                "ball.x": 4,
                "ball.y": 3,
                "ball.distance": [0, 0.3, 0.7, 1.5],
                is_behind_ball: None,
            },
            neighbour_inputs=tuple((f"{name}.to_ball < ball.distance",) for name in neighbours),
            steering_inputs={
                "ball.bearing": BEARING_EDGES_RAD,
                "their_goal.bearing": BEARING_EDGES_RAD,
                "ball.distance": [0, 0.3, 1],
            },
            conditions=(
                is_behind_ball,
                "ball.x > 0",
                "ball.distance < 0.3",
                "our_goal.to_ball < 0.7",
            ),
            relations=(
                is_behind_ball,
                "their_goal.to_ball < our_goal.to_ball",
                "ball.distance < our_goal.distance",
            ),
        )

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"stuck": self._state.stuck_ball}


def _make_markings(length: float, width: float, goal_half_width: float) -> tuple[Mark, ...]:
    """Return the floor markings. A `Mark` is a rectangle, or a disc if its `depth` is 0."""
    goal_x = (length - rules.GOAL_DEPTH_M) / 2
    goal_width = 2 * goal_half_width
    return (
        Mark(0, 0, length, width, FIELD_GREEN),
        # The centre circle is a white disc, covered by a smaller green one.
        Mark(0, 0, width=CENTRE_CIRCLE_OUTER_DIAMETER_M, depth=0, colour=WHITE),
        Mark(0, 0, width=CENTRE_CIRCLE_INNER_DIAMETER_M, depth=0, colour=FIELD_GREEN),
        Mark(0, 0, LINE_WIDTH_M, width, WHITE),  # the halfway line
        Mark(-goal_x, 0, rules.GOAL_DEPTH_M, goal_width, TEAM_COLOURS[rules.BLUE]),
        Mark(goal_x, 0, rules.GOAL_DEPTH_M, goal_width, TEAM_COLOURS[rules.RED]),
    )
