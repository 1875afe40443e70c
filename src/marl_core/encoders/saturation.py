"""The saturation level of a robot with diminishing reward, which is part of its tabular state.

Diminishing reward reduces a robot's reward once its sum over the last `shaping.window` steps
reaches `shaping.tau`. The headroom is tau minus that sum. A table has one block of rows for each
level: 0 if the headroom is above one unit of reward, 1 if it is at most one unit, and 2 if there is
none left.
"""

import math

from marl_core.env.agent_features import HEADROOM_SCALE
from marl_core.env.specs import NO_COLUMN
from marl_core.utils.jit import Array, no_alloc_kernel

SATURATION_LEVEL_COUNT = 3
UNSATURATED, NEARLY_SATURATED, SATURATED = range(SATURATION_LEVEL_COUNT)
# The observation has h / (|h| + HEADROOM_SCALE) for a headroom h. This is that value for h = 1,
# rounded up to two decimals so that float32 rounding cannot move h = 1 to level 0.
UNIT_HEADROOM_THRESHOLD = math.ceil(100 / (1 + HEADROOM_SCALE)) / 100


@no_alloc_kernel
def get_saturation_level(observation: Array, headroom_column: int) -> int:
    """Return the level of one observation, or `UNSATURATED` if `headroom_column` is `NO_COLUMN`."""
    if headroom_column == NO_COLUMN:
        return UNSATURATED
    scaled_headroom = observation[headroom_column]
    if scaled_headroom <= 0:
        return SATURATED
    return NEARLY_SATURATED if scaled_headroom < UNIT_HEADROOM_THRESHOLD else UNSATURATED
