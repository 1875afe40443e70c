"""Update the tables in README.md and docs/results.md from benchmarks/results/NAME.json.

    python tools/results_page.py

The pages are edited by hand, except for the text between each pair of marker lines:

    <!-- table: TABLE NAME ... -->
    <!-- end table -->

TABLE is a macro of results_tables.md.jinja, which receives the results of each NAME. Without a
NAME, the results have the name of the table.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
PAGE_PATHS = (REPOSITORY_ROOT / "README.md", REPOSITORY_ROOT / "docs/results.md")
RESULTS_DIRECTORY = REPOSITORY_ROOT / "benchmarks/results"
TEMPLATE_PATH = REPOSITORY_ROOT / "tools/results_tables.md.jinja"
BEGIN_MARKER = "<!-- table:"
END_MARKER = "<!-- end table -->"
BLOCK_PATTERN = re.compile(
    rf"^{BEGIN_MARKER} (?P<arguments>[\w ]+) -->\n(?:(?!{BEGIN_MARKER}).*\n)*?{END_MARKER}$",
    re.MULTILINE,
)
SIGNIFICANT_DIGITS = 3
MIN_FIXED_POINT_EXPONENT = -4  # smaller numbers are written in scientific notation


class PageError(Exception):
    """A page has an unpaired marker, or names a table or a result that does not exist."""


def format_number(value: float | None, decimals: int | None = None) -> str:
    """Round to `decimals`, or by default to `SIGNIFICANT_DIGITS`. None is a non-finite number."""
    if value is None:
        return "not finite"
    if decimals is not None:
        return f"{value:,.{decimals}f}"
    if value == 0:
        return "0"
    scientific = f"{value:.{SIGNIFICANT_DIGITS - 1}e}"
    exponent = int(scientific.partition("e")[2])
    if exponent < MIN_FIXED_POINT_EXPONENT:
        return scientific
    return format_number(float(scientific), max(0, SIGNIFICANT_DIGITS - 1 - exponent))


class Results:
    """One benchmark's JSON file, whose format benchmarks/common/results.py describes."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise PageError(f"{path} does not exist; run its benchmark first")
        self.path = path
        self.content: dict[str, Any] = json.loads(path.read_text())
        self.notes: dict[str, Any] = self.content["notes"]

    def get_measurement(self, label: str) -> dict[str, Any]:
        if label not in self.content["measurements"]:
            raise PageError(f"{self.path} has no measurement {label!r}")
        return dict(self.content["measurements"][label])

    def match_labels(self, pattern: str) -> list[str]:
        """Return the distinct values of the first group of `pattern` in the labels, in order."""
        matches = (re.fullmatch(pattern, label) for label in self.content["measurements"])
        return list(dict.fromkeys(match[1] for match in matches if match))

    def format_statistic(
        self, label: str, statistic: str = "median", decimals: int | None = None, scale: float = 1
    ) -> str:
        """Return the "median", the "min" or the "max" of a measurement, multiplied by `scale`."""
        value = self.get_measurement(label)[statistic]
        return format_number(None if value is None else value * scale, decimals)

    def format_summary(
        self, label: str, decimals: int | None = None, scale: float = 1, unit: str = ""
    ) -> str:
        """Return "MEDIAN UNIT (MIN to MAX)", without the range if its ends are equal as text."""
        median, minimum, maximum = (
            self.format_statistic(label, statistic, decimals, scale)
            for statistic in ("median", "min", "max")
        )
        return median + unit + ("" if minimum == maximum else f" ({minimum} to {maximum})")


def describe_sources(sources: Sequence[Results]) -> str:
    """Return one sentence for each version and machine, with the commands that ran on it."""
    commands_by_setup = defaultdict(list)
    for source in sources:
        machine = source.content["machine"]
        cores = "1 core" if machine["core_count"] == 1 else f"{machine['core_count']} cores"
        setup = f"version {source.content['version']} on {cores} of {machine['cpu']}"
        commands_by_setup[setup].append(f"`{source.content['command']}`")
    return " ".join(
        f"Measured with {setup}, by {', '.join(commands)}."
        for setup, commands in commands_by_setup.items()
    )


def render_page(page: str, results_directory: Path = RESULTS_DIRECTORY) -> str:
    """Return `page` with a new table between each pair of markers. Raises `PageError`."""
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    macros = environment.from_string(TEMPLATE_PATH.read_text()).module

    def render_block(block: re.Match[str]) -> str:
        table_name, *result_names = block["arguments"].split()
        if not hasattr(macros, table_name):
            raise PageError(f"{TEMPLATE_PATH.name} has no table {table_name!r}")
        sources = [
            Results(results_directory / f"{name}.json") for name in result_names or [table_name]
        ]
        table = getattr(macros, table_name)(*sources).strip()
        begin_line = block[0].splitlines()[0]
        return "\n\n".join([begin_line, table, describe_sources(sources), END_MARKER])

    rendered_page, block_count = BLOCK_PATTERN.subn(render_block, page)
    if not block_count == page.count(BEGIN_MARKER) == page.count(END_MARKER):
        raise PageError(f"each '{BEGIN_MARKER} TABLE -->' line needs one '{END_MARKER}' line")
    return rendered_page


def main() -> None:
    for path in PAGE_PATHS:
        try:
            path.write_text(render_page(path.read_text()))
        except PageError as error:
            sys.exit(f"{path.name}: {error}")


if __name__ == "__main__":
    main()
