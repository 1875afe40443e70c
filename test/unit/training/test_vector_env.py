"""The step and reset conventions of `VectorEnv`."""

import numpy as np
import pytest

from marl_core.env.timestep import TeamActions
from marl_core.loading.loader import load_experiment
from marl_core.referee.observation_builder import ObservationBuilder
from marl_core.referee.referee import Referee
from marl_core.scene.arena import X
from marl_core.utils.state import StoredState, flatten_state
from marl_sim.vector_env import FIRST_TRAINING_EPISODE, VectorEnv

EPISODE_STEPS = 3


def create_env(name="foraging", seeds=(0, 0), **options):
    experiment = load_experiment(name, ["world=twin", f"task.episode_steps={EPISODE_STEPS}"])
    return VectorEnv.from_experiment(experiment, np.array(seeds), **options)


def step_env(env, step_count=1, speed=0.1):
    actions = TeamActions.allocate(*env.timestep.reward.shape)
    actions.commands[..., 0] = speed
    for _ in range(step_count):
        env.step(actions)
    return env.timestep


@pytest.mark.parametrize("name", ["foraging", "grid_soccer"])
def test_an_episode_resets_in_the_step_after_it_ends(name):
    env = create_env(name)
    for expected_step in range(EPISODE_STEPS + 1):
        assert env.ended_env_indices == []
        assert step_env(env).step.tolist() == [expected_step] * 2
    assert env.ended_env_indices == [0, 1]
    assert env.timestep.truncated.all()
    assert env.get_episode_result(1)[:2] == (1, EPISODE_STEPS)

    timestep = step_env(env)
    assert (timestep.episode.tolist(), timestep.step.tolist()) == ([2, 3], [0, 0])
    assert not timestep.truncated.any()


def test_the_actions_before_step_0_are_ignored():
    observations = []
    for speed in (0.0, 0.2):
        env = create_env()
        first_observations = step_env(env, speed=speed).features.copy()
        next_episode_observations = step_env(env, EPISODE_STEPS + 1, speed).features
        observations.append([first_observations, next_episode_observations])
    assert np.array_equal(observations[0], observations[1])


def test_reset_affects_only_the_masked_envs():
    env = create_env()
    step_env(env, 2)
    env.reset(np.array([False, True]))
    timestep = step_env(env)
    assert (timestep.episode.tolist(), timestep.step.tolist()) == ([0, 3], [2, 0])


def test_each_run_numbers_its_episodes_separately():
    env = create_env(seeds=(5, 5, 6, 6), envs_per_run=2)
    assert step_env(env).episode.tolist() == [0, 1, 0, 1]
    assert step_env(env, EPISODE_STEPS + 1).episode.tolist() == [2, 3, 2, 3]


def test_robots_train_on_episodes_that_no_evaluation_plays():
    env = create_env(is_training=True)
    assert step_env(env, EPISODE_STEPS + 1).episode.min() == FIRST_TRAINING_EPISODE
    assert env.get_episode_result(0).episode == 0


def test_a_game_has_no_world():
    assert create_env("grid_soccer").world is None


@pytest.mark.parametrize("step_count", [0, 2, EPISODE_STEPS + 1])
def test_a_restored_env_continues_identically(step_count):
    env = create_env(is_training=True)
    step_env(env, step_count)
    restored_env = create_env(is_training=True)
    restored_env.load_state_dict(StoredState(flatten_state(env)))
    for _ in range(2 * EPISODE_STEPS):
        for array, restored_array in zip(step_env(env), step_env(restored_env), strict=True):
            assert np.array_equal(array, restored_array)


def test_observations_follow_the_measured_state_and_not_the_referees():
    experiment = load_experiment("foraging", [])
    referee = Referee(experiment, np.zeros(1, int))
    builder = ObservationBuilder(referee.task, experiment.task)
    true_bodies = np.zeros((1, 2, 6))
    true_bodies[..., :3] = referee.reset(np.ones(1, bool), np.zeros(1, int))
    timestep = referee.step(true_bodies, np.zeros((1, 2), int))
    assert not timestep.features.any()

    builder.build(true_bodies, timestep.features)
    true_features = timestep.features.copy()
    measured_bodies = true_bodies.copy()
    measured_bodies[..., 0] += 0.05
    builder.build(measured_bodies, timestep.features)
    assert not np.array_equal(timestep.features, true_features)


def test_pose_noise_reaches_the_observations_but_not_the_rules():
    timesteps = []
    for position_error in (0.0, 0.05):
        env = create_env()
        env.world.measured_state[..., X] += position_error
        timesteps.append(step_env(env))
    exact, noisy = timesteps
    assert exact.potential.any()
    assert np.array_equal(noisy.potential, exact.potential)
    assert not np.array_equal(noisy.features, exact.features)
