"""Diminishing reward on foraging robots, which train on the twin and are scored in Gazebo.

The twin is the built-in 2D simulator. Tau is the threshold of diminishing reward: a robot's reward
is reduced once its recent sum reaches tau. A tau-conditioned team trains over a range of tau, so
that tau can be set afterwards. A `Shaping` is a pair of a reduction function's name and a tau.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

from marl.reproduce import significance
from marl.reproduce.studies.sun2018 import format_shaping
from marl.reproduce.studies.sun2018_published import UNSHAPED, Shaping
from marl.reproduce.study import Study, StudyRun
from marl.reproduce.tables import Row, Table
from marl.training import multi_seed
from marl_core.loading.loader import load_experiment
from marl_core.utils.jit import Array
from marl_core.utils.signals import ProgressCallback

TEAM_SPEEDS_MPS = {"Two speeds": (0.11, 0.22), "Three speeds": (0.073, 0.147, 0.22)}
REFILL_STEPS = {"abundant": 105, "scarce": 420}  # until collected food reappears
BASELINE_FUNCTION = "negative_step"  # the team that trains with it is also scored without shaping
SHAPING_FUNCTIONS = (BASELINE_FUNCTION, "step", "exponential")
TAUS = (4, 2)
QUICK_TAUS = (2,)
TRAINING_STEPS = 2_000_000
QUICK_TRAINING_STEPS = TRAINING_STEPS // 2
EPISODE_COUNT = 5


class ForagingCondition(NamedTuple):
    """One training of a tau-conditioned team."""

    team: str  # a key of `TEAM_SPEEDS_MPS`
    food: str  # a key of `REFILL_STEPS`
    shaping_function: str


def _train_and_evaluate(
    condition: ForagingCondition, seeds: range, is_quick: bool, progress_callback: ProgressCallback
) -> dict[Shaping, Array]:
    """Return the [seeds, robots] returns in Gazebo under each shaping."""
    robots = [
        {"name": f"robot{index}", "max_speed": speed}
        for index, speed in enumerate(TEAM_SPEEDS_MPS[condition.team])
    ]
    overrides = [
        f"robots={robots}",
        f"task.refill_steps={REFILL_STEPS[condition.food]}",
        f"train.steps={QUICK_TRAINING_STEPS if is_quick else TRAINING_STEPS}",
        f"train.eval_episodes={EPISODE_COUNT}",
        f"shaping.function={condition.shaping_function}",
    ]
    # `evaluate_returns` plays in `experiment.world`, which is Gazebo by default.
    experiment = load_experiment("foraging", overrides)
    # The training is the first half of the progress, and the evaluations are the second.
    runner = multi_seed.train_seeds(
        experiment, seeds, progress_callback=lambda fraction: progress_callback(fraction / 2)
    )

    taus = QUICK_TAUS if is_quick else TAUS
    shapings: list[Shaping] = [(condition.shaping_function, tau) for tau in taus]
    if condition.shaping_function == BASELINE_FUNCTION:
        shapings.insert(0, UNSHAPED)
    returns: dict[Shaping, Array] = {}
    for function, tau in shapings:
        shaping_by_seed = [experiment.shaping.replace(function=function, tau=tau)] * len(seeds)
        returns[function, tau] = multi_seed.evaluate_returns(experiment, runner, shaping_by_seed)
        progress_callback((1 + len(returns) / len(shapings)) / 2)
    return returns


def _build_tables(study_run: StudyRun) -> list[Table]:
    teams = ["Two speeds"] if study_run.is_quick else list(TEAM_SPEEDS_MPS)
    functions = [BASELINE_FUNCTION] if study_run.is_quick else list(SHAPING_FUNCTIONS)
    conditions = [  # the larger team takes longer, so it starts first
        ForagingCondition(team, food, function)
        for team, food, function in product(reversed(teams), REFILL_STEPS, functions)
    ]
    jobs = [
        partial(_train_and_evaluate, condition, study_run.seeds, study_run.is_quick)
        for condition in conditions
    ]
    returns = dict(zip(conditions, study_run.run_jobs("Training and playing", jobs), strict=True))

    tables = []
    comparisons = []
    for team, food in product(teams, REFILL_STEPS):
        rows = [
            Row(format_shaping(shaping), samples)
            for function in functions
            for shaping, samples in returns[ForagingCondition(team, food, function)].items()
        ]
        unshaped_row, *shaped_rows = rows
        comparisons += [(row, unshaped_row) for row in shaped_rows]
        tables.append(
            Table(
                title=f"{team}, {food} food",
                unit="items per episode",
                columns=[f"{speed:.2f} m/s" for speed in TEAM_SPEEDS_MPS[team]],
                rows=rows,
                decimals=1,
                has_entropy=True,  # also show the entropy of the robots' shares of the total
            )
        )
    # Label each shaped row with its significant differences from the unshaped row (Welch's test),
    # in the entropy of the robots' shares and in the slowest and the fastest robot's returns.
    significance.assign_sharing_findings(comparisons)
    return tables


STUDY = Study(
    title="Diminishing reward on foraging robots in Gazebo",
    method=(
        "Each row names the function and its tau. For each function and seed, one tau-conditioned "
        f"team trains on the twin, and plays {EPISODE_COUNT} episodes of 100 s in Gazebo at each "
        "tau. Food reappears after 10.5 s where it is abundant, and after 42 s where it is "
        f"scarce. {significance.METHOD}"
    ),
    build_tables=_build_tables,
    seed_count=5,
    quick_seed_count=5,
    libraries=("torch", "gazebo"),
)
