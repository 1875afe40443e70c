"""Bowling and Veloso (2002): WoLF-PHC converges where policy hill climbing (PHC) cycles.

WoLF, "win or learn fast", takes larger policy steps while the player is losing.
"""

from typing import NamedTuple

from marl.reproduce.exact_metrics import Case, TrainedRun, measure_cases
from marl.reproduce.studies.littman1994 import BEST_RESPONSE_WIN_RATE_COLUMN, measure_strength
from marl.reproduce.study import Study, StudyRun
from marl.reproduce.tables import Row, Table

MEASUREMENT_START = 0.7  # as a fraction of the training's steps
# Three-player matching pennies. `learner.start` is the initial policy.
THREE_PENNIES_COMMAND = (
    "matching_pennies task.game=three_pennies robots=3 learner.start=[0.8,0.2] train.steps=2e6"
)
# `task.scatter=0` starts every game at kick-off, and none in a random state. `learner.step` is
# the policy's initial step size, which has halved after `learner.step_half_life` transitions.
SOCCER_COMMAND = (
    "grid_soccer task.scatter=0 train.steps=1e6 learner.epsilon=0.05 learner.learning_rate=1 "
    "learner.schedule=geometric learner.step=0.01 learner.step_half_life=1e5"
)


class MatrixCondition(NamedTuple):
    """One row of the first table: self-play in a matrix game."""

    label: str
    command: str  # an experiment and its overrides, as `marl train` takes them
    published_behaviour: str  # as the paper's figures show it


MATRIX_CONDITIONS = (
    MatrixCondition("pennies, WoLF-PHC", "matching_pennies", "converges"),
    MatrixCondition("pennies, PHC", "matching_pennies learner.algorithm=phc", "circles"),
    MatrixCondition("rock-paper-scissors, WoLF-PHC", "rock_paper_scissors", "converges"),
    MatrixCondition(
        "rock-paper-scissors, PHC", "rock_paper_scissors learner.algorithm=phc", "circles"
    ),
    MatrixCondition(
        "three pennies, ratio 3",
        f"{THREE_PENNIES_COMMAND} learner.losing_step_ratio=3",
        "converges",
    ),
    MatrixCondition(
        "three pennies, ratio 2",
        f"{THREE_PENNIES_COMMAND} learner.losing_step_ratio=2",
        "does not converge",
    ),
)
QUICK_CONDITIONS = MATRIX_CONDITIONS[:2]  # matching pennies
SOCCER_COMMANDS = {
    "WoLF-PHC": f"{SOCCER_COMMAND} learner.algorithm=wolf_phc learner.losing_step_ratio=4",
    "PHC": f"{SOCCER_COMMAND} learner.algorithm=phc",
}


def measure_policy_distance(trained: TrainedRun) -> list[float]:
    """Return the first player's largest deviation from the uniform policy, late in training."""
    # The checkpoint array `trail` is the history of the action probabilities.
    history = trained.get_parameters(0)["trail"]  # [points, 1 + actions], step count first
    steps, probabilities = history[:, 0], history[:, 1:]
    late_probabilities = probabilities[steps >= MEASUREMENT_START * steps[-1]]
    uniform_probability = 1 / probabilities.shape[1]
    return [abs(late_probabilities - uniform_probability).max()]


def _build_tables(study_run: StudyRun) -> list[Table]:
    conditions = QUICK_CONDITIONS if study_run.is_quick else MATRIX_CONDITIONS
    matrix_cases = [Case(condition.command, measure_policy_distance) for condition in conditions]
    soccer_cases = {}
    if not study_run.is_quick:
        for label, command in SOCCER_COMMANDS.items():
            # The strength includes the win rate against the opponent's exact best response.
            soccer_cases[label] = Case(command, measure_strength)
    samples = measure_cases([*reversed(matrix_cases), *soccer_cases.values()], study_run)

    distance_table = Table(
        title="Distance from the equilibrium in self-play",
        unit="probability",
        columns=("furthest",),
        note="It is measured over the last 30% of the run. The paper gives only figures.",
        decimals=3,
    )
    for condition, case in zip(conditions, matrix_cases, strict=True):
        finding = f"in the paper it {condition.published_behaviour}"
        distance_table.rows.append(Row(condition.label, samples[case], finding=finding))
    if study_run.is_quick:
        return [distance_table]

    win_rate_column = slice(BEST_RESPONSE_WIN_RATE_COLUMN, BEST_RESPONSE_WIN_RATE_COLUMN + 1)
    soccer_table = Table(
        title="Soccer after self-play",
        unit="% of decided games won",
        columns=("against a best response",),
        rows=[
            Row(label, samples[case][:, win_rate_column]) for label, case in soccer_cases.items()
        ],
        note=(
            "In the paper WoLF-PHC is about level with Minimax-Q's 37.5%, and ahead of PHC, "
            "against a trained challenger."
        ),
        decimals=1,
    )
    return [distance_table, soccer_table]


STUDY = Study(
    title="Win or learn fast",
    method=(
        "Bowling and Veloso, Multiagent learning using a variable learning rate (2002). Each pair "
        "learns for a million steps, and three players for two million. The ratio is that of the "
        "step size while losing to the step size while winning. The schedules are ours."
    ),
    build_tables=_build_tables,
    seed_count=10,
    quick_seed_count=5,
)
