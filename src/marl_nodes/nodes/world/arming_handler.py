"""Handles the operator's requests to arm and to stop the robots of a real-time world.

A robot may move only while its driver (the node that filters its velocity commands) is armed. The
driver publishes a random token, which messages call a ticket. It holds a lease: it stays armed only
while the world's periodic `Floor` message keeps granting that token.
"""

from marl_msgs.msg import Arm, Floor, Report

from marl_core.hardware.arming_lease import NO_TOKEN, ArmingAuthority
from marl_nodes.nodes.world.pose_tracker import PoseTracker
from marl_nodes.nodes.world.pre_arm_checks import PreArmChecks
from marl_nodes.nodes.world.stepper import StepperContext
from marl_nodes.onboard.stop_socket import StopListener
from marl_nodes.ros import qos_profiles, topics
from marl_nodes.ros.base_node import BaseNode


class ArmingHandler:
    """Connects an `ArmingAuthority` to the arm topic, the stop topic and the local stop socket."""

    def __init__(self, node: BaseNode, context: StepperContext, pose_tracker: PoseTracker) -> None:
        is_simulated = context.experiment.world_traits.is_simulated
        self._run_id = context.run_id
        self._robot_count = len(context.experiment.robots)
        self._pose_tracker = pose_tracker
        self._authority = ArmingAuthority(self._robot_count, is_simulated)
        self._pre_arm_checks = None if is_simulated else PreArmChecks(node, context)
        self._ever_armed_indices: set[int] = set()
        self._stop_listener = StopListener("world", node.context.get_domain_id())
        node.add_stop_subscription(self._authority.trigger_emergency_stop)
        node.add_subscription(Arm, topics.ARM, self._on_arm_request, qos_profiles.RELIABLE)

    @property
    def is_stopped(self) -> bool:
        """Whether an emergency stop is in effect."""
        return self._authority.is_stopped

    def poll_stop_socket(self) -> None:
        """Trigger an emergency stop if a process on this computer has requested one."""
        if self._stop_listener.is_stop_requested():
            self._authority.trigger_emergency_stop()

    def handle_report(self, robot_index: int, report: Report) -> None:
        """Pass the arming state in a driver's report to the `ArmingAuthority`."""
        if report.armed:
            self._ever_armed_indices.add(robot_index)
        self._authority.handle_driver_report(
            robot_index, report.ticket, report.armed, report.stopped
        )

    def write_arming_fields(self, floor: Floor) -> None:
        """Set the fields of `floor` that renew or revoke the drivers' leases."""
        floor.checked = [self._has_passed_checks(index) for index in range(self._robot_count)]
        floor.granted = self._authority.granted_tokens
        floor.stopped = self._authority.is_stopped
        floor.stops = self._authority.stop_count

    def _has_passed_checks(self, robot_index: int) -> bool:
        return self._pre_arm_checks is None or self._pre_arm_checks.has_passed(robot_index)

    def _on_arm_request(self, request: Arm) -> None:
        if request.run != self._run_id or len(request.tickets) != self._robot_count:
            return
        if self._pre_arm_checks is not None:
            self._pre_arm_checks.check_request(request)
        tokens = [
            token if self._has_passed_checks(robot_index) else NO_TOKEN
            for robot_index, token in enumerate(request.tickets)
        ]
        if all(token == NO_TOKEN for token in tokens):
            return
        previous_tokens = list(self._authority.granted_tokens)
        # `stops` is the count of emergency stops that the requester last saw. A request from before
        # the latest stop is rejected.
        if not self._authority.grant_tokens(request.stops, tokens):
            return
        for robot_index, token in enumerate(tokens):
            if token not in (NO_TOKEN, previous_tokens[robot_index]):
                self._reset_localization(robot_index, request.at_start)

    def _reset_localization(self, robot_index: int, is_at_start: bool) -> None:
        """Clear a newly armed robot's frozen pose, and reset its odometry if it is at its start.

        A pose is frozen if motion capture keeps repeating it while the robot is commanded to move.
        A robot that has never been armed is assumed to be at its start pose.
        """
        self._pose_tracker.filters[robot_index].clear_frozen_pose()
        localizers = self._pose_tracker.localizers
        if localizers and (is_at_start or robot_index not in self._ever_armed_indices):
            localizers[robot_index].reset()
