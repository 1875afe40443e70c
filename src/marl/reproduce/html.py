"""Write a study's HTML page, its figures, and its samples as CSV.

A study is a set of trainings, most often from a published paper, whose results fill tables. A
finding is a short text about a table row, such as the outcome of a significance test.
"""

import csv
import io
from pathlib import Path
from typing import Any

from marl.report.chart_spec import (
    PALETTE_COLOURS,
    TEXT_COLOUR,
    ChartSpec,
    DataRows,
    build_chart,
    encode_category,
    encode_colour,
    encode_number,
)
from marl.report.export import write_chart
from marl.report.html import render_template
from marl.reproduce.tables import format_table
from marl_core.storage.run_directory import REPORT_FILE
from marl_core.utils.files import write_atomic

SAMPLES_FILE = "samples.csv"
# The keys of a stored row's values, which also label the legend.
OURS = "ours"
PUBLISHED = "published"
BAR_HEIGHT_PX = 9
ROW_GAP_PX = 14


def write_study_report(summary: dict[str, Any], directory: Path) -> None:
    """Write the files that present `summary`, the result of `run_study`."""
    _write_samples(summary, directory / SAMPLES_FILE)
    parts = [
        (table, _build_bar_chart(table), format_table(table, include_findings=True))
        for table in summary["tables"]
    ]
    page = render_template("study.html", title=summary["title"], result=summary, parts=parts)
    write_atomic(directory / REPORT_FILE, page)
    for number, (table, chart, _) in enumerate(parts, 1):
        write_chart(chart | {"title": table["title"]}, directory / f"figure-{number}.png")


def _write_samples(summary: dict[str, Any], path: Path) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["table", "row", "seed", "column", "value"])
    for table in summary["tables"]:
        for row in table["rows"]:
            # An expensive row may use only the first seeds.
            for seed, values in zip(summary["seeds"], row["samples"], strict=False):
                for column, value in zip(table["columns"], values, strict=True):
                    writer.writerow([table["title"], row["label"], seed, column, value])
    write_atomic(path, text.getvalue().encode())


def _build_bar_chart(table: dict[str, Any]) -> ChartSpec:
    """Plot each measured value and its confidence interval, above a paler published value."""
    bars = _list_bars(table)
    axis_title = table["unit"].capitalize()
    opacity: ChartSpec = {
        "field": "source",
        "scale": {"domain": [OURS, PUBLISHED], "range": [1, 0.35]},
    }
    if all(bar["source"] == OURS for bar in bars):
        opacity["legend"] = None
    colours = dict(zip(table["columns"], PALETTE_COLOURS, strict=False))
    bar_layer = {
        "mark": "bar",
        "encoding": {
            "x": encode_number("value", axis_title),
            "color": encode_colour("column", colours),
            "opacity": opacity,
            "tooltip": [{"field": "column"}, {"field": "source"}, encode_number("value", "value")],
        },
    }
    interval_layer = {
        "mark": {"type": "rule", "color": TEXT_COLOUR, "strokeWidth": 1.5},
        "encoding": {"x": encode_number("low", axis_title), "x2": {"field": "high"}},
    }
    bars_per_row = len({bar["offset"] for bar in bars})
    height = len(table["rows"]) * (BAR_HEIGHT_PX * bars_per_row + ROW_GAP_PX)
    layers: list[ChartSpec] = [bar_layer, interval_layer]
    return build_chart(bars, layers, height, y=encode_category("row"), yOffset={"field": "offset"})


def _list_bars(table: dict[str, Any]) -> DataRows:
    bars = []
    for row in table["rows"]:
        for index, column in enumerate(table["columns"]):
            for source in (OURS, PUBLISHED):
                if row[source][index] is None:
                    continue
                bar = {
                    "row": row["label"],
                    "column": column,
                    "source": source,
                    "offset": f"{index} {source}",  # sorts the bars within a row
                    "value": row[source][index],
                }
                if source == OURS:
                    bar |= {"low": row["low"][index], "high": row["high"][index]}
                bars.append(bar)
    return bars
