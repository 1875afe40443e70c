"""Resets an episode on physical robots: they drive to their poses, then the ball is placed.

*Homing* is the phase in which the robots drive. A body is a robot or the ball, which is last.
"""

import math

import numpy as np

from marl_core.hardware.array_types import Array
from marl_core.hardware.reset.homing_planner import HomingPlanner
from marl_core.hardware.timing import STALE_TIMEOUT_S
from marl_core.scene.arena import BODY_STATE_SIZE, POSE_SIZE, STEP_S, VX, VY, Arena, X, Y
from marl_core.settings.real_time import FloorSettings

BALL_POSITION_TOLERANCE_M = 0.12
BALL_SPEED_TOLERANCE_MPS = 0.08
SETTLE_DURATION_S = 0.3  # from the end of the reset to the next step
OPERATOR_EXIT_DURATION_S = 3.0  # the same, if an operator has to leave the arena
UNREADY_ROBOT_TIMEOUT_S = 2.0  # for which the reset waits for a robot that is not ready
EXTRA_EDGE_MARGIN_M = 0.01  # keeps the planned paths inside the robots' geofences
WARM_UP_OFFSET = 0.2  # from the goal poses, in m and rad, so that the planner has work to do


class ResetController:
    """One reset. Call `step` every `STEP_S` until `is_finished`.

    Attributes:
        goal_poses: [bodies, 3]. A body whose goal is NaN may stay where it is.
        commands: [robots, 2]. Each robot's forward speed in m/s and turn rate in rad/s.
        needs_ball_placement: Whether the robots have stopped, and the ball is not yet at its goal.
        has_timed_out: Whether the robots drove for longer than `floor.homing_timeout`.
        is_finished: Whether the episode may continue.
    """

    def __init__(
        self, arena: Arena, floor: FloorSettings, goal_poses: Array, has_operator: bool
    ) -> None:
        """Prepare the reset.

        Args:
            arena: The walls, pillars and bodies.
            floor: The real-time settings, for the homing timeout and the reaction time.
            goal_poses: [bodies, 3]. The x, y and yaw of each body's goal, or NaN.
            has_operator: Whether a person, and not a simulator, places the ball.
        """
        robot_count = len(arena.robots)
        self.goal_poses = goal_poses
        self.commands = np.zeros((robot_count, 2))
        self.needs_ball_placement = False
        self.has_timed_out = False
        self.is_finished = False
        self._homing_timeout_s = floor.homing_timeout
        self._planner = HomingPlanner(arena, goal_poses[:robot_count], floor.reaction)
        self._has_goal = ~np.isnan(goal_poses[:robot_count, X])
        self._has_ball_goal = arena.ball and not math.isnan(goal_poses[-1, X])
        self._required_settle_s = SETTLE_DURATION_S
        if has_operator and self._has_ball_goal:
            self._required_settle_s = OPERATOR_EXIT_DURATION_S
        self._is_homing_finished = False
        self._homing_duration_s = 0.0
        self._settled_duration_s = 0.0
        self._unready_durations_s = np.zeros(robot_count)

    @property
    def operator_instruction(self) -> str:
        """The text that tells the operator what to do, or an empty string."""
        if self.needs_ball_placement:
            x, y, _ = self.goal_poses[-1]
            return f"put the ball at x = {x:.2f} m, y = {y:.2f} m"
        if self._has_ball_goal and self._is_homing_finished:
            return "the ball is in place; stand clear"
        return ""

    def warm_up(self) -> None:
        """Load the planner's numba kernels, which takes longer than a step."""
        robot_count = len(self.commands)
        velocity_size = BODY_STATE_SIZE - POSE_SIZE
        bodies = np.pad(self.goal_poses + WARM_UP_OFFSET, ((0, 0), (0, velocity_size)))  # at rest
        self._planner.compute_commands(
            bodies, is_movable=np.ones(robot_count, bool), edge_margins_m=np.zeros(robot_count)
        )

    def step(
        self, bodies: Array, is_ready: Array, edge_margins_m: Array, ball_age_s: float
    ) -> None:
        """Advance the reset by `STEP_S`, and update the attributes.

        Args:
            bodies: [bodies, 6]. The current x, y, yaw, vx, vy and yaw rate.
            is_ready: [robots]. Whether each robot can drive. One that cannot is left where it is
                after `UNREADY_ROBOT_TIMEOUT_S`.
            edge_margins_m: [robots]. The distance from the arena's edge at which each robot's
                safety filter may stop it, including odometry drift.
            ball_age_s: The age of the ball's latest measurement.
        """
        self.commands[:] = 0
        self._unready_durations_s = np.where(is_ready, 0, self._unready_durations_s + STEP_S)
        # Wait indefinitely if no robot with a goal is ready. Otherwise, in a pursuit task, a
        # captured prey that cannot drive away would be captured again at every step.
        relevant_readiness = is_ready[self._has_goal] if self._has_goal.any() else is_ready
        if not relevant_readiness.any():
            self._settled_duration_s = 0.0
            return
        # Homing never restarts, since the operator may have entered the arena.
        if not self._is_homing_finished:
            self._step_homing(bodies, is_ready, edge_margins_m)
        if self._is_homing_finished and self._has_ball_goal:
            self.needs_ball_placement = self._is_ball_misplaced(bodies[-1], ball_age_s)
        if self._is_homing_finished and not self.needs_ball_placement:
            self._settled_duration_s += STEP_S
        else:
            self._settled_duration_s = 0.0
        self.is_finished = self._settled_duration_s >= self._required_settle_s

    def _step_homing(self, bodies: Array, is_ready: Array, edge_margins_m: Array) -> None:
        margins = edge_margins_m + EXTRA_EDGE_MARGIN_M
        commands = self._planner.compute_commands(bodies, is_ready, margins)
        self._homing_duration_s += STEP_S
        self.has_timed_out = self._homing_duration_s > self._homing_timeout_s
        unready_durations = self._unready_durations_s
        is_awaited = (unready_durations > 0) & (unready_durations < UNREADY_ROBOT_TIMEOUT_S)
        have_all_arrived = self._planner.is_finished and not is_awaited.any()
        self._is_homing_finished = have_all_arrived or self.has_timed_out
        if not self._is_homing_finished:
            self.commands[:] = commands

    def _is_ball_misplaced(self, ball_state: Array, ball_age_s: float) -> bool:
        distance_m = math.dist(ball_state[[X, Y]], self.goal_poses[-1, [X, Y]])
        speed_mps = math.hypot(ball_state[VX], ball_state[VY])
        return (
            distance_m > BALL_POSITION_TOLERANCE_M
            or speed_mps > BALL_SPEED_TOLERANCE_MPS
            or ball_age_s > STALE_TIMEOUT_S
        )
