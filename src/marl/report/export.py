"""Write a report's figures and tables as PNG, GIF and CSV files."""

import csv
import io
import math
import re
from pathlib import Path
from typing import Any

import vl_convert
from PIL import Image

from marl.report.chart_spec import ChartSpec
from marl.report.replay import Replay
from marl.report.report_data import ReportData
from marl_core.utils.files import escape_csv_cell, write_atomic

CHART_WIDTH = 460  # CSS pixels, before the scaling to `CHART_DPI`
CHART_DPI = 300
SVG_SCALE = 3  # PNG pixels for each SVG pixel of a heat map
MAX_GIF_FRAMES = 250
GIF_FRAME_MS = 60
MAX_NAME_LENGTH = 60  # characters of a run, robot or team name in a file name


def export_figures(report: ReportData, output_directory: Path) -> None:
    """Write every figure of `report`, and its tables as `results.csv` and `curves.csv`."""
    # A group is the runs that differ only in their seed.
    for number, group in enumerate(report.groups, 1):
        prefix = f"{number}-{_sanitize_name(group.name)}"
        _export_group_figures(report, group.name, output_directory, prefix)
    for label, chart in report.team_total_charts.items():
        write_chart(chart, output_directory / f"totals-{label.lower()}.png")
    # The team's total reward against the entropy of the robots' shares of it.
    if report.trade_off_chart:
        write_chart(report.trade_off_chart, output_directory / "total-against-entropy.png")
    result_rows = [_flatten_result(result) for result in report.list_results()]
    _write_csv(output_directory / "results.csv", result_rows)
    curve_rows = [row for rows in report.curves.values() for row in rows]
    _write_csv(output_directory / "curves.csv", curve_rows)


def write_chart(chart: ChartSpec, path: Path) -> None:
    """Render `chart` to a PNG file at print resolution."""
    write_atomic(path, vl_convert.vegalite_to_png(chart | {"width": CHART_WIDTH}, ppi=CHART_DPI))


def _export_group_figures(report: ReportData, name: str, directory: Path, prefix: str) -> None:
    if name in report.learning_charts:
        write_chart(report.learning_charts[name], directory / f"{prefix}-learning.png")
        write_chart(report.share_charts[name], directory / f"{prefix}-shares.png")
    for label, svg in report.heat_maps.get(name, {}).items():
        path = directory / f"{prefix}-heat-{_sanitize_name(label)}.png"
        write_atomic(path, vl_convert.svg_to_png(svg, SVG_SCALE))
    for number, chart in enumerate(report.policy_charts.get(name, {}).values(), 1):
        write_chart(chart, directory / f"{prefix}-policy-{number}.png")
    if name in report.replays:
        write_atomic(directory / f"{prefix}-replay.gif", _encode_gif(report.replays[name]))


def _sanitize_name(name: str) -> str:
    """Make `name` safe as a part of a file name."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", name)[:MAX_NAME_LENGTH].strip("-")


def _encode_gif(replay: Replay) -> bytes:
    frame_count = len(replay.times)
    images = []
    for frame_index in range(0, frame_count, math.ceil(frame_count / MAX_GIF_FRAMES)):
        png = vl_convert.svg_to_png(replay.draw_frame(frame_index))
        images.append(Image.open(io.BytesIO(png)).convert("RGB"))
    gif = io.BytesIO()
    images[0].save(
        gif, "GIF", save_all=True, append_images=images[1:], duration=GIF_FRAME_MS, loop=0
    )
    return gif.getvalue()


def _flatten_result(result: dict[str, Any]) -> dict[str, Any]:
    """Give each robot and team in a row of `ReportData.list_results` a column."""
    row: dict[str, Any] = result | {"task": escape_csv_cell(result["task"])}
    for robot_name, robot_return in row.pop("returns").items():
        row[f"return.{robot_name}"] = robot_return
    for team_name, win_count in row.pop("wins").items():
        row[f"wins.{team_name}"] = win_count
    # The fraction of steps in which the safety filter changed the robot's velocity command.
    for robot_name, share in row.pop("overrides").items():
        row[f"override_share.{robot_name}"] = share.total
        for reason, fraction in share.by_reason.items():
            row[f"override_share.{robot_name}.{reason}"] = fraction
    return row


def _write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    text = io.StringIO()
    columns = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows(row | {"run": escape_csv_cell(row["run"])} for row in rows)
    write_atomic(path, text.getvalue().encode())
