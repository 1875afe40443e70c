"""Derives and saves the `DriverConfig` of a robot. Drivers must not import this module.

A driver is the node that filters a robot's velocity commands. The settings section `floor` holds
the localisation and the safety limits of the physical arena.
"""

from dataclasses import asdict
from pathlib import Path
from typing import cast

from marl_core.hardware.driver_config import DriverConfig
from marl_core.hardware.safety.speed_limits import OBSTACLE_CLEARANCE_M
from marl_core.scene.arena import Arena
from marl_core.scene.physics_constants import BALL_RADIUS
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.task import ArenaSettings
from marl_core.utils.files import write_json

# The contact speed is the maximum closing speed at which a robot may touch a robot, pillar or wall.
DEFAULT_CONTACT_SPEED_MPS = 0.1
BALL_GAME_CONTACT_SPEED_MPS = 0.25


def build_driver_config(
    experiment: ExperimentSettings, arena: Arena, robot_name: str
) -> DriverConfig:
    """Return the configuration of the driver of `robot_name`."""
    robot_index = experiment.robot_names.index(robot_name)
    profile = experiment.robots[robot_index].profile
    floor = experiment.floor
    task_settings = cast(ArenaSettings, experiment.task)
    # The robots behind the ros_gz bridge have no lidar and no emergency stop service.
    is_bridged = experiment.world_traits.uses_ros_gz_bridge
    scan_topic = None
    if profile.scan and not is_bridged:
        scan_topic = profile.get_topic("scan", robot_name)
    emergency_stop_service = None
    if profile.emergency_stop and not is_bridged:
        emergency_stop_service = profile.get_topic("emergency_stop", robot_name)
    return DriverConfig(
        robot_name=robot_name,
        robot_index=robot_index,
        settings_digest=experiment.compute_settings_digest(),
        is_simulated=experiment.world_traits.is_simulated,
        body_names=arena.body_names,
        # One row of `DiffDriveParameters` for each robot in the arena, opponents included.
        team_drive_parameters=arena.drive_parameters.tolist(),
        ball_radius_m=BALL_RADIUS,
        walls=arena.walls.tolist(),
        pillars=arena.pillars.tolist(),
        has_solid_walls=experiment.has_walls(arena),
        has_visible_walls=_has_visible_walls(experiment),
        fence_margin_m=floor.margin,  # between the robot's footprint and the arena's edge
        contact_speed_mps=_get_contact_speed(experiment, arena),
        reaction_time_s=floor.reaction,  # from a stop command to the base's braking
        command_lag_s=floor.lag,  # the base's typical command latency
        cmd_vel_topic=profile.get_topic("cmd_vel", robot_name),
        is_cmd_vel_stamped=profile.stamped,
        is_cmd_vel_reliable=profile.reliable,
        odometry_topic=profile.get_topic("odom", robot_name),
        poses_are_odometry=floor.poses == "odom",
        has_simulated_stamps=is_bridged,  # the sensors' header stamps follow Gazebo's clock
        scan_topic=scan_topic,
        scan_pose=profile.scan_pose,
        is_scan_stamped_at_end=profile.scan_stamp == "end",
        # The angular sectors of the range observation, if the driver fills them from its lidar.
        sector_count=task_settings.sectors if floor.ranges == "scan" else 0,
        sector_range_m=task_settings.sight,
        has_reflexes=profile.reflexes,
        has_backup_limit=profile.backup_limit,  # the base may refuse to reverse
        emergency_stop_service=emergency_stop_service,
    )


def save_driver_config(config: DriverConfig, path: Path) -> None:
    """Write `config` to `path` as JSON, for `load_driver_config`."""
    write_json(path, asdict(config))


def get_edge_margins(experiment: ExperimentSettings, arena: Arena) -> list[float]:
    """Return the distance in m from the arena's edge at which each driver may stop its robot."""
    margins = []
    for robot_name in experiment.robot_names:
        config = build_driver_config(experiment, arena, robot_name)
        if config.scan_topic and not config.has_visible_walls:
            # If the edge has an undeclared wall, the lidar reports it as an unknown obstacle.
            margins.append(max(config.fence_margin_m, OBSTACLE_CLEARANCE_M))
        else:
            margins.append(config.fence_margin_m)
    return margins


def _get_contact_speed(experiment: ExperimentSettings, arena: Arena) -> float:
    if experiment.floor.contact_speed is not None:
        return experiment.floor.contact_speed
    # A base with reflexes, such as a Create 3, moves autonomously after a bump.
    if any(robot.profile.reflexes for robot in experiment.robots):
        return 0.0  # for all robots, since a bump by any of them triggers the reflex
    return BALL_GAME_CONTACT_SPEED_MPS if arena.ball else DEFAULT_CONTACT_SPEED_MPS


def _has_visible_walls(experiment: ExperimentSettings) -> bool:
    """Return whether the arena's edges are known to have walls that a lidar detects."""
    if experiment.floor.walls is None:
        return experiment.world_traits.uses_emulator and experiment.emulator.walls
    return experiment.floor.walls
