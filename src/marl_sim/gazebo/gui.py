"""Gazebo's GUI, as a client of the server in this process."""

import os
import shutil
import subprocess
from pathlib import Path

from marl_core.errors import UserError
from marl_core.scene.arena import Arena
from marl_sim.gazebo import subprocesses

# The 3D view needs these plugins, whose panels are hidden.
_SUPPORT_PLUGINS = ("GzSceneManager", "InteractiveViewControl", "CameraTracking")
_HIDDEN_PANEL = """<gz-gui><property key="state" type="string">floating</property>
  <property key="width" type="double">5</property><property key="height" type="double">5</property>
  <property key="showTitleBar" type="bool">false</property></gz-gui>"""

# The camera frames an extent: the greater of the depth of the arena and this fraction of its width.
_FRAMED_WIDTH_FRACTION = 0.8
# The position of the camera, in multiples of that extent.
_CAMERA_Y_RATIO = -1.05
_CAMERA_Z_RATIO = 1.17


def check_display() -> None:
    """Raise a UserError if there is neither an X11 nor a Wayland display."""
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise UserError("gui: there is no display to open Gazebo's window on (DISPLAY is unset)")


def start_gui(arena: Arena, config_directory: Path) -> "subprocess.Popen[bytes]":
    """Start the GUI process. Closing the result's stdin closes the window."""
    if not shutil.which("gz"):
        raise UserError("gui: the `gz` command is not on the PATH")
    config_path = config_directory / "gui.config"
    config_path.write_text(_build_config(arena))
    command = ["gz", "sim", "-g", "--gui-config", str(config_path)]
    return subprocesses.start_process(command, Path(os.devnull))


def _build_config(arena: Arena) -> str:
    """Return a view of the whole arena, with no controls that could pause or edit the world."""
    extent = max(arena.width * _FRAMED_WIDTH_FRACTION, arena.depth)
    camera_y = _CAMERA_Y_RATIO * extent
    camera_z = _CAMERA_Z_RATIO * extent
    support_plugins = "".join(
        f'<plugin filename="{name}" name="{name}">{_HIDDEN_PANEL}</plugin>'
        for name in _SUPPORT_PLUGINS
    )
    return f"""<?xml version="1.0"?>
<window><width>1200</width><height>850</height><dialog_on_exit>false</dialog_on_exit></window>
<plugin filename="MinimalScene" name="3D View">
  <gz-gui><property key="showTitleBar" type="bool">false</property>
    <property key="state" type="string">docked</property></gz-gui>
  <engine>ogre2</engine><scene>scene</scene><horizontal_fov>55</horizontal_fov>
  <ambient_light>0.7 0.7 0.7</ambient_light><background_color>0.82 0.86 0.9</background_color>
  <camera_pose>0 {camera_y} {camera_z} 0 0.9 1.5708</camera_pose>
</plugin>{support_plugins}"""
