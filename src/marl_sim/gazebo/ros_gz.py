"""The world `ros_gz`: an unmodified `gz sim` with the DiffDrive system, behind `ros_gz_bridge`."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import yaml

from marl_core.errors import MarlError, UserError
from marl_core.scene import physics_constants as physics
from marl_core.scene.arena import BALL, Arena, Robot
from marl_core.settings.real_time import FloorSettings
from marl_core.utils.jit import Array
from marl_sim.gazebo import sdf, subprocesses
from marl_sim.gazebo.body_models import WHEEL_JOINTS, ModelPlacement
from marl_sim.gazebo.sdf_elements import format_plugin

POSE_RATE_HZ = 25
ODOM_RATE_HZ = 20
# Gazebo's systems offer only linear drag. It is set to match the rolling loss at this speed.
DRAG_MATCHING_SPEED_MPS = 0.15
SET_POSE_TIMEOUT_MS = 3000
UNWRAPPED_YAML_WIDTH = 1e9  # characters, so that PyYAML never folds a line


class BridgeEntry(NamedTuple):
    """One topic in a `ros_gz_bridge` configuration file. The field names are that file's keys."""

    ros_topic_name: str
    gz_topic_name: str
    ros_type_name: str
    gz_type_name: str
    direction: str = "GZ_TO_ROS"


def find_executables() -> tuple[str, str]:
    """Return the paths of `gz` and of `parameter_bridge`. Raises UserError if one is missing."""
    prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
    search_path = os.pathsep.join(f"{prefix}/lib/ros_gz_bridge" for prefix in prefixes if prefix)
    gz_path = shutil.which("gz")
    bridge_path = shutil.which("parameter_bridge", path=search_path)
    if not (gz_path and bridge_path):
        package = f"ros-{os.environ.get('ROS_DISTRO', 'jazzy')}-ros-gz"
        raise UserError(
            f"world: ros_gz is not installed here. Install the package {package} and source that "
            "ROS 2, or choose the world `emulated`, which needs neither"
        )
    return gz_path, bridge_path


def build_world_sdf(arena: Arena, initial_poses: Array) -> str:
    """Return the SDF world, with the bodies at `initial_poses` [bodies, 3]."""
    dynamics_plugins = [_format_drive_plugin(robot) for robot in arena.robots]
    if arena.ball:
        dynamics_plugins.append(_format_drag_plugin())
    pose_plugin = format_plugin(
        "PosePublisher",
        publish_link_pose="false",
        publish_model_pose="true",
        publish_nested_model_pose="true",  # Harmonic publishes no model's pose without it
        update_frequency=POSE_RATE_HZ,
    )
    placements = {}
    for index, name in enumerate(arena.body_names):
        x, y, yaw = initial_poses[index].tolist()
        placements[name] = ModelPlacement(x, y, yaw, dynamics_plugins[index] + pose_plugin)
    return sdf.build_real_time_world(arena, placements)


def _format_drag_plugin() -> str:
    # In 1/s: the deceleration divided by the speed. The mass factor adds the rotational inertia.
    drag_rate = physics.ROLLING_DRAG + physics.ROLLING_DECELERATION / DRAG_MATCHING_SPEED_MPS
    drag = -drag_rate * physics.ROLLING_MASS_FACTOR * physics.BALL_MASS  # N for each m/s
    # xU, yV and zW are the linear damping coefficients along x, y and z.
    return format_plugin("Hydrodynamics", link_name="link", xU=drag, yV=drag, zW=drag)


def _format_drive_plugin(robot: Robot) -> str:
    profile = robot.profile
    left_joint, right_joint = WHEEL_JOINTS
    angular_acceleration = 2 * profile.acceleration / profile.track
    return format_plugin(
        "DiffDrive",
        left_joint=left_joint,
        right_joint=right_joint,
        wheel_separation=profile.track,
        wheel_radius=profile.wheel_radius,
        odom_publish_frequency=ODOM_RATE_HZ,
        min_linear_acceleration=-profile.acceleration,
        max_linear_acceleration=profile.acceleration,
        min_angular_acceleration=-angular_acceleration,
        max_angular_acceleration=angular_acceleration,
    )


def build_bridge_config(arena: Arena, floor: FloorSettings) -> list[dict[str, str]]:
    """Return the entries of the bridge's configuration file.

    Each has one direction, because a bidirectional bridge stops Gazebo from publishing its clock.
    `floor`, the settings of the lab's localisation, names the motion capture topics.
    """
    entries = [
        BridgeEntry(
            ros_topic_name="/clock",
            gz_topic_name=f"/world/{sdf.WORLD_NAME}/clock",
            ros_type_name="rosgraph_msgs/msg/Clock",
            gz_type_name="gz.msgs.Clock",
        )
    ]
    for name in arena.body_names:
        pose = BridgeEntry(
            ros_topic_name=floor.get_mocap_topic(name),
            gz_topic_name=f"/model/{name}/pose",
            ros_type_name="geometry_msgs/msg/PoseStamped",
            gz_type_name="gz.msgs.Pose",
        )
        entries.append(pose)
    for robot in arena.robots:
        twist_type = "TwistStamped" if robot.profile.stamped else "Twist"
        command = BridgeEntry(
            ros_topic_name=robot.profile.get_topic("cmd_vel", robot.name),
            gz_topic_name=f"/model/{robot.name}/cmd_vel",
            ros_type_name=f"geometry_msgs/msg/{twist_type}",
            gz_type_name="gz.msgs.Twist",
            direction="ROS_TO_GZ",
        )
        odometry = BridgeEntry(
            ros_topic_name=robot.profile.get_topic("odom", robot.name),
            gz_topic_name=f"/model/{robot.name}/odometry",
            ros_type_name="nav_msgs/msg/Odometry",
            gz_type_name="gz.msgs.Odometry",
        )
        entries += [command, odometry]
    return [entry._asdict() for entry in entries]


class RosGzSimulator:
    """Runs `gz sim` and the bridge as child processes.

    Args:
        arena: The scene.
        floor: The settings that name the pose topics.
        initial_poses: The x, y and yaw of each body, [bodies, 3].
        output_directory: Receives `world.sdf`, `bridge.yaml` and the logs. The two files also work
            with ros_gz's own launch files.
        namespace: The bridge node's ROS namespace.
    """

    def __init__(
        self,
        arena: Arena,
        floor: FloorSettings,
        initial_poses: Array,
        output_directory: Path,
        namespace: str,
    ) -> None:
        self._gz_path, bridge_path = find_executables()
        self._output_directory = output_directory
        output_directory.mkdir(exist_ok=True)
        world_path = output_directory / "world.sdf"
        world_path.write_text(build_world_sdf(arena, initial_poses))
        config_path = output_directory / "bridge.yaml"
        config_path.write_text(yaml.safe_dump(build_bridge_config(arena, floor), sort_keys=False))

        # ROS parses a parameter's value as YAML, so the path is quoted.
        path_yaml = yaml.safe_dump(str(config_path), default_style='"', width=UNWRAPPED_YAML_WIDTH)
        quoted_path = path_yaml.strip()
        ros_arguments = ["-r", f"__ns:={namespace}", "-p", f"config_file:={quoted_path}"]
        commands = {
            "gz": [self._gz_path, "sim", "-s", "-r", str(world_path)],
            "bridge": [bridge_path, "--ros-args", *ros_arguments],
        }
        subprocesses.isolate_transport()
        self._processes = {
            name: subprocesses.start_process(command, self._get_log_path(name))
            for name, command in commands.items()
        }
        self._set_pose_process: subprocess.Popen[bytes] | None = None

    def _get_log_path(self, process_name: str) -> Path:
        return self._output_directory / f"{process_name}.log"

    def check_processes(self) -> None:
        """Raise a MarlError if the simulator or the bridge has exited."""
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise MarlError(f"ros_gz: {name} has ended; see {self._get_log_path(name)}")

    def set_ball_position(self, x: float, y: float) -> None:
        """Request a new position in m, without blocking. The ball keeps its velocity.

        The call is ignored while an earlier request is pending.
        """
        if self._set_pose_process and self._set_pose_process.poll() is None:
            return
        request = f'name: "{BALL}" position {{x: {x} y: {y} z: {physics.BALL_RADIUS}}}'
        command = [self._gz_path, "service", "-s", f"/world/{sdf.WORLD_NAME}/set_pose"]
        command += ["--reqtype", "gz.msgs.Pose", "--reptype", "gz.msgs.Boolean"]
        command += ["--timeout", str(SET_POSE_TIMEOUT_MS), "--req", request]
        self._set_pose_process = subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def close(self) -> None:
        """Terminate the simulator and the bridge, and wait for every child process."""
        for process in self._processes.values():
            process.communicate()  # a process from `start_process` ends when its stdin closes
        if self._set_pose_process:
            self._set_pose_process.wait()
