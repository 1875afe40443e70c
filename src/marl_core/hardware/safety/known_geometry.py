"""The walls, pillars and other robots whose positions a robot knows without its lidar.

Positions and directions are complex numbers, x + iy.
"""

import numpy as np

from marl_core.hardware.array_types import Array, Points, X, Y
from marl_core.hardware.driver_config import DriverConfig
from marl_core.hardware.perception.pose_snapshot import PoseSnapshot
from marl_core.scene.diff_drive import DiffDriveParameters


class KnownGeometry:
    """The arena's edges as half-planes, and the other robots and the pillars as discs.

    Attributes:
        wall_normals: [walls]. The outward unit normals.
        other_robot_indices: [robots - 1]. The indices of all robots but `config.robot_index`.
        disc_radii: [discs]. The radii in m of the other robots, and then of the pillars.
    """

    def __init__(self, config: DriverConfig) -> None:
        normal_x, normal_y, wall_offsets = np.array(config.walls).T
        pillar_x, pillar_y, pillar_radii = np.array(config.pillars).reshape(-1, 3).T
        self.wall_normals = normal_x + 1j * normal_y
        self.other_robot_indices = np.delete(np.arange(config.robot_count), config.robot_index)
        robot_radii = [
            DiffDriveParameters._make(config.team_drive_parameters[robot_index]).radius
            for robot_index in self.other_robot_indices
        ]
        self.disc_radii = np.append(robot_radii, pillar_radii)
        self._wall_offsets = wall_offsets  # from the arena's centre, in m
        self._pillar_centres = pillar_x + 1j * pillar_y

    def get_disc_centres(self, snapshot: PoseSnapshot) -> Points:
        """Return the centres of the other robots and the pillars, in the order of `disc_radii`."""
        states = snapshot.estimated_states[self.other_robot_indices]
        return np.append(states[:, X] + 1j * states[:, Y], self._pillar_centres)

    def get_wall_distances(self, points: Points) -> Array:
        """Return [points, walls]: each signed distance in m, which is positive inside the arena."""
        return np.asarray(self._wall_offsets - (points[:, None] * self.wall_normals.conj()).real)
