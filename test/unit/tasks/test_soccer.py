"""The rules and observations of soccer."""

import math

import numpy as np
import pytest

from support.scenes import PosedReferee

BLUE_POSES = [(-0.5, 0.3, 0.2), (-0.9, -0.2, 1)]
RED_POSES = [(0.4, 0.5, 2), (0.7, -0.4, -1)]
ROBOT_POSES = [*BLUE_POSES, *RED_POSES]
GOAL_X = 1.13  # within the goal that blue attacks


def test_a_goal_rewards_both_teams_and_restarts_play_until_the_game_is_won():
    scene = PosedReferee("soccer", "task.goals=2")
    assert not scene.judge(*ROBOT_POSES, (GOAL_X, 0.5, 0)).reward.any()  # wide of the goal

    for ball_x, expected_rewards in ((-GOAL_X, [-1, -1, 1, 1]), (GOAL_X, [1, 1, -1, -1])):
        timestep = scene.judge(*ROBOT_POSES, (ball_x, 0.1, 0))
        assert timestep.reward[0].tolist() == expected_rewards
        assert timestep.restart[0]
        assert not timestep.terminated[0]
        assert np.sign(scene.referee.poses[0, :, 0]).tolist() == [-1, -1, 1, 1, 0]
    assert scene.referee.get_episode_result(0).winner == ""

    timestep = scene.judge(*ROBOT_POSES, (GOAL_X, 0, 0))
    assert timestep.terminated[0]
    assert not timestep.restart[0]
    assert scene.referee.get_episode_result(0).winner == "blue"


def test_a_stuck_ball_is_moved_and_the_robots_are_not():
    scene = PosedReferee("soccer", "task.stuck_steps=30")
    restarts = [
        scene.judge(*ROBOT_POSES, (1.0, 0.6 + 0.001 * step, 0)).restart[0] for step in range(31)
    ]
    assert restarts == [False] * 30 + [True]
    *robot_poses, ball_pose = scene.referee.poses[0]
    assert np.array_equal(robot_poses, ROBOT_POSES)
    occupied_poses = [*ROBOT_POSES, (1.0, 0.6, 0)]
    assert min(math.dist(ball_pose[:2], pose[:2]) for pose in occupied_poses) > 0.3


def test_red_observes_a_rotated_game_as_blue_observes_the_original():
    scene = PosedReferee("soccer")
    ball_pose = (0.2, 0.1, 0)
    blue_features = scene.judge(*ROBOT_POSES, ball_pose).features[0, 0].copy()
    rotated_poses = [(-x, -y, yaw + math.pi) for x, y, yaw in (*RED_POSES, *BLUE_POSES, ball_pose)]
    assert scene.judge(*rotated_poses).features[0, 2] == pytest.approx(blue_features, abs=1e-6)


def test_only_a_robot_that_enables_team_reward_receives_it():
    scene = PosedReferee("soccer", "robots.red1.learner.team_reward=true")
    assert scene.judge(*ROBOT_POSES, (GOAL_X, 0, 0)).mates_reward.tolist() == [[0, 0, -1, 0]]
