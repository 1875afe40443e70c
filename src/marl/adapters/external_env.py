"""Present PettingZoo environments to a `Runner`, with the interface of `VectorEnv`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from marl.adapters.space_adapter import SpaceAdapter
from marl_core.env.episode_result import EpisodeResult
from marl_core.env.timestep import TeamActions, TimeStep
from marl_core.errors import UserError
from marl_core.utils import rng
from marl_core.utils.jit import Array

ByAgent = dict[Any, Any]
RESET_SEED_LIMIT = 2**31  # exclusive, so that a seed fits a signed 32-bit integer


class ExternalVectorEnv(ABC):
    """A batch of episodes of an external `ParallelEnv`. Use `create_external_env` to create one.

    The robot axis of a time step is the environment's `possible_agents`. Observations are flattened
    and padded with zeros to the longest one. `TeamActions.commands` carries continuous actions, in
    [-1, 1], and `TeamActions.choices` discrete ones. An episode that ends is reset by the next
    `step`.

    Attributes:
        name: The environment's name.
        adapters: The spaces of each agent.
    """

    def __init__(self, envs: Sequence[ParallelEnv], env_count: int, seed: int) -> None:
        first_env = envs[0]
        self.name = str(getattr(first_env, "metadata", {}).get("name", type(first_env).__name__))
        self.adapters = [SpaceAdapter(first_env, agent) for agent in first_env.possible_agents]
        feature_count = max((adapter.observation_size for adapter in self.adapters), default=0)
        self.timestep = TimeStep.allocate(env_count, len(self.adapters), feature_count)
        # Each reset adds `env_count`, so environment i starts with episode i.
        self.timestep.episode[:] = np.arange(env_count) - env_count
        # A run is one seed's part of a batch, and this batch has one seed.
        self.envs_per_run = env_count
        self.ended_env_indices: list[int] = []
        self._envs = envs
        self._returns = np.zeros(self.timestep.reward.shape)
        self._reset_mask = np.ones(env_count, bool)
        self._has_started = False
        # `rng.TASK` identifies the random number stream of initial states and task events.
        generator = np.random.default_rng([seed, rng.TASK])
        self._seeds = [int(generator.integers(RESET_SEED_LIMIT)) for _ in envs]

    def step(self, actions: TeamActions) -> TimeStep:
        """Execute `actions`, or reset an environment whose episode ended in the previous step."""
        timestep = self.timestep
        timestep.step[:] = np.where(self._reset_mask, 0, timestep.step + 1)
        timestep.episode[self._reset_mask] += self.envs_per_run
        self._returns[self._reset_mask] = 0
        actions_by_agent = {
            adapter.agent: adapter.convert_actions(
                actions.commands[:, index] if adapter.is_continuous else actions.choices[:, index]
            )
            for index, adapter in enumerate(self.adapters)
        }
        self._step_envs(actions_by_agent)
        self._has_started = True
        self._returns += timestep.reward
        self._reset_mask = timestep.terminated | timestep.truncated
        self.ended_env_indices = self._reset_mask.nonzero()[0].tolist()
        return timestep

    def get_episode_result(self, env_index: int) -> EpisodeResult:
        return EpisodeResult(
            episode=self.timestep.episode.item(env_index),
            steps=self.timestep.step.item(env_index),
            returns=self._returns[env_index].tolist(),
            # Only marl's own tasks hash their trajectories.
            sha256="",
        )

    def close(self) -> None:
        with ExitStack() as stack:  # closes all, even if one raises
            for env in self._envs:
                stack.callback(env.close)

    @abstractmethod
    def _step_envs(self, actions: dict[Any, Array]) -> None:
        """Step or reset each episode, and write its features, rewards and endings to `timestep`.

        `actions` has each agent's actions in all environments. `timestep.step` is 0 for a reset.
        """


class _SequentialEnvs(ExternalVectorEnv):
    """Steps separate copies of an environment, one after another."""

    def _step_envs(self, actions: dict[Any, Array]) -> None:
        # A discrete action is passed as a Python integer.
        action_lists = {
            agent: batch.tolist() if batch.ndim == 1 else batch for agent, batch in actions.items()
        }
        for env_index, env in enumerate(self._envs):
            rewards: ByAgent = {}
            is_terminated = False
            is_truncated = False
            if self._reset_mask[env_index]:
                seed = None if self._has_started else self._seeds[env_index]
                observations, _ = env.reset(seed=seed)
            else:
                env_actions = {agent: action_lists[agent][env_index] for agent in env.agents}
                observations, rewards, terminations, _, _ = env.step(env_actions)
                if not env.agents:
                    is_terminated = all(terminations.values())
                    is_truncated = not is_terminated
            self.timestep.terminated[env_index] = is_terminated
            self.timestep.truncated[env_index] = is_truncated
            self._write_agents(env_index, observations, rewards)

    def _write_agents(self, env_index: int, observations: ByAgent, rewards: ByAgent) -> None:
        """Write one environment's observations and rewards into `timestep`.

        An agent that has left the episode observes zeros and gets no reward.
        """
        for agent_index, adapter in enumerate(self.adapters):
            features = self.timestep.features[env_index, agent_index, : adapter.observation_size]
            if adapter.agent in observations:
                features[:] = adapter.flatten_observation(observations[adapter.agent])
            else:
                features[:] = 0
            self.timestep.reward[env_index, agent_index] = rewards.get(adapter.agent, 0)


class _BatchedEnv(ExternalVectorEnv):
    """Steps one environment with a `num_envs` attribute, which resets its own episodes."""

    def _step_envs(self, actions: dict[Any, Array]) -> None:
        env = self._envs[0]
        timestep = self.timestep
        if self._has_started:
            observations, rewards, terminations, truncations, _ = env.step(actions)
            is_done = [
                np.logical_or(terminations[agent], truncations[agent]) for agent in terminations
            ]
            timestep.terminated[:] = np.all(list(terminations.values()), axis=0)
            timestep.truncated[:] = np.all(is_done, axis=0) & ~timestep.terminated
        else:
            observations, _ = env.reset(seed=self._seeds[0])
            rewards = dict.fromkeys(env.possible_agents, 0)
        for agent_index, adapter in enumerate(self.adapters):
            features = adapter.flatten_observations(observations[adapter.agent], self.envs_per_run)
            timestep.features[:, agent_index, : adapter.observation_size] = features
            # The reward of a step that resets an episode is undefined.
            timestep.reward[:, agent_index] = np.where(self._reset_mask, 0, rewards[adapter.agent])


def create_external_env(
    make_env: Callable[[], ParallelEnv], env_count: int, seed: int
) -> ExternalVectorEnv:
    """Create a batch of external environments. The caller must close it.

    Args:
        make_env: Returns a new `ParallelEnv` at each call.
        env_count: The number of copies. It is ignored if the environment has a `num_envs`
            attribute: that is a batch itself, and is created once.
        seed: Determines the seeds of the first resets.
    """
    with ExitStack() as stack:  # closes the environments if one of the checks fails
        first_env = make_env()
        if hasattr(first_env, "close"):
            stack.enter_context(closing(first_env))
        if not isinstance(first_env, ParallelEnv):
            raise UserError(f"make_env should make a ParallelEnv, not a {type(first_env).__name__}")
        vector_env: ExternalVectorEnv
        if hasattr(first_env, "num_envs"):
            vector_env = _BatchedEnv([first_env], first_env.num_envs, seed)
        else:
            envs = [first_env]
            envs += [stack.enter_context(closing(make_env())) for _ in range(env_count - 1)]
            if len({id(env) for env in envs}) < env_count:
                raise UserError("make_env should make a new env at each call")
            vector_env = _SequentialEnvs(envs, env_count, seed)
        stack.pop_all()
    return vector_env
