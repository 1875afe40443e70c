"""Figures 3, 4 and 5 of Sun, Chang, Wu and Lin (2018): diminishing reward in two grid games.

Diminishing reward reduces an agent's reward once its recent sum reaches the threshold tau (or
gradually, with the `exponential` function). In a round, every agent takes its turn. A `Shaping` is
a pair of the function and tau, such as `STEP_6` = ("step", 6).
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from marl.reproduce import significance
from marl.reproduce.studies import sun2018_published as published
from marl.reproduce.studies.sun2018_published import STEP_6, UNSHAPED, PublishedReturns, Shaping
from marl.reproduce.study import Study, StudyRun
from marl.reproduce.tables import Row, Table
from marl.training import multi_seed
from marl_core.loading.loader import load_experiment
from marl_core.utils.jit import Array
from marl_core.utils.signals import ProgressCallback

TRAINING_ROUNDS = 200_000  # as in the authors' 200 episodes
MAX_RUNS_PER_JOB = 32  # which limits a worker to about 1 GB
QUICK_SPAWN_TIMES = (5, 20)  # the panels of figure 5 that `--quick` includes


class GameVariant(NamedTuple):
    """A shipped grid game, with the settings that the paper varies."""

    experiment_name: str
    agent_count: int = 2
    spawn_time: int | None = None  # the apples' respawn period. None keeps the experiment's.


class ShapingTrial(NamedTuple):
    """One training."""

    game: GameVariant
    shaping: Shaping
    seed: int


class Panel(NamedTuple):
    """One game's bars in a figure of the paper. Panels with the same title share a table."""

    title: str
    game: GameVariant
    published_returns: PublishedReturns
    quick_shaping: Shaping | None  # the one that `--quick` compares with no shaping, if any
    label_prefix: str = ""


PANELS = [
    Panel(
        "Figure 3: Gathering",
        GameVariant("gathering", agent_count=2, spawn_time=5),
        published.GATHERING,
        quick_shaping=STEP_6,
    ),
    Panel(
        "Figure 3: Hunter Prey",
        GameVariant("hunter_prey"),
        published.HUNTER_PREY,
        quick_shaping=("negative_step", 4),
    ),
    Panel(
        "Figure 4: Gathering with three agents",
        GameVariant("gathering", agent_count=3, spawn_time=5),
        published.THREE_AGENTS,
        quick_shaping=STEP_6,
    ),
    *(
        Panel(
            "Figure 5: Gathering as apples get scarce",
            GameVariant("gathering", agent_count=2, spawn_time=spawn_time),
            published_returns,
            quick_shaping=STEP_6 if spawn_time in QUICK_SPAWN_TIMES else None,
            label_prefix=f"spawn time {spawn_time}, ",
        )
        for spawn_time, published_returns in published.GATHERING_BY_SPAWN_TIME.items()
    ),
]


def format_shaping(shaping: Shaping) -> str:
    """Return a row label such as "negative step 4"."""
    if shaping == UNSHAPED:
        return "none"
    function, tau = shaping
    return f"{function.replace('_', ' ')} {tau:g}"


def _run_trials(trials: Sequence[ShapingTrial], progress_callback: ProgressCallback) -> Array:
    """Train trials of one game in one batch, and return their [trials, agents] greedy returns."""
    game = trials[0].game
    moves_per_round = sum(range(1, game.agent_count + 1))  # an agent of speed n moves n times
    overrides = [f"robots={game.agent_count}", f"train.steps={TRAINING_ROUNDS * moves_per_round}"]
    if game.spawn_time is not None:
        overrides.append(f"task.spawn_time={game.spawn_time}")
    experiment = load_experiment(game.experiment_name, overrides)
    shapings = []
    for trial in trials:
        function, tau = trial.shaping
        shapings.append(experiment.shaping.replace(function=function, tau=tau))
    seeds = [trial.seed for trial in trials]
    runner = multi_seed.train_seeds(experiment, seeds, shapings, progress_callback)
    return multi_seed.evaluate_returns(experiment, runner)


def _split_into_jobs(trials: list[ShapingTrial]) -> list[list[ShapingTrial]]:
    """Return batches of one game each. Games with more agents take longer, and come first."""
    games = dict.fromkeys(trial.game for trial in trials)
    jobs = []
    for game in sorted(games, key=lambda game: -game.agent_count):
        game_trials = [trial for trial in trials if trial.game == game]
        job_count = math.ceil(len(game_trials) / MAX_RUNS_PER_JOB)
        jobs += [game_trials[job_index::job_count] for job_index in range(job_count)]
    return jobs


def _select_shapings(panel: Panel, is_quick: bool) -> list[Shaping]:
    """Return the shapings of the panel's rows, with `UNSHAPED` first."""
    if not is_quick:
        return list(panel.published_returns)
    return [UNSHAPED, panel.quick_shaping] if panel.quick_shaping else []


def _build_tables(study_run: StudyRun) -> list[Table]:
    conditions = [
        (panel, shaping)
        for panel in PANELS
        for shaping in _select_shapings(panel, study_run.is_quick)
    ]
    trials = [
        ShapingTrial(panel.game, shaping, seed)
        for panel, shaping in conditions
        for seed in study_run.seeds
    ]
    jobs = _split_into_jobs(list(dict.fromkeys(trials)))
    results = study_run.run_jobs("Training", [partial(_run_trials, job) for job in jobs])
    returns: dict[ShapingTrial, Array] = {}
    for job, job_returns in zip(jobs, results, strict=True):
        returns.update(zip(job, job_returns, strict=True))

    tables: dict[str, Table] = {}
    unshaped_rows = {}
    comparisons = []
    for panel, shaping in conditions:
        if panel.title not in tables:
            columns = [f"speed {speed}" for speed in range(1, panel.game.agent_count + 1)]
            tables[panel.title] = Table(panel.title, "items per game", columns, has_entropy=True)
        samples = np.array(
            [returns[ShapingTrial(panel.game, shaping, seed)] for seed in study_run.seeds]
        )
        label = panel.label_prefix + format_shaping(shaping)
        row = Row(label, samples, panel.published_returns[shaping])
        tables[panel.title].rows.append(row)
        if shaping == UNSHAPED:
            unshaped_rows[panel.game] = row
        else:
            comparisons.append((row, unshaped_rows[panel.game]))
    # Label each shaped row with its significant differences from the unshaped row (Welch's test),
    # in the entropy of the robots' shares and in the slowest and the fastest robot's returns.
    significance.assign_sharing_findings(comparisons)
    return list(tables.values())


STUDY = Study(
    title="Diminishing reward in two grid games",
    method=(
        "Sun, Chang, Wu and Lin, Designing Non-greedy Reinforcement Learning Agents with "
        "Diminishing Reward Shaping (2018). Each row names the function and its tau. Each seed "
        f"trains for {TRAINING_ROUNDS:,} rounds, and is scored on 20 greedy games. "
        f"{significance.METHOD}"
    ),
    build_tables=_build_tables,
    seed_count=16,
    quick_seed_count=5,
    libraries=("torch",),
)
