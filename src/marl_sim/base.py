"""The interface of a lockstep world. A world moves bodies, and knows nothing about the task.

A lockstep world advances only when `step` is called: it is Gazebo or the twin (the built-in 2D
simulator). A body is a robot or the ball.
"""

from typing import Protocol

import numpy as np

from marl_core.scene.arena import BODY_STATE_SIZE
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict, Stateful


class World(Protocol):
    """A batch of simulated environments that share one `Arena`.

    Both state arrays are [envs, bodies, 6], with the columns `X` to `YAW_RATE` of `scene.arena`.
    The world updates them in place, and callers must not write to them.
    """

    @property
    def true_state(self) -> Array:
        """The exact pose and velocity of each body."""

    @property
    def measured_state(self) -> Array:
        """The state as a pose tracker reports it. Only a randomised twin adds noise."""

    def set_poses(self, env_mask: Array, poses: Array) -> None:
        """Put the bodies at rest at `poses` [envs, bodies, 3], where `env_mask` [envs] is True."""

    def step(self, commands: Array) -> None:
        """Advance by `STEP_S`. `commands` [envs, robots, 2] is in m/s and rad/s."""

    def update_markers(self, regions: Array) -> None:
        """Draw the regions (discs such as food) at `regions` [regions, 2], if there is a GUI."""

    def close(self) -> None:
        """Release the world's processes and files."""


class NullWorld(Stateful):
    """The world of a grid or matrix game, which has no physics and no bodies."""

    def __init__(self, env_count: int) -> None:
        self.true_state = np.zeros((env_count, 0, BODY_STATE_SIZE))
        self.measured_state = self.true_state

    def set_poses(self, env_mask: Array, poses: Array) -> None:
        pass

    def step(self, commands: Array) -> None:
        pass

    def update_markers(self, regions: Array) -> None:
        pass

    def close(self) -> None:
        pass

    def state_dict(self) -> StateDict:
        return {}
