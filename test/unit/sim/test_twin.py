"""The twin's dynamics and domain randomisation."""

import numpy as np
import pytest

from marl_core.scene.arena import VX, X
from marl_sim.twin.randomization import MAX_POSE_NOISE
from marl_sim.twin.world import Twin
from support.scenes import TWO_ROBOT_ARENA
from support.world_contract import BALL_ARENA, FULL_SPEED, PARKED_POSE, STOP, WorldContract

ENV_COUNT = 64


class TestTwin(WorldContract):
    @pytest.fixture
    def world(self):
        return Twin(TWO_ROBOT_ARENA, 1)

    @pytest.fixture
    def ball_world(self):
        return Twin(BALL_ARENA, 1)


def drive_randomized_twin():
    """Return a randomised twin in which one robot has driven forward for 2 s."""
    twin = Twin(TWO_ROBOT_ARENA, ENV_COUNT, seeds=np.zeros(ENV_COUNT, int))
    twin.set_poses(np.ones(ENV_COUNT, bool), np.tile([(0.0, 0, 0), PARKED_POSE], (ENV_COUNT, 1, 1)))
    for _ in range(20):
        twin.step(np.tile([FULL_SPEED, STOP], (ENV_COUNT, 1, 1)))
    return twin


def test_randomized_episodes_differ_slightly_and_reproducibly():
    distances = drive_randomized_twin().measured_state[:, 0, X]
    assert 0.003 < distances.std() < 0.03
    assert np.array_equal(distances, drive_randomized_twin().measured_state[:, 0, X])


def test_noise_affects_only_the_measured_pose():
    twin = drive_randomized_twin()
    errors = abs(twin.measured_state - twin.true_state)
    assert MAX_POSE_NOISE / 2 < errors[..., :VX].max() <= MAX_POSE_NOISE
    assert not errors[..., VX:].any()
    assert (twin.true_state[:, 1, :VX] == PARKED_POSE).all()


def test_an_environment_steps_the_same_alone_as_in_a_batch():
    rng = np.random.default_rng(0)
    poses = np.tile([(0.8, 0, 0), (0.8, 0.25, -1), (1.0, 0.05, 0)], (8, 1, 1))
    commands = rng.uniform((0.1, -1), (0.3, 1), (30, len(poses), 2, 2))
    batch = Twin(BALL_ARENA, len(poses))
    single = Twin(BALL_ARENA, 1)
    batch.set_poses(np.ones(len(poses), bool), poses)
    single.set_poses(np.ones(1, bool), poses[-1:])
    for step_commands in commands:
        batch.step(step_commands)
        single.step(step_commands[-1:])
    assert np.array_equal(batch.true_state[-1], single.true_state[0])
