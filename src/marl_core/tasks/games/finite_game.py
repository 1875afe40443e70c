"""Finite games with simultaneous moves, which are simulated from their `MarkovGame` tables.

An episode is a match: when a game ends, the next one starts in the same step. An illegal action is
replaced by a random legal one.

A *region* is a disc that displays a player or an object. `judge` applies the rules to a
`Situation`, whose `choices` are the players' actions and whose `streams` are the random number
generator states.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.env.markov_game import TERMINAL_STATE, LegalActions, MarkovGame
from marl_core.scene.arena import X, Y
from marl_core.settings.base import Count, make_validation_error
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.task import TaskSettings
from marl_core.tasks.base import Situation, Verdict
from marl_core.tasks.games.base import Game, sample_index
from marl_core.tasks.games.board import COLUMN, ROW, get_cell_position
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict

# The upper end of the sample that selects an outcome. The probabilities' sum may round below 1.
MAX_OUTCOME_SAMPLE = 1 - 1e-12


class FiniteGameSettings(TaskSettings):
    """The settings that all games with an exact `MarkovGame` model share."""

    episode_steps: Count = Field(1000, ge=1, le=10_000_000)
    """The time limit of an episode, in moves. An episode is a match of consecutive games."""
    games: Count | None = Field(None, ge=1, le=10_000_000)
    """If set, a match ends after this many games, unless `episode_steps` ends it first."""
    scatter: float = Field(0.0, ge=0, le=1)
    """The fraction of games that start in a random state, in `marl train` and while robots learn in
    `marl team`."""


class MatchRules(NamedTuple):
    """The constant inputs of a match. The arrays without a comment are those of `MarkovGame`."""

    initial_states: Array
    valid_states: Array
    legal_actions: LegalActions
    transition_probabilities: Array
    next_states: Array
    rewards: Array
    region_positions: Array  # [states, regions, 2], m: how each state is displayed
    random_start_probability: float
    max_game_count: int  # 0 for no limit


class MatchState(NamedTuple):
    """The episode state of every environment."""

    states: Array  # [envs]: the index of the current state
    game_counts: Array  # [envs]: the finished games of the match
    win_counts: Array  # [envs, players]
    regions: Array  # [envs, regions, 2], m


class FiniteGame(Game):
    """A game that a `MarkovGame` defines completely. Every player observes the whole state."""

    # `twin` names the built-in batched simulator, the only value of `world` that a game accepts.
    defaults: ClassVar = {"world": "twin", "train": {"steps": 100_000, "envs": 1}}
    markov_game: MarkovGame

    def __init__(self, experiment: ExperimentSettings, env_count: int) -> None:
        super().__init__(experiment, env_count)
        settings = experiment.task
        assert isinstance(settings, FiniteGameSettings)
        game = self.build_game(settings)
        player_count = len(self.move_names)
        if player_count != len(experiment.robots):
            noun = "player" if player_count == 1 else "players"
            raise make_validation_error(
                f"this game is for {player_count} {noun}, not {len(experiment.robots)}", "robots"
            )
        self.markov_game = game
        # The values that each feature takes. The last state has the maximum of every feature.
        self.feature_levels = tuple(range(max_value + 1) for max_value in game.states[-1])
        self._rules = MatchRules(
            initial_states=game.initial_states,
            valid_states=game.valid_states,
            legal_actions=game.legal_actions,
            transition_probabilities=game.transition_probabilities,
            next_states=game.next_states,
            rewards=game.rewards,
            region_positions=self._compute_region_positions(),
            random_start_probability=settings.scatter if experiment.learn else 0.0,
            max_game_count=settings.games or 0,
        )
        self._match = MatchState(
            states=np.zeros(env_count, np.int64),
            game_counts=np.zeros(env_count, np.int64),
            win_counts=np.zeros((env_count, player_count), np.int64),
            regions=self.regions,
        )
        if len(self.roles) > 1:  # with opposing teams, the most games won decides the match
            self.goals = self._match.win_counts
        self._step_matches = cache_numba_dispatch(_step_matches)

    @abstractmethod
    def build_game(self, settings: FiniteGameSettings) -> MarkovGame:
        """Set `features` and `move_names`, call `create_board`, and return the game's tables."""

    def get_region_cells(self, state: Sequence[int]) -> Sequence[tuple[float, float]]:
        """Return the row and column at which each region is displayed. NaN hides a region."""
        return ()

    def validate_settings(self) -> None:
        super().validate_settings()
        for robot_index, robot in enumerate(self._experiment.robots):
            if self._experiment.get_policy(robot) == "scripted":
                raise make_validation_error("this game has no script; try policy=random", "policy")
            if self.competing_teams and self.team_indices[robot_index] != robot_index:
                message = f"the players' teams are {' and then '.join(self.roles)}"
                raise make_validation_error(message, "robots", robot_index, "team")

    def reset(self, env_mask: Array, rng_states: Array, poses: Array) -> None:
        """Clear the game and win counts. `judge` samples the first state, at step 0."""
        self._match.game_counts[env_mask] = 0
        self._match.win_counts[env_mask] = 0

    def judge(self, situation: Situation, verdict: Verdict) -> None:
        self._step_matches(self._rules, self._match, situation, verdict)

    def observe(self, bodies: Array, features: Array) -> None:
        _write_observations(self._match.states, self.markov_game.states, features)

    def script(self, role: str, features: Array) -> Array:
        raise NotImplementedError("`validate_settings` rejects scripted players")

    def state_dict(self) -> StateDict:
        match_state = {"states": self._match.states, "game_counts": self._match.game_counts}
        return super().state_dict() | match_state

    def _compute_region_positions(self) -> Array:
        """Return the position in m of each region in each state, [states, regions, 2]."""
        states = self.markov_game.states.tolist()
        cells = np.array([self.get_region_cells(state) for state in states], float)
        cells = cells.reshape(len(states), len(self.arena.regions), 2)
        assert self.arena.board is not None
        x, y = get_cell_position(cells[..., ROW], cells[..., COLUMN], self.arena.board)
        return np.stack([x, y], axis=-1)


@no_alloc_kernel
def _step_matches(
    rules: MatchRules, match: MatchState, situation: Situation, verdict: Verdict
) -> None:
    for env_index in range(len(match.states)):
        _step_match(env_index, rules, match, situation, verdict)


@no_alloc_kernel
def _step_match(
    env_index: int, rules: MatchRules, match: MatchState, situation: Situation, verdict: Verdict
) -> None:
    is_first_step = situation.steps[env_index] == 0
    if not is_first_step:
        _apply_joint_action(env_index, rules, match, situation, verdict)
    if is_first_step or verdict.game_over[env_index]:
        match.states[env_index] = _sample_initial_state(env_index, rules, situation.streams)
    state = match.states[env_index]
    for region_index in range(match.regions.shape[1]):
        match.regions[env_index, region_index, X] = rules.region_positions[state, region_index, X]
        match.regions[env_index, region_index, Y] = rules.region_positions[state, region_index, Y]


@no_alloc_kernel
def _apply_joint_action(
    env_index: int, rules: MatchRules, match: MatchState, situation: Situation, verdict: Verdict
) -> None:
    """Sample the outcome of the actions, and write the next state, the rewards and the endings."""
    state = match.states[env_index]
    joint_action = _encode_joint_action(env_index, state, rules.legal_actions, situation)

    outcome = 0
    sample = rng.uniform(situation.streams, env_index, 0.0, MAX_OUTCOME_SAMPLE)
    sample -= rules.transition_probabilities[state, joint_action, outcome]
    while sample >= 0:
        outcome += 1
        sample -= rules.transition_probabilities[state, joint_action, outcome]

    match.states[env_index] = rules.next_states[state, joint_action, outcome]
    is_game_over = match.states[env_index] == TERMINAL_STATE
    for player_index in range(verdict.reward.shape[1]):
        index = (env_index, player_index)
        verdict.reward[index] = rules.rewards[state, joint_action, outcome, player_index]
        if is_game_over and verdict.reward[index] > 0:
            match.win_counts[index] += 1
    if is_game_over:
        match.game_counts[env_index] += 1
        verdict.game_over[env_index] = True
        verdict.terminated[env_index] = match.game_counts[env_index] == rules.max_game_count


@no_alloc_kernel
def _encode_joint_action(
    env_index: int, state: int, legal_actions: LegalActions, situation: Situation
) -> int:
    """Return the index of the joint action. Illegal actions are replaced in `situation.choices`."""
    joint_action = 0
    for player_index in range(situation.choices.shape[1]):
        action = situation.choices[env_index, player_index]
        legal_count = legal_actions.counts[state, player_index]
        legal_index = -1
        if 0 <= action < legal_actions.indices.shape[2]:
            legal_index = legal_actions.indices[state, player_index, action]
        if legal_index < 0:
            legal_index = sample_index(situation.streams, env_index, legal_count)
            action = legal_actions.actions[state, player_index, legal_index]
            situation.choices[env_index, player_index] = action
        joint_action = joint_action * legal_count + legal_index
    return joint_action


@no_alloc_kernel
def _sample_initial_state(env_index: int, rules: MatchRules, rng_states: Array) -> int:
    is_random_start = rng.uniform(rng_states, env_index, 0.0, 1.0) < rules.random_start_probability
    candidates = rules.valid_states if is_random_start else rules.initial_states
    return int(candidates[sample_index(rng_states, env_index, len(candidates))])


@no_alloc_kernel
def _write_observations(states: Array, state_features: Array, features: Array) -> None:
    for env_index in range(len(states)):
        state = states[env_index]
        for player_index in range(features.shape[1]):
            for column in range(features.shape[2]):
                features[env_index, player_index, column] = state_features[state, column]
