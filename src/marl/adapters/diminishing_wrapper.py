"""Diminishing reward for any `ParallelEnv`, with the same reward windows that marl's robots use.

Each agent sums its positive rewards over a sliding window of steps, and its reward is reduced once
that sum reaches the threshold tau (or gradually, with the `exponential` function).
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from marl.adapters.seeding import resolve_seed
from marl_core.env.agent_features import SHAPING_FEATURES
from marl_core.errors import UserError
from marl_core.rewards.diminishing import RewardWindow, ShapingOutput
from marl_core.settings.shaping import ShapingSettings
from marl_core.utils import rng

ByAgent = dict[Any, Any]
RNG_KEY_LIMIT = 2**63  # exclusive


class DiminishingReward(BaseParallelWrapper):  # type: ignore[misc]
    """Shapes each agent's reward by its own window. `info["raw_reward"]` keeps the original.

    Args:
        env: A single environment, not a batch.
        settings: The shaping of every agent. Its window is counted in the steps of `env`.
        observe: Whether to flatten each observation and append the window's `SHAPING_FEATURES`:
            tau minus the sum, scaled to [-1, 1], and the factor that multiplies the reward.
    """

    def __init__(self, env: ParallelEnv, settings: ShapingSettings, observe: bool) -> None:
        if hasattr(env, "num_envs"):
            raise UserError("diminishing_reward takes a single environment, not a batch")
        super().__init__(env)
        self._agent_indices = {agent: index for index, agent in enumerate(env.possible_agents)}
        agent_count = len(self._agent_indices)
        self._window = RewardWindow([[settings]] * agent_count, env_count=1, sample_tau=True)
        self._appends_features = observe
        # The first reset creates the generator, so that pickled copies sample different taus.
        self._generator: np.random.Generator | None = None
        # The window's arrays have a seed axis and an environment axis, here of length 1.
        self._rng_keys = np.zeros((1, agent_count, 1), np.uint64)
        self._step = np.zeros((1, 1), np.int64)
        self.observation_spaces = {}
        for agent in self._agent_indices:
            space = env.observation_space(agent)
            self.observation_spaces[agent] = _extend_space(space) if observe else space

    def observation_space(self, agent: Any) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None or self._generator is None:
            # `rng.TAU` is the id of the random stream for sampling tau.
            self._generator = np.random.default_rng([resolve_seed(seed), rng.TAU])
        observations, infos = self.env.reset(seed=seed, options=options)
        self._rng_keys[:] = self._generator.integers(RNG_KEY_LIMIT, size=self._rng_keys.shape)
        self._step[:] = 0
        return self._extend_observations(observations, self._update_window({})), infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        observations, raw_rewards, terminations, truncations, infos = self.env.step(actions)
        self._step += 1
        output = self._update_window(raw_rewards)
        rewards = {}
        infos = dict(infos)
        for agent, raw_reward in raw_rewards.items():
            rewards[agent] = output.reward.item(self._agent_indices[agent])
            infos[agent] = {"raw_reward": raw_reward, **infos.get(agent, {})}
        observations = self._extend_observations(observations, output)
        return observations, rewards, terminations, truncations, infos

    def _update_window(self, raw_rewards: ByAgent) -> ShapingOutput:
        """Add one step to the reward window, and return the shaping output.

        An agent that is missing from `raw_rewards` gets 0.
        """
        rewards = np.array([raw_rewards.get(agent, 0) for agent in self._agent_indices], np.float32)
        for agent, index in self._agent_indices.items():
            if not np.isfinite(rewards[index]):  # NaN would corrupt the window's running sum
                raise UserError(f"the reward of {agent} is {raw_rewards[agent]}; it must be finite")
        rewards = rewards.reshape(self._rng_keys.shape)
        return self._window.update(rewards, self._step, self._rng_keys)

    def _extend_observations(self, observations: ByAgent, output: ShapingOutput) -> ByAgent:
        if not self._appends_features:
            return observations
        extended = dict(observations)
        for agent, index in self._agent_indices.items():
            if agent in observations:
                flat = spaces.flatten(self.env.observation_space(agent), observations[agent])
                parts = [np.asarray(flat), output.inputs[0, index, 0]]  # the shaping features
                extended[agent] = np.concatenate(parts, dtype=np.float32)
        return extended


def _extend_space(space: spaces.Space[Any]) -> spaces.Box:
    """Return the flattened space, followed by the shaping features, which are in [-1, 1]."""
    flat_space = spaces.flatten_space(space)
    assert isinstance(flat_space, spaces.Box)
    feature_bounds = np.ones(len(SHAPING_FEATURES))
    low = np.concatenate([flat_space.low, -feature_bounds], dtype=np.float32)
    high = np.concatenate([flat_space.high, feature_bounds], dtype=np.float32)
    return spaces.Box(low, high)
