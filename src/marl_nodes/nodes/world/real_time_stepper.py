"""Steps physical, emulated or `ros_gz` robots by the clock, without waiting for any of them.

Each robot's driver node filters its velocity commands for safety, and publishes a `Report` of what
it executed. The `Floor` message gives the drivers all poses, their permission to move and any
commands of a reset. The referee node applies the task's rules. It may request a restart, which
moves bodies (the robots and the ball) within an episode, as for a kick-off.
"""

import math
import time
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from marl_msgs.msg import Body, Episode, Floor, Report, State

from marl_core.hardware.driver_config_builder import get_edge_margins
from marl_core.hardware.override_counter import OverrideCounter
from marl_core.hardware.reset.reset_controller import ResetController
from marl_core.hardware.stop_reason import ROUTINE_REASONS, StopReason
from marl_core.hardware.timing import CONTROL_PERIOD_S
from marl_core.referee.referee import compute_initial_poses
from marl_core.scene.arena import STEP_S
from marl_core.utils.files import warn_on_os_error
from marl_core.utils.jit import Array
from marl_nodes.nodes.world.arming_handler import ArmingHandler
from marl_nodes.nodes.world.checkpoint_collector import CheckpointCollector
from marl_nodes.nodes.world.membership import REFEREE
from marl_nodes.nodes.world.pose_tracker import PoseTracker
from marl_nodes.nodes.world.robot_monitor import RobotMonitor
from marl_nodes.nodes.world.stepper import StepperContext
from marl_nodes.ros import conversions, qos_profiles, topics
from marl_nodes.ros.base_node import BaseNode
from marl_sim.gazebo.ros_gz import RosGzSimulator

CYCLES_PER_STEP = round(STEP_S / CONTROL_PERIOD_S)
WARNING_DEBOUNCE_S = 1.0  # a condition must last this long before it is logged


def get_override_reason(report: Report, state: State) -> StopReason:
    """Return why the driver that sent `report` did not execute the action for `state`, or NONE."""
    reason = StopReason(report.reason)
    is_late = (report.episode, report.step) != (state.episode, state.step)
    return StopReason.LATE_ACTION if is_late and reason in ROUTINE_REASONS else reason


class RealTimeStepper:
    """A `Stepper` that measures the bodies instead of simulating them.

    It publishes a `Floor` message in each control cycle, and a `State` in every CYCLES_PER_STEP.
    It cannot set poses. So before an episode or after a restart, the states pause while a
    `ResetController` drives the robots to the requested poses.
    """

    def __init__(self, node: BaseNode, context: StepperContext) -> None:
        self._node = node
        self._context = context
        # It publishes each `State`, and holds the latest one and the actions that respond to it.
        self._channel = context.channel
        self._arena = context.task_spec.arena
        experiment = context.experiment
        self._robot_names = experiment.robot_names
        self._is_simulated = experiment.world_traits.is_simulated
        self._settings_digest = experiment.compute_settings_digest()
        # The distance in m from the arena's edge at which each driver may stop its robot.
        self._edge_margins = np.array(get_edge_margins(experiment, self._arena))
        self._initial_poses = compute_initial_poses(experiment)

        self._pose_tracker = PoseTracker(node, experiment, self._arena)
        self._arming = ArmingHandler(node, context, self._pose_tracker)
        self._robot_monitor = RobotMonitor(
            node, context, self._pose_tracker, self._arming.handle_report
        )
        self._override_counter = OverrideCounter(self._robot_names, context.run_directory)
        self._checkpoint_collector = None
        # Learners on the robots' own computers send their checkpoints over the network.
        if experiment.is_onboard:
            self._checkpoint_collector = CheckpointCollector(node, context)
        self._floor_publisher = node.add_publisher(Floor, topics.FLOOR, qos_profiles.RELIABLE)
        self._simulator: RosGzSimulator | None = None

        self._cycle_count = 0
        self._reset_controller: ResetController | None = None
        self._state_after_reset = State()
        self._create_reset_controller(self._initial_poses).warm_up()  # loads its numba kernels
        self._warning = ""
        self._warning_change_time = 0.0
        self._logged_warning = ""

    def start_episodes(self, first_episode: Episode) -> None:
        """Start any simulator, the reset for `first_episode` and the control cycle's timer."""
        experiment = self._context.experiment
        if experiment.world_traits.uses_ros_gz_bridge:
            self._simulator = RosGzSimulator(
                self._arena,
                experiment.floor,
                self._initial_poses,
                self._context.run_directory / "ros_gz",
                self._node.get_namespace(),
            )
        self._start_episode_reset(first_episode)
        self._context.run_control.enter_running_phase()
        self._node.add_steady_timer(CONTROL_PERIOD_S, self._run_control_cycle)

    def on_response(self) -> None:
        """Do nothing, since only the clock advances this world."""

    def _run_control_cycle(self) -> None:
        """Publish one `Floor`. In every CYCLES_PER_STEP, also advance the reset or the episode."""
        if self._context.run_control.has_ended:
            return
        current_time = time.monotonic()
        stamp = conversions.get_current_stamp()
        self._arming.poll_stop_socket()  # for an emergency stop from a process on this computer
        self._context.interlock.check_while_running()  # raises if a simulation finds real hardware
        self._cycle_count += 1
        is_step_due = self._cycle_count % CYCLES_PER_STEP == 0
        bodies = self._pose_tracker.estimate_states(current_time)
        active_mask = self._get_active_mask(current_time)
        if is_step_due and self._reset_controller is not None:
            self._step_reset_controller(self._reset_controller, bodies, active_mask, current_time)
        floor = self._build_floor(stamp, bodies, active_mask, current_time)
        self._floor_publisher.publish(floor)
        # `wanted` is the ball's goal pose, while a reset waits for its placement.
        if floor.wanted and self._simulator is not None:
            self._simulator.set_ball_position(floor.wanted[0].x, floor.wanted[0].y)
        if is_step_due:
            self._publish_step(stamp, bodies, active_mask, current_time)
        elif self._reset_controller is None and len(self._channel.actions) < active_mask.sum():
            self._channel.republish_state()  # an observation or an action may have been lost

    def _get_active_mask(self, current_time: float) -> Array:
        """Return whether each robot can take part in a step [robots]."""
        if not self._context.membership.is_responsive(REFEREE, current_time):
            return np.zeros(len(self._robot_names), bool)
        reasons = self._robot_monitor.get_inactivity_reasons(current_time)
        return np.array([not reason for reason in reasons])

    def _step_reset_controller(
        self, controller: ResetController, bodies: Array, active_mask: Array, current_time: float
    ) -> None:
        # Before the first state, a team that was launched together waits until all are active.
        # With `is_onboard`, each robot starts its own nodes instead.
        is_waiting_for_team = (
            self._channel.state is None
            and not self._context.experiment.is_onboard
            and not active_mask.all()
        )
        reports = self._robot_monitor.get_reports(current_time)
        # In a pose check, a robot turns in place to verify that the tracked pose is its own.
        is_checking_pose = any(report.reason == StopReason.POSE_CHECK for report in reports)
        movable_mask = active_mask
        if is_waiting_for_team or is_checking_pose:
            movable_mask = np.zeros_like(active_mask)
        margins = self._edge_margins + self._pose_tracker.get_drift_bounds()
        ball_age_s = self._pose_tracker.get_pose_ages(current_time)[-1]  # unused without a ball
        controller.step(bodies, movable_mask, margins, ball_age_s)

    def _build_floor(
        self, stamp: Time, bodies: Array, active_mask: Array, current_time: float
    ) -> Floor:
        robot_count = len(self._robot_names)
        robot_filters = self._pose_tracker.filters[:robot_count]
        measured_poses = np.array([pose_filter.measurement for pose_filter in robot_filters])
        floor = Floor(
            stamp=stamp,
            run=self._context.run_id,
            settings=self._settings_digest,
            bodies=conversions.array_to_bodies(self._arena.body_names, bodies),
            # For each robot: the age of its pose in s, and the bound on its odometry error in m.
            ages=self._pose_tracker.get_pose_ages(current_time)[:robot_count],
            drifts=self._pose_tracker.get_drift_bounds(),
            measured=conversions.array_to_bodies(self._robot_names, measured_poses),
            tilts=[pose_filter.tilt for pose_filter in robot_filters],
            driver_connected=self._robot_monitor.get_connected_flags(current_time),
        )
        self._arming.write_arming_fields(floor)
        controller = self._reset_controller
        if controller is not None:
            homing_commands = np.where(active_mask[:, np.newaxis], controller.commands, 0.0)
            floor.homing = homing_commands.ravel().tolist()  # each robot's (v, w) towards its goal
            if controller.needs_ball_placement:
                floor.wanted = conversions.array_to_bodies(
                    self._arena.body_names[-1:], controller.goal_poses[-1:]
                )
        return floor

    def _publish_step(
        self, stamp: Time, bodies: Array, active_mask: Array, current_time: float
    ) -> None:
        """Publish the next state if there is one, and otherwise only the clock."""
        reports = self._robot_monitor.get_reports(current_time)
        state = self._advance_episode(reports) if active_mask.any() else None
        if state is None:
            self._channel.publish_clock(stamp)
            return
        sector_count = max(len(report.ranges) for report in reports)
        ranges: list[float] = []
        for report in reports:
            ranges.extend(report.ranges or [math.nan] * sector_count)
        state.ranges = ranges
        state.benched = (~active_mask).tolist()  # the inactive robots
        self._channel.publish_state(state, stamp, bodies)

    def _advance_episode(self, reports: list[Report]) -> State | None:
        """Act on the referee's response to the latest state. Return the next state, if any."""
        if self._reset_controller is not None:
            return self._finish_reset(self._reset_controller)
        state = self._channel.state
        assert state is not None
        next_episode = self._channel.get_next_episode()
        if next_episode is not None:
            self._context.run_control.finish_episode(next_episode)
            if not self._context.run_control.has_ended:
                self._save_override_counts()
                self._start_episode_reset(next_episode)
            return None
        commands = np.array([(report.v, report.w) for report in reports])
        # `choice` is the index of the discrete action that the driver is executing.
        next_state = self._channel.build_next_state([report.choice for report in reports], commands)
        restart_bodies = self._channel.get_restart_bodies()
        if restart_bodies is not None:
            self._start_restart(state.bodies, restart_bodies, next_state)
            return None
        if self._context.membership.get_acknowledged_step(REFEREE) != (state.episode, state.step):
            return None  # the referee has not processed this state yet
        self._override_counter.add_step([get_override_reason(report, state) for report in reports])
        return next_state

    def _create_reset_controller(self, goal_poses: Array) -> ResetController:
        has_human_operator = not self._is_simulated
        floor_settings = self._context.experiment.floor
        return ResetController(self._arena, floor_settings, goal_poses, has_human_operator)

    def _start_episode_reset(self, episode: Episode) -> None:
        goal_poses = conversions.bodies_to_poses(episode.start, self._arena.body_names)
        self._reset_controller = self._create_reset_controller(goal_poses)
        self._state_after_reset = State(episode=episode.episode)

    def _start_restart(
        self, current_bodies: list[Body], goal_bodies: list[Body], next_state: State
    ) -> None:
        """Start a reset to `goal_bodies` within the episode. `next_state` follows that reset."""
        current_poses = conversions.bodies_to_poses(current_bodies, self._arena.body_names)
        goal_poses = conversions.bodies_to_poses(goal_bodies, self._arena.body_names)
        is_unmoved = (goal_poses == current_poses).all(axis=1)
        goal_poses[is_unmoved] = math.nan  # such a body has no goal
        self._reset_controller = self._create_reset_controller(goal_poses)
        self._state_after_reset = next_state

    def _finish_reset(self, controller: ResetController) -> State | None:
        """Return the state that follows the reset, once that has finished."""
        if not controller.is_finished:
            return None
        if controller.has_timed_out:
            self._node.get_logger().warning(
                "not all robots reached their start poses within floor.homing_timeout; continuing"
            )
        self._reset_controller = None
        return self._state_after_reset

    def on_tick(self) -> None:
        """Check the simulator, and log a changed warning. The world node calls it periodically."""
        if self._simulator is not None:
            self._simulator.check_processes()
        current_time = time.monotonic()
        warning = self._build_warning(current_time)
        if warning != self._warning:
            self._warning = warning
            self._warning_change_time = current_time
        is_stable = current_time - self._warning_change_time >= WARNING_DEBOUNCE_S
        if is_stable and warning != self._logged_warning:
            self._logged_warning = warning
            self._node.get_logger().warning(warning or "all robots are ready")

    def _build_warning(self, current_time: float) -> str:
        """Return what needs the operator's attention, or an empty string."""
        if self._arming.is_stopped:
            return StopReason.EMERGENCY_STOP.description
        warnings = self._robot_monitor.list_warnings(current_time)
        controller = self._reset_controller
        if controller is not None and not self._is_simulated and controller.operator_instruction:
            warnings.append(controller.operator_instruction)
        return " | ".join(warnings)

    def get_health(self) -> tuple[bool, str]:
        """Return whether there is no warning, and a short message for /diagnostics."""
        if self._warning:
            return False, self._warning
        return True, "playing" if self._reset_controller is None else "driving to the start poses"

    def _save_override_counts(self) -> None:
        with warn_on_os_error("the counts of overridden steps"):
            self._override_counter.save()

    def finalize(self) -> dict[str, Any]:
        """Save the results, and return the fields to add to the run's summary."""
        self._save_override_counts()
        if self._checkpoint_collector is not None:
            self._context.run_control.publish_heartbeat()  # the learners exit when they receive it
            self._checkpoint_collector.collect_checkpoints()
        # The fraction of steps in which each robot's driver did not execute its action.
        return {"override_share": self._override_counter.compute_override_shares()}

    def close(self) -> None:
        if self._simulator is not None:
            self._simulator.close()
