"""The commands that compare, check or report experiments. Their docstrings are the help texts.

Tau is the threshold of diminishing reward: a robot's reward is reduced once its recent sum reaches
tau. The entropy is that of the robots' shares of the team's reward, and is highest for equal
shares. A study is a reproduction of a published experiment.
"""

from pathlib import Path
from typing import Annotated

import typer

from marl.cli.arguments import (
    ExperimentArgument,
    JsonOption,
    OutputDirectoryOption,
    OverridesArgument,
    PluginsOption,
    RayAddressOption,
    WorkersOption,
    import_plugins,
)
from marl.cli.output import CLI_HOOKS, print_result
from marl.runtime.interpreter import ensure_runtime
from marl_core.utils.dependencies import BAGS, REPORTS


def run_sweep(
    experiment: ExperimentArgument,
    overrides: OverridesArgument = None,
    vary_options: Annotated[
        list[str] | None,
        typer.Option(
            "--vary", metavar="KEY=A,B,...", help="A setting's values. Repeat it for a grid."
        ),
    ] = None,
    seed_count: Annotated[
        int | None, typer.Option("--seeds", min=1, help="The number of seeds. Default: 5.")
    ] = None,
    seed_batch_size: Annotated[
        int | None,
        typer.Option(
            "--stack",
            min=1,
            max=256,
            help="Seeds trained at once by a worker. Default: up to 8.",
        ),
    ] = None,
    address: RayAddressOption = "",
    worker_count: WorkersOption = None,
    output_directory: OutputDirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train every combination of some settings for several seeds, and compare them.

    Example: marl sweep foraging --vary shaping.tau=1,2,4 --vary learner.algorithm=dqn,ippo
    """
    from marl.cli.tables import print_sweep_summary
    from marl.sweep.grid import build_grid
    from marl.sweep.runner import start_sweep

    grid = build_grid(experiment, overrides or [], vary_options or [], seed_count, seed_batch_size)
    result = start_sweep(grid, output_directory, address, worker_count, CLI_HOOKS)
    print_result(result, as_json, print_sweep_summary)


def check_contracts(experiment: ExperimentArgument, overrides: OverridesArgument = None) -> None:
    """Test an experiment's task and learner against the contracts that all must satisfy.

    Example: marl check beacon.yaml
    """
    from marl import contracts
    from marl.jobs.train import TrainingJob

    job = TrainingJob(experiment, overrides or [])
    ensure_runtime(job.libraries)
    contracts.check_contracts(job.experiment)


def search_tau(
    experiment: ExperimentArgument,
    overrides: OverridesArgument = None,
    min_share: Annotated[float, typer.Option(help="The least share for any robot.")] = 0,
    min_entropy: Annotated[float, typer.Option(help="The least entropy, in bits.")] = 0,
    output_directory: OutputDirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the tau that makes your team fair enough at the least cost.

    With no goal, it aims at 95% of the highest entropy.

    Example: marl fairness foraging --min-share 0.35
    """
    from marl.cli.tables import print_fairness_summary
    from marl.fairness import search
    from marl.fairness.selection import FairnessGoal

    goal = FairnessGoal(min_share, min_entropy)
    result = search.search_tau(experiment, overrides or [], goal, output_directory, CLI_HOOKS)
    print_result(result, as_json, print_fairness_summary)


def reproduce_study(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A study in `marl list`.")],
    quick: Annotated[bool, typer.Option("--quick", help="Compute only the main rows.")] = False,
    first_seed: Annotated[
        int, typer.Option("--seed", min=0, max=2**31, help="The first seed.")
    ] = 0,
    seed_count: Annotated[
        int | None,
        typer.Option("--seeds", min=2, max=3000, help="The number of seeds. Default: the study's."),
    ] = None,
    output_directory: OutputDirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Repeat a published experiment, and compare its results with the published ones.

    Example: marl reproduce diminishing --quick
    """
    from marl.cli.tables import print_study_summary
    from marl.reproduce.runner import run_study

    result = run_study(study, quick, first_seed, seed_count, output_directory, CLI_HOOKS)
    print_result(result, as_json, print_study_summary)


def write_report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run directories, or bags.")],
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out", help="The HTML file. Default: report.html, in the directory of a single run."
        ),
    ] = None,
    title: Annotated[str, typer.Option(help="The page's heading.")] = "",
    export_directory: Annotated[
        Path | None,
        typer.Option("--export", help="A new directory for its figures as PNG, GIF and CSV."),
    ] = None,
    plugins: PluginsOption = None,
) -> None:
    """Write one HTML page about a run, or one that compares several.

    Example: marl report runs/greedy runs/tau3 --title "Does sharing pay?" --export figures
    """
    import_plugins(plugins)
    ensure_runtime((*REPORTS, *BAGS))
    from marl.report import html

    print(f"The report is {html.write_report(runs, output_path, title, export_directory)}")
    if export_directory:
        print(f"Its figures are in {export_directory.expanduser()}")
