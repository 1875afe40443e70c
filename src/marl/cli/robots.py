"""The commands that deploy, check, arm and stop physical robots.

Each imports its implementation only when it runs, which keeps the start of `marl` short.

A team is the set of ROS nodes that `marl team` starts. Each robot has a learner node, which selects
its actions, a driver node, which filters and publishes its velocity commands, and a supervisor
node, which sends zero velocity if the driver is silent.
"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from marl.cli.arguments import ExperimentArgument, NamespaceOption, OverridesArgument
from marl.runtime.interpreter import ensure_runtime, exec_command
from marl_core.errors import EXIT_INTERRUPTED

app = typer.Typer()


@app.command("robot")
def run_robot(
    experiment: ExperimentArgument,
    robot: Annotated[str, typer.Argument(help="This robot's name in the experiment.")],
    overrides: OverridesArgument = None,
    namespace: NamespaceOption = "",
) -> None:
    """On a robot's own computer: run its learner, its driver and its supervisor.

    Example: marl robot ~/marl swift
    """
    from marl.jobs.team import RobotJob

    job = RobotJob(experiment, robot, overrides or [], namespace)
    ensure_runtime(job.libraries)
    was_interrupted = job.run()
    raise typer.Exit(EXIT_INTERRUPTED if was_interrupted else 0)


@app.command("stop")
def stop_teams() -> None:
    """Stop this computer's teams and every robot on this ROS domain, until `marl arm`.

    Fails if any robot does not answer.

    Example: marl stop
    """
    from marl.cli.stop import stop_robots

    raise typer.Exit(stop_robots())


@app.command("arm")
def arm_robots(
    robots: Annotated[list[str] | None, typer.Argument(help="Default: all of them.")] = None,
    at_start: Annotated[
        bool, typer.Option("--at-start", help="They stand at their `start` poses: reset odometry.")
    ] = False,
) -> None:
    """Let the robots move, and clear an emergency stop.

    A first arming runs the doctor's checks. Each robot then turns on the spot to check its pose.

    Example: marl arm swift --at-start
    """
    from marl.cli.ros_session import find_team_session

    arguments = ["--at-start"] if at_start else []
    arguments.extend(robots or [])
    # Use the interpreter and the ROS environment of a team on this computer, if one is running.
    session = find_team_session()
    if session is None:
        _exec_tool("arm", arguments)
    else:
        os.execvpe(session.python, session.get_tool_command("arm", arguments), session.environment)


@app.command("doctor")
def run_doctor(
    experiment: ExperimentArgument,
    overrides: OverridesArgument = None,
    namespace: NamespaceOption = "",
) -> None:
    """Check the policies and, on `world=robots`, the topics, rates and clocks. Nothing moves.

    Example: marl doctor lab.yaml
    """
    _exec_tool("doctor", [namespace, experiment, *(overrides or [])])


@app.command("send")
def send_to_robots(experiment: ExperimentArgument, overrides: OverridesArgument = None) -> None:
    """Copy the experiment and its policies to each robot's `address`.

    Example: marl send lab.yaml policy=runs/trained
    """
    from marl.jobs.deploy import send_experiment

    send_experiment(experiment, overrides or [])


@app.command("collect")
def collect_from_robots(
    run: Annotated[Path, typer.Argument(help="The directory of the team's run.")],
    overrides: OverridesArgument = None,
) -> None:
    """Fetch each robot's checkpoint from its `address` into the run directory.

    Example: marl collect runs/floor
    """
    from marl.jobs.deploy import collect_checkpoints

    collect_checkpoints(run, overrides or [])


@app.command("security")
def print_security_policy(
    experiment: ExperimentArgument,
    overrides: OverridesArgument = None,
    namespace: NamespaceOption = "",
) -> None:
    """Print an SROS2 policy for the experiment on physical robots.

    Example: marl security lab.yaml > policy.xml
    """
    from marl_core.loading.loader import load_experiment
    from marl_nodes.launcher.process_plan import check_namespace
    from marl_nodes.tools.sros2_policy import generate_policy

    check_namespace(namespace)
    settings = load_experiment(experiment, [*(overrides or []), "world=robots"])
    print(generate_policy(settings, namespace))


def _exec_tool(tool_name: str, arguments: list[str]) -> None:
    """Replace this process with a module of `marl_nodes.tools`. `marl` must not import ROS."""
    ensure_runtime(["rclpy"])
    exec_command([sys.executable, "-P", "-m", f"marl_nodes.tools.{tool_name}", *arguments])
