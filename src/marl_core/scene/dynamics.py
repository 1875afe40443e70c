"""Compiled drive and ball dynamics, for both the twin (the built-in 2D simulator) and Gazebo."""

from marl_core.scene import diff_drive
from marl_core.scene.arena import STEP_S
from marl_core.scene.diff_drive import DiffDriveParameters
from marl_core.scene.physics_constants import ROLLING_DECELERATION, ROLLING_DRAG
from marl_core.utils.jit import Array, kernel, no_alloc_kernel

_MIN_SPEED_MPS = 1e-9  # avoids division by zero for a ball at rest

compute_wheel_speeds = kernel(diff_drive.compute_wheel_speeds)
ramp_wheel_speeds = kernel(diff_drive.ramp_wheel_speeds)


@no_alloc_kernel
def get_drive_parameters(table: Array, row: int) -> DiffDriveParameters:
    """Return one row of a table with the columns of `Arena.drive_parameters`."""
    return DiffDriveParameters(
        max_speed=table[row, 0],
        radius=table[row, 1],
        half_track=table[row, 2],  # half the distance between the wheels
        max_turn_rate=table[row, 3],
        acceleration=table[row, 4],
        mass=table[row, 5],
        max_robot_radius=table[row, 6],  # of the arena's largest robot
        margin=table[row, 7],  # the clearance from the walls that the geofence enforces
    )


@kernel
def compute_rolling_loss(vx: float, vy: float) -> float:
    """Return the fraction of its velocity (m/s) that the ball loses to the floor in one step."""
    speed: float = max((vx * vx + vy * vy) ** 0.5, _MIN_SPEED_MPS)
    return min((ROLLING_DRAG + ROLLING_DECELERATION / speed) * STEP_S, 1.0)
