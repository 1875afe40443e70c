"""The twin against Gazebo: the same commands must give nearly the same motion."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
import pytest

from marl_core.scene.arena import YAW
from marl_sim.factory import create_gazebo_world
from marl_sim.twin.world import Twin
from support.scenes import TWO_ROBOT_ARENA, drive_world
from support.world_contract import BALL_ARENA, FULL_SPEED, PARKED_POSE, STOP

pytestmark = pytest.mark.gazebo


class RobotScenario(NamedTuple):
    """One robot drives for 2 s under a constant command. The other stands at `other_pose`."""

    pose: tuple
    command: tuple
    tolerance_m: float
    tolerance_rad: float
    other_pose: tuple = PARKED_POSE


class BallScenario(NamedTuple):
    """One robot drives straight at `speed` m/s and then stops, while the ball rolls on."""

    robot_pose: tuple
    ball_position: tuple
    speed: float
    driving_steps: int
    coasting_steps: int
    tolerance_m: float


ROBOT_SCENARIOS = {
    "forward": RobotScenario((0, 0, 0.5), FULL_SPEED, 0.003, 0.003),
    "reverse": RobotScenario((0, 0, 2), (-0.22, 0), 0.003, 0.003),
    "spin": RobotScenario((0, 0, 0.5), (0, 2.75), 0.003, 0.02),
    "arc": RobotScenario((0, 0, 0), (0.11, 1.375), 0.003, 0.02),
    "wall_head_on": RobotScenario((0.8, 0, 0), FULL_SPEED, 0.005, 0.02),
    "wall_pinned": RobotScenario((0.895, 0, 0), (0.15, 0.6), 0.005, 0.03),
    "wall_turning_away": RobotScenario((0.895, 0, 0), (0.05, 2), 0.01, 0.1),
    "wall_oblique": RobotScenario((0.8, -0.4, 1), FULL_SPEED, 0.01, 0.03),
    "robot_head_on": RobotScenario((0, 0, 0), FULL_SPEED, 0.02, 0.03, other_pose=(0.3, 0, 1.57)),
    "robot_oblique": RobotScenario((0, 0, 0), FULL_SPEED, 0.01, 0.05, other_pose=(0.3, 0.17, 0.8)),
}
BALL_SCENARIOS = {
    "slow_push": BallScenario((-0.5, 0, 0), (-0.3, 0), 0.1, 10, 20, 0.005),
    "kick": BallScenario((-0.5, 0, 0), (-0.2, 0), 0.22, 9, 40, 0.01),
    "dribble": BallScenario((-0.5, 0, 0), (-0.2, 0), 0.22, 45, 0, 0.01),
    "oblique_kick": BallScenario((-0.5, 0, 0), (-0.2, 0.07), 0.22, 12, 20, 0.05),
    "wall_rebound": BallScenario((0.4, 0, 0), (0.7, 0), 0.22, 9, 30, 0.02),
    "oblique_wall_rebound": BallScenario((0, 0.5, 0.8), (0.2, 0.706), 0.22, 9, 30, 0.07),
    "robot_against_pillar": BallScenario((-0.9, 0.4, 0), (0, 0), 0.22, 25, 0, 0.01),
}


@pytest.fixture(scope="module")
def gazebo():
    with closing(create_gazebo_world(TWO_ROBOT_ARENA, show_gui=False)) as world:
        yield world


@pytest.fixture(scope="module")
def gazebo_with_ball():
    with closing(create_gazebo_world(BALL_ARENA, show_gui=False)) as world:
        yield world


@pytest.mark.parametrize("scenario", ROBOT_SCENARIOS.values(), ids=ROBOT_SCENARIOS)
def test_robot_motion_matches(gazebo, scenario):
    poses = [scenario.pose, scenario.other_pose]
    commands = [scenario.command, STOP]
    twin_bodies = drive_world(Twin(TWO_ROBOT_ARENA, 1), poses, commands, 20)
    errors = abs(twin_bodies - drive_world(gazebo, poses, commands, 20))
    assert errors[:, :YAW].max() < scenario.tolerance_m
    assert errors[:, YAW].max() < scenario.tolerance_rad


@pytest.mark.parametrize("scenario", BALL_SCENARIOS.values(), ids=BALL_SCENARIOS)
def test_ball_motion_matches(gazebo_with_ball, scenario):
    twin = Twin(BALL_ARENA, 1)
    poses = [scenario.robot_pose, PARKED_POSE, (*scenario.ball_position, 0)]
    for world in (twin, gazebo_with_ball):
        drive_world(world, poses, [(scenario.speed, 0), STOP], scenario.driving_steps)
        for _ in range(scenario.coasting_steps):
            world.step(np.zeros((1, 2, 2)))
    errors = abs(twin.true_state - gazebo_with_ball.true_state)
    assert errors[..., :YAW].max() < scenario.tolerance_m
