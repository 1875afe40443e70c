"""The lockstep Gazebo world."""

import math
from contextlib import ExitStack, closing

import numpy as np
import pytest

from marl.training.evaluation import evaluate_experiment
from marl_core.scene.arena import VX, Arena, Robot
from marl_core.scene.physics_constants import BALL_RADIUS
from marl_sim.factory import create_gazebo_world
from support.experiments import load_foraging
from support.scenes import BURGER, TWO_ROBOT_ARENA, drive_world
from support.world_contract import (
    BALL_ARENA,
    FULL_SPEED,
    PARKED_POSE,
    STOP,
    WorldContract,
    add_zero_velocities,
)

pytestmark = pytest.mark.gazebo


@pytest.fixture(scope="module")
def world():
    with closing(create_gazebo_world(TWO_ROBOT_ARENA, show_gui=False)) as gazebo:
        yield gazebo


@pytest.fixture(scope="module")
def ball_world():
    with closing(create_gazebo_world(BALL_ARENA, show_gui=False)) as gazebo:
        yield gazebo


class TestGazeboWorld(WorldContract):
    pass


def test_a_step_is_ten_physics_ticks(world):
    previous_tick_count = world.tick_count
    world.step(np.zeros((1, 2, 2)))
    assert world.tick_count - previous_tick_count == 10


def test_set_poses_stops_a_spinning_ball_which_then_rolls_when_pushed(ball_world):
    poses = [(-0.5, 0, 0), PARKED_POSE, (-0.2, 0, 0)]
    ball_link = ball_world._links[-1]
    force = ball_world._gz_math.Vector3d(8, 3, 2)
    torque = ball_world._gz_math.Vector3d(0.1, -0.2, 0.3)

    def apply_wrench():
        ball_link.add_world_wrench(ball_world._ecm, force, torque)

    def get_angular_velocity():
        return ball_link.world_angular_velocity(ball_world._ecm)

    for _ in range(2):
        drive_world(ball_world, poses, [STOP, STOP], 0)
        ball_world._pre_update_callbacks.append(apply_wrench)
        ball_world.step(np.zeros((1, 2, 2)))
        assert ball_world.true_state[0, -1, VX] > 0.5
        assert get_angular_velocity().length() > 30

        bodies = drive_world(ball_world, poses, [STOP, STOP], 20)
        assert bodies == pytest.approx(add_zero_velocities(poses), abs=1e-5)
        assert get_angular_velocity().length() < 1e-4

        ball_speed = drive_world(ball_world, poses, [FULL_SPEED, STOP], 12)[-1, VX]
        assert ball_speed > 0.25
        assert get_angular_velocity().y() * BALL_RADIUS == pytest.approx(ball_speed, rel=0.02)


def test_thirty_two_robots_forage():
    experiment = load_foraging(
        "robots=32", "policy=scripted", "episodes=1", "task.episode_steps=80"
    )
    assert evaluate_experiment(experiment)["total"] >= 16


def test_a_five_robot_collision_is_reproducible_at_any_memory_address():
    robots = tuple(Robot(f"r{index}", 0.22, (1, 0, 0), BURGER) for index in range(5))
    angles = np.arange(5) * 1.25
    inward_poses = [(0.3 * math.cos(angle), 0.3 * math.sin(angle), angle + 3) for angle in angles]
    with ExitStack() as stack:  # all worlds stay open, so that their addresses differ
        worlds = [
            stack.enter_context(closing(create_gazebo_world(Arena(2, 2, robots), show_gui=False)))
            for _ in range(5)
        ]
        final_states = {
            drive_world(gazebo, inward_poses, [(0.2, 0.1)] * 5, 60).tobytes() for gazebo in worlds
        }
    assert len(final_states) == 1
