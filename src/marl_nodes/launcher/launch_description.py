"""Builds the description of marl's launch files. Only they import it, since it needs `launch`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    LogInfo,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessStart
from launch.events.process import ProcessExited, ProcessStarted
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from marl_core.errors import EXIT_INTERRUPTED, MarlError
from marl_core.utils.dependencies import CORE, require_dependencies

if TYPE_CHECKING:  # `ros2 launch --show-args` works without marl's Python dependencies
    from marl_nodes.launcher.process_plan import NodeProcess, TeamPlan


def build_launch_description(
    arguments: Sequence[DeclareLaunchArgument],
    create_plan: Callable[..., "TeamPlan"],
    on_finish: Callable[["TeamPlan"], None] | None = None,
) -> LaunchDescription:
    """Return a description that plans and starts a team: the ROS nodes of one run.

    Args:
        arguments: The launch file's arguments. `namespace` and `use_sim_time` are added.
        create_plan: Called with `arguments` as keywords, with `namespace`, and with `overrides`:
            the undeclared arguments that are settings, as a list of `key=value`.
        on_finish: Called after all nodes have exited.
    """

    def start_nodes(context: LaunchContext) -> list[Action]:
        require_dependencies(CORE)  # the basic Python libraries, such as NumPy and pydantic
        from marl_nodes.launcher.launch_arguments import split_arguments  # this imports CORE

        values = dict(context.launch_configurations)
        namespace = f"{values.get('ros_namespace', '')}/{values.pop('namespace').strip('/')}"
        use_sim_time = values.pop("use_sim_time").lower() in ("true", "1", "yes")
        declared_values = {argument.name: values.pop(argument.name) for argument in arguments}
        overrides, ignored_names = split_arguments(values)
        if ignored_names:
            get_logger("marl").warning(
                f"these arguments are not settings: {', '.join(ignored_names)}"
            )
        plan = create_plan(namespace=namespace, overrides=overrides, **declared_values)
        tracker = _ProcessTracker(plan, on_finish)
        actions = [LogInfo(msg=f"ROS_DOMAIN_ID={plan.environment['ROS_DOMAIN_ID']}")]
        for process in plan.processes:
            actions += _create_node_actions(plan, process, tracker, use_sim_time)
        return actions

    common_arguments = [
        DeclareLaunchArgument("namespace", default_value="", description="The team's namespace."),
        DeclareLaunchArgument(
            "use_sim_time",
            default_value="false",
            description="Follow /clock. Messages carry the world's time either way.",
        ),
    ]
    return LaunchDescription([*arguments, *common_arguments, OpaqueFunction(function=start_nodes)])


class _ProcessTracker:
    """Keeps the plan's pid file up to date, and ends the launch if a node fails."""

    def __init__(self, plan: "TeamPlan", on_finish: Callable[["TeamPlan"], None] | None) -> None:
        self._plan = plan
        self._on_finish = on_finish
        self._pids: dict[str, int] = {}  # by node name

    def on_start(self, node_name: str, event: ProcessStarted, _context: LaunchContext) -> None:
        self._pids[node_name] = event.pid
        self._plan.write_pid_file(self._pids)

    def on_exit(self, node_name: str, event: ProcessExited, context: LaunchContext) -> list[Action]:
        self._pids.pop(node_name, None)
        self._plan.write_pid_file(self._pids)
        if self._on_finish is not None and not self._pids:
            self._on_finish(self._plan)
        if event.returncode == 0 or context.is_shutdown:
            return []
        if event.returncode == EXIT_INTERRUPTED:
            return [Shutdown(reason=f"{node_name} was stopped")]
        raise MarlError(f"{node_name} failed with status {event.returncode}")


def _create_node_actions(
    plan: "TeamPlan", process: "NodeProcess", tracker: _ProcessTracker, use_sim_time: bool
) -> list[Action]:
    string_parameters = {
        name: ParameterValue(value, value_type=str) for name, value in process.parameters.items()
    }
    node_action = Node(
        package="marl_nodes",
        executable=process.executable,
        namespace=process.namespace,
        parameters=[{**string_parameters, "use_sim_time": use_sim_time}],
        ros_arguments=["--enclave", process.node_name],
        additional_env=plan.environment,
        output="screen",
        on_exit=partial(tracker.on_exit, process.node_name),
    )
    start_handler = OnProcessStart(
        target_action=node_action, on_start=partial(tracker.on_start, process.node_name)
    )
    return [RegisterEventHandler(start_handler), node_action]
