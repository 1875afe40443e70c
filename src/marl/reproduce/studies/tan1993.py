"""Tan (1993): hunters that share sightings, policies or episodes, against independent hunters.

A sighting is a hunter's observation of the prey's position. In the joint task, a capture takes both
hunters. A scout shares its sightings, but cannot capture.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from marl.reproduce import significance
from marl.reproduce.study import Study, StudyRun
from marl.reproduce.tables import Row, Table
from marl.training import multi_seed
from marl.training.experiment_runner import create_runner
from marl.training.training_run import build_training_spec
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.loading.loader import load_experiment
from marl_core.utils.jit import Array
from marl_core.utils.signals import ProgressCallback

# A trial is an episode, which ends with a capture. Depth is the range of a hunter's sight in cells.
EARLY_TRIAL_COUNT = 200
TEST_TRIAL_COUNT = 1000
TRAINING_STEPS = 30_000
JOINT_TRAINING_STEPS = 200_000
MAX_JOINT_SEED_COUNT = 10  # because the joint task's tables are large
COLUMNS = (f"first {EARLY_TRIAL_COUNT} trials", "training", "test")
EARLY_COLUMN, TRAINING_COLUMN, TEST_COLUMN = range(len(COLUMNS))
SHARE_SIGHTINGS = "communication.sightings=true"
JOINT_TASK = f"task.joint=true task.prey=2 train.steps={JOINT_TRAINING_STEPS}"
# An awareness of 1 adds the nearest other hunter to a hunter's state.
JOINT_TASK_WITH_AWARENESS = f"{JOINT_TASK} learner.features.awareness=1"


class HunterCondition(NamedTuple):
    """One row of a table: a training, and the paper's result for it."""

    label: str
    overrides: str  # of the experiment `hunter_grid`
    published: tuple[float, ...] = ()  # steps for each capture, in training and in the test
    baseline_label: str = ""  # of the condition in the same table that it is compared with


class Comparison(NamedTuple):
    """The conditions of one table."""

    title: str
    tested_column: int  # the column that the findings are about
    conditions: list[HunterCondition]


def _build_scout_condition(depth: int, published: tuple[float, float]) -> HunterCondition:
    overrides = f"task.depth=2 task.scouts=[{depth}] robots.hunter2.policy=random {SHARE_SIGHTINGS}"
    return HunterCondition(
        f"Scout of depth {depth}", overrides, published, baseline_label="No scout"
    )


def _build_mutual_scouting_conditions(
    depth: int, independent: tuple[float, float], mutual: tuple[float, float]
) -> list[HunterCondition]:
    baseline = HunterCondition(f"Depth {depth}, independent", f"task.depth={depth}", independent)
    overrides = f"{baseline.overrides} {SHARE_SIGHTINGS}"
    return [baseline, HunterCondition(f"Depth {depth}, mutual", overrides, mutual, baseline.label)]


def _build_sharing_condition(label: str, overrides: str) -> HunterCondition:
    return HunterCondition(label, f"task.depth=4 {overrides}", baseline_label="Independent")


COMPARISONS = [
    Comparison(
        "A hunter of depth 2, with a scout that moves at random",
        TEST_COLUMN,
        [
            HunterCondition("No scout", "task.depth=2 robots=1", (47.14, 49.49)),
            _build_scout_condition(2, (46.33, 42.91)),
            _build_scout_condition(3, (39.78, 32.08)),
            _build_scout_condition(4, (32.67, 25.07)),
        ],
    ),
    Comparison(
        "Two hunters that scout for each other",
        TEST_COLUMN,
        [
            *_build_mutual_scouting_conditions(2, (20.38, 24.04), (25.20, 24.52)),
            *_build_mutual_scouting_conditions(3, (14.65, 16.04), (14.02, 12.98)),
            *_build_mutual_scouting_conditions(4, (12.21, 11.53), (11.05, 8.83)),
        ],
    ),
    Comparison(
        "Two hunters of depth 4 that share what they learn",
        EARLY_COLUMN,
        [
            HunterCondition("Independent", "task.depth=4", (12.21, 11.53)),
            _build_sharing_condition(
                "Policies, averaged every 10 steps",
                "communication.policies=average communication.every=10",
            ),
            _build_sharing_condition(
                "Policies, averaged every 200 steps",
                "communication.policies=average communication.every=200",
            ),
            _build_sharing_condition(
                "Policies, weighted every 50 steps", "communication.policies=weighted"
            ),
            _build_sharing_condition("Episodes", "communication.episodes=true"),
        ],
    ),
    Comparison(
        "Two prey, and a capture takes both hunters",
        TRAINING_COLUMN,
        [
            HunterCondition("Independent", JOINT_TASK, (101, 49)),
            HunterCondition(
                "Observing the partner", JOINT_TASK_WITH_AWARENESS, (49, 42), "Independent"
            ),
            HunterCondition(
                "Mutual scouting",
                f"{JOINT_TASK_WITH_AWARENESS} {SHARE_SIGHTINGS}",
                (39, 34),
                "Independent",
            ),
        ],
    ),
]


def measure_capture_steps(
    overrides: str, seeds: range, progress_callback: ProgressCallback
) -> Array:
    """Train `hunter_grid`, and return the mean steps for each capture as [seeds, `COLUMNS`]."""
    length_overrides = [f"train.steps={TRAINING_STEPS}", f"train.eval_episodes={TEST_TRIAL_COUNT}"]
    experiment = load_experiment("hunter_grid", [*length_overrides, *overrides.split()])
    spec = build_training_spec(experiment, seeds)
    runner = create_runner(experiment, resolve_policies(experiment, "train"), spec)
    training_lengths: list[list[int]] = [[] for _ in seeds]
    for step in range(spec.total_steps):
        for run_index, episode in runner.step():
            training_lengths[run_index].append(episode.steps)
        progress_callback(step / spec.total_steps)

    means = np.zeros((len(seeds), len(COLUMNS)))
    for run_index, test_episodes in enumerate(multi_seed.evaluate_episodes(experiment, runner)):
        run_lengths = training_lengths[run_index]
        means[run_index, EARLY_COLUMN] = np.mean(run_lengths[:EARLY_TRIAL_COUNT])
        means[run_index, TRAINING_COLUMN] = np.mean(run_lengths[len(run_lengths) // 2 :])
        means[run_index, TEST_COLUMN] = np.mean([episode.steps for episode in test_episodes])
    return means


def _describe_difference(capture_steps: Array, baseline_steps: Array) -> str:
    if significance.is_significantly_higher(baseline_steps, capture_steps):
        return "faster"
    if significance.is_significantly_higher(capture_steps, baseline_steps):
        return "slower"
    return significance.NO_EFFECT


def _build_table(comparison: Comparison, samples: dict[str, Array]) -> Table:
    """Return the table of results.

    `samples` has the result of `measure_capture_steps` for each condition's overrides.
    """
    table = Table(
        title=comparison.title,
        unit="steps for each capture",
        columns=COLUMNS,
        note=f"Findings are about {COLUMNS[comparison.tested_column]}.",
        decimals=1,
        uses_mean=True,
    )
    tested_samples = {
        condition.label: samples[condition.overrides][:, comparison.tested_column]
        for condition in comparison.conditions
    }
    for condition in comparison.conditions:
        row = Row(condition.label, samples[condition.overrides])
        if condition.published:
            row.published = (None, *condition.published)  # the paper has no early column
        if condition.baseline_label:
            row.finding = _describe_difference(
                tested_samples[condition.label], tested_samples[condition.baseline_label]
            )
        table.rows.append(row)
    return table


def _build_tables(study_run: StudyRun) -> list[Table]:
    comparisons = COMPARISONS[:1] if study_run.is_quick else COMPARISONS
    jobs = {}
    for comparison in reversed(comparisons):  # the joint task takes longest, so it starts first
        for condition in comparison.conditions:
            seeds = study_run.seeds
            if JOINT_TASK in condition.overrides:
                seeds = seeds[:MAX_JOINT_SEED_COUNT]
            jobs[condition.overrides] = partial(measure_capture_steps, condition.overrides, seeds)
    samples = dict(zip(jobs, study_run.run_jobs("Training", list(jobs.values())), strict=True))
    return [_build_table(comparison, samples) for comparison in comparisons]


STUDY = Study(
    title="Independent and cooperative hunters",
    method=(
        "Tan, Multi-agent reinforcement learning: independent vs. cooperative agents (1993). "
        f"Hunters learn for {TRAINING_STEPS:,} steps, with a learning rate of 0.8 and a "
        "temperature of 0.4. Training is the mean over the second half of the trials, and the "
        f"test is {TEST_TRIAL_COUNT:,} greedy trials. A finding is reported if the 95% interval "
        f"of the difference excludes 0. The joint task takes {JOINT_TRAINING_STEPS:,} steps, and "
        f"uses only the first {MAX_JOINT_SEED_COUNT} seeds."
    ),
    build_tables=_build_tables,
    seed_count=50,
    quick_seed_count=5,
)
