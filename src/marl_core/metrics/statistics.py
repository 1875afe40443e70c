"""Bootstrap estimates, including those that Agarwal et al. (2021) recommend for few seeds."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypedDict

import numpy as np
from scipy import stats

from marl_core.utils.jit import Array

DEFAULT_RESAMPLE_COUNT = 2000
INTERVAL_PERCENTILES = (2.5, 97.5)
MIN_SAMPLE_SIZE = 2  # the number of observations that `stats.bootstrap` requires
QUARTILE_FRACTION = 0.25  # the interquartile mean discards this fraction at each end

Statistic = Callable[..., Any]
"""Takes one or more samples, and reduces them along the keyword argument `axis`."""


class Estimate(TypedDict):
    """A statistic and its 95% confidence interval. The bounds are None with only one seed."""

    value: float
    low: float | None
    high: float | None


def bootstrap_statistic(
    statistic: Statistic, *samples: Array, resample_count: int = DEFAULT_RESAMPLE_COUNT
) -> Array:
    """Return the bootstrap distribution of `statistic`.

    The random seed is fixed. Two calls with samples of equal length therefore draw the same rows,
    and their distributions can be compared pairwise.

    Args:
        statistic: The function to evaluate on each resample.
        samples: Independent samples, each [observations, ...]. Rows are resampled whole.
        resample_count: The number of resamples.

    Returns:
        [resample_count, ...].
    """
    # Duplicating a single observation leaves its bootstrap distribution unchanged.
    samples = tuple(
        np.repeat(sample, MIN_SAMPLE_SIZE, axis=0) if len(sample) == 1 else sample
        for sample in samples
    )
    result = stats.bootstrap(
        samples,
        statistic,
        n_resamples=resample_count,
        vectorized=True,
        axis=0,
        method="percentile",
        random_state=np.random.default_rng(0),
    )
    distribution: Array = result.bootstrap_distribution
    return np.moveaxis(distribution, -1, 0)


def compute_confidence_interval(statistic: Statistic, *samples: Array) -> tuple[Array, Array]:
    """Return the lower and upper bound of the 95% percentile bootstrap interval of `statistic`."""
    distribution = bootstrap_statistic(statistic, *samples)
    low, high = np.percentile(distribution, INTERVAL_PERCENTILES, axis=0)
    return low, high


def estimate_interquartile_mean(scores: Array) -> Estimate:
    """Estimate the mean of the middle half of `scores`, which has one entry for each seed."""
    return _estimate_statistic(partial(stats.trim_mean, proportiontocut=QUARTILE_FRACTION), scores)


def estimate_improvement_probability(scores: Array, baseline_scores: Array) -> Estimate:
    """Estimate the probability that a seed's score exceeds a baseline seed's. A tie counts half."""
    return _estimate_statistic(_compute_win_fraction, scores, baseline_scores)


def _compute_win_fraction(scores: Array, baseline_scores: Array, axis: int) -> Array:
    """Return the Mann-Whitney U statistic, divided by the number of pairs."""
    score_count = scores.shape[axis]
    ranks = stats.rankdata(np.concatenate([scores, baseline_scores], axis), axis=axis)
    rank_sum = ranks.take(range(score_count), axis).sum(axis)
    u_statistic = rank_sum - score_count * (score_count + 1) / 2
    return np.asarray(u_statistic / (score_count * baseline_scores.shape[axis]))


def _estimate_statistic(statistic: Statistic, *samples: Array) -> Estimate:
    value = float(statistic(*samples, axis=-1))
    if min(map(len, samples)) < MIN_SAMPLE_SIZE:
        return Estimate(value=value, low=None, high=None)
    low, high = compute_confidence_interval(statistic, *samples)
    return Estimate(value=value, low=float(low), high=float(high))
