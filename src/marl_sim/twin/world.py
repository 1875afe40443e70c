"""The twin: a batch of planar worlds with differential-drive robots and an optional ball."""

import numpy as np

from marl_core.scene.arena import BODY_STATE_SIZE, Arena
from marl_core.utils import rng
from marl_core.utils.jit import Array
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict, Stateful
from marl_sim.twin import contacts, randomization, stepping
from marl_sim.twin.state_layout import COLUMN_COUNT, SUBSTEP_S

# Two robots approach at up to twice the top speed. The extra 10% covers randomised wheel gains.
MAX_CLOSING_SPEED_RATIO = 2.2


class Twin(Stateful):
    """The batched 2D simulator. It implements `marl_sim.base.World`.

    Args:
        arena: The scene of every environment.
        env_count: The number of environments.
        seeds: The seed of each environment, in ascending order, [envs]. Those with one seed belong
            to one training run. If given, each call of `set_poses` samples a new command delay,
            wheel gains and pose noise.

    Attributes:
        true_state: The exact state, [envs, bodies, 6]. It is a strided view.
        measured_state: The same with pose noise, [envs, bodies, 6].
    """

    def __init__(self, arena: Arena, env_count: int, seeds: Array | None = None) -> None:
        body_count = len(arena.body_names)
        self._state = stepping.TwinState(
            bodies=np.zeros((env_count, body_count, COLUMN_COUNT)),
            measured_bodies=np.zeros((env_count, body_count, BODY_STATE_SIZE)),
            randomization=randomization.create_nominal_parameters(env_count, body_count),
            rng_states=np.zeros(env_count, np.uint64),
        )
        self.true_state = self._state.bodies[..., :BODY_STATE_SIZE]
        self.measured_state = self._state.measured_bodies
        max_speed = max(robot.max_speed for robot in arena.robots)
        self._parameters = stepping.TwinParameters(
            drive_parameters=arena.drive_parameters,
            collision_model=contacts.build_collision_model(arena),
            max_closing_distance=MAX_CLOSING_SPEED_RATIO * max_speed * SUBSTEP_S,
        )
        self._scratch = contacts.allocate_scratch(arena, env_count)
        self._is_randomized = seeds is not None
        if seeds is not None:
            indices_within_run = np.arange(env_count) - np.searchsorted(seeds, seeds)
            all_envs = np.ones(env_count, bool)
            # `rng.TWIN` identifies the random number stream of domain randomisation.
            rng.reseed_rng_states(
                self._state.rng_states, all_envs, seeds, rng.TWIN, indices_within_run
            )

        self._step_batch = cache_numba_dispatch(stepping.step_batch)

    def set_poses(self, env_mask: Array, poses: Array) -> None:
        stepping.set_batch_poses(env_mask, poses, self._state)
        if self._is_randomized:
            randomization.sample_batch(env_mask, self._state.rng_states, self._state.randomization)

    def step(self, commands: Array) -> None:
        self._step_batch(commands, self._state, self._parameters, self._scratch)

    def update_markers(self, regions: Array) -> None:
        """Do nothing: the twin has no GUI."""

    def close(self) -> None:
        """Do nothing: the twin holds no external resources."""

    def state_dict(self) -> StateDict:
        return {
            "measured_state": self._state.measured_bodies,
            "internal_state": self._state.bodies,
            "randomization": self._state.randomization,
            "rng_states": self._state.rng_states,
        }
