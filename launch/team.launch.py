"""Starts a whole team:

    ros2 launch marl team.launch.py experiment:=foraging world:=gazebo

With `world:=robots`, it omits the nodes that robot.launch.py starts on each robot.
Any other `key:=value` overrides that setting, as `key=value` does for `marl team`.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from marl_core.utils.dependencies import require_dependencies
from marl_nodes.launcher.launch_description import build_launch_description

# The imports that need marl's Python dependencies are deferred until those have been checked.
if TYPE_CHECKING:
    from marl_nodes.launcher.process_plan import TeamPlan


def create_plan(experiment: str, out: str, namespace: str, overrides: list[str]) -> "TeamPlan":
    from marl_core.agents.default_policies import load_experiment_for_execution
    from marl_core.agents.unused_overrides import check_overrides
    from marl_core.storage.run_directory import create_run_directory
    from marl_nodes.launcher import process_plan

    settings = load_experiment_for_execution(experiment, overrides, "team")
    check_overrides(settings, overrides, "team")
    require_dependencies(process_plan.list_dependencies(settings, namespace))
    run_directory = create_run_directory(settings, "team", Path(out) if out else None)
    process_plan.compile_kernels(settings)
    return process_plan.plan_team(settings, run_directory, namespace)


def finalize_team(plan: "TeamPlan") -> None:
    from marl.jobs.finalize import finalize_run
    from marl_core.storage.run_directory import read_summary

    summary = read_summary(plan.run_directory)
    report_path = finalize_run(plan.run_directory, summary, plan.writes_report)
    if report_path:
        print(f"The report is {report_path}")


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(
            "experiment",
            default_value="foraging",
            description="An experiment file, a run directory, or a shipped experiment's name.",
        ),
        DeclareLaunchArgument(
            "out", default_value="", description="The run directory. Default: a new one in ./runs."
        ),
    ]
    return build_launch_description(arguments, create_plan, finalize_team)
