"""The rules and observations of pursuit."""

import math

import pytest

from support.scenes import PosedReferee

DISTANT_POSES = [(-1.0, 1.0, 0), (-1.0, -1.0, 0)]
ORIGIN = (0, 0, 0)


def test_the_nearest_hunter_within_reach_captures_and_the_prey_is_moved():
    scene = PosedReferee("pursuit")
    assert not scene.judge((0.31, 0, 0), *DISTANT_POSES, ORIGIN).reward.any()
    hunter_poses = [(0.29, 0, 0), (0, 0.25, 0), DISTANT_POSES[0]]
    timestep = scene.judge(*hunter_poses, ORIGIN)
    assert timestep.reward.tolist() == [[0, 1, 0, 0]]
    assert timestep.restart[0]
    prey_position = scene.referee.poses[0, 3, :2]
    assert min(math.dist(prey_position, pose[:2]) for pose in hunter_poses) >= 1


def test_a_joint_capture_rewards_all_captors_and_penalises_a_trainable_prey():
    scene = PosedReferee("pursuit", "task.captors=2", "teams.prey.policy=untrained")
    assert not scene.judge((0.25, 0, 0), *DISTANT_POSES, ORIGIN).reward.any()
    timestep = scene.judge((0.25, 0, 0), DISTANT_POSES[0], (0, 0.28, 0), ORIGIN)
    assert timestep.reward.tolist() == [[1, 0, 1, -1]]


@pytest.mark.parametrize(
    ("prey_pose", "expected_visible"),
    [
        pytest.param((1.0, 0.0, 0), 1, id="unobstructed"),
        pytest.param((0.9, 0.9, 0), 0, id="behind_a_pillar"),
        pytest.param((1.1, -0.3, 0), 1, id="beside_a_pillar"),
    ],
)
def test_pillars_block_the_line_of_sight(prey_pose, expected_visible):
    scene = PosedReferee("pursuit")
    scene.judge((0, 0, math.pi / 4), *DISTANT_POSES, prey_pose)
    assert scene.get_features(0)["rival0.seen"] == expected_visible
    assert scene.get_features(0)["range0"] == pytest.approx(0.6, abs=1e-5)
    assert scene.get_features(1)["rival0.seen"] == 0  # beyond task.sight
