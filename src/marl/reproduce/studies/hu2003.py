"""The grid games of Hu and Wellman (2003), Littman (2001) and Greenwald and Hall (2003)."""

from dataclasses import replace

import numpy as np

from marl.reproduce.exact_metrics import Case, TrainedRun, measure_cases
from marl.reproduce.study import Study, StudyRun
from marl.reproduce.tables import Row, Table
from marl_core import judges
from marl_core.env.markov_game import TERMINAL_STATE
from marl_core.utils.dependencies import SOLVERS

MAX_EQUILIBRIUM_REGRET = 0.5  # one wasted move costs about 1
TEST_MOVE_COUNT = 10_000  # the horizon of Greenwald and Hall's test
MIN_FINISH_PROBABILITY = 0.5  # players that do not exceed it score 0
SCORE_SEED_COUNT = 5  # for the table of scores
ROBOT_NAMES = ("first", "second")
# The learning rate is divided by the visit count to the power `learner.power`.
GREENWALD_COMMAND = "grid_game learner.gamma=0.9 learner.power=0.8 train.steps=2e5"
# Hu and Wellman's tables 11 and 12: the percentage of runs that end on an equilibrium path, in
# games 1 and 2. A player is "q" for Q-learning, or else the equilibrium that Nash-Q selects.
PUBLISHED_PATH_RATES = {
    ("q", "q"): (20, 50),
    ("q", "first"): (60, 54),
    ("q", "second"): (50, 62),
    ("q", "best"): (76, 38),
    ("first", "second"): (60, 64),
    ("first", "best"): (76, 78),
    ("second", "best"): (84, 36),
    ("best", "best"): (100, 42),
    ("first", "first"): (100, 68),
    ("second", "second"): (100, 90),
}
# Greenwald and Hall's table 2: both players' scores in games 1, 2 and 3, for Foe-Q and for each
# objective of Correlated-Q. In this order, those maximise the sum, the minimum and the maximum of
# the players' values, and each player's own value. Players that never finish a game score 0.
PUBLISHED_SCORES = {
    "foe_q": ((0, 0), (67, 68), (120, 120)),
    "utilitarian": ((100, 100), (50, 100), (116, 116)),
    "egalitarian": ((100, 100), (51, 100), (117, 117)),
    "republican": ((100, 100), (100, 49), (125, 100)),
    "libertarian": ((100, 100), (100, 51), (0, 0)),
}


def measure_equilibrium_path(trained: TrainedRun) -> list[float]:
    """Return 100 (%) if neither player has a better response from the initial state, or else 0."""
    game = trained.markov_game
    joint_policy = trained.joint_policy
    initial_state = game.initial_states[0]
    values = judges.evaluate_joint_policy(game, trained.gamma, joint_policy)[initial_state]
    for player_index, value in enumerate(values):
        response = judges.best_response(game, trained.gamma, joint_policy, player_index)
        if response.values[initial_state, player_index] - value >= MAX_EQUILIBRIUM_REGRET:
            return [0.0]
    return [100.0]


def measure_game_scores(trained: TrainedRun) -> list[float]:
    """Return each player's reward per finished game, in ascending order, or 0s if few finish."""
    game = trained.markov_game
    # A further reward of 1 at each terminal transition gives the probability of finishing.
    is_terminal = game.next_states == TERMINAL_STATE
    rewards = np.concatenate([game.rewards, is_terminal[..., None]], axis=-1)
    gamma = 1 - 1 / TEST_MOVE_COUNT
    values = judges.evaluate_joint_policy(game, gamma, trained.joint_policy, rewards)
    *player_values, finish_probability = values[game.initial_states[0]]
    if finish_probability <= MIN_FINISH_PROBABILITY:
        return [0.0] * len(player_values)
    return sorted(value / finish_probability for value in player_values)


def _build_path_case(players: tuple[str, str], game_number: int) -> Case:
    overrides = [f"task.game={game_number}"]
    for robot_name, player in zip(ROBOT_NAMES, players, strict=True):
        learner = f"robots.{robot_name}.learner"
        overrides.append(
            f"{learner}.algorithm=q" if player == "q" else f"{learner}.selection={player}"
        )
        overrides += [f"{learner}.learning_rate=1", f"{learner}.schedule=visits"]
    return Case(" ".join(["grid_game", *overrides]), measure_equilibrium_path)


def _build_score_case(variant: str, game_number: int) -> Case:
    if variant == "foe_q":
        learner = "learner.algorithm=foe_q"
    else:
        learner = f"learner.algorithm=correlated_q learner.objective={variant}"
    has_wall_moves = variant == "foe_q" and game_number == 1  # they let a player wait
    task = f"task.game={game_number} task.wall_moves={has_wall_moves}"
    return Case(f"{GREENWALD_COMMAND} {learner} {task}", measure_game_scores)


def _build_path_table(study_run: StudyRun) -> Table:
    cases_by_players = {
        players: [_build_path_case(players, game_number) for game_number in (1, 2)]
        for players in PUBLISHED_PATH_RATES
        if players[0] == players[1] or not study_run.is_quick
    }
    all_cases = [case for cases in cases_by_players.values() for case in cases]
    samples = measure_cases(all_cases, study_run)
    table = Table(
        title="Runs that end on an equilibrium path",
        unit="% of runs",
        columns=("game 1", "game 2"),
        note="The order of equilibria depends on the solver, so only values of 100% must agree.",
        uses_mean=True,
    )
    for players, cases in cases_by_players.items():
        row_samples = np.hstack([samples[case] for case in cases])
        table.rows.append(Row(" with ".join(players), row_samples, PUBLISHED_PATH_RATES[players]))
    return table


def _build_score_table(study_run: StudyRun) -> Table:
    variants = ["utilitarian"] if study_run.is_quick else list(PUBLISHED_SCORES)
    cases = {
        (variant, game_number): _build_score_case(variant, game_number)
        for variant in variants
        for game_number in (1, 2, 3)
    }
    study_run = replace(study_run, seeds=study_run.seeds[:SCORE_SEED_COUNT])
    samples = measure_cases(list(cases.values()), study_run)
    table = Table(
        title="Scores with Foe-Q and Correlated-Q",
        unit="reward per game",
        columns=("lower", "higher"),
        note="0 stands for games that do not finish.",
    )
    for (variant, game_number), case in cases.items():
        published = sorted(PUBLISHED_SCORES[variant][game_number - 1])
        table.rows.append(Row(f"game {game_number}, {variant}", samples[case], published))
    return table


def _build_tables(study_run: StudyRun) -> list[Table]:
    return [_build_path_table(study_run), _build_score_table(study_run)]


STUDY = Study(
    title="Equilibrium learners in the grid games",
    method=(
        "Hu and Wellman, Nash Q-learning for general-sum stochastic games (2003), and Greenwald "
        "and Hall, Correlated Q-learning (2003). For the first table, each pair learns from 40,000 "
        "random moves. A row names plain Q-learning, or the equilibrium that Nash-Q selects. A run "
        f"counts if an exact best response gains each player less than {MAX_EQUILIBRIUM_REGRET}. "
        f"For the second table, {SCORE_SEED_COUNT} seeds learn from 200,000 moves."
    ),
    build_tables=_build_tables,
    seed_count=50,
    quick_seed_count=10,
    libraries=SOLVERS,
)
