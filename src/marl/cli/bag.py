"""`marl bag`: the commands that read bags, without ROS. Their docstrings are the help texts.

A run is one execution of `marl team`, which starts the ROS nodes that publish the bag's topics. The
referee is the node that applies the task's rules.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from marl.cli.arguments import JsonOption, PluginsOption, import_plugins
from marl.runtime.interpreter import ensure_runtime
from marl_core.errors import MarlError, UserError
from marl_core.utils.dependencies import BAGS
from marl_core.utils.signals import ProgressCallback
from marl_core.version import VERSION

if TYPE_CHECKING:
    from marl_core.bags.step_reader import StepReader

PROGRESS_DELAY_S = 2  # before the first progress line, if stderr is not a terminal
DEFAULT_EXPORT_PATH = Path("transitions.csv")

app = typer.Typer(
    help="Inspect, verify, export or repair a rosbag2 bag.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

BagArgument = Annotated[
    Path,
    typer.Argument(metavar="BAG", help="A bag's directory, one of its files, or a run directory."),
]
RunIdOption = Annotated[
    str, typer.Option("--run", help="The id of one of the bag's runs. Default: the first.")
]
ExperimentOption = Annotated[
    str,
    typer.Option("--experiment", help="The run's experiment, if marl/experiment was not recorded."),
]


@app.command("info")
def print_info(bag: BagArgument, as_json: JsonOption = False) -> None:
    """List a bag's topics, and count each run's episodes, steps, gaps and resends.

    Example: marl bag info runs/team
    """
    ensure_runtime(BAGS)
    from marl.cli.tables import print_bag_info
    from marl_core.bags.info import inspect_bag

    with _track_progress("Reading") as progress_callback:
        info = inspect_bag(bag, progress_callback)
    if as_json:
        _print_json(info)
    else:
        print_bag_info(info)
    _warn_about_truncated_files(info["torn"])  # the result's key for truncated files
    _warn_about_missing_data(info)


@app.command("verify")
def verify_recording(
    bag: BagArgument,
    run_id: RunIdOption = "",
    experiment: ExperimentOption = "",
    plugins: PluginsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the referee again on the recorded states. Fails if a result differs from the bag's.

    Example: marl bag verify runs/team
    """
    import_plugins(plugins)
    ensure_runtime(BAGS)
    from marl_core.bags.verify import verify_bag

    reader = _open_step_reader(bag, run_id, experiment)
    with _track_progress("Verifying") as progress_callback:
        result = verify_bag(reader, progress_callback)
    _print_reader_warnings(reader)
    result["dropped_steps"] = reader.count_dropped_steps().to_dict()
    if as_json:
        _print_json(result)
    else:
        text = f"{result['checked']:,} steps checked, with {result['mismatches']:,} mismatches."
        if result["unchecked"]:
            text += f" {result['unchecked']:,} more are incomplete, or follow a gap."
        print(text)
    if result["mismatches"]:
        raise MarlError(f"{bag} does not follow the rules, first at {result['first_mismatch']}")


@app.command("export")
def export_recording(
    bag: BagArgument,
    output_path: Annotated[
        Path, typer.Option("--out", help="A new .csv or .parquet file.")
    ] = DEFAULT_EXPORT_PATH,
    run_id: RunIdOption = "",
    experiment: ExperimentOption = "",
    plugins: PluginsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write one row for each robot and step: observation, action, raw reward, next observation.

    Example: marl bag export runs/floor1 --out floor1.parquet
    """
    import_plugins(plugins)
    ensure_runtime((*BAGS, "pyarrow"))
    from marl_core.bags.export import export_transitions
    from marl_core.storage.task_description import advise_plugin_option

    reader = _open_step_reader(bag, run_id, experiment)
    with _track_progress("Exporting") as progress_callback:
        row_count = export_transitions(reader, output_path.expanduser(), progress_callback)
    _print_reader_warnings(reader)
    if not reader.task_info.is_known:  # as when the task's plugin is not loaded
        advice = advise_plugin_option(reader.experiment)
        _print_notice(f"the features are numbered, not named, because {advice}")
    if as_json:
        dropped_steps = reader.count_dropped_steps().to_dict()
        _print_json(
            {"out": str(output_path), "transitions": row_count, "dropped_steps": dropped_steps}
        )
    else:
        print(f"{row_count:,} transitions are in {output_path}")


@app.command("repair")
def repair_recording(
    bag: BagArgument,
    output_directory: Annotated[
        Path | None, typer.Option("--out", help="The new bag. Default: BAG_repaired.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Copy every readable message of a truncated or damaged bag into a new, valid bag.

    Example: marl bag repair runs/team --out repaired
    """
    ensure_runtime(BAGS)
    from marl_core.bags.repair import repair_bag

    if output_directory:
        output_directory = output_directory.expanduser()
    with _track_progress("Repairing") as progress_callback:
        result = repair_bag(bag, output_directory, progress_callback)
    if as_json:
        _print_json(result)
    else:
        for file_name in result["damaged"]:
            print(f"Part of {file_name} could not be read.")
        print(f"{result['kept']:,} messages are in {result['repaired']}")
    _warn_about_missing_data(result)


@contextmanager
def _track_progress(title: str) -> Iterator[ProgressCallback]:
    from marl.cli.progress import show_progress_bar

    with show_progress_bar(title, PROGRESS_DELAY_S) as on_progress:

        def report_progress(fraction: float) -> bool:
            on_progress(fraction)
            return True

        yield report_progress


def _open_step_reader(bag: Path, run_id: str, experiment: str) -> "StepReader":
    from marl_core.bags.step_reader import MissingManifestError, StepReader
    from marl_core.loading.loader import load_experiment

    settings = load_experiment(experiment, import_plugins=False) if experiment else None
    try:
        return StepReader(bag, run_id, settings)
    except MissingManifestError as error:  # the bag lacks the run's settings
        raise UserError(f"{error}; give them with --experiment") from error


def _print_json(result: dict[str, Any]) -> None:
    print(json.dumps({"version": VERSION, **result}))


def _print_notice(text: str) -> None:
    print(f"marl: {text}", file=sys.stderr)


def _print_reader_warnings(reader: "StepReader") -> None:
    """Warn about the data that the bag lacks, which `reader` knows only after it has been read."""
    _warn_about_truncated_files(sorted(map(str, reader.bag.truncated_files)))
    reader.warn_about_omissions()
    if reader.other_runs:
        _print_notice(f"--run chooses from {', '.join(sorted(reader.other_runs))}")


def _warn_about_truncated_files(file_names: Iterable[str]) -> None:
    for file_name in file_names:
        _print_notice(f"{file_name} is truncated; `marl bag repair` makes a valid copy")


def _warn_about_missing_data(info: dict[str, Any]) -> None:
    from marl_core.bags.coverage import DroppedSteps

    for file_name in info["missing_files"]:
        _print_notice(f"warning: {file_name} is missing")
    dropped_steps = DroppedSteps.from_dict(info["dropped_steps"])
    if dropped_steps.total:
        _print_notice(f"warning: {info['bag']}: {dropped_steps.format_message()}")
