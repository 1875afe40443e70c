"""Starts one robot's learner, driver and supervisor, on the robot's computer:

    ros2 launch marl robot.launch.py experiment:=lab.yaml robot:=swift

Any other `key:=value` overrides that setting, as `key=value` does for `marl robot`.
"""

from typing import TYPE_CHECKING

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument

from marl_core.utils.dependencies import require_dependencies
from marl_nodes.launcher.launch_description import build_launch_description

# The imports that need marl's Python dependencies are deferred until those have been checked.
if TYPE_CHECKING:
    from marl_nodes.launcher.process_plan import TeamPlan


def create_plan(experiment: str, robot: str, namespace: str, overrides: list[str]) -> "TeamPlan":
    from marl_core.agents.default_policies import load_experiment_for_execution
    from marl_nodes.launcher import process_plan

    settings = load_experiment_for_execution(experiment, overrides, "team")
    require_dependencies(process_plan.list_dependencies(settings, namespace, robot))
    return process_plan.plan_robot(settings, experiment, robot, namespace)


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(
            "experiment",
            description="An experiment file, or the directory that `marl send` created.",
        ),
        DeclareLaunchArgument("robot", description="This robot's name in the experiment."),
    ]
    return build_launch_description(arguments, create_plan)
