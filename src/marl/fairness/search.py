"""Train a tau-conditioned team and a team-reward baseline, and evaluate each candidate tau.

Tau is the threshold of diminishing reward: a robot's reward is reduced once its recent sum reaches
tau. A tau-conditioned team trains over a range of tau, so that tau can be set afterwards. The
greedy team is the same policies with that shaping turned off. The baseline learns from the sum of
the robots' rewards.
"""

import math
import shlex
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from marl.fairness.selection import FairnessGoal, TeamScores, list_candidate_taus, recommend_tau
from marl.jobs.evaluate import EvaluationJob
from marl.jobs.finalize import finalize_run
from marl.jobs.hooks import JobHooks
from marl.jobs.process_pool import ProcessPool
from marl.jobs.train import TrainingJob
from marl.training.evaluation import evaluate_experiment
from marl_core.agents.default_policies import require_policies
from marl_core.errors import MarlError, UserError
from marl_core.loading.unused_settings import intersect_unused_settings, report_unused_settings
from marl_core.metrics.episode_csv import read_episodes
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage.run_directory import create_run_directory
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.signals import InterruptHandler, ProgressCallback
from marl_core.validation import derive_experiment

CONDITIONED_DIRECTORY = "dial"  # the training of the tau-conditioned team
BASELINE_DIRECTORY = "team_reward"
GREEDY_LABEL = "greedy"
BASELINE_LABEL = "summed"
# The world `twin` is the built-in 2D simulator. A `real_time_factor` of 0 sets no rate limit.
EVALUATION_OVERRIDES = ("world=twin", "gui=false", "real_time_factor=0", "episodes=256")
# The entropy is that of the robots' shares of the total reward, and is highest for equal shares.
DEFAULT_ENTROPY_FRACTION = 0.95  # of the maximum entropy, if the user sets no goal
DEFAULT_ENTROPY_DECIMALS = 2

# Without `shaping.tau_range`, the range comes from the best scripted robot's reward in one window,
# which is the period that the recent sum covers.
SCRIPTED_EPISODE_COUNT = 32
MAX_TAU_FACTOR = 1.3  # the highest tau, divided by that reward
TAU_RANGE_RATIO = 8  # the highest tau, divided by the lowest
MIN_TAU_RANGE = (1, 2)  # lower limits of the lowest and the highest tau


class _Evaluation(NamedTuple):
    """The trained team to evaluate, by the name of its directory, and its shaping overrides."""

    training_directory_name: str
    overrides: list[str]


def search_tau(
    source: str,
    overrides: Sequence[str],
    goal: FairnessGoal,
    output_directory: Path | None,
    hooks: JobHooks,
) -> dict[str, Any]:
    """Find the tau that meets `goal`, and return the contents of the run's summary.

    The top-level scores are those with the recommended tau, or else those of the greedy team.

    Args:
        source: An experiment file, a run directory or the name of a shipped experiment.
        overrides: Settings to override.
        goal: The fairness goal. If it is empty, a default entropy is used.
        output_directory: The run directory. The default is a new one in ./runs.
        hooks: The caller's callbacks.
    """
    start_time = time.perf_counter()
    # `strict=False` defers the checks for missing policies and unused settings, which follow below.
    original_job = TrainingJob(source, overrides, strict=False)
    experiment = original_job.experiment
    require_policies(experiment, "train", source, overrides)
    robot_names = _find_learning_robots(experiment)
    if goal.is_empty:
        max_entropy = math.log2(len(robot_names))
        min_entropy = round(DEFAULT_ENTROPY_FRACTION * max_entropy, DEFAULT_ENTROPY_DECIMALS)
        goal = FairnessGoal(min_entropy=min_entropy)
    goal.check_feasibility(len(robot_names))
    hooks.ensure_libraries(original_job.libraries)
    original_job.check_inputs()

    taus, conditioned_overrides = _plan_conditioned_training(experiment, robot_names)
    no_shaping_overrides = _build_shaping_overrides(robot_names, function="none")
    team_reward_overrides = [f"robots.{name}.learner.team_reward=true" for name in robot_names]
    baseline_overrides = [*overrides, *no_shaping_overrides, *team_reward_overrides]
    conditioned_job = TrainingJob(source, [*overrides, *conditioned_overrides], strict=False)
    baseline_job = _create_baseline_job(source, baseline_overrides)
    report_unused_settings(
        intersect_unused_settings([conditioned_job.unused_settings, baseline_job.unused_settings])
    )
    conditioned_job.check_overrides(overrides)

    run_directory = create_run_directory(experiment, "fairness", output_directory)
    _train_both_teams(conditioned_job, source, baseline_overrides, run_directory, hooks)

    evaluations = {GREEDY_LABEL: _Evaluation(CONDITIONED_DIRECTORY, no_shaping_overrides)}
    for tau in reversed(taus):
        tau_overrides = _build_shaping_overrides(robot_names, tau=tau)
        evaluations[_format_tau_label(tau)] = _Evaluation(CONDITIONED_DIRECTORY, tau_overrides)
    evaluations[BASELINE_LABEL] = _Evaluation(BASELINE_DIRECTORY, overrides=[])
    results = {}
    scores = {}
    for label, evaluation in evaluations.items():
        results[label] = _run_evaluation(label, evaluation, run_directory, hooks)
        scores[label] = _read_team_scores(run_directory / label, experiment, robot_names)
        # The smallest fraction of the total reward that any robot has.
        results[label]["least_share"] = scores[label].least_share
        results[label]["meets"] = scores[label].meets_goal(goal)

    scores_by_tau = {tau: scores[_format_tau_label(tau)] for tau in taus}
    recommendation = recommend_tau(
        goal, robot_names, scores[GREEDY_LABEL], scores_by_tau, scores[BASELINE_LABEL]
    )
    best_label = GREEDY_LABEL
    if recommendation.tau is not None:
        best_label = _format_tau_label(recommendation.tau)
    team_directory = str(run_directory / CONDITIONED_DIRECTORY)
    result = {
        **results[best_label],
        "run": str(run_directory),
        "wall_s": time.perf_counter() - start_time,
        "trials": results,
        "met": recommendation.is_goal_met,
        "tau": recommendation.tau,
        "advice": recommendation.paragraphs,
        "warning": recommendation.warning,
        "command": shlex.join(["marl", "team", team_directory, *evaluations[best_label].overrides]),
    }
    finalize_run(run_directory, result, experiment.report)
    return result


def _format_tau_label(tau: float) -> str:
    return f"tau_{tau:g}"


def _build_shaping_overrides(robot_names: list[str], **shaping: object) -> list[str]:
    """Return overrides that give each of the robots these shaping settings."""
    return [
        f"robots.{name}.shaping.{key}={value}"
        for name in robot_names
        for key, value in shaping.items()
    ]


def _find_learning_robots(experiment: ExperimentSettings) -> list[str]:
    """Return the names of the learning robots, or raise `UserError` if fairness does not apply."""
    if experiment.runs > 1:
        raise UserError(
            f"runs={experiment.runs}: `marl fairness` trains one seed; choose it with seed=N"
        )
    if get_task_spec(experiment).competing_teams:
        raise UserError(
            f"in the task {experiment.task.name}, all robots of a team get the same reward, "
            "so there is nothing to share"
        )
    robots = [robot for robot in experiment.robots if experiment.has_trainable_policy(robot)]
    if len(robots) < 2 or len({robot.team for robot in robots}) > 1:
        raise UserError("`marl fairness` needs at least two robots that learn, all in one team")
    return [robot.name for robot in robots]


def _plan_conditioned_training(
    experiment: ExperimentSettings, robot_names: list[str]
) -> tuple[list[float], list[str]]:
    """Return the candidate taus, and the overrides that train one policy for all of them."""
    shaping = experiment.robots[experiment.robot_names.index(robot_names[0])].shaping
    function = "negative_step" if shaping.function == "none" else shaping.function
    low, high = shaping.tau_range or _estimate_tau_range(experiment, shaping.window)
    taus = list_candidate_taus(low, high, integers_only=function != "exponential")
    default_tau = shaping.tau if low <= shaping.tau <= high else taus[len(taus) // 2]
    overrides = _build_shaping_overrides(
        robot_names, function=function, tau=default_tau, tau_range=[low, high]
    )
    return taus, overrides


def _estimate_tau_range(experiment: ExperimentSettings, window: int) -> tuple[float, float]:
    """Derive the range from scripted play. `window` is `shaping.window`, in rounds.

    A round is one step or, in a turn-based game, the steps in which all players take their turns.
    """
    task_spec = get_task_spec(experiment)
    if task_spec.markov_game:
        raise UserError(
            "this game has no scripted policy from which to estimate tau; set shaping.tau_range"
        )
    robots = [
        robot.replace(policy="scripted") if experiment.has_trainable_policy(robot) else robot
        for robot in experiment.robots
    ]
    scripted_experiment = derive_experiment(
        experiment,
        robots=robots,
        world="twin",
        gui=False,
        real_time_factor=0,
        episodes=SCRIPTED_EPISODE_COUNT,
    )
    result = evaluate_experiment(scripted_experiment)
    rounds_per_episode = result["steps"] / result["episodes"] / task_spec.turns[0].period
    windows_per_episode = max(rounds_per_episode / window, 1)
    best_return = max(result["returns"].values())
    min_low, min_high = MIN_TAU_RANGE
    high = max(math.ceil(MAX_TAU_FACTOR * best_return / windows_per_episode), min_high)
    return max(high // TAU_RANGE_RATIO, min_low), high


def _create_baseline_job(source: str, overrides: Sequence[str]) -> TrainingJob:
    try:
        job = TrainingJob(source, overrides, strict=False)
        job.check_inputs()
    except UserError as error:
        raise UserError(
            f"`marl fairness` also trains a team with learner.team_reward=true, and {error}"
        ) from error
    return job


def _train_both_teams(
    conditioned_job: TrainingJob,
    source: str,
    baseline_overrides: Sequence[str],
    run_directory: Path,
    hooks: JobHooks,
) -> None:
    """Train the tau-conditioned team in this process, while a worker trains the baseline."""
    baseline_directory = run_directory / BASELINE_DIRECTORY
    with InterruptHandler() as interrupt, ProcessPool(worker_count=1) as pool:
        baseline_task = pool.submit(
            partial(_train_baseline, source, baseline_overrides, baseline_directory)
        )
        try:
            if conditioned_job.run(run_directory / CONDITIONED_DIRECTORY, hooks)["interrupted"]:
                raise KeyboardInterrupt
            while not interrupt.stop_requested and not pool.wait():
                pass
        finally:
            pool.terminate_running_jobs()
        if interrupt.stop_requested:
            raise KeyboardInterrupt
        try:
            is_baseline_interrupted = baseline_task.get_result()["interrupted"]
        except (MarlError, OSError) as error:  # any other exception keeps the worker's traceback
            raise MarlError(
                f"training with the summed team reward failed, in {baseline_directory}: {error}"
            ) from error
    if is_baseline_interrupted:
        raise KeyboardInterrupt


def _train_baseline(
    source: str,
    overrides: Sequence[str],
    output_directory: Path,
    _progress_callback: ProgressCallback,
) -> dict[str, Any]:
    """Run in a worker, which loads the experiment again in order to import its plugins."""
    return TrainingJob(source, overrides, strict=False).run(output_directory)


def _run_evaluation(
    label: str, evaluation: _Evaluation, run_directory: Path, hooks: JobHooks
) -> dict[str, Any]:
    training_directory = run_directory / evaluation.training_directory_name
    job = EvaluationJob(str(training_directory), [*EVALUATION_OVERRIDES, *evaluation.overrides])
    job.title = f"Evaluating {label}"
    result = job.run(run_directory / label, hooks)
    if result["interrupted"]:
        raise KeyboardInterrupt
    return result


def _read_team_scores(
    evaluation_directory: Path, experiment: ExperimentSettings, robot_names: list[str]
) -> TeamScores:
    episodes = read_episodes(evaluation_directory, experiment.robot_names, team_names=())
    returns = np.array([episode.returns for episode in episodes])
    robot_indices = [experiment.robot_names.index(name) for name in robot_names]
    return TeamScores(returns[:, robot_indices])
