"""`marl arm`: python -m marl_nodes.tools.arm [--at-start] [ROBOT...]

Arming permits a robot to move. Each robot's driver node publishes a random token in
`Report.ticket`, and why the robot is stopped in `Report.held`. This command asks the world node to
grant those tokens, which it then does in its periodic `Floor` message. An armed robot first runs a
pose check: it turns in place, to verify that the tracked pose is its own.
"""

import sys
import time
from enum import Enum, auto

from diagnostic_msgs.msg import DiagnosticArray
from marl_msgs.msg import Arm, Floor, Report

from marl_core.errors import MarlError, UserError
from marl_core.hardware.arming_lease import NO_TOKEN
from marl_core.hardware.stop_reason import StopReason
from marl_core.hardware.timing import STALE_TIMEOUT_S
from marl_core.settings.base import format_unknown_name
from marl_nodes.checks.check_result import from_diagnostic_array, print_results
from marl_nodes.ros import conversions, qos_profiles, topics
from marl_nodes.ros.shutdown import run_and_exit
from marl_nodes.tools.operator_node import OperatorNode

AT_START_OPTION = "--at-start"
CHECK_RESULTS_TIMEOUT_S = 1.0
POSE_CHECK_TIMEOUT_S = 60.0
# The time for which another stop reason may keep an armed robot from running its pose check.
POSE_CHECK_PAUSE_TIMEOUT_S = 2.0


class ArmingOutcome(Enum):
    """The state of one robot at the end of a request."""

    ARMED = auto()
    POSE_UNVERIFIED = auto()  # armed, but its pose check has not passed
    CHECK_FAILED = auto()  # not armed, because a hardware check of its first arming failed
    NOT_ARMED = auto()


def _wait_for_single_world(node: OperatorNode) -> tuple[str, Floor]:
    """Return the team namespace and the latest message of the only world on the domain."""
    # `node.floors` has the latest `Floor` message of each world, by the namespace of its nodes.
    node.wait_for_responses(lambda: node.floors)
    if not node.floors:
        raise MarlError(node.describe_missing_world())
    if len(node.floors) > 1:
        raise MarlError("several worlds are on this domain")
    return next(iter(node.floors.items()))


class ArmingRequest:
    """One request to arm robots. Its methods identify a robot by its ROS namespace."""

    def __init__(self, node: OperatorNode, robot_names: list[str], at_start: bool) -> None:
        """Wait for the world, and validate the request.

        Args:
            node: The node to communicate through.
            robot_names: The robots to arm; empty for all of them.
            at_start: Whether they stand at their start poses, so that odometry is reset.
        """
        self._node = node
        self._at_start = at_start
        team_namespace, floor = _wait_for_single_world(node)
        self._team_namespace = team_namespace
        self._run_id = floor.run
        # The number of emergency stops so far. A later stop raises the world's count, so this
        # request cannot clear it.
        self._stop_count = floor.stops

        self._robot_namespaces = node.get_robot_namespaces(team_namespace)
        known_names = [namespace.rpartition("/")[2] for namespace in self._robot_namespaces]
        for name in robot_names:
            if name not in known_names:
                raise UserError(format_unknown_name("robot", name, known_names))
        self._requested_namespaces = [
            f"{team_namespace}/{name}" for name in robot_names or known_names
        ]
        robot_indices = [
            self._robot_namespaces.index(namespace) for namespace in self._requested_namespaces
        ]
        if at_start and any(floor.granted[index] != NO_TOKEN for index in robot_indices):
            raise UserError("--at-start is for robots that stand still: run `marl stop` first")
        # `floor.checked`: the robot has passed the checks of its first arming, or needs none.
        self._is_first_arming = not all(floor.checked[index] for index in robot_indices)

        # Only each driver's first token is requested. A later stop replaces it, and stays in force.
        self._tokens: dict[str, int] = {}
        self._check_results: DiagnosticArray | None = None
        self._start_time = time.monotonic()
        self._last_pose_check_time = self._start_time
        self._publisher = node.create_publisher(
            Arm, f"{team_namespace}/{topics.ARM}", qos_profiles.RELIABLE
        )
        node.create_subscription(
            DiagnosticArray,
            f"{team_namespace}/{topics.CHECKS}",
            self._on_check_results,
            qos_profiles.LATCHED,
        )

    def run(self) -> None:
        """Send the request, wait for the pose checks, and print each robot's outcome.

        Raises:
            MarlError: If any requested robot cannot drive afterwards.
        """
        self._node.wait_for_responses(self._is_request_answered, self._publish_request)
        if self._is_first_arming:
            self._node.spin_until(lambda: self._check_results, CHECK_RESULTS_TIMEOUT_S)
            if self._check_results is not None:
                print_results(from_diagnostic_array(self._check_results))
        self._last_pose_check_time = time.monotonic()
        self._node.spin_until(self._have_pose_checks_ended, POSE_CHECK_TIMEOUT_S)
        outcomes = {
            namespace: self._get_outcome(namespace) for namespace in self._requested_namespaces
        }
        for namespace, outcome in outcomes.items():
            print(f"{namespace}: {self._describe_outcome(namespace, outcome)}")
        if any(outcome is not ArmingOutcome.ARMED for outcome in outcomes.values()):
            raise MarlError("not every robot can drive; `marl doctor` may say more")

    def _on_check_results(self, message: DiagnosticArray) -> None:
        """Store the check results, unless they are latched from an earlier request."""
        message_time = conversions.stamp_to_monotonic(message.header.stamp)
        if message_time > self._start_time - STALE_TIMEOUT_S:
            self._check_results = message

    def _get_report(self, namespace: str) -> Report:
        """Return the robot's latest report in this run, or a disarmed one with an explanation."""
        report = self._node.reports.get(namespace)
        if report is None:
            return Report(held="no answer from its driver")
        if report.run not in ("", self._run_id):
            return Report(held="it is still in an earlier run; start `marl robot` again")
        return report

    def _publish_request(self) -> None:
        for namespace in self._requested_namespaces:
            report = self._get_report(namespace)
            is_fresh = conversions.get_stamp_age(report.stamp) < STALE_TIMEOUT_S
            if report.run == self._run_id and is_fresh:
                self._tokens.setdefault(namespace, report.ticket)
        tokens = [self._tokens.get(namespace, NO_TOKEN) for namespace in self._robot_namespaces]
        if any(token != NO_TOKEN for token in tokens):
            request = Arm(
                run=self._run_id, stops=self._stop_count, tickets=tokens, at_start=self._at_start
            )
            self._publisher.publish(request)

    def _is_request_answered(self) -> bool:
        """Return whether each robot is armed, or has replaced the token that was requested."""
        for namespace in self._requested_namespaces:
            report = self._get_report(namespace)
            has_replaced_token = (
                namespace in self._tokens and self._tokens[namespace] != report.ticket
            )
            if not (report.armed or has_replaced_token):
                return False
        return True

    def _have_pose_checks_ended(self) -> bool:
        reports = [self._get_report(namespace) for namespace in self._requested_namespaces]
        unverified = [report for report in reports if report.armed and not report.pose_verified]
        if not unverified:
            return True
        if any(report.reason == StopReason.POSE_CHECK for report in unverified):
            self._last_pose_check_time = time.monotonic()
        return time.monotonic() - self._last_pose_check_time > POSE_CHECK_PAUSE_TIMEOUT_S

    def _get_outcome(self, namespace: str) -> ArmingOutcome:
        report = self._get_report(namespace)
        if report.armed:
            return ArmingOutcome.ARMED if report.pose_verified else ArmingOutcome.POSE_UNVERIFIED
        floor = self._node.floors[self._team_namespace]
        if namespace in self._tokens and not floor.checked[self._robot_namespaces.index(namespace)]:
            return ArmingOutcome.CHECK_FAILED
        return ArmingOutcome.NOT_ARMED

    def _describe_outcome(self, namespace: str, outcome: ArmingOutcome) -> str:
        reason_text = self._get_report(namespace).held
        descriptions = {
            ArmingOutcome.ARMED: "armed",
            ArmingOutcome.POSE_UNVERIFIED: f"ARMED, BUT HELD: {reason_text}",
            ArmingOutcome.CHECK_FAILED: "NOT ARMED: a check above failed",
            ArmingOutcome.NOT_ARMED: f"NOT ARMED: {reason_text}",
        }
        return descriptions[outcome]


def _arm_robots(arguments: list[str]) -> None:
    robot_names = [argument for argument in arguments if argument != AT_START_OPTION]
    ArmingRequest(OperatorNode(), robot_names, at_start=AT_START_OPTION in arguments).run()


if __name__ == "__main__":
    run_and_exit(lambda: _arm_robots(sys.argv[1:]))
