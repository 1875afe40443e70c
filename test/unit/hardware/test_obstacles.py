"""Laser scans: their geometry, and the safety filter's response to them."""

import math

import numpy as np
import pytest

from marl_core.hardware.driver_config_builder import get_edge_margins
from marl_core.hardware.perception import laser_scan
from marl_core.hardware.safety.known_geometry import KnownGeometry
from marl_core.hardware.safety.obstacle_map import ObstacleMap
from marl_core.hardware.stop_reason import StopReason
from marl_core.loading.loader import load_experiment
from marl_core.tasks.registry import get_task_spec
from support.safety_filter_fixture import (
    ARENA_HALF_WIDTH_M,
    BEAM_COUNT,
    DISTANT_POSE,
    MAX_SPEED_MPS,
    ROBOT_RADIUS_M,
    FilteredRobot,
    create_driver_config,
    create_scan,
    create_snapshot,
)


def test_robot_stops_for_an_unknown_obstacle_and_can_turn_away():
    obstacle_x = 0.3
    robot = FilteredRobot((-0.5, 0, 0), has_lidar=True)
    robot.set_scan_point(obstacle_x, 0.02)
    assert robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=6) == (0, 0)
    assert robot.stop_reason is StopReason.UNKNOWN_OBSTACLE
    assert obstacle_x - robot.pose[0] - ROBOT_RADIUS_M > 0.07
    robot.drive(v=0, w=2, duration_s=1.6)
    assert robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=1)[0] == pytest.approx(MAX_SPEED_MPS)


# With `generic`, the lidar's minimum range lies inside the robot's outline.
@pytest.mark.parametrize("profile", ["burger", "generic"])
def test_too_close_reading_is_an_obstacle(profile):
    robot = FilteredRobot((0, 0, 0), overrides=[f"profile={profile}"], has_lidar=True)
    robot.set_scan_point(0.5, 0, reported_range=-math.inf)
    assert robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=2) == (0, 0)
    assert robot.stop_reason is StopReason.UNKNOWN_OBSTACLE
    assert robot.distance_driven_m == 0


def test_obstacle_is_kept_for_one_second_after_its_last_hit():
    robot = FilteredRobot((0, 0, 0), has_lidar=True)
    robot.set_scan_point(0.2, 0)
    robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=1)
    robot.set_scan_point(0.2, 0, reported_range=0.0)
    assert robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=0.9) == (0, 0)
    assert robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=0.5)[0] > 0


@pytest.mark.parametrize(
    ("ranges", "expected_reason"),
    [
        (None, StopReason.STALE_SCAN),
        ([math.nan] * BEAM_COUNT, StopReason.BLIND_LIDAR),
        ([0.0] * (BEAM_COUNT - 3) + [3.0] * 3, StopReason.BLIND_LIDAR),
        ([], StopReason.BLIND_LIDAR),
    ],
)
def test_robot_stops_without_valid_scans(ranges, expected_reason):
    robot = FilteredRobot((-0.8, 0, 0), has_lidar=True)
    assert robot.drive(v=0.2, w=0, duration_s=1)[0] > 0
    robot.measure_ranges = None if ranges is None else lambda: np.array(ranges)
    assert robot.drive(v=0.2, w=0, duration_s=1) == (0, 0)
    assert robot.stop_reason is expected_reason


def test_scan_point_on_a_known_robot_is_not_an_unknown_obstacle():
    robot = FilteredRobot((-0.2, 0, 0), other_pose=(0.3, 0, 0), has_lidar=True)
    robot.set_scan_point(0.3 - ROBOT_RADIUS_M, 0)
    robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=8)
    assert robot.stop_reason is StopReason.COLLISION


@pytest.mark.parametrize(
    ("override", "expected_reason", "expected_clearance_m"),
    [
        ("emulator.walls=true", StopReason.FENCE, 0.03),
        ("emulator.walls=false", StopReason.UNKNOWN_OBSTACLE, 0.1),
        ("world=robots", StopReason.UNKNOWN_OBSTACLE, 0.1),
    ],
)
def test_scan_point_on_the_edge_is_a_wall_only_if_walls_are_declared(
    override, expected_reason, expected_clearance_m
):
    robot = FilteredRobot((-0.2, 0, 0), overrides=[override], has_lidar=True)
    robot.set_scan_point(ARENA_HALF_WIDTH_M, 0)
    robot.drive(v=MAX_SPEED_MPS, w=0, duration_s=8)
    assert robot.stop_reason is expected_reason
    clearance_m = ARENA_HALF_WIDTH_M - robot.pose[0] - ROBOT_RADIUS_M
    assert clearance_m == pytest.approx(expected_clearance_m, abs=0.01)


@pytest.mark.parametrize(("stamp_position", "stamp"), [("end", 1.0), ("start", 0.8)])
def test_each_beam_is_transformed_by_the_pose_at_its_time(stamp_position, stamp):
    """The robot spins at the centre of a square room that has a post at (0, -0.4).

    The sweep lasts from 0.8 s to 1 s.
    """
    turn_rate = 2.7
    overrides = (f"profile.scan_stamp={stamp_position}", "profile.scan_pose=[0,0,0]")
    config = create_driver_config("foraging", "world=emulated", *overrides)
    snapshots = [
        create_snapshot(time, np.array([(0, 0, turn_rate * time), DISTANT_POSE]))
        for time in np.arange(0.5, 1.01, 0.05)
    ]
    sweep_fractions = np.arange(BEAM_COUNT) / BEAM_COUNT
    bearings = turn_rate * (0.8 + 0.2 * sweep_fractions) + math.tau * sweep_fractions
    ranges = ARENA_HALF_WIDTH_M / np.maximum(abs(np.cos(bearings)), abs(np.sin(bearings)))
    ranges[np.sin(bearings) < -0.999] = 0.4
    obstacle_map = ObstacleMap(config, KnownGeometry(config))
    obstacle_map.add_scan(1.0, create_scan(ranges, stamp, duration_s=0.2), snapshots)
    assert len(obstacle_map.unknown_points) > 0
    assert abs(obstacle_map.unknown_points - complex(0, -0.4)).max() < 0.02


@pytest.mark.parametrize(
    ("time_increment", "scan_time", "expected_duration_s"),
    [(0.0005, 0.2, 0.18), (0, 0.2, 0.2), (0, 0, 0), (math.nan, 200, 0)],
)
def test_sweep_duration_comes_from_the_first_plausible_field(
    time_increment, scan_time, expected_duration_s
):
    duration_s = laser_scan.get_sweep_duration(360, time_increment, scan_time)
    assert duration_s == pytest.approx(expected_duration_s)


@pytest.mark.parametrize("beam_count", [240, 253, 360, 1080])
@pytest.mark.parametrize("angle_min", [0, -math.pi])
def test_sector_ranges_do_not_depend_on_the_beam_layout_or_on_misses(beam_count, angle_min):
    """The only obstacle is a wall 0.5 m to the left."""
    angle_increment = math.tau / beam_count
    sines = np.sin(angle_min + np.arange(beam_count) * angle_increment)
    ranges = np.where(sines > 0.01, 0.5 / np.maximum(sines, 0.01), np.inf)
    ranges[::7] = 0
    ranges[3::11] = np.nan
    scan = create_scan(ranges, stamp=0)._replace(
        angle_min=angle_min, angle_increment=angle_increment, range_min=0.0
    )
    _, points = laser_scan.get_hits(scan)
    sector_ranges = laser_scan.compute_sector_ranges(points, sector_count=4, max_range_m=3.0)
    diagonal_m = 0.5 * math.sqrt(2)
    assert sector_ranges == pytest.approx([diagonal_m, 0.5, diagonal_m, 3], abs=0.04)


@pytest.mark.parametrize(
    ("overrides", "expected_margin_m"),
    [([], 0.1), (["floor.walls=true"], 0.03), (["profile=create3"], 0.03)],
)
def test_edge_margin_includes_the_lidar_clearance_of_undeclared_walls(overrides, expected_margin_m):
    experiment = load_experiment("foraging", ["world=robots", *overrides])
    arena = get_task_spec(experiment).arena
    assert get_edge_margins(experiment, arena) == [expected_margin_m] * 2
