"""Drives robots to their start poses without collisions, by prioritised planning on a grid.

At every step the robots plan in order of priority, and each avoids the paths of those before it.
If no robot makes progress, the priorities rotate, which frees a robot that others have enclosed.

A body is a robot or the ball. `v` is a forward speed in m/s, and `w` a turn rate in rad/s.
"""

import math
from typing import NamedTuple

import numpy as np

from marl_core.hardware.array_types import Array, Points
from marl_core.hardware.reset.grid_search import compute_shortest_paths
from marl_core.hardware.safety import speed_limits
from marl_core.scene import se2
from marl_core.scene.arena import PILLAR_RADIUS, STEP_S, YAW, Arena, X, Y
from marl_core.scene.diff_drive import DiffDriveParameters
from marl_core.scene.physics_constants import BALL_RADIUS
from marl_core.tasks.common import steering

MIN_CELL_SIZE_M = 0.04
MAX_CELLS_PER_SIDE = 100

ARRIVAL_DISTANCE_M = 0.03
DEPARTURE_DISTANCE_M = 0.07  # a robot that has arrived counts as at its goal up to this distance
HEADING_TOLERANCE_RAD = 0.1
HEADING_DEADBAND_RAD = HEADING_TOLERANCE_RAD / 2  # at its goal, a robot turns until within this
DEADLOCK_TIMEOUT_S = 3
DEADLOCK_TIMEOUT_STEPS = round(DEADLOCK_TIMEOUT_S / STEP_S)
PROGRESS_DISTANCE_M = 0.07  # that any robot must move within the timeout

MIN_CLEARANCE_M = 0.025
PREFERRED_CLEARANCE_M = 0.08
MIN_WAITING_CLEARANCE_M = 2 * MIN_CLEARANCE_M  # from reserved paths, for a robot to stay in place
BRAKING_CLEARANCE_M = 0.01
REACTION_TIME_FACTOR = 2  # the planner allows for this multiple of the reaction time

# The costs that are added to a cell's base cost of 1.
PROXIMITY_COST = 6.0  # for each PREFERRED_CLEARANCE_M by which the clearance falls short of it
MAX_PROXIMITY_SHORTFALL = 4
RESERVED_CELL_COST = 3.0
MOVABLE_OBSTACLE_COST = 25.0
FIXED_OBSTACLE_COST = 400.0
# The cost rises with the depth inside a fixed obstacle, so that a path leads out of it.
PENETRATION_COST_FACTOR_PER_M = 10

LOOK_AHEAD_DISTANCE_M = 0.12
MAX_DRIVING_BEARING_RAD = 0.7  # above it the robot turns in place, since an arc leaves the path
HEADING_GAIN_PER_S = 3
APPROACH_GAIN_PER_S = 2


class _Clearances(NamedTuple):
    """The gaps in m from a robot's outline, if it is centred on each cell. Each is [x, y].

    Attributes:
        fixed: To the walls, the pillars and the robots that do not give way to it.
        movable: To the ball and the robots of lower priority.
        reserved: To the paths of the robots of higher priority.
    """

    fixed: Array
    movable: Array
    reserved: Array


class _Path(NamedTuple):
    """The cell centres to follow, and the goal that they lead to; None for a robot giving way."""

    waypoints: Points
    goal: complex | None


class _HomingCommand(NamedTuple):
    """A robot's velocity, and whether the robot has nothing left to do."""

    v: float
    w: float
    is_idle: bool


class HomingPlanner:
    """Computes the commands that take all robots to their goal poses.

    Attributes:
        is_finished: Whether, at the last step, all movable robots were idle and at their goals.
    """

    def __init__(self, arena: Arena, goal_poses: Array, reaction_time_s: float) -> None:
        """Build the grid.

        Args:
            arena: The walls, pillars and bodies.
            goal_poses: [robots, 3]. A robot whose goal is NaN only gives way to the others.
            reaction_time_s: The maximum delay from a command to a base's response.
        """
        self.is_finished = False
        self._arena = arena
        self._goal_poses = goal_poses
        self._reaction_time_s = reaction_time_s
        self._robot_count = len(goal_poses)
        self._drive_parameters = [DiffDriveParameters._make(row) for row in arena.drive_parameters]
        self._body_radii = np.append(arena.robot_radii, [BALL_RADIUS] if arena.ball else [])

        cell_size_m = max(MIN_CELL_SIZE_M, max(arena.width, arena.depth) / MAX_CELLS_PER_SIDE)
        corner_x = np.arange(-arena.width / 2, arena.width / 2, cell_size_m)
        corner_y = np.arange(-arena.depth / 2, arena.depth / 2, cell_size_m)
        # [x, y]. Like all positions in this class, each is the complex number x + iy, in m.
        self._cell_centres = corner_x[:, None] + 1j * corner_y + (1 + 1j) * cell_size_m / 2
        self._look_ahead_cell_count = max(round(LOOK_AHEAD_DISTANCE_M / cell_size_m), 1)

        # A wall is an outward unit normal, and its distance from the origin along that normal.
        normal_x, normal_y, wall_offsets = arena.walls.T
        wall_normals = normal_x + 1j * normal_y
        wall_distances = wall_offsets - (self._cell_centres[..., None] * wall_normals.conj()).real
        self._wall_distances = wall_distances.min(axis=-1)
        pillars = arena.pillars
        self._pillar_centres = pillars[:, X] + 1j * pillars[:, Y]
        centre_distances = abs(self._cell_centres[..., None] - self._pillar_centres)
        pillar_distances = centre_distances - pillars[:, PILLAR_RADIUS]
        self._pillar_distances = pillar_distances.min(axis=-1, initial=math.inf)

        self._priority_order = list(range(self._robot_count))
        self._is_at_goal = np.zeros(self._robot_count, bool)
        self._last_progress_positions = np.zeros(self._robot_count, complex)
        self._steps_without_progress = 0

    def compute_commands(self, bodies: Array, is_movable: Array, edge_margins_m: Array) -> Array:
        """Plan one step.

        Args:
            bodies: [bodies, 6]. The current x, y, yaw, vx, vy and yaw rate.
            is_movable: [robots]. Whether each robot can drive. The others are fixed obstacles.
            edge_margins_m: [robots]. The distance that each must keep from the arena's edge.

        Returns:
            [robots, 2]. The v and w of each robot.
        """
        positions = bodies[:, X] + 1j * bodies[:, Y]
        self._rotate_priorities_on_deadlock(positions[: self._robot_count])
        body_distances = abs(self._cell_centres[..., None] - positions) - self._body_radii
        reserved_distances = np.full(self._cell_centres.shape, math.inf)
        # The bodies that give way to the robot that is planning: the ball, and later robots.
        gives_way = np.ones(len(bodies), bool)
        gives_way[: self._robot_count] = is_movable
        commands = np.zeros((self._robot_count, 2))
        self.is_finished = True
        for robot_index in self._priority_order:
            if not is_movable[robot_index]:
                continue
            gives_way[robot_index] = False
            radius = self._body_radii[robot_index]
            margin = edge_margins_m[robot_index]
            clearances = self._compute_clearances(
                robot_index, margin, body_distances, gives_way, reserved_distances
            )
            goal = self._get_goal_position(robot_index, radius + margin)
            path = self._plan_path(positions[robot_index], goal, clearances)
            command = self._follow_path(robot_index, bodies[robot_index], path)
            is_goal_blocked = goal is not None and path.goal is None
            if is_goal_blocked or not command.is_idle:
                self.is_finished = False
            if not command.is_idle:
                path_distances = abs(self._cell_centres[..., None] - path.waypoints).min(axis=-1)
                reserved_distances = np.minimum(reserved_distances, path_distances - radius)
            safe_v = self._limit_speed(robot_index, bodies[robot_index, YAW], positions, command.v)
            commands[robot_index] = (safe_v, command.w)
        return commands

    def _rotate_priorities_on_deadlock(self, robot_positions: Points) -> None:
        self._steps_without_progress += 1
        if abs(robot_positions - self._last_progress_positions).max() > PROGRESS_DISTANCE_M:
            self._last_progress_positions = robot_positions
            self._steps_without_progress = 0
        elif self._steps_without_progress > DEADLOCK_TIMEOUT_STEPS:
            self._priority_order.append(self._priority_order.pop(0))
            self._steps_without_progress = 0

    def _compute_clearances(
        self,
        robot_index: int,
        edge_margin_m: float,
        body_distances: Array,
        gives_way: Array,
        reserved_distances: Array,
    ) -> _Clearances:
        """Return the clearance of each grid cell.

        Args:
            robot_index: The robot that is planning.
            edge_margin_m: The distance that it must keep from the arena's edge.
            body_distances: [x, y, bodies]. From each cell centre to each body's outline, in m.
            gives_way: [bodies]. Whether each body gives way to this robot.
            reserved_distances: [x, y]. From each cell centre to the nearest area that a robot of
                higher priority will drive through, in m.
        """
        is_fixed = ~gives_way
        is_fixed[robot_index] = False
        # Adding MIN_CLEARANCE_M cancels the clearance that the costs require of other obstacles.
        fence_distances = self._wall_distances - edge_margin_m + MIN_CLEARANCE_M
        static_distances = np.minimum(fence_distances, self._pillar_distances)
        fixed_distances = body_distances[..., is_fixed].min(axis=-1, initial=math.inf)
        movable_distances = body_distances[..., gives_way].min(axis=-1, initial=math.inf)
        radius = self._body_radii[robot_index]
        return _Clearances(
            fixed=np.minimum(static_distances, fixed_distances) - radius,
            movable=movable_distances - radius,
            reserved=reserved_distances - radius,
        )

    def _get_goal_position(self, robot_index: int, wall_distance_m: float) -> complex | None:
        """Return the goal, moved to at least `wall_distance_m` from the walls, or None."""
        x, y, _ = self._goal_poses[robot_index]
        if math.isnan(x):
            return None
        x, y = steering.clamp_to_walls(x, y, self._arena.walls, wall_distance_m)
        return complex(x, y)

    def _find_nearest_cell(self, position: complex) -> int:
        return int(abs(self._cell_centres - position).argmin())

    def _plan_path(self, start: complex, goal: complex | None, clearances: _Clearances) -> _Path:
        """Plan to `goal`. If it is None or on a reserved path, plan to leave those paths."""
        start_cell = self._find_nearest_cell(start)
        path_costs, predecessors = compute_shortest_paths(
            _compute_cell_costs(clearances).ravel(), self._cell_centres.shape[1], start_cell
        )
        goal_cell = None if goal is None else self._find_nearest_cell(goal)
        if goal_cell is not None and clearances.reserved.flat[goal_cell] > MIN_CLEARANCE_M:
            end_cell = goal_cell
        else:
            end_cell = _find_waiting_cell(start_cell, clearances, path_costs)
            goal = None
        cells = [end_cell]
        while cells[-1] != start_cell:
            cells.append(predecessors[cells[-1]])
        return _Path(self._cell_centres.ravel()[cells[::-1]], goal)

    def _follow_path(self, robot_index: int, body: Array, path: _Path) -> _HomingCommand:
        """Steer towards a point ahead on `path`, and at the goal turn to the goal's heading."""
        position = complex(body[X], body[Y])
        tolerance_m = DEPARTURE_DISTANCE_M if self._is_at_goal[robot_index] else ARRIVAL_DISTANCE_M
        is_at_goal = path.goal is not None and abs(path.goal - position) < tolerance_m
        self._is_at_goal[robot_index] = is_at_goal
        if is_at_goal:
            heading_error = se2.wrap_angle(self._goal_poses[robot_index, YAW] - body[YAW])
            w = 0.0
            if abs(heading_error) > HEADING_DEADBAND_RAD:
                w = HEADING_GAIN_PER_S * heading_error
            return _HomingCommand(0.0, w, is_idle=abs(heading_error) < HEADING_TOLERANCE_RAD)
        last_index = len(path.waypoints) - 1
        if path.goal is None and last_index == 0:
            return _HomingCommand(0.0, 0.0, is_idle=True)

        is_final_approach = last_index <= self._look_ahead_cell_count
        if is_final_approach and path.goal is not None:
            target = path.goal
        else:
            target = path.waypoints[min(self._look_ahead_cell_count, last_index)]
        local_target = (target - position) * np.exp(-1j * body[YAW])
        v, w = steering.compute_drive_command(
            local_target.real, local_target.imag, self._drive_parameters[robot_index]
        )
        if abs(np.angle(local_target)) >= MAX_DRIVING_BEARING_RAD:
            v = 0.0
        if is_final_approach:
            v = min(v, APPROACH_GAIN_PER_S * abs(local_target))
        return _HomingCommand(v, w, is_idle=False)

    def _limit_speed(self, robot_index: int, yaw: float, positions: Points, v: float) -> float:
        """Reduce `v` so that the robot can brake before the other robots and the pillars."""
        other_indices = np.delete(np.arange(self._robot_count), robot_index)
        centres = np.append(positions[other_indices], self._pillar_centres)
        radii = np.append(self._body_radii[other_indices], self._arena.pillars[:, PILLAR_RADIUS])
        min_distances = radii + self._body_radii[robot_index] + BRAKING_CLEARANCE_M
        return speed_limits.compute_safe_speed(
            v,
            headings=np.exp([1j * yaw]),
            obstacles=speed_limits.get_disc_obstacles(
                positions[robot_index], centres, min_distances
            ),
            deceleration=self._drive_parameters[robot_index].acceleration,
            reaction_time_s=REACTION_TIME_FACTOR * self._reaction_time_s,
        )


def _compute_cell_costs(clearances: _Clearances) -> Array:
    """Return [x, y]: the cost of entering each cell."""
    min_clearances = np.minimum(clearances.fixed, clearances.movable)
    shortfalls = np.clip(1 - min_clearances / PREFERRED_CLEARANCE_M, 0, MAX_PROXIMITY_SHORTFALL)
    reserved_costs = np.where(clearances.reserved < MIN_CLEARANCE_M, RESERVED_CELL_COST, 0.0)
    movable_costs = np.where(clearances.movable < MIN_CLEARANCE_M, MOVABLE_OBSTACLE_COST, 0.0)
    depth_factors = 1 - PENETRATION_COST_FACTOR_PER_M * (clearances.fixed - MIN_CLEARANCE_M)
    fixed_costs = np.where(
        clearances.fixed < MIN_CLEARANCE_M, FIXED_OBSTACLE_COST * depth_factors, 0.0
    )
    obstacle_costs = movable_costs + fixed_costs
    return np.asarray(1 + PROXIMITY_COST * shortfalls + reserved_costs + obstacle_costs)


def _find_waiting_cell(start_cell: int, clearances: _Clearances, path_costs: Array) -> int:
    """Return `start_cell` if it is off the reserved paths, or else the cheapest free cell."""
    is_free = clearances.reserved > PREFERRED_CLEARANCE_M
    is_free &= np.minimum(clearances.fixed, clearances.movable) > MIN_CLEARANCE_M
    if clearances.reserved.flat[start_cell] > MIN_WAITING_CLEARANCE_M or not is_free.any():
        return start_cell
    return int(np.where(is_free.ravel(), path_costs, math.inf).argmin())
