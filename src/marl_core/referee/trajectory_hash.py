"""The hash by which two executions of an episode are shown to be identical."""

import hashlib

from marl_core.env.timestep import TimeStep
from marl_core.utils.jit import Array


class TrajectoryHasher:
    """Keeps a SHA-256 of the states and actions of each environment's current episode."""

    def __init__(self, env_count: int) -> None:
        self._hashes = [hashlib.sha256() for _ in range(env_count)]

    def update(self, timestep: TimeStep, bodies: Array, commands: Array) -> None:
        """Add one step. An environment that is at step 0 starts a new hash.

        Args:
            timestep: The step, with its observations (`features`) and discrete actions (`applied`).
            bodies: The poses and velocities of the robots and the ball, [envs, bodies, 6]. A grid
                or matrix game has none, so its observations are hashed instead.
            commands: The velocity commands that led to this step, [envs, robots, 2].
        """
        states = bodies if bodies.size > 0 else timestep.features
        for env_index, step in enumerate(timestep.step.tolist()):
            if step == 0:
                self._hashes[env_index] = hashlib.sha256()
            else:
                actions = timestep.applied[env_index].tobytes() + commands[env_index].tobytes()
                self._hashes[env_index].update(actions)
            self._hashes[env_index].update(states[env_index].tobytes())

    def get_digest(self, env_index: int) -> str:
        """Return the hexadecimal hash of the environment's episode so far."""
        return self._hashes[env_index].hexdigest()
