"""Render a report as one self-contained HTML file."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import vl_convert

from marl.report.export import export_figures
from marl.report.report_data import ReportData
from marl.report.run_groups import load_run_groups
from marl_core.agents.policy_summary import POLICY_HEADINGS
from marl_core.errors import UserError
from marl_core.storage import run_directory
from marl_core.storage.effective_settings import CHANGE_HEADINGS
from marl_core.storage.run_metadata import RUN_METADATA_FILE
from marl_core.utils.files import write_atomic
from marl_core.utils.paths import get_cache_directory

TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
PARTIAL_REPORT_FILE = "report_without_plugins.html"
REPORT_SIGNATURE = b'<meta name="generator" content="marl">'
SIGNATURE_SEARCH_BYTES = 1024  # `REPORT_SIGNATURE` must be within this many bytes of the start
MAX_NAMES_IN_TITLE = 3


def write_report(
    runs: Sequence[Path], out: Path | None = None, title: str = "", export: Path | None = None
) -> Path:
    """Write a report, and return its path. No file but an earlier report is overwritten.

    Args:
        runs: Run directories, parameter sweeps or ROS bags.
        out: The HTML file or its directory. By default, the report of a single run goes into the
            run's directory, and any other into the working directory.
        title: The page's heading. By default, it names the runs.
        export: A new or empty directory, into which the figures are also written.
    """
    runs = [run.expanduser() for run in runs]
    is_single_run = len(runs) == 1 and (runs[0] / RUN_METADATA_FILE).exists()
    path = _resolve_output_path(out, runs[0] if is_single_run else Path())
    _check_replaceable(path)
    if export:
        export = export.expanduser()
        if export.exists() and (not export.is_dir() or any(export.iterdir())):
            raise UserError(f"{export} exists and is not empty; choose another --export")

    report = ReportData(load_run_groups(runs))
    # Each note says what the report omits because a task's plugin was not imported.
    plugin_notes = [note for group in report.groups for note in group.plugin_notes]
    for note in plugin_notes:
        print(f"marl: {note}", file=sys.stderr)
    if plugin_notes and is_single_run and not out and path.exists():
        path = path.with_name(PARTIAL_REPORT_FILE)  # keep the run's complete report
        _check_replaceable(path)

    summary = run_directory.read_summary(runs[0]) if is_single_run else None
    write_atomic(path, _render_report(report, title, summary or {}))
    if export:
        export_figures(report, export)
    return path


def render_template(template_name: str, **values: Any) -> bytes:
    """Render a file of `TEMPLATE_DIRECTORY` to UTF-8. Text in `values` is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template_name).render(vega=_load_vega_bundle(), **values)
    return page.encode(errors="replace")


def _resolve_output_path(out: Path | None, default_directory: Path) -> Path:
    path = (out or default_directory).expanduser()
    if path.is_dir():
        path /= run_directory.REPORT_FILE
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out: end {path} in .html; --export writes figures")
    return path


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    with path.open("rb") as file:
        if REPORT_SIGNATURE not in file.read(SIGNATURE_SEARCH_BYTES):
            raise UserError(f"{path} exists, and is not a marl report; choose another --out")


def _render_report(report: ReportData, title: str, summary: dict[str, Any]) -> bytes:
    # Only `marl fairness`, which searches for the reward threshold tau, writes the key `advice`.
    fairness_summary = summary if "advice" in summary else None
    if fairness_summary:
        default_title = "Which tau?"
    elif len(report.groups) <= MAX_NAMES_IN_TITLE:
        default_title = " · ".join(group.name for group in report.groups)
    else:
        default_title = f"{len(report.groups)} runs compared"
    return render_template(
        "page.html",
        report=report,
        title=title or default_title,
        fairness=fairness_summary,
        policy_headings=POLICY_HEADINGS,
        change_headings=CHANGE_HEADINGS,
    )


def _load_vega_bundle() -> str:
    """Return the JavaScript of the chart library. It takes a second to bundle, so it is cached."""
    version = vl_convert.__version__  # type: ignore[attr-defined]
    path = get_cache_directory() / f"vega-{version}.js"
    if not path.exists():
        write_atomic(path, vl_convert.javascript_bundle().encode())  # type: ignore[call-arg]
    return path.read_text("utf-8")
