"""`marl.train_on`: the deep learners on external PettingZoo environments."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import marl
from marl.adapters.external_env import create_external_env
from marl.adapters.external_training import group_external_agents
from marl_core.env.timestep import TeamActions
from marl_core.storage.checkpoint import load_checkpoint
from support.external_envs import SIGNAL_COUNT, BatchedSignalEnv, SignalEnv

LEARNER_SETTINGS = {"gamma": 0.3, "hidden": [32], "learning_rate": 5e-3}
OPTIMAL_ACTIONS = {agent: [1, 2, 3] for agent in SignalEnv.possible_agents}


def tabulate_actions(policies):
    """Return each agent's action for each signal."""
    return {
        agent: [policy(signal) for signal in range(SIGNAL_COUNT)]
        for agent, policy in policies.items()
    }


def make_box_env():
    return SignalEnv(spaces.Box(0, 4, (1,)))


@pytest.mark.parametrize("algorithm", ["dqn", "hysteretic_dqn", "vdn", "qmix", "ippo", "mappo"])
def test_each_deep_learner_finds_the_optimal_actions(algorithm):
    policies = marl.train_on(SignalEnv, 2e4, algorithm=algorithm, **LEARNER_SETTINGS)
    assert tabulate_actions(policies) == OPTIMAL_ACTIONS
    policies["solo"].save("solo.safetensors")
    assert marl.load_policy("solo.safetensors")([0, 0, 1]) == 2


@pytest.mark.parametrize("algorithm", ["dqn", "mappo"])
def test_learners_find_the_optimal_actions_in_a_batched_env(algorithm, device):
    policies = marl.train_on(
        BatchedSignalEnv, 4e4, device=device, algorithm=algorithm, **LEARNER_SETTINGS
    )
    assert tabulate_actions(policies) == OPTIMAL_ACTIONS


def test_ippo_finds_the_optimal_actions_in_a_box_space():
    policies = marl.train_on(make_box_env, 4e4, algorithm="ippo", actions="continuous", gamma=0)
    assert np.ravel(tabulate_actions(policies)["solo"]) == pytest.approx([1, 2, 3], abs=0.25)


@pytest.mark.parametrize(
    ("make_env", "settings", "expected_message"),
    [
        (make_box_env, {}, "actions='continuous'"),
        (SignalEnv, {"algorithm": "q"}, "q needs a marl task"),
        (SignalEnv, {"idle_penalty": 0.1}, "learner.idle_penalty needs a marl task"),
        (dict, {}, "make_env should make a ParallelEnv, not a dict"),
    ],
)
def test_an_unsupported_learner_or_env_is_rejected(make_env, settings, expected_message):
    with pytest.raises(marl.UserError, match=expected_message):
        marl.train_on(make_env, 100, **settings)


@pytest.mark.parametrize("algorithm", ["dqn", "ippo"])
def test_an_episode_shorter_than_the_action_repeat_is_one_transition(algorithm):
    # The reward of the first step outweighs the discounted others, so the optimum is unchanged.
    policies = marl.train_on(
        BatchedSignalEnv, 4e4, algorithm=algorithm, action_repeat=7, **LEARNER_SETTINGS
    )
    assert tabulate_actions(policies) == OPTIMAL_ACTIONS


def train_actor_weights(seed):
    path = Path("solo.safetensors")
    marl.train_on(SignalEnv, 10, seed=seed)["solo"].save(path)
    _, parameters = load_checkpoint(path)
    return parameters["actor.0.weights"].tobytes()


def test_a_seed_of_none_draws_a_new_seed():
    assert len({train_actor_weights(seed) for seed in (None, None, 5)}) == 3


def test_a_numpy_seed_is_equivalent_to_an_integer():
    assert train_actor_weights(np.int64(5)) == train_actor_weights(5)


def test_agents_whose_names_differ_only_in_a_number_form_a_team():
    env = create_external_env(SignalEnv, env_count=1, seed=0)
    assert group_external_agents(env.adapters) == [(0, 1), (2,)]


def test_an_external_env_resets_in_the_step_after_an_episode_ends():
    env = create_external_env(SignalEnv, env_count=2, seed=0)
    actions = TeamActions.allocate(env_count=2, robot_count=3)
    for expected_step in range(7):
        assert env.ended_env_indices == []
        timestep = env.step(actions)
        assert timestep.step.tolist() == [expected_step] * 2
        is_agent_1_present = expected_step <= 3
        assert timestep.features[:, 1].any() == is_agent_1_present
    assert env.ended_env_indices == [0, 1]
    assert timestep.truncated.all()
    assert env.get_episode_result(1)[:2] == (1, 6)

    timestep = env.step(actions)
    assert (timestep.episode.tolist(), timestep.step.tolist()) == ([2, 3], [0, 0])
