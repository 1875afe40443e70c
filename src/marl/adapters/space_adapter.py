"""Convert between an external environment's Gymnasium spaces and the arrays of marl's learners."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from pettingzoo import ParallelEnv

from marl_core.errors import UserError
from marl_core.utils.jit import Array

CONTINUOUS_ACTION_SIZE = 2  # marl's learners always output two numbers in [-1, 1]


class SpaceAdapter:
    """The observation and action spaces of one agent.

    Attributes:
        agent: The agent's id in the environment.
        is_continuous: Whether its action space is a `Box`, rather than `Discrete`.
        observation_size: The length of a flattened observation.
        action_count: The number of discrete actions, or `CONTINUOUS_ACTION_SIZE`.

    Raises:
        UserError: marl's learners do not support one of the spaces.
    """

    def __init__(self, env: ParallelEnv, agent: Any) -> None:
        self.agent = agent
        self.observation_space = env.observation_space(agent)
        self.action_space = env.action_space(agent)
        if (
            isinstance(self.observation_space, spaces.Dict)
            and "action_mask" in self.observation_space.spaces
        ):
            raise UserError(f"{agent} has an action mask, which marl's learners do not support")
        self.is_continuous = _is_supported_box(self.action_space)
        if not (self.is_continuous or isinstance(self.action_space, spaces.Discrete)):
            raise UserError(
                f"{agent} has the action space {self.action_space}; marl's learners take a "
                "Discrete space, or a bounded Box of one or two numbers"
            )
        self.observation_size: int = spaces.flatdim(self.observation_space)
        self.action_count = (
            CONTINUOUS_ACTION_SIZE if self.is_continuous else int(self.action_space.n)
        )

    def flatten_observation(self, observation: Any) -> Array:
        """Return one observation as a vector [observation_size]."""
        return np.asarray(spaces.flatten(self.observation_space, observation))

    def flatten_observations(self, observations: Any, env_count: int) -> Array:
        """Return the observations of a batched environment as [envs, observation_size]."""
        if isinstance(self.observation_space, spaces.Box):
            return np.reshape(observations, (env_count, -1))
        items = iterate(batch_space(self.observation_space, env_count), observations)
        return np.array([self.flatten_observation(item) for item in items])

    def convert_actions(self, actions: Array) -> Array:
        """Map indices [envs] or numbers in [-1, 1] [envs, 2] into the action space."""
        space = self.action_space
        if not self.is_continuous:
            return np.asarray(space.start + actions)
        fractions = (actions[:, : space.low.size].reshape(-1, *space.shape) + 1) / 2
        return np.asarray(space.low + fractions * (space.high - space.low), space.dtype)

    def convert_action(self, action: Array) -> Any:
        """Map one action of a policy into the action space."""
        converted = self.convert_actions(np.asarray(action)[None])[0]
        return converted if self.is_continuous else int(converted)


def _is_supported_box(space: spaces.Space[Any]) -> bool:
    if not isinstance(space, spaces.Box):
        return False
    return space.is_bounded() and space.low.size <= CONTINUOUS_ACTION_SIZE
