"""The behaviour that every lockstep world must have.

A test class derives from `WorldContract`. It provides the fixtures `world`, for TWO_ROBOT_ARENA,
and `ball_world`, for BALL_ARENA.
"""

import math
from dataclasses import replace

import numpy as np
import pytest

from marl_core.scene.arena import VX, X
from support.scenes import BURGER, SINGLE_ENV_MASK, TWO_ROBOT_ARENA, drive_world

BALL_ARENA = replace(
    TWO_ROBOT_ARENA, width=2.4, corner=0.25, ball=True, obstacles=((-0.5, 0.6, 0.15),)
)
PARKED_POSE = (-0.8, -0.7, 0)  # for a robot that takes no part
STOP = (0, 0)
FULL_SPEED = (0.22, 0)


def add_zero_velocities(poses):
    """Return the state [bodies, 6] of bodies at rest at `poses`."""
    return np.pad(poses, ((0, 0), (0, 3)))


class WorldContract:
    def test_each_robot_accelerates_to_its_maximum_speed(self, world):
        bodies = drive_world(world, [(-0.5, 0.4, 0), (-0.5, -0.4, 0)], [(9, 0), (9, 0)], 20)
        max_speeds = np.array([0.22, 0.11])
        duration_s = 2
        expected_distances = max_speeds * duration_s - max_speeds**2 / (2 * BURGER.acceleration)
        assert bodies[:, VX] == pytest.approx(max_speeds, abs=1e-3)
        assert bodies[:, X] + 0.5 == pytest.approx(expected_distances, abs=2e-3)

    def test_a_command_beyond_the_limits_keeps_its_curvature(self, world):
        bodies = drive_world(world, [(0, 0, 0), PARKED_POSE], [(0.4, 2), STOP], 10)
        vx, vy, yaw_rate = bodies[0, VX:]
        speed = math.hypot(vx, vy)
        assert speed / yaw_rate == pytest.approx(0.2, abs=2e-3)
        assert speed + yaw_rate * BURGER.track / 2 == pytest.approx(0.22, abs=2e-3)

    @pytest.mark.parametrize("value", [math.nan, math.inf])
    def test_a_non_finite_command_stops_the_robot(self, world, value):
        bodies = drive_world(world, [(0, 0, 0), PARKED_POSE], [(value, 0), (0.1, value)], 5)
        assert abs(bodies[:, VX:]).max() < 1e-5

    def test_set_poses_leaves_the_bodies_at_rest(self, world):
        drive_world(world, [(0, 0, 0), (0.25, 0, 3)], [FULL_SPEED, (0.1, 1)], 8)
        for poses in ([(0.3, 0.2, 1), (-0.4, 0.1, -2)], [(0, 0, 3), (0.5, 0.5, 0)]):
            for step_count in (0, 3):
                bodies = drive_world(world, poses, [STOP, STOP], step_count)
                assert bodies == pytest.approx(add_zero_velocities(poses), abs=1e-5)
        assert drive_world(world, poses, [(0.2, 0), STOP], 5)[0, X] < -0.05

    def test_the_measured_state_has_no_noise_by_default(self, world):
        drive_world(world, [(0, 0, 0), PARKED_POSE], [(0.2, 1), STOP], 5)
        assert np.array_equal(world.measured_state, world.true_state)

    def test_robots_do_not_penetrate_walls_or_each_other(self, world):
        max_penetration = 0.006
        rng = np.random.default_rng(0)
        world.set_poses(SINGLE_ENV_MASK, np.array([[(0.8, 0.8, 0), (0.55, 0.8, 0)]], float))
        for _ in range(40):
            commands = rng.uniform((0, -1), (0.3, 1), (1, 2, 2))
            for _ in range(15):
                world.step(commands)
                positions = world.true_state[0, :, :2]
                assert abs(positions).max() < 1 - BURGER.radius + max_penetration
                assert math.dist(*positions) > 2 * BURGER.radius - max_penetration

    @pytest.mark.parametrize("ball_y", [0, 0.001, 0.01, 0.03, 0.08])
    def test_a_ball_squeezed_against_a_wall_stays_in_the_arena(self, ball_world, ball_y):
        normals = BALL_ARENA.walls[:, :2]
        offsets = BALL_ARENA.walls[:, 2]
        poses = [(0.8, 0, 0), PARKED_POSE, (1.14, ball_y, 0)]
        ball_world.set_poses(SINGLE_ENV_MASK, np.array([poses], float))
        for _ in range(40):
            ball_world.step(np.array([[FULL_SPEED, STOP]], float))
            assert (normals @ ball_world.true_state[0, -1, :2] < offsets).all()
