"""The HTML page that compares a sweep's variants.

A variant is one combination of the `--vary` values. The entropy is that of the robots' shares of
the team's reward, and is highest for equal shares.
"""

from pathlib import Path
from typing import Any

import numpy as np

from marl.report.chart_spec import RUN_COLOURS, TEXT_COLOUR, ChartSpec, build_chart, encode_number
from marl.report.html import render_template
from marl.sweep.summary import VariantSummary, format_variant_table
from marl_core.metrics.statistics import estimate_improvement_probability
from marl_core.storage.run_directory import REPORT_FILE
from marl_core.utils.files import write_atomic

METRIC_TITLES = {"reward": "Reward per episode of the learning team", "entropy": "Entropy (bits)"}
# With two variants, the pairwise table would repeat the main table. It is omitted above 12.
PAIRWISE_VARIANT_COUNTS = range(3, 13)
CHART_ROW_HEIGHT_PX = 34


def write_sweep_report(result: dict[str, Any], sweep_directory: Path) -> None:
    """Write the page for `result`, which is the contents of the sweep's summary."""
    sections = []
    for metric, title in METRIC_TITLES.items():
        variants = [variant for variant in result["variants"] if variant[metric]]
        if not variants:
            continue
        pairwise_table: list[list[str]] = []
        if len(variants) in PAIRWISE_VARIANT_COUNTS:
            pairwise_table = _format_pairwise_table(variants, metric)
        sections.append(
            {
                "title": title,
                "chart": _build_interval_chart(variants, metric),
                "variant_table": format_variant_table(variants, metric),
                "pairwise_table": pairwise_table,
            }
        )
    page = render_template(
        "sweep.html", title=f"Sweep of {result['sweep']}", result=result, sections=sections
    )
    write_atomic(sweep_directory / REPORT_FILE, page)


def _format_pairwise_table(variants: list[VariantSummary], metric: str) -> list[list[str]]:
    """Return the headings and the rows of the table that compares each pair of variants.

    Each cell is the probability that the row's variant scores higher than the column's.
    """
    samples = [np.array(variant[metric]["samples"]) for variant in variants]
    rows = [["", *(str(index + 1) for index in range(len(variants)))]]
    for row_index, variant in enumerate(variants):
        row = [f"{row_index + 1}. {variant['label']}"]
        for column_index, column_samples in enumerate(samples):
            if column_index == row_index:
                row.append("")
            else:
                estimate = estimate_improvement_probability(samples[row_index], column_samples)
                row.append(f"{estimate['value']:.0%}")
        rows.append(row)
    return rows


def _build_interval_chart(variants: list[VariantSummary], metric: str) -> ChartSpec:
    """Return the chart of `metric`, with one row for each variant.

    Each variant has a band for its interval, a tick for its estimate and a dot for each seed.
    """
    seed_points = [
        {"variant": variant["label"], "seed": seed, "score": score}
        for variant in variants
        for seed, score in zip(variant["seeds"], variant[metric]["samples"], strict=True)
    ]
    estimate_points = [
        {"variant": variant["label"]}
        | {key: variant[metric][key] for key in ("value", "low", "high")}
        for variant in variants
    ]

    def encode_x_axis(field: str) -> ChartSpec:
        return {"x": encode_number(field, METRIC_TITLES[metric], scale={"zero": False})}

    colour = RUN_COLOURS[0]
    tooltip = [{"field": "seed"}, encode_number("score", metric)]
    layers: list[ChartSpec] = [
        {
            "mark": {"type": "bar", "height": 16, "color": colour, "opacity": 0.3},
            "encoding": encode_x_axis("low") | {"x2": {"field": "high"}},
        },
        {
            "mark": {"type": "tick", "size": 22, "thickness": 3, "color": colour, "opacity": 1},
            "encoding": encode_x_axis("value"),
        },
        {
            "mark": {"type": "circle", "color": TEXT_COLOUR},
            "encoding": encode_x_axis("score") | {"tooltip": tooltip},
        },
    ]
    y_axis = {"ticks": False, "labelLimit": 400, "labelPadding": 8}
    y_encoding = {"field": "variant", "sort": None, "title": None, "axis": y_axis}
    height = CHART_ROW_HEIGHT_PX * len(variants)
    return build_chart([*seed_points, *estimate_points], layers, height, y=y_encoding)
