"""`marl doctor`: python -m marl_nodes.tools.doctor NAMESPACE EXPERIMENT [KEY=VALUE...]

It checks that `marl team`, which starts a run's ROS nodes, could run the experiment. It publishes
no command, so nothing moves.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.errors import MarlError
from marl_core.settings.experiment import ExperimentSettings
from marl_core.tasks.registry import get_task_spec
from marl_nodes import DISCOVERY_DURATION_S
from marl_nodes.checks.check_result import CheckResult, print_results
from marl_nodes.checks.disk import check_disk
from marl_nodes.checks.pose import PoseChecks
from marl_nodes.checks.robot import RobotChecks
from marl_nodes.checks.topic_monitor import WINDOW_DURATION_S
from marl_nodes.launcher import process_plan
from marl_nodes.ros import transport
from marl_nodes.ros.base_node import BaseNode, start_ros
from marl_nodes.ros.shutdown import run_and_exit
from marl_nodes.tools.operator_node import OPERATOR_ROS_ARGUMENTS

DEADLINE_POLL_PERIOD_S = 0.1


def _check_hardware(experiment: ExperimentSettings, namespace: str) -> Iterator[CheckResult]:
    task_spec = get_task_spec(experiment)
    team_namespace = f"/{namespace.strip('/')}"
    transport.configure_operator()  # sets up DDS for a command-line tool
    start_ros(OPERATOR_ROS_ARGUMENTS)
    node = BaseNode("operator")
    pose_checks = PoseChecks(node, experiment, task_spec.arena, team_namespace)
    robot_checks = [
        RobotChecks(node, experiment, robot, team_namespace) for robot in experiment.robots
    ]
    # The timer wakes the executor, so that the wait also ends if no message arrives.
    node.add_steady_timer(DEADLINE_POLL_PERIOD_S, lambda: None)
    # Wait for DDS discovery, and then collect one window of messages for the checks.
    deadline = time.monotonic() + DISCOVERY_DURATION_S + WINDOW_DURATION_S
    node.spin_until(lambda: time.monotonic() > deadline)

    yield from pose_checks.check_arena()
    # A body is a robot or the ball.
    for body_index in range(len(task_spec.arena.body_names)):
        yield from pose_checks.check_body(body_index)
    for checks in robot_checks:
        yield from checks.run_checks()
    if experiment.record:  # the run would record a bag
        yield check_disk(experiment, task_spec.max_episode_steps, Path.cwd())


def run_doctor(namespace: str, experiment_name: str, overrides: list[str]) -> None:
    """Check the policies and, on physical robots, the hardware, and print the results.

    Raises:
        UserError: If the team could not be started with these settings.
        MarlError: If a hardware check fails.
    """
    experiment = load_experiment_for_execution(experiment_name, overrides, "team")
    process_plan.list_dependencies(experiment, namespace)  # which validates the deployment
    results = [
        CheckResult(policy.metadata.robot, f"its policy is compatible: {policy.digest}")
        for policy in resolve_policies(experiment, "team")
    ]
    if experiment.world_traits.is_simulated:
        description = f"`{experiment.world}` can start, and needs no hardware"
        results.append(CheckResult("world", description))
    else:
        results.extend(_check_hardware(experiment, namespace))
    print_results(results)
    failure_count = sum(result.has_failed for result in results)
    if failure_count:
        raise MarlError(f"{failure_count} of {len(results)} checks failed")


if __name__ == "__main__":
    run_and_exit(lambda: run_doctor(sys.argv[1], sys.argv[2], sys.argv[3:]))
