"""The properties of each value of the setting `world`. Code tests these, and not the name.

A world is what moves the robots. `twin` is the built-in 2D simulator. `robots` is physical
hardware.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

WorldName = Literal["twin", "gazebo", "emulated", "ros_gz", "robots"]


@dataclass(frozen=True, kw_only=True)
class WorldTraits:
    """What distinguishes one world from another.

    Attributes:
        is_real_time: It steps by the wall clock and moves robots through driver nodes, which filter
            their velocity commands. Otherwise it waits for every robot's action before it steps.
        is_simulated: It moves no physical robot.
        is_batched: It steps many envs at once, and a resumed run is identical to an
            uninterrupted one.
        needs_gazebo_bindings: It runs Gazebo in process, and can open Gazebo's GUI.
        uses_emulator: The emulator node emulates the robots' bases and sensors.
        uses_ros_gz_bridge: A separate Gazebo server is connected through `ros_gz_bridge`. Its
            robots have no lidar, and its messages are stamped in simulation time.
    """

    is_real_time: bool = False
    is_simulated: bool = True
    is_batched: bool = False
    needs_gazebo_bindings: bool = False
    uses_emulator: bool = False
    uses_ros_gz_bridge: bool = False


WORLD_TRAITS: Mapping[str, WorldTraits] = {
    "twin": WorldTraits(is_batched=True),
    "gazebo": WorldTraits(needs_gazebo_bindings=True),
    "emulated": WorldTraits(is_real_time=True, needs_gazebo_bindings=True, uses_emulator=True),
    "ros_gz": WorldTraits(is_real_time=True, uses_ros_gz_bridge=True),
    "robots": WorldTraits(is_real_time=True, is_simulated=False),
}
