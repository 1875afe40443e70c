"""The twin and Gazebo build the same robot from a profile."""

from contextlib import closing

import pytest

from marl_core.scene.arena import VX, YAW, X
from marl_core.settings.robot_profile import load_profile
from marl_core.tasks.registry import get_task_spec
from marl_sim.factory import create_gazebo_world
from marl_sim.twin.world import Twin
from support.experiments import load_foraging
from support.scenes import drive_world

STEP_COUNT = 20
ARENA_SIZE_M = 3
OTHER_ROBOT_POSE = (-1, -1, 0)


@pytest.mark.gazebo
@pytest.mark.parametrize("profile_name", ["waffle", "turtlebot4", "generic"])
def test_the_twin_and_gazebo_agree_on_speed_turn_rate_and_radius(profile_name):
    experiment = load_foraging(
        f"robots.swift.profile={profile_name}",
        "robots.swift.max_speed=",
        f"task.size={ARENA_SIZE_M}",
    )
    arena = get_task_spec(experiment).arena
    profile = load_profile(profile_name)

    def drive_in_both_worlds(start_pose, command):
        """Return the robot's final state in Gazebo, after comparing its pose with the twin's."""
        poses, commands = [start_pose, OTHER_ROBOT_POSE], [command, (0, 0)]
        twin_state = drive_world(Twin(arena, 1), poses, commands, STEP_COUNT)[0]
        gazebo_state = drive_world(gazebo, poses, commands, STEP_COUNT)[0]
        assert twin_state[:2] == pytest.approx(gazebo_state[:2], abs=0.02)
        assert twin_state[YAW] == pytest.approx(gazebo_state[YAW], abs=0.06)  # after up to 3.5 rad
        return gazebo_state

    with closing(create_gazebo_world(arena, False)) as gazebo:
        at_full_speed = drive_in_both_worlds((0, 0, 0), (9, 0))
        assert at_full_speed[VX] == pytest.approx(profile.max_speed, abs=0.002)
        drive_in_both_worlds((0, 0, 0), (0, 9))
        at_the_wall = drive_in_both_worlds((1.1, 0, 0), (0.2, 0))
        assert at_the_wall[X] == pytest.approx(ARENA_SIZE_M / 2 - profile.radius, abs=0.005)
