"""Table 3 of Littman (1994): Minimax-Q and Q-learning at grid soccer."""

from typing import NamedTuple

import numpy as np

from marl.reproduce.exact_metrics import Case, TrainedRun, measure_cases
from marl.reproduce.study import Study, StudyRun
from marl.reproduce.tables import Row, Table
from marl_core import judges
from marl_core.utils.dependencies import SOLVERS

GAMMA = 0.9
KICK_OFF_VALUE = 0.2184844404  # the game's minimax value for blue
TRAINING_STEPS = 1_000_000
FINAL_LEARNING_RATE = 0.01
BLUE, RED = 0, 1  # player indices
RANDOM_OPPONENT = "teams.red.policy=random"
CONDITIONS = {  # by the paper's label: the algorithm, and the opponent in training
    "MR": f"learner.algorithm=minimax_q {RANDOM_OPPONENT}",
    "MM": "learner.algorithm=minimax_q",
    "QR": f"learner.algorithm=q {RANDOM_OPPONENT}",
    "QQ": "learner.algorithm=q",
}
# The percentage of games won against a random player, and against a trained challenger.
PUBLISHED = {"MR": (99.3, 35.0), "MM": (99.3, 37.5), "QR": (99.4, 0.0), "QQ": (99.5, 0.0)}

QUICK_TRAINING_STEPS = TRAINING_STEPS // 5


class Strength(NamedTuple):
    """Exact metrics of blue's policy. Win rates are percentages of the decided games."""

    win_rate_against_random: float
    win_rate_against_best_response: float
    value_against_best_response: float


# Column indices in the samples [seeds, fields of `Strength`].
BEST_RESPONSE_WIN_RATE_COLUMN = 1
VALUE_COLUMN = 2


def measure_strength(trained: TrainedRun) -> Strength:
    """Evaluate blue against a uniformly random red, and against red's best response."""
    game = trained.markov_game
    blue_policy = trained.get_policy(BLUE)
    uniform_policy = np.full_like(blue_policy, 1 / blue_policy.shape[1])
    against_random = judges.build_joint_policy(game, [blue_policy, uniform_policy])
    best_response = judges.best_response(game, GAMMA, against_random, RED)
    # `compute_win_rate` returns None if no game is decided.
    return Strength(
        100 * (judges.compute_win_rate(game, GAMMA, against_random, BLUE) or 0),
        100 * (judges.compute_win_rate(game, GAMMA, best_response.joint_policy, BLUE) or 0),
        best_response.values[game.initial_states[0], BLUE],
    )


def _build_tables(study_run: StudyRun) -> list[Table]:
    step_count = QUICK_TRAINING_STEPS if study_run.is_quick else TRAINING_STEPS
    decay = FINAL_LEARNING_RATE ** (1 / step_count)
    # `task.scatter=0` starts every game at kick-off, and none in a random state.
    paper_command = (
        f"grid_soccer task.scatter=0 train.steps={step_count} learner.epsilon=0.2 "
        f"learner.initial=1 learner.learning_rate=1 learner.schedule=geometric "
        f"learner.decay={decay}"
    )
    cases = {
        label: Case(f"{paper_command} {overrides}", measure_strength)
        for label, overrides in CONDITIONS.items()
    }
    if not study_run.is_quick:
        cases["MM, as shipped"] = Case("grid_soccer", measure_strength)
    # Trainings start in order. The last case takes the longest, so it starts first.
    samples = measure_cases(list(reversed(cases.values())), study_run)

    win_table = Table(
        title="Games won",
        unit="% of decided games",
        columns=("against random", "against a best response"),
        note="The paper's challenger was a trained Q-learner, which is weaker.",
        decimals=1,
    )
    value_table = Table(
        title="Value at kick-off against a best response",
        unit="goals",
        columns=("value",),
        note=f"No policy can guarantee more than the game's value, {KICK_OFF_VALUE}.",
        decimals=3,
    )
    for label, case in cases.items():
        win_rates = samples[case][:, :VALUE_COLUMN]
        win_table.rows.append(Row(label, win_rates, PUBLISHED.get(label, ())))
        value_table.rows.append(Row(label, samples[case][:, VALUE_COLUMN:]))
    return [win_table, value_table]


STUDY = Study(
    title="Minimax-Q at soccer",
    method=(
        "Littman, Markov games as a framework for multi-agent reinforcement learning (1994). M is "
        "Minimax-Q and Q is Q-learning. The second letter is the opponent in training, with R for "
        f"a random player. Each trains for {TRAINING_STEPS:,} steps on the paper's schedule, or a "
        "fifth as long with --quick. Win rates are exact, with the paper's probability of 0.1 of "
        "a draw at each step. The paper does not describe its hand-built opponent, so that row is "
        "omitted."
    ),
    build_tables=_build_tables,
    seed_count=10,
    quick_seed_count=3,
    libraries=SOLVERS,
)
