"""The configuration of one robot's driver and supervisor.

The driver node filters the robot's velocity commands. The supervisor node is a watchdog that sends
zero velocity while the driver is silent. The launcher derives the configuration from the experiment
and writes it as JSON, so that these two nodes need neither the settings schema (pydantic) nor the
task (numba).
"""

import json
from dataclasses import dataclass
from pathlib import Path

from marl_core.errors import UserError
from marl_core.scene.diff_drive import DiffDriveParameters


@dataclass(frozen=True)
class DriverConfig:
    """The configuration of one robot. Topic names are relative to the run's ROS namespace.

    Attributes:
        robot_name: The robot's name in the experiment.
        robot_index: The robot's index in `body_names`.
        settings_digest: The hash of the experiment's settings. A world node, which publishes all
            robots' poses, is ignored if it has another digest.
        is_simulated: Whether the base is simulated.
        body_names: The names of all robots, followed by that of the ball if there is one.
        team_drive_parameters: The fields of `DiffDriveParameters` for each robot.
        ball_radius_m: The radius of the ball.
        walls: For each edge of the arena, the x and y of its outward unit normal, and its
            distance from the centre in m.
        pillars: The x, y and radius of each pillar, in m.
        has_solid_walls: Whether the edges are walls that the robot may touch. Otherwise the
            geofence keeps the robot `fence_margin_m` inside them.
        has_visible_walls: Whether scan points on an edge are walls, and not unknown obstacles.
        fence_margin_m: The minimum distance from the robot's outline to an edge without a wall.
        contact_speed_mps: The maximum closing speed at a contact. 0 forbids contact.
        reaction_time_s: The maximum delay from a command to the base's response.
        command_lag_s: The typical delay from a command to the base's response.
        cmd_vel_topic: The base's velocity command topic.
        is_cmd_vel_stamped: Whether that topic has the type TwistStamped, and not Twist.
        is_cmd_vel_reliable: Whether that topic is published with reliable QoS.
        odometry_topic: The base's odometry topic.
        poses_are_odometry: Whether the world derives poses from odometry, and not motion capture.
        has_simulated_stamps: Whether sensor stamps are in simulated time, and not wall-clock time.
        scan_topic: The lidar's topic, or None for a robot without a lidar.
        scan_pose: The lidar's x, y and yaw in the robot's frame.
        is_scan_stamped_at_end: Whether a scan's stamp is that of its last beam, and not its first.
        sector_count: The number of angular sectors into which the scan is reduced for the policy,
            each with its nearest range; may be 0.
        sector_range_m: The value of a range sector without a hit.
        has_reflexes: Whether the base moves autonomously after a bump, as a Create 3 does.
        has_backup_limit: Whether the base limits reversing, so that the driver must not reverse.
        emergency_stop_service: The base's emergency stop service, or None if it has none.
    """

    robot_name: str
    robot_index: int
    settings_digest: str
    is_simulated: bool

    body_names: list[str]
    team_drive_parameters: list[list[float]]
    ball_radius_m: float
    walls: list[list[float]]
    pillars: list[list[float]]
    has_solid_walls: bool
    has_visible_walls: bool

    fence_margin_m: float
    contact_speed_mps: float
    reaction_time_s: float
    command_lag_s: float

    cmd_vel_topic: str
    is_cmd_vel_stamped: bool
    is_cmd_vel_reliable: bool
    odometry_topic: str
    poses_are_odometry: bool
    has_simulated_stamps: bool

    scan_topic: str | None
    scan_pose: tuple[float, float, float]
    is_scan_stamped_at_end: bool
    sector_count: int
    sector_range_m: float

    has_reflexes: bool
    has_backup_limit: bool
    emergency_stop_service: str | None

    @property
    def robot_count(self) -> int:
        """The number of robots in the experiment."""
        return len(self.team_drive_parameters)

    @property
    def drive_parameters(self) -> DiffDriveParameters:
        """The dimensions and limits of this robot."""
        return DiffDriveParameters._make(self.team_drive_parameters[self.robot_index])


def load_driver_config(path: Path) -> DriverConfig:
    """Read a file that `save_driver_config` wrote.

    Raises:
        UserError: If the file is unreadable, is not JSON, or has other fields.
    """
    try:
        return DriverConfig(**json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        # `brief` is the ROS parameter that holds `path`.
        raise UserError(
            f"brief: '{path}' is not a driver configuration file. Start a robot's nodes with "
            "`marl robot` or robot.launch.py, which write one"
        ) from error
