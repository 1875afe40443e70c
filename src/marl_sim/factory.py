"""Creates the world that an experiment selects.

A lockstep world advances only when it is stepped: it is Gazebo or the twin (the built-in 2D
simulator). Simulators are imported on demand, so that a process loads only the one that it runs.
"""

from typing import TYPE_CHECKING

from marl_core.scene.arena import Arena
from marl_core.settings.experiment import ExperimentSettings
from marl_sim.base import NullWorld, World
from marl_sim.gazebo import gui, ros_gz

if TYPE_CHECKING:
    from marl_sim.gazebo.world import GazeboWorld


def create_gazebo_world(arena: Arena, show_gui: bool) -> "GazeboWorld":
    """Start a Gazebo server in this process, and return its world of one environment."""
    from marl_sim.gazebo.world import GazeboWorld

    return GazeboWorld(arena, show_gui)


def create_world(experiment: ExperimentSettings, arena: Arena, env_count: int) -> World:
    """Return the experiment's lockstep world. Gazebo always has one environment."""
    if arena.board:  # a grid or matrix game, which has no physics
        return NullWorld(env_count)
    traits = experiment.world_traits
    if traits.needs_gazebo_bindings and not traits.is_real_time:
        return create_gazebo_world(arena, experiment.gui)
    from marl_sim.twin.world import Twin

    return Twin(arena, env_count)


def check_world_dependencies(experiment: ExperimentSettings) -> list[str]:
    """Check the display and the programs that the world needs.

    Returns:
        The Python dependencies that it needs besides, for `require_dependencies`.

    Raises:
        UserError: The GUI has no display, or ros_gz is not installed.
    """
    if experiment.gui:
        gui.check_display()
    if experiment.world_traits.uses_ros_gz_bridge:
        ros_gz.find_executables()
    return ["gazebo"] if experiment.world_traits.needs_gazebo_bindings else []
