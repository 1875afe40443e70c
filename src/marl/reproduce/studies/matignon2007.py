"""Table II of Matignon, Laurent and Le Fort-Piat (2007): coordination of independent learners."""

from typing import NamedTuple

import numpy as np

from marl.reproduce.exact_metrics import Case, TrainedRun, measure_cases
from marl.reproduce.study import Study, StudyRun
from marl.reproduce.tables import Row, Table

GAMES = ("climbing", "penalty")


class LearnerCondition(NamedTuple):
    """One row of the table: the learner that both players use."""

    label: str
    learner: str  # the algorithm, and further overrides
    published: tuple[float, ...]  # the percentage of successful trials in each of `GAMES`


# The paper's Distributed Q never lowers a Q-value, and selects its actions from the Q-values. The
# original algorithm also keeps a policy, which changes only when a state's maximum Q-value rises.
CONDITIONS = (
    LearnerCondition("Q-learning", "q", (12.1, 64)),
    LearnerCondition(
        "Distributed Q, as tested there", "hysteretic_q learner.hysteresis=0", (95.8, 50.6)
    ),
    LearnerCondition("Hysteretic Q", "hysteretic_q", (99.5, 99.8)),
    LearnerCondition("Distributed Q, keeping its policy", "distributed_q", ()),
)


def measure_success(trained: TrainedRun) -> list[float]:
    """Return the probability, in percent, that the players select an optimal joint action."""
    # `rewards` is [states, joint actions, outcomes, players]. The game has one state and one
    # outcome, and the players have the same payoffs.
    payoffs = trained.markov_game.rewards[0, :, 0, 0]
    return [100 * trained.joint_policy[0, payoffs == payoffs.max()].sum()]


def build_case(game: str, learner: str) -> Case:
    """Return the training in one of `GAMES`. `learner` is as in `LearnerCondition`."""
    # As for `marl train`: the experiment `climbing`, and then overrides of its settings.
    return Case(f"climbing task.game={game} learner.algorithm={learner}", measure_success)


def _build_tables(study_run: StudyRun) -> list[Table]:
    cases = [build_case(game, condition.learner) for game in GAMES for condition in CONDITIONS]
    samples = measure_cases(cases, study_run)
    table = Table("Trials that end on a best joint action", "%", GAMES, decimals=1, uses_mean=True)
    for condition in CONDITIONS:
        columns = [samples[build_case(game, condition.learner)] for game in GAMES]
        table.rows.append(Row(condition.label, np.hstack(columns), condition.published))
    return [table]


STUDY = Study(
    title="Independent learners in cooperative games",
    method=(
        "Matignon, Laurent and Le Fort-Piat, Hysteretic Q-learning (2007). A trial is 7,500 plays "
        "with Boltzmann exploration, from a temperature of 5,000 that falls by 1% a play. The "
        "learning rate is 0.1, and 0.01 for Hysteretic Q's negative TD errors. The penalty is "
        "-100. The last row is Lauer and Riedmiller's original form, with a learning rate of 1."
    ),
    build_tables=_build_tables,
    seed_count=3000,
    quick_seed_count=300,
)
