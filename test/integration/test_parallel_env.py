"""`marl.parallel_env` and `marl.diminishing_reward`: environments for other libraries."""

import pickle

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.test import parallel_api_test, parallel_seed_test

import marl
from support.experiments import evaluate_on_twin
from support.external_envs import (
    SIGNAL_COUNT,
    BatchedSignalEnv,
    SignalEnv,
    check_pettingzoo_conformance,
    check_unseeded_copies_differ,
)

HEADROOM_INDEX = SIGNAL_COUNT  # the wrapper appends it to the one-hot signal


@pytest.mark.parametrize("name", ["foraging", "pursuit", "soccer"])
@pytest.mark.filterwarnings("error::UserWarning:pettingzoo")
def test_the_env_conforms_to_pettingzoo(name):
    check_pettingzoo_conformance(name, "twin")


def test_unseeded_copies_play_different_training_episodes():
    check_unseeded_copies_differ("twin")


@pytest.mark.parametrize("name", ["foraging", "pursuit", "soccer"])
def test_pretrained_policies_get_the_same_returns_as_in_an_evaluation(name):
    episode_count = 3
    env = pickle.loads(pickle.dumps(marl.parallel_env(name, seed=1000)))
    policies = {agent: marl.load_policy(name, agent) for agent in env.possible_agents}
    reward_sums = dict.fromkeys(policies, 0)
    for _ in range(episode_count):
        observations, _ = env.reset()
        while env.agents:
            actions = {agent: policies[agent](observations[agent]) for agent in env.agents}
            observations, _, _, _, infos = env.step(actions)
            for agent in reward_sums:
                reward_sums[agent] += infos[agent]["raw_reward"]
    mean_returns = evaluate_on_twin(name, f"episodes={episode_count}")["returns"]
    assert any(reward_sums.values())
    for agent, reward_sum in reward_sums.items():
        assert reward_sum == pytest.approx(episode_count * mean_returns[agent])


@pytest.mark.parametrize("actions", [{"swift": 1}, {"swift": 1, "steady": 9}, {"steady": 0.5}])
def test_an_invalid_action_is_rejected_and_leaves_the_state_unchanged(actions):
    env = marl.parallel_env("foraging")
    reference_env = marl.parallel_env("foraging")
    env.reset(seed=0)
    reference_env.reset(seed=0)
    with pytest.raises(marl.UserError, match=r"the action of \w+ should be in Discrete\(9\)"):
        env.step(actions)
    valid_actions = {"swift": 1, "steady": 2}
    observations = env.step(valid_actions)[0]
    expected_observations = reference_env.step(valid_actions)[0]
    assert np.array_equal(observations["swift"], expected_observations["swift"])


def test_the_wrapper_diminishes_only_positive_rewards():
    env = marl.diminishing_reward(SignalEnv(), window=3, tau=2)
    observations, _ = env.reset(seed=0)
    shaped_rewards = []
    headrooms = []
    for step in range(6):
        actions = {
            agent: int(observations[agent][:SIGNAL_COUNT].argmax()) + 1 for agent in env.agents
        }
        if step >= 4:  # a wrong action, whose reward is 0 or negative
            actions["solo"] = 1 if actions["solo"] > 1 else 2
        observations, rewards, _, _, infos = env.step(actions)
        assert env.observation_space("agent_0").contains(observations["agent_0"])
        if step not in (2, 3):  # in those steps, its reward is positive and its window is full
            assert rewards["solo"] == infos["solo"]["raw_reward"]
        shaped_rewards.append(rewards["agent_0"])
        headrooms.append(observations["agent_0"][HEADROOM_INDEX])
    assert shaped_rewards == [1, 1, -1, -1, -1, -1]
    assert headrooms == pytest.approx([1 / 3, 0, -1 / 3, -1 / 3, -1 / 3, -1 / 3])


def test_the_wrapper_conforms_to_pettingzoo():
    def make_env():
        env = marl.parallel_env("foraging", shaping={"function": "none"})
        return marl.diminishing_reward(env, "exponential", tau_range=(1, 3))

    parallel_api_test(make_env(), num_cycles=100)
    parallel_seed_test(make_env)


def test_the_wrapper_rejects_a_reward_that_is_not_finite():
    inner_env = SignalEnv(spaces.Box(-np.inf, np.inf, (1,)))
    env = marl.diminishing_reward(inner_env)
    env.reset(seed=0)
    with pytest.raises(marl.UserError, match="the reward of agent_0 is -inf"):
        env.step(dict.fromkeys(inner_env.agents, np.float32([np.inf])))


def test_the_wrapper_rejects_a_batched_env():
    with pytest.raises(marl.UserError, match="not a batch"):
        marl.diminishing_reward(BatchedSignalEnv())


def test_unseeded_copies_of_the_wrapper_sample_different_values_of_tau():
    pickled_env = pickle.dumps(marl.diminishing_reward(SignalEnv(), tau_range=(1, 9)))

    def sample_headrooms():
        env = pickle.loads(pickled_env)
        return [env.reset()[0]["solo"][HEADROOM_INDEX] for _ in range(30)]

    assert sample_headrooms() != sample_headrooms()


@pytest.mark.parametrize("seed", [-1, 0.5, 2**63, "seven", np.nan])
def test_an_invalid_seed_is_rejected(seed):
    expected_message = "seed must be None or an integer from 0"
    with pytest.raises(marl.UserError, match=expected_message):
        marl.train_on(SignalEnv, 10, seed=seed)
    with pytest.raises(marl.UserError, match=expected_message):
        marl.parallel_env("foraging").reset(seed=seed)
    with pytest.raises(marl.UserError, match=expected_message):
        marl.diminishing_reward(SignalEnv()).reset(seed=seed)
