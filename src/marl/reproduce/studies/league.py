"""Every learner on each robot task that it supports, trained on the twin and scored in Gazebo.

The twin is the built-in 2D simulator. A behaviour is a controller that the task provides, such as
driving to the nearest food. A policy selects either among behaviours or among wheel motions.
"""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from marl.reproduce import significance
from marl.reproduce.study import Study, StudyRun
from marl.reproduce.tables import Row, Table
from marl.training import multi_seed
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.errors import UserError
from marl_core.learners.registry import ALGORITHMS
from marl_core.loading.loader import load_experiment
from marl_core.settings.experiment import ExperimentSettings
from marl_core.utils.jit import Array
from marl_core.utils.paths import list_shipped_experiments
from marl_core.utils.signals import ProgressCallback
from marl_core.validation import derive_experiment

WARM_UP_STEPS = 5000


class LeagueTask(NamedTuple):
    """A robot task, which has one table."""

    unit: str  # of the scores
    episode_count: int  # for each seed
    overrides: tuple[str, ...] = ()  # of each learner's shipped experiment, which is foraging


class EntryResult(NamedTuple):
    """The result of an entry: one learner or baseline on one task."""

    scores: Array  # [seeds]: the first team's mean return
    training_time_s: float  # CPU seconds for one seed


LEAGUE_TASKS = {
    "Foraging with a nest, two robots": LeagueTask("items per episode", episode_count=2),
    "Pursuit, three against one": LeagueTask(
        "captures per episode",
        episode_count=5,
        overrides=(
            "task={name: pursuit, sectors: 0}",
            "robots=4",
            "teams={hunters: {max_speed: 0.16}, prey: {policy: scripted}}",
        ),
    ),
    "Soccer, one against a scripted one": LeagueTask(
        "games won less lost, per game",
        episode_count=12,
        overrides=("task={name: soccer}", "robots=2", "teams={red: {policy: scripted}}"),
    ),
}
# Overrides of the experiment `q`. Its untrained table acts at random, with `action_repeat`.
RANDOM_BEHAVIOUR_BASELINES = {
    "random behaviours": "policy=random",
    "random behaviours, held for 1 s": "learner.action_repeat=10",
    "random behaviours, held for 3 s": "learner.action_repeat=30",
}
RANDOM_MOTION_BASELINES = {
    "random (v, w)": "policy=random learner.algorithm=ippo learner.actions=continuous",
    "random motions, held for 0.4 s": "learner.actions=primitives learner.action_repeat=4",
}
BASELINES = {"scripted": "policy=scripted"} | RANDOM_BEHAVIOUR_BASELINES | RANDOM_MOTION_BASELINES
LEARNERS = [name for name in ALGORITHMS if name in list_shipped_experiments()]
QUICK_PLAYERS = [*RANDOM_BEHAVIOUR_BASELINES, "q", "fuzzy_q"]


def load_entry(task_title: str, player: str) -> ExperimentSettings | None:
    """Return the experiment of a learner or baseline, or None if it does not support the task.

    Args:
        task_title: A key of `LEAGUE_TASKS`.
        player: One of `LEARNERS`, or a key of `BASELINES`.
    """
    task = LEAGUE_TASKS[task_title]
    overrides = [*task.overrides, f"train.eval_episodes={task.episode_count}"]
    if player in BASELINES:
        experiment = load_experiment("q", [*overrides, "train.steps=1", *BASELINES[player].split()])
    else:
        experiment = load_experiment(player, overrides)
    try:
        resolve_policies(experiment, "train")
    except UserError:
        return None
    return experiment


def _train_and_evaluate(
    task_title: str, player: str, seeds: range, progress_callback: ProgressCallback
) -> EntryResult:
    experiment = load_entry(task_title, player)
    assert experiment is not None
    # A short training first keeps Numba's compilation out of the measured time.
    warm_up_steps = min(experiment.train.steps, WARM_UP_STEPS)
    multi_seed.train_seeds(derive_experiment(experiment, train={"steps": warm_up_steps}), seeds[:1])

    start_time = time.process_time()
    # The training is the first half of the progress, and the evaluation is the second.
    runner = multi_seed.train_seeds(
        experiment, seeds, progress_callback=lambda fraction: progress_callback(fraction / 2)
    )
    training_time_s = (time.process_time() - start_time) / len(seeds)
    is_first_team = [robot.team == experiment.robots[0].team for robot in experiment.robots]
    # [seeds, robots]. Unlike training, this uses `experiment.world`.
    returns = multi_seed.evaluate_returns(experiment, runner)
    return EntryResult(returns[:, is_first_team].sum(axis=1), training_time_s)


def _build_table(
    task_title: str, experiments: dict[str, ExperimentSettings], results: dict[str, EntryResult]
) -> Table:
    """Compare each learner with the best random baseline that has the same kind of actions."""
    unit = LEAGUE_TASKS[task_title].unit
    table = Table(task_title, unit, ["score in Gazebo"], decimals=2, uses_mean=True)
    for player, result in results.items():
        row = Row(player, result.scores[:, None])
        if player not in BASELINES:
            uses_behaviours = experiments[player].learner.actions == "behaviours"
            baselines = RANDOM_BEHAVIOUR_BASELINES if uses_behaviours else RANDOM_MOTION_BASELINES
            random_scores = max((results[baseline].scores for baseline in baselines), key=np.mean)
            if significance.is_significantly_higher(result.scores, random_scores):
                comparison = "beats random"
            else:
                comparison = "not shown to beat random"
            row.finding = f"{comparison}; trains in {result.training_time_s:.1f} s"
        table.rows.append(row)
    return table


def _build_tables(study_run: StudyRun) -> list[Table]:
    task_titles = list(LEAGUE_TASKS)[:1] if study_run.is_quick else list(LEAGUE_TASKS)
    players = QUICK_PLAYERS if study_run.is_quick else [*BASELINES, *LEARNERS]
    experiments: dict[str, dict[str, ExperimentSettings]] = {title: {} for title in task_titles}
    jobs = []
    for title in task_titles:
        for player in players:
            if experiment := load_entry(title, player):
                experiments[title][player] = experiment
                jobs.append(partial(_train_and_evaluate, title, player, study_run.seeds))

    results = iter(study_run.run_jobs("Training and playing", jobs))
    tables = []
    for title, task_experiments in experiments.items():
        task_results = {player: next(results) for player in task_experiments}
        tables.append(_build_table(title, task_experiments, task_results))
    return tables


STUDY = Study(
    title="Every learner on the robot tasks",
    method=(
        "Each learner has the settings of its shipped experiment, and trains on the twin for "
        "500,000 steps. Each seed then plays 2 episodes of foraging, 5 of pursuit or 12 games of "
        "soccer in Gazebo. A learner beats random if the 95% interval of its lead over the best "
        "random player with the same kind of actions lies above 0. Times are CPU seconds for one "
        "seed, with all seeds trained in one batch."
    ),
    build_tables=_build_tables,
    seed_count=5,
    quick_seed_count=3,
    libraries=("torch", "gazebo"),
)
