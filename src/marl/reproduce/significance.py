"""Significance tests that separate the effects in a study from the variation between seeds.

A row is one condition of a study's table. A shaped row has diminishing reward, which reduces a
robot's reward when it has recently earned much. The entropy is that of the robots' shares of the
team's reward, and is highest for equal shares.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from marl.reproduce.tables import Row, compute_entropies
from marl_core.utils.jit import Array

SIGNIFICANCE_LEVEL = 0.05
NO_EFFECT = "within seed noise"
# The finding for a decrease and for an increase, for each column of `_compute_sharing_metrics`.
EFFECT_LABELS = (
    ("less even", "more even"),
    ("slowest loses", "slowest gains"),
    ("fastest takes less", "fastest takes more"),
)
METHOD = (
    "A finding compares a row with the unshaped one, in entropy and in the returns of the slowest "
    "and the fastest robot. It is reported if Welch's test is significant, with the false "
    f"discovery rate held to {SIGNIFICANCE_LEVEL:.0%} over the study (Benjamini and Hochberg)."
)


def is_significantly_higher(samples: Array, baseline_samples: Array) -> bool:
    """Return whether the 95% interval of the difference in means lies above 0 (Welch's test)."""
    test = _run_welch_test(samples, baseline_samples, axis=0)
    return bool(test.statistic > 0 and test.pvalue < SIGNIFICANCE_LEVEL)


def assign_sharing_findings(pairs: Sequence[tuple[Row, Row]]) -> None:
    """Set the `finding` of each shaped row.

    Args:
        pairs: Each shaped row with its unshaped row. Their samples are the robots' returns, from
            the slowest robot to the fastest.
    """
    shaped = np.array([_compute_sharing_metrics(row) for row, _ in pairs])
    unshaped = np.array([_compute_sharing_metrics(row) for _, row in pairs])
    test = _run_welch_test(shaped, unshaped, axis=1)
    p_values = np.nan_to_num(test.pvalue, nan=1)  # [pairs, metrics]
    adjusted_p_values = stats.false_discovery_control(p_values.ravel()).reshape(p_values.shape)
    for pair_index, (row, _) in enumerate(pairs):
        effects = []
        for metric_index, (decrease, increase) in enumerate(EFFECT_LABELS):
            if adjusted_p_values[pair_index, metric_index] <= SIGNIFICANCE_LEVEL:
                has_increased = test.statistic[pair_index, metric_index] > 0
                effects.append(increase if has_increased else decrease)
        row.finding = ", ".join(effects) or NO_EFFECT


def _compute_sharing_metrics(row: Row) -> Array:
    """Return [seeds, 3]: the entropy, the slowest robot's return and the fastest robot's."""
    return np.column_stack([compute_entropies(row.samples), row.samples[:, 0], row.samples[:, -1]])


def _run_welch_test(samples: Array, baseline_samples: Array, axis: int) -> Any:
    with warnings.catch_warnings(action="ignore"):  # SciPy warns if all seeds are equal
        return stats.ttest_ind(samples, baseline_samples, axis=axis, equal_var=False)
