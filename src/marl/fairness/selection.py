"""Select the tau that meets a fairness goal at the least cost, from evaluation results.

Tau is the threshold of diminishing reward: a robot's reward is reduced once its recent sum reaches
tau. The greedy team has no such shaping. The cost of a tau is the loss in the team's total return.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marl_core.errors import UserError
from marl_core.metrics.summary import compute_share_entropy
from marl_core.utils.jit import Array

RESAMPLE_COUNT = 400
LOWER_BOUND_PERCENTILE = 5  # of the bootstrap distribution: a one-sided 95% confidence bound
MAX_CANDIDATE_COUNT = 8
CEILING_TOLERANCE = 1e-9  # keeps rounding error from raising an integer tau to the next one


@dataclass(frozen=True)
class FairnessGoal:
    """Lower limits on how evenly a team's return is split. A limit of 0 has no effect.

    Attributes:
        min_share: The least fraction of the team's return for any robot.
        min_entropy: The least entropy of the robots' shares, in bits.
    """

    min_share: float = 0.0
    min_entropy: float = 0.0

    @property
    def is_empty(self) -> bool:
        return not (self.min_share or self.min_entropy)

    def check_feasibility(self, robot_count: int) -> None:
        """Raise `UserError` if no team of `robot_count` robots can meet the goal."""
        limits = (
            ("--min-share", self.min_share, 1 / robot_count),
            ("--min-entropy", self.min_entropy, math.log2(robot_count)),
        )
        for option, value, maximum in limits:
            if not 0 <= value <= maximum:
                raise UserError(
                    f"{option} {value:g}: with {robot_count} robots, choose from 0 to {maximum:.3g}"
                )

    def __str__(self) -> str:
        conditions = []
        if self.min_share:
            conditions.append(f"a share of at least {self.min_share:.3g} for every robot")
        if self.min_entropy:
            conditions.append(f"an entropy of at least {self.min_entropy:.3g}")
        return " and ".join(conditions)


class TeamScores:
    """The returns of a team in one evaluation, and their bootstrap distribution.

    Args:
        returns: [episodes, robots].

    Attributes:
        mean_returns: [robots], per episode.
        total: The sum of `mean_returns`.
        least_share: The smallest fraction of `total` that a robot has.
        entropy: The entropy of the robots' shares, in bits.
        resampled_means: [resamples, robots].
    """

    def __init__(self, returns: Array) -> None:
        # Commands import this module before they ensure that SciPy is available.
        from marl_core.metrics.statistics import bootstrap_statistic

        self.mean_returns: Array = returns.mean(0)
        self.total = float(self.mean_returns.sum())
        self.least_share, self.entropy = _compute_share_and_entropy(self.mean_returns)
        self.resampled_means = bootstrap_statistic(np.mean, returns, resample_count=RESAMPLE_COUNT)
        resampled_metrics = [_compute_share_and_entropy(means) for means in self.resampled_means]
        self._share_bound, self._entropy_bound = np.percentile(
            resampled_metrics, LOWER_BOUND_PERCENTILE, axis=0
        )

    def meets_goal(self, goal: FairnessGoal) -> bool:
        """Return whether the lower confidence bounds meet `goal`."""
        return bool(self._share_bound >= goal.min_share and self._entropy_bound >= goal.min_entropy)

    def improves_on(self, baseline: "TeamScores", robot_index: int) -> bool:
        """Return whether a robot's mean return is significantly higher than in `baseline`."""
        gains = self.resampled_means[:, robot_index] - baseline.resampled_means[:, robot_index]
        return bool(np.percentile(gains, LOWER_BOUND_PERCENTILE) > 0)


def _compute_share_and_entropy(mean_returns: Array) -> tuple[float, float]:
    """Return the least share and the entropy. Both are 0 if the shares are undefined."""
    entropy = compute_share_entropy(mean_returns.tolist())
    if entropy is None:
        return 0.0, 0.0
    return float(mean_returns.min() / mean_returns.sum()), entropy


def list_candidate_taus(low: float, high: float, integers_only: bool) -> list[float]:
    """Return up to `MAX_CANDIDATE_COUNT` values of tau from `low` to `high`, ascending.

    Args:
        low: The lowest tau.
        high: The highest tau.
        integers_only: Use this with a step function. It compares tau with a count of items, so
            values between integers change nothing.
    """
    taus: Array = np.geomspace(low, high, MAX_CANDIDATE_COUNT)
    if integers_only:
        integers = np.arange(math.ceil(low), math.ceil(high) + 1)
        if len(integers) <= MAX_CANDIDATE_COUNT:
            taus = integers
        else:
            taus = np.ceil(taus - CEILING_TOLERANCE)
    return sorted({float(f"{tau:.3g}") for tau in taus})


class Recommendation(NamedTuple):
    """The outcome of the search.

    Attributes:
        is_goal_met: Whether the greedy team or some tau meets the goal.
        tau: The tau to use. None if the greedy team meets the goal, or if no tau does.
        paragraphs: The explanation for the user.
        warning: Set if equality rose only because the other robots' returns fell.
    """

    is_goal_met: bool
    tau: float | None
    paragraphs: list[str]
    warning: str | None = None


def recommend_tau(
    goal: FairnessGoal,
    robot_names: list[str],
    greedy: TeamScores,
    scores_by_tau: Mapping[float, TeamScores],
    team_reward: TeamScores,
) -> Recommendation:
    """Select the tau with the highest total return among those that meet `goal`.

    Args:
        goal: The fairness goal.
        robot_names: The robots, in the order of the columns of the scores.
        greedy: The scores with shaping turned off.
        scores_by_tau: The scores with each candidate tau.
        team_reward: The scores of the baseline that learned from the summed team reward.
    """
    if greedy.meets_goal(goal):
        explanation = f"The greedy team already has {goal}: it needs no shaping."
        return Recommendation(is_goal_met=True, tau=None, paragraphs=[explanation])

    feasible_taus = [tau for tau, scores in scores_by_tau.items() if scores.meets_goal(goal)]
    if feasible_taus:
        best_tau = max(feasible_taus, key=lambda tau: (scores_by_tau[tau].total, tau))
        conclusion = f"Use tau {best_tau:g}: it has {goal}, at the least cost."
    else:
        best_tau = max(scores_by_tau, key=lambda tau: scores_by_tau[tau].entropy)
        conclusion = (
            f"No tau from {min(scores_by_tau):g} to {max(scores_by_tau):g} gives {goal}. "
            f"Tau {best_tau:g} is nearest."
        )

    best = scores_by_tau[best_tau]
    weakest_index = int(greedy.mean_returns.argmin())
    weakest_name = robot_names[weakest_index]
    comparison = (
        f"{weakest_name} goes from {greedy.mean_returns[weakest_index]:.2f} to "
        f"{best.mean_returns[weakest_index]:.2f}, and the team from {greedy.total:.2f} to "
        f"{best.total:.2f}. The summed team reward "
        f"{'meets' if team_reward.meets_goal(goal) else 'misses'} the goal, with "
        f"{team_reward.mean_returns[weakest_index]:.2f} of {team_reward.total:.2f} "
        f"for {weakest_name}."
    )
    warning = None
    if best.entropy > greedy.entropy and not best.improves_on(greedy, weakest_index):
        warning = (
            f"Equality rose, but {weakest_name} gained nothing: the others only took less. "
            "Sharing helps only where robots compete for a fixed supply."
        )
    return Recommendation(
        is_goal_met=bool(feasible_taus),
        tau=best_tau if feasible_taus else None,
        paragraphs=[conclusion, comparison],
        warning=warning,
    )
