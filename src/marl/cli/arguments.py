"""Arguments and options that several commands share.

A sweep trains a grid of settings and seeds. A team is the set of ROS nodes that `marl team` starts.
"""

from pathlib import Path
from typing import Annotated

import typer

from marl.cli.completion import complete_experiment, complete_override
from marl_core.utils import plugins

ExperimentArgument = Annotated[
    str,
    typer.Argument(
        metavar="EXPERIMENT",
        help="A file, a run directory or a name in `marl list`.",
        autocompletion=complete_experiment,
    ),
]
OverridesArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[KEY=VALUE]...", help="Settings to override.", autocompletion=complete_override
    ),
]
NamespaceOption = Annotated[str, typer.Option("--namespace", help="The team's ROS namespace.")]
OutputDirectoryOption = Annotated[
    Path | None, typer.Option("--out", help="The run directory. Default: a new one in ./runs.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
RayAddressOption = Annotated[
    str,
    typer.Option(
        "--address", help="A sweep's Ray cluster, as HOST:PORT or auto. Default: local processes."
    ),
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        "--workers", min=1, max=100_000, help="The number of cores for a sweep. Default: all."
    ),
]
PluginsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        metavar="FILE",
        help="A plugin file or module to import, for a task's rules. Repeat it for several.",
    ),
]


def import_plugins(names: list[str] | None) -> None:
    """Import the values of `--plugin`. A command that only reads stored data imports no others."""
    for name in names or ():
        plugins.load_plugin(plugins.resolve_plugin_path(name, Path.cwd()))
