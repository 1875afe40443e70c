"""The description of a scene, for both the twin (the built-in 2D simulator) and Gazebo.

The arena frame has its origin at the centre of the floor. Lengths are in m. A *body* is a robot or
the ball.
"""

import math
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from marl_core.scene.colours import Colour
from marl_core.scene.diff_drive import DiffDriveParameters
from marl_core.settings.robot_profile import Profile
from marl_core.utils.jit import Array

STEP_S = 0.1  # the control period
BALL = "ball"  # the ball's body name

# The columns of a body's state in the arena frame, in m, rad, m/s and rad/s.
X, Y, YAW, VX, VY, YAW_RATE = range(6)
POSE_SIZE = 3
BODY_STATE_SIZE = 6
# The columns of `Arena.walls`.
WALL_NORMAL_X, WALL_NORMAL_Y, WALL_OFFSET = range(3)
# The column of `Arena.pillars` after X and Y.
PILLAR_RADIUS = 2

MAX_PARALLEL_SINE = 0.1  # of the angle between two walls that count as parallel
CORNER_TOLERANCE_M = 1e-6  # how far outside a wall a computed corner may be


@dataclass(frozen=True)
class Robot:
    """One robot in an arena. `max_speed` is the limit of each wheel, in m/s.

    `profile` has the dimensions, limits and topics of its model of robot.
    """

    name: str
    max_speed: float
    colour: Colour
    profile: Profile


@dataclass(frozen=True)
class Region:
    """A virtual disc, such as a food item. The task moves it, and nothing collides with it.

    Attributes:
        radius: The radius in m.
        colour: The colour in which it is drawn.
        height: The height in m at which it is drawn.
    """

    radius: float
    colour: Colour
    height: float = 0.0


@dataclass(frozen=True)
class Mark:
    """A fixed floor marking, centred at (x, y). Later marks are drawn on top of earlier ones.

    It is a rectangle of `width` along x and `depth` along y. With `depth` 0, it is a disc whose
    diameter is `width`.
    """

    x: float
    y: float
    width: float
    depth: float
    colour: Colour


@dataclass(frozen=True)
class Arena:
    """A rectangular floor and everything on it.

    Attributes:
        width: The size along x, in m.
        depth: The size along y, in m.
        robots: The robots, in the experiment's order.
        regions: The virtual discs, whose positions are in `Task.regions`.
        marks: The floor markings.
        obstacles: The x, y and radius of each pillar, in m.
        corner: The length in m that a diagonal wall cuts from each side at each corner, so that
            the ball cannot be trapped there.
        ball: Whether there is a ball. It is the last body.
        walled: Whether Gazebo has walls. If not, only the driver nodes, which filter the robots'
            velocity commands, keep the robots inside.
        board: The row and column counts of a grid game, (0, 0) for a game with nothing to display,
            or None in a task with physics. A game has no bodies: on a board, the first regions are
            the players' pieces.
    """

    width: float
    depth: float
    robots: tuple[Robot, ...]
    regions: tuple[Region, ...] = ()
    marks: tuple[Mark, ...] = ()
    obstacles: tuple[tuple[float, float, float], ...] = ()
    corner: float = 0.0
    ball: bool = False
    walled: bool = True
    board: tuple[int, int] | None = None

    @property
    def body_names(self) -> list[str]:
        """The robots' names, and then the ball's if there is one."""
        if self.board:
            return []
        names = [robot.name for robot in self.robots]
        return [*names, BALL] if self.ball else names

    @property
    def pillars(self) -> Array:
        """`obstacles` as an array [pillars, 3]."""
        return np.array(self.obstacles, dtype=float).reshape(-1, 3)

    @property
    def robot_radii(self) -> Array:
        return np.array([robot.profile.radius for robot in self.robots])

    @property
    def max_robot_radius(self) -> float:
        return float(self.robot_radii.max())

    @property
    def drive_parameters(self) -> Array:
        """One row for each robot, whose columns are the fields of `DiffDriveParameters`."""
        max_robot_radius = self.max_robot_radius
        rows = [
            DiffDriveParameters(
                max_speed=robot.max_speed,
                radius=robot.profile.radius,
                half_track=robot.profile.track / 2,
                max_turn_rate=robot.profile.max_turn,
                acceleration=robot.profile.acceleration,
                mass=robot.profile.mass,
                max_robot_radius=max_robot_radius,
            )
            for robot in self.robots
        ]
        return np.array(rows)

    @property
    def walls(self) -> Array:
        """[walls, 3]: each wall's outward unit normal (x, y), and its distance from the origin.

        The first wall is the one at +x.
        """
        half_width = self.width / 2
        half_depth = self.depth / 2
        walls = [
            (1.0, 0.0, half_width),
            (0.0, 1.0, half_depth),
            (-1.0, 0.0, half_width),
            (0.0, -1.0, half_depth),
        ]
        if self.corner:
            component = 0.5**0.5  # of a diagonal unit normal
            offset = (half_width + half_depth - self.corner) * component
            for normal_x, normal_y in product((component, -component), repeat=2):
                walls.append((normal_x, normal_y, offset))
        return np.array(walls)

    @property
    def corners(self) -> list[tuple[float, float]]:
        """The vertices of the boundary polygon, in clockwise order."""
        walls = self.walls
        normals = walls[:, :WALL_OFFSET]
        offsets = walls[:, WALL_OFFSET]
        vertices = []
        for pair in map(list, combinations(range(len(walls)), 2)):
            # The determinant of two unit normals is the sine of the angle between them.
            are_parallel = abs(np.linalg.det(normals[pair])) <= MAX_PARALLEL_SINE
            if are_parallel:
                continue
            intersection = np.linalg.solve(normals[pair], offsets[pair])
            if (normals @ intersection < offsets + CORNER_TOLERANCE_M).all():
                vertices.append((float(intersection[X]), float(intersection[Y])))
        return sorted(vertices, key=lambda vertex: math.atan2(vertex[X], vertex[Y]))
