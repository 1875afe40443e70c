"""The checks that a physical robot must pass before it is armed for the first time in a run.

Arming permits a robot to move. An `Arm` request has one token for each robot in `tickets`, or
NO_TOKEN for a robot that it does not concern. Its `at_start` declares that the robots are at their
start poses. A `CheckResult` has a subject, a description and, only if the check failed, a fix.
"""

import math
import time
from collections.abc import Iterator

from diagnostic_msgs.msg import DiagnosticArray
from marl_msgs.msg import Arm

from marl_core.hardware.arming_lease import NO_TOKEN
from marl_core.referee.referee import compute_initial_poses
from marl_nodes.checks.check_result import CheckResult, to_diagnostic_array
from marl_nodes.checks.disk import check_disk
from marl_nodes.checks.pose import PoseChecks
from marl_nodes.checks.robot import RobotChecks
from marl_nodes.nodes.world.stepper import StepperContext
from marl_nodes.ros import qos_profiles, topics
from marl_nodes.ros.base_node import BaseNode

MIN_CHECK_INTERVAL_S = 0.25  # `marl arm` repeats its request more often than this


class PreArmChecks:
    """Runs the checks of `marl doctor` on each arming request, and publishes their results."""

    def __init__(self, node: BaseNode, context: StepperContext) -> None:
        self._context = context
        experiment = context.experiment
        namespace = node.get_namespace()
        self._start_poses = compute_initial_poses(experiment)
        self._pose_checks = PoseChecks(node, experiment, context.task_spec.arena, namespace)
        # By robot index. A robot is removed when it has passed.
        self._pending_checks = {
            robot_index: RobotChecks(node, experiment, robot, namespace)
            for robot_index, robot in enumerate(experiment.robots)
        }
        self._latest_results: dict[int, list[CheckResult]] = {}
        self._last_check_time = -math.inf
        self._publisher = node.add_publisher(DiagnosticArray, topics.CHECKS, qos_profiles.LATCHED)

    def has_passed(self, robot_index: int) -> bool:
        """Return whether the robot has passed its checks, which are then not repeated."""
        return robot_index not in self._pending_checks

    def check_request(self, request: Arm) -> None:
        """Check the robots in `request` that have not yet passed, and publish the results."""
        requested_indices = [
            robot_index for robot_index, token in enumerate(request.tickets) if token != NO_TOKEN
        ]
        pending_indices = [index for index in requested_indices if not self.has_passed(index)]
        if not pending_indices or time.monotonic() - self._last_check_time < MIN_CHECK_INTERVAL_S:
            return
        self._last_check_time = time.monotonic()
        team_results = list(self._check_team())
        for robot_index in pending_indices:
            robot_results = list(self._check_robot(robot_index, request.at_start))
            self._latest_results[robot_index] = robot_results
            has_failure = any(result.has_failed for result in (*team_results, *robot_results))
            if not has_failure:
                self._pending_checks.pop(robot_index).close()
        if not self._pending_checks:
            self._pose_checks.close()
        results = list(team_results)
        for robot_index in requested_indices:
            results += self._latest_results.get(robot_index, [])
        self._publisher.publish(to_diagnostic_array(results))

    def _check_team(self) -> Iterator[CheckResult]:
        context = self._context
        yield from self._pose_checks.check_arena()
        if context.experiment.record:
            episode_steps = context.task_spec.max_episode_steps
            yield check_disk(context.experiment, episode_steps, context.run_directory)

    def _check_robot(self, robot_index: int, is_at_start: bool) -> Iterator[CheckResult]:
        yield from self._pose_checks.check_body(robot_index)
        yield from self._pending_checks[robot_index].run_checks()
        if self._context.experiment.floor.poses == "odom":
            yield self._check_odometry_origin(robot_index, is_at_start)

    def _check_odometry_origin(self, robot_index: int, is_at_start: bool) -> CheckResult:
        robot_name = self._context.experiment.robot_names[robot_index]
        x, y, yaw = self._start_poses[robot_index]
        start_pose = f"x = {x:.2f} m, y = {y:.2f} m, facing {math.degrees(yaw):.0f}°"
        if self._context.is_resumed and not is_at_start:
            return CheckResult(
                robot_name,
                "the run is resumed, and odometry does not give the pose where the robot was left",
                f"put it at {start_pose}, and run `marl arm --at-start`",
            )
        return CheckResult(robot_name, f"its start pose is assumed to be {start_pose}")
