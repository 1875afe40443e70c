"""The ROS part of `marl stop`: python -m marl_nodes.tools.stop [--if-any]

With `--if-any`, a domain without a team is not an error. It needs rclpy, but not marl_msgs.

A team is the set of ROS nodes of one run. Its world node confirms a stop in its periodic `Floor`
message, and each robot's driver node does so in its `Report`.
"""

import sys
import time

from rclpy.duration import Duration
from std_msgs.msg import Bool

from marl_core.errors import MarlError
from marl_core.hardware.stop_reason import StopReason
from marl_nodes import DISCOVERY_DURATION_S
from marl_nodes.ros import topics
from marl_nodes.ros.interfaces import find_interface
from marl_nodes.ros.shutdown import run_and_exit
from marl_nodes.tools.operator_node import FLOOR_TYPE_NAME, OperatorNode

IF_ANY_OPTION = "--if-any"
STOP_QUEUE_DEPTH = 10
# DDS requests acknowledgements only with its periodic heartbeat.
DDS_ACK_TIMEOUT_S = DISCOVERY_DURATION_S + 1
MANUAL_CHECK_ADVICE = "check by eye that nothing moves"


class StopRequest:
    """One emergency stop of all teams on the domain."""

    def __init__(self, node: OperatorNode, expects_team: bool) -> None:
        """With `expects_team`, it is an error if the domain has no team."""
        self._node = node
        self._expects_team = expects_team
        self._start_time = time.monotonic()
        self._publisher = node.create_publisher(Bool, topics.STOP, STOP_QUEUE_DEPTH)
        self._printed_names: set[str] = set()
        self._can_read_responses = False

    def run(self) -> None:
        """Repeat the stop until discovery is over, so that every team and recorder receives it.

        Raises:
            MarlError: If a world or a robot does not confirm the stop.
        """
        self._publish_stop()  # before the slow import of marl_msgs
        self._can_read_responses = find_interface(FLOOR_TYPE_NAME) is not None
        self._node.wait_for_responses(self._is_complete, self._publish_stop)
        self._publish_stop()
        if not self._can_read_responses and self._publisher.get_subscription_count():
            self._wait_for_dds_acknowledgements()
            return
        self._check_confirmations()
        if self._expects_team and not self._node.floors:
            raise MarlError(self._node.describe_missing_world())

    def _get_confirmations(self) -> dict[str, bool]:
        """Return, for each known world and robot, whether it reports that it has stopped."""
        node = self._node
        confirmations = {
            f"{team_namespace}/world": floor.stopped
            for team_namespace, floor in node.floors.items()
        }
        for team_namespace in node.floors:
            confirmations |= dict.fromkeys(node.get_robot_namespaces(team_namespace), False)
        for robot_namespace, report in node.reports.items():
            # NO_EMERGENCY_STOP means that the base's stop service is absent or has not confirmed.
            has_base_stopped = report.base_reason != StopReason.NO_EMERGENCY_STOP
            confirmations[robot_namespace] = report.stopped and has_base_stopped
        return confirmations

    def _publish_stop(self) -> None:
        """Publish the stop once, and print any new confirmations."""
        self._publisher.publish(Bool(data=True))
        for name, has_stopped in self._get_confirmations().items():
            if has_stopped and name not in self._printed_names:
                self._printed_names.add(name)
                print(f"{name}: stopped", flush=True)

    def _is_complete(self) -> bool:
        matched_count = self._publisher.get_subscription_count()
        has_team = bool(self._node.floors if self._can_read_responses else matched_count)
        return (
            matched_count >= self._node.count_subscribers(topics.STOP)
            and time.monotonic() - self._start_time > DISCOVERY_DURATION_S
            and all(self._get_confirmations().values())
            and (has_team or not self._expects_team)
        )

    def _wait_for_dds_acknowledgements(self) -> None:
        print(f"{topics.STOP}: sent. Without marl_msgs, the robots' answers cannot be listed")
        if not self._publisher.wait_for_all_acked(Duration(seconds=DDS_ACK_TIMEOUT_S)):
            raise MarlError(f"a node did not acknowledge the stop; {MANUAL_CHECK_ADVICE}")

    def _check_confirmations(self) -> None:
        confirmations = self._get_confirmations()
        unconfirmed_names = [name for name, has_stopped in confirmations.items() if not has_stopped]
        for name in unconfirmed_names:
            report = self._node.reports.get(name)
            if report is not None and report.stopped:
                print(f"{name}: NO ANSWER from its base's emergency stop")
            else:
                print(f"{name}: NO ANSWER")
        if unconfirmed_names:
            raise MarlError(f"no answer from {', '.join(unconfirmed_names)}; {MANUAL_CHECK_ADVICE}")


def _stop_robots(arguments: list[str]) -> None:
    StopRequest(OperatorNode(), expects_team=IF_ANY_OPTION not in arguments).run()


if __name__ == "__main__":
    run_and_exit(lambda: _stop_robots(sys.argv[1:]))
