"""Small PettingZoo environments with known optimal policies, and checks of our own environment."""

import pickle
from contextlib import closing
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test, parallel_seed_test

import marl
from marl_sim.vector_env import FIRST_TRAINING_EPISODE

SIGNAL_COUNT = 3


class SignalEnv(ParallelEnv):
    """Each agent observes a signal from 0 to 2, and gets a reward of 1 for the action signal + 1.

    An episode has 6 steps. `agent_1` terminates after 3.
    """

    metadata: ClassVar = {"name": "signals"}
    possible_agents: ClassVar = ["agent_0", "agent_1", "solo"]
    render_mode = None

    def __init__(self, action_space=None):
        self._action_space = action_space or spaces.Discrete(SIGNAL_COUNT, start=1)
        self._observation_space = spaces.Discrete(SIGNAL_COUNT)
        self._generator = np.random.default_rng()

    def observation_space(self, agent):
        return self._observation_space

    def action_space(self, agent):
        return self._action_space

    def reset(self, seed=None, options=None):
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self._step = 0
        return self._sample_signals(), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self._action_space.contains(action) for action in actions.values())
        self._step += 1
        rewards = {
            agent: 1.0 - abs(np.sum(actions[agent]) - 1 - self._signals[agent])
            for agent in self.agents
        }
        terminations = {agent: agent == "agent_1" and self._step == 3 for agent in self.agents}
        truncations = dict.fromkeys(self.agents, self._step == 6)
        observations = self._sample_signals()
        infos = {agent: {} for agent in self.agents}
        self.agents = [
            agent for agent in self.agents if not (terminations[agent] or truncations[agent])
        ]
        return observations, rewards, terminations, truncations, infos

    def _sample_signals(self, size=None):
        self._signals = {
            agent: self._generator.integers(SIGNAL_COUNT, size=size) for agent in self.agents
        }
        return self._signals


class BatchedSignalEnv(SignalEnv):
    """A batch of `SignalEnv` whose episodes last 3, 4 or 5 steps. No agent terminates early."""

    num_envs = 40
    episode_lengths = 3 + np.arange(num_envs) % 3

    def step(self, actions):
        self._step = (self._step + 1) % (self.episode_lengths + 1)
        rewards = {}
        for agent in self.agents:
            rewards[agent] = 1.0 - abs(actions[agent] - 1 - self._signals[agent])
            rewards[agent][self._step == 0] = np.nan  # a learner must ignore a reset's reward
        terminations = dict.fromkeys(self.agents, np.zeros(self.num_envs, bool))
        truncations = dict.fromkeys(self.agents, self._step == self.episode_lengths)
        return self._sample_signals(), rewards, terminations, truncations, {}

    def _sample_signals(self):
        return super()._sample_signals(self.num_envs)


def check_pettingzoo_conformance(name, world):
    """Run PettingZoo's API and seed tests on one of our experiments."""

    def make_env():
        return marl.parallel_env(name, world=world, task={"episode_steps": 150})

    with closing(make_env()) as env:
        parallel_api_test(env, num_cycles=200)
    parallel_seed_test(make_env, num_cycles=200)


def check_unseeded_copies_differ(world):
    """Pickled copies without a seed must play different episodes, and none of an evaluation."""
    pickled_env = pickle.dumps(marl.parallel_env("foraging", world=world))
    first_observations = set()
    for seed in (None, None, 0):
        with closing(pickle.loads(pickled_env)) as env:
            observations, _ = env.reset(seed=seed)
            first_observations.add(observations["swift"].tobytes())
            env.reset()
            episode = env._runner.env.timestep.episode.item()
            assert (episode >= FIRST_TRAINING_EPISODE) == (seed is None)
    assert len(first_observations) == 3
