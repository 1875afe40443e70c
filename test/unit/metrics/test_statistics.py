"""Bootstrap estimates, against values worked by hand."""

import numpy as np

from marl_core.metrics.statistics import (
    bootstrap_statistic,
    compute_confidence_interval,
    estimate_improvement_probability,
    estimate_interquartile_mean,
)


def test_interquartile_mean_ignores_the_outer_quartiles():
    estimate = estimate_interquartile_mean(np.array([-100, 0, 1, 2, 3, 6, 50, 900]))
    assert estimate["low"] < estimate["value"] == 3 < estimate["high"]


def test_improvement_probability_counts_a_tie_as_half():
    estimate = estimate_improvement_probability(np.array([1, 3]), np.array([0, 1, 5]))
    assert estimate["value"] == 3.5 / 6


def test_one_seed_has_no_interval():
    assert estimate_interquartile_mean(np.array([4.0])) == {"value": 4, "low": None, "high": None}


def test_interval_of_the_mean_matches_the_normal_approximation():
    samples = np.random.default_rng(1).normal([0, 10], [1, 3], (400, 2))
    low, high = compute_confidence_interval(np.mean, samples)
    standard_error = samples.std(0) / np.sqrt(len(samples))
    assert np.allclose(high - low, 2 * 1.96 * standard_error, rtol=0.1)
    assert np.allclose((low + high) / 2, samples.mean(0), atol=0.2 * standard_error)


def test_rows_are_resampled_whole_and_alike_in_every_call():
    values = np.arange(10.0)
    means = bootstrap_statistic(np.mean, np.column_stack([values, -values]), resample_count=50)
    assert means.shape == (50, 2)
    assert np.array_equal(means[:, 0], -means[:, 1])
    assert np.array_equal(means[:, 0], bootstrap_statistic(np.mean, values, resample_count=50))


def test_single_row_gives_a_constant_distribution():
    assert (bootstrap_statistic(np.mean, np.array([[2.0, 5.0]])) == [2, 5]).all()
