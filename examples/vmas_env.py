"""A VMAS scenario as a batched ParallelEnv, for `marl.train_on`. It needs `pip install vmas`."""

import numpy as np
import torch
import vmas
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Vmas(ParallelEnv):
    """Every value is an array over `num_envs`. An episode resets in the step after it ends."""

    def __init__(self, scenario: str, num_envs: int, **options: object) -> None:
        self.num_envs = num_envs
        self.metadata = {"name": scenario}
        self._env = vmas.make_env(
            scenario, num_envs, dict_spaces=True, terminated_truncated=True, **options
        )
        self.agents = self.possible_agents = [agent.name for agent in self._env.agents]
        self._reset_mask = np.zeros(num_envs, bool)

    def observation_space(self, agent: str) -> spaces.Box:
        return spaces.Box(-np.inf, np.inf, self._env.observation_space[agent].shape)

    def action_space(self, agent: str) -> spaces.Box:
        vmas_space = self._env.action_space[agent]
        return spaces.Box(vmas_space.low, vmas_space.high)

    @torch.inference_mode()
    def reset(self, seed: int | None = None, options: object = None) -> tuple[dict, dict]:
        self._reset_mask[:] = False
        return convert_to_numpy(self._env.reset(seed)), {}

    @torch.inference_mode()
    def step(self, actions: dict[str, np.ndarray]) -> tuple[dict, ...]:
        tensors = {agent: torch.from_numpy(action) for agent, action in actions.items()}
        observations, rewards, terminated, truncated, _ = self._env.step(tensors)
        if self._reset_mask.any():
            for env_index in np.flatnonzero(self._reset_mask).tolist():
                self._env.reset_at(env_index, return_observations=False)
            (observations,) = self._env.get_from_scenario(
                get_observations=True, get_rewards=False, get_infos=False, get_dones=False
            )
        terminated = terminated.numpy() & ~self._reset_mask
        truncated = truncated.numpy() & ~self._reset_mask
        self._reset_mask = terminated | truncated
        return (
            convert_to_numpy(observations),
            convert_to_numpy(rewards),
            dict.fromkeys(self.agents, terminated),
            dict.fromkeys(self.agents, truncated),
            {},
        )


def convert_to_numpy(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {agent: tensor.numpy() for agent, tensor in tensors.items()}
