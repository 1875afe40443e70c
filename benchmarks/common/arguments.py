"""The command-line arguments that the benchmarks have in common."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path


def create_parser(description: str | None) -> ArgumentParser:
    """Return a parser whose help text is `description`, the benchmark's module docstring."""
    return ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)


def add_work_directory(parser: ArgumentParser, purpose: str = "the run directories") -> None:
    """Add the positional argument `work_directory`, which is made absolute."""
    parser.add_argument(
        "work_directory", type=lambda text: Path(text).absolute(), help=f"where to keep {purpose}"
    )


def add_overrides(parser: ArgumentParser) -> None:
    """Add the trailing positional argument `overrides`."""
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="settings to override")
