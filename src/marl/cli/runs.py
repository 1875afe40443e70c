"""The commands that train, evaluate or run a team. Their docstrings are the help texts.

To run a team is to start an experiment as ROS 2 nodes: the world node moves the robots, and the
referee node applies the task's rules. The twin is the built-in 2D simulator.
"""

from pathlib import Path
from typing import Annotated

import typer

from marl.cli.arguments import (
    ExperimentArgument,
    JsonOption,
    NamespaceOption,
    OutputDirectoryOption,
    OverridesArgument,
    RayAddressOption,
    WorkersOption,
)
from marl.cli.output import CLI_HOOKS, print_result
from marl_core.errors import UserError


def run_demo(
    overrides: OverridesArgument = None,
    output_directory: OutputDirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train two foragers, then run them in Gazebo with and without diminishing reward.

    Example: marl demo gui=true
    """
    from marl.cli.tables import print_demo_summary
    from marl.jobs import demo

    result = demo.run_demo(overrides or [], output_directory, CLI_HOOKS)
    print_result(result, as_json, print_demo_summary)


def train_policies(
    experiment: ExperimentArgument,
    overrides: OverridesArgument = None,
    output_directory: OutputDirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train on the twin, without ROS.

    Example: marl train foraging shaping.tau=3 runs=5 --out runs/tau3
    """
    from marl.cli.tables import print_run_summary
    from marl.jobs.train import TrainingJob

    job = TrainingJob(experiment, overrides or [])
    job.check_overrides(overrides or [])
    print_result(job.run(output_directory, CLI_HOOKS), as_json, print_run_summary)


def evaluate_policies(
    experiment: ExperimentArgument,
    overrides: OverridesArgument = None,
    output_directory: OutputDirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score frozen policies on the twin or in Gazebo, without ROS.

    Example: marl eval foraging policy=runs/tau3/seed_0 world=gazebo episodes=50
    """
    from marl.cli.tables import print_run_summary
    from marl.jobs.evaluate import EvaluationJob

    job = EvaluationJob(experiment, overrides or [])
    job.check_overrides(overrides or [])
    print_result(job.run(output_directory, CLI_HOOKS), as_json, print_run_summary)


def run_team(
    experiment: ExperimentArgument,
    overrides: OverridesArgument = None,
    output_directory: OutputDirectoryOption = None,
    as_json: JsonOption = False,
    namespace: NamespaceOption = "",
) -> None:
    """Run the world, the referee and one learner for each robot, as ROS 2 nodes.

    Example: marl team foraging gui=true learn=false
    """
    from marl.cli.tables import print_run_summary
    from marl.jobs.team import TeamJob

    job = TeamJob(experiment, overrides or [], namespace)
    job.check_overrides(overrides or [])
    print_result(job.run(output_directory, CLI_HOOKS), as_json, print_run_summary)


def resume_run(
    run: Annotated[Path, typer.Argument(help="The directory of a training, a team or a sweep.")],
    address: RayAddressOption = "",
    worker_count: WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Continue a run that was interrupted, or that crashed, in its own directory.

    Example: marl resume runs/tau3
    """
    from marl.cli.tables import print_run_summary, print_sweep_summary
    from marl.jobs import resume
    from marl.sweep.runner import resume_sweep
    from marl_core.storage.sweep_grid import SWEEP_FILE

    if (run.expanduser() / SWEEP_FILE).exists():
        result = resume_sweep(run, address, worker_count, CLI_HOOKS)
        print_result(result, as_json, print_sweep_summary)
    elif address or worker_count:
        raise UserError(f"--address and --workers are for sweeps, and {run} is not one")
    else:
        print_result(resume.resume_run(run, CLI_HOOKS), as_json, print_run_summary)
