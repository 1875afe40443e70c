"""The safety filter over ten simulated minutes: no escape from the arena, and no false fault."""

import numpy as np

from marl_core.hardware.stop_reason import StopReason
from marl_core.hardware.timing import CONTROL_PERIOD_S
from support.emulated_team import DEGRADED_LINK_OVERRIDES, EmulatedTeam, create_ball_chasing_policy
from support.safety_filter_fixture import ARENA_HALF_WIDTH_M, ROBOT_RADIUS_M, FilteredRobot

DURATION_S = 600


def test_random_actions_stay_inside_the_arena():
    robot = FilteredRobot((0, 0, 0), other_pose=(50, 50, 0), delay_s=0.2)
    rng = np.random.default_rng(0)
    max_extent_m = 0.0
    while robot.time < DURATION_S:
        v = rng.uniform(-0.4, 0.4)
        w = rng.normal(0, 1)
        for _ in range(rng.integers(1, 60)):
            robot.drive(v, w, CONTROL_PERIOD_S)
            x, y, _ = robot.pose
            max_extent_m = max(max_extent_m, abs(x) + ROBOT_RADIUS_M, abs(y) + ROBOT_RADIUS_M)
    assert 0.96 < max_extent_m < ARENA_HALF_WIDTH_M
    assert robot.safety_filter.fault is None


def test_pushing_with_delay_noise_and_loss_disarms_no_robot():
    policy = create_ball_chasing_policy(seed=0)
    blocked_count = 0
    with EmulatedTeam("soccer", *DEGRADED_LINK_OVERRIDES) as team:
        for _ in range(DURATION_S):
            team.run(1, policy)
            blocked_count += team.stop_reasons.count(StopReason.BLOCKED)
    assert team.faults == [None] * 4
    assert blocked_count > 20
    assert team.distances_driven_m.min() > 40
