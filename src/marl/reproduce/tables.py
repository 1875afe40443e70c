"""The results of a study: tables of the measured samples beside the published values.

A study is a set of trainings, most often from a published paper, whose results fill tables.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from marl_core.metrics.statistics import compute_confidence_interval
from marl_core.metrics.summary import compute_share_entropy
from marl_core.utils.jit import Array

ENTROPY_DECIMALS = 3


@dataclass
class Row:
    """The results of one condition."""

    label: str
    samples: Array  # [seeds, columns]
    published: Sequence[float | None] = ()  # one value for each column, or none
    finding: str = ""  # a short text about the row, such as the outcome of a significance test


@dataclass
class Table:
    """Conditions that share a unit and column headings."""

    title: str
    unit: str
    columns: Sequence[str]
    rows: list[Row] = field(default_factory=list)
    note: str = ""
    decimals: int = 0
    uses_mean: bool = False  # over the seeds; the default is the median
    has_entropy: bool = False  # the columns are robots' returns, whose shares have an entropy

    def to_dict(self) -> dict[str, Any]:
        """Return the table as `summary.json` stores it, with 95% bootstrap intervals."""
        return {
            "title": self.title,
            "unit": self.unit,
            "note": self.note,
            "digits": self.decimals,
            "statistic": "mean" if self.uses_mean else "median",
            "columns": list(self.columns),
            "rows": [self._summarize_row(row) for row in self.rows],
        }

    def _summarize_row(self, row: Row) -> dict[str, Any]:
        statistic: Any = np.mean if self.uses_mean else np.median
        low, high = compute_confidence_interval(statistic, row.samples)
        summary = {
            "label": row.label,
            "ours": statistic(row.samples, axis=0).tolist(),
            "low": low.tolist(),
            "high": high.tolist(),
            "published": list(row.published) or [None] * len(self.columns),
            "finding": row.finding,
            "samples": row.samples.tolist(),
        }
        if self.has_entropy:
            summary["entropy"] = float(statistic(compute_entropies(row.samples)))
            summary["published_entropy"] = compute_share_entropy(
                value or 0 for value in row.published
            )
        return summary


def compute_entropies(returns: Array) -> Array:
    """Return each seed's entropy, in bits, of the robots' shares of `returns` [seeds, robots].

    It is 0 if the total is 0 or a return is negative.
    """
    return np.array([compute_share_entropy(row) or 0.0 for row in returns.tolist()])


def format_table(table: dict[str, Any], include_findings: bool = False) -> list[list[str]]:
    """Return the headings and then each row, as text. Empty columns are omitted.

    Args:
        table: The result of `Table.to_dict`.
        include_findings: Whether to include the column of findings.
    """
    rows = [
        [
            row["label"],
            _format_values(row["ours"], table["digits"]),
            _format_values(row["published"], table["digits"]),
            _format_values([row.get("entropy")], ENTROPY_DECIMALS),
            _format_values([row.get("published_entropy")], ENTROPY_DECIMALS),
            row["finding"] if include_findings else "",
        ]
        for row in table["rows"]
    ]
    headings = ["", " / ".join(table["columns"]), "published", "entropy", "published", "finding"]
    used_columns = [index for index in range(len(headings)) if any(row[index] for row in rows)]
    return [[line[index] for index in used_columns] for line in (headings, *rows)]


def _format_values(values: Sequence[float | None], decimals: int) -> str:
    """Join the values with slashes. The result is empty if all are missing."""
    texts = [
        "-" if value is None or math.isnan(value) else f"{value:z.{decimals}f}" for value in values
    ]
    return "" if set(texts) == {"-"} else " / ".join(texts)
