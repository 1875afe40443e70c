"""The twin's time step, and the columns of its internal state of one body.

The twin is the built-in 2D simulator, and a body is a robot or the ball. The first six columns are
x, y, yaw, vx, vy and yaw rate, as in `scene.arena`. Keeping all of a body's state in one row keeps
it within two cache lines.
"""

from marl_core.scene.arena import BODY_STATE_SIZE, STEP_S

SUBSTEP_COUNT = 4
SUBSTEP_S = STEP_S / SUBSTEP_COUNT

COLUMN_COUNT = BODY_STATE_SIZE + 9
(
    COS_YAW,
    SIN_YAW,
    PREVIOUS_VX,  # the velocities at the start of the current substep
    PREVIOUS_VY,
    PREVIOUS_YAW_RATE,
    LEFT_SPEED,  # the wheel speeds, in m/s
    RIGHT_SPEED,
    LEFT_TARGET_SPEED,  # the commanded wheel speeds, in m/s
    RIGHT_TARGET_SPEED,
) = range(BODY_STATE_SIZE, COLUMN_COUNT)
