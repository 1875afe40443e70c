"""The steering primitives of which behaviours (the controllers that a task provides) are composed.

They read one robot's observation, and nothing else about the episode. A "waypoint" is a position
in the robot frame to drive towards. Positions in the arena frame need an observation that has the
robot's pose, and share any rotation that the task applies to that pose. Lengths are in m.

A point or body "term" is the group of observation columns that describes one object, with the
layout of `sensors.egocentric`. A `column` argument is the first column of a term.
"""

import math
from typing import NamedTuple

from marl_core.scene.arena import PILLAR_RADIUS, WALL_NORMAL_X, WALL_NORMAL_Y, WALL_OFFSET, X, Y
from marl_core.scene.diff_drive import DiffDriveParameters
from marl_core.scene.dynamics import get_drive_parameters
from marl_core.scene.geometry import MIN_NORM_M, compute_norm
from marl_core.sensors.egocentric import (
    BODY_SIZE,
    COS,
    DISTANCE,
    EGO_COS,
    EGO_SIN,
    EGO_X,
    EGO_Y,
    FORWARD_VELOCITY,
    LEFTWARD_VELOCITY,
    SIN,
    VISIBLE,
    EgoFrame,
    transform_to_ego,
)
from marl_core.sensors.observation_layout import SPEED_SCALE_MPS
from marl_core.utils.jit import Array, kernel, no_alloc_kernel

TURN_GAIN = 4.0  # rad/s of angular velocity for each rad of bearing error
ROBOT_CLEARANCE_M = 0.04  # between two robots that pass each other
ROBOT_AVOIDANCE_RANGE_RATIO = 2  # a robot beyond this multiple of the passing distance is ignored
PILLAR_CLEARANCE_M = 0.03  # between a robot and a pillar that it passes
PILLAR_AVOIDANCE_RANGE_M = 0.6  # a pillar whose surface is farther away is ignored
TARGET_WALL_CLEARANCE_M = 0.01  # between a wall and a robot that stands at its target
WALL_LOOKAHEAD_M = 0.12  # the distance towards the waypoint that `avoid_walls` checks


class StaticMap(NamedTuple):
    """The fixed obstacles: `Arena.walls` and `Arena.pillars`."""

    walls: Array
    pillars: Array


class SteeringContext(NamedTuple):
    """Everything that one robot's behaviour reads.

    Attributes:
        observation: The robot's feature vector.
        frame: The robot's pose, from `observation`.
        drive: The robot's geometry and limits.
        walls: Each wall's outward unit normal (x, y) and distance from the origin, [walls, 3].
        pillars: The x, y and radius of each pillar, [pillars, 3].
    """

    observation: Array
    frame: EgoFrame
    drive: DiffDriveParameters
    walls: Array
    pillars: Array


@no_alloc_kernel
def decode_ego_frame(observation: Array) -> EgoFrame:
    """Return the robot's pose, as it observes it."""
    return EgoFrame(
        observation[EGO_X], observation[EGO_Y], observation[EGO_COS], observation[EGO_SIN]
    )


@no_alloc_kernel
def make_context(
    row: int, features: Array, drive_parameters: Array, static_map: StaticMap
) -> SteeringContext:
    """Return the context of one row of the arguments of `Task.behave`."""
    observation = features[row]
    return SteeringContext(
        observation=observation,
        frame=decode_ego_frame(observation),
        drive=get_drive_parameters(drive_parameters, row),
        walls=static_map.walls,
        pillars=static_map.pillars,
    )


@no_alloc_kernel
def decode_point(observation: Array, column: int) -> tuple[float, float]:
    """Return the position in the robot frame of the point or body term at `column`."""
    distance = observation[column + DISTANCE]
    return observation[column + COS] * distance, observation[column + SIN] * distance


@no_alloc_kernel
def predict_position(
    observation: Array, frame: EgoFrame, column: int, horizon_s: float
) -> tuple[float, float]:
    """Return the arena position of the body at `column` after `horizon_s` at constant velocity."""
    x, y = decode_point(observation, column)
    x += observation[column + FORWARD_VELOCITY] * SPEED_SCALE_MPS * horizon_s
    y += observation[column + LEFTWARD_VELOCITY] * SPEED_SCALE_MPS * horizon_s
    return frame.x + x * frame.cos - y * frame.sin, frame.y + x * frame.sin + y * frame.cos


@no_alloc_kernel
def decode_position(observation: Array, frame: EgoFrame, column: int) -> tuple[float, float]:
    """Return the current arena position of the body at `column`."""
    return predict_position(observation, frame, column, 0.0)


@kernel
def compute_drive_command(x: float, y: float, drive: DiffDriveParameters) -> tuple[float, float]:
    """Return the linear (m/s) and angular (rad/s) velocity towards the waypoint (x, y).

    Turning has priority: the linear velocity uses the wheel speed that the turn leaves.
    """
    bearing = math.atan2(y, x)
    max_turn_rate = min(drive.max_turn_rate, drive.max_speed / drive.half_track)
    turn_rate = max(-max_turn_rate, min(max_turn_rate, TURN_GAIN * bearing))
    available_speed = drive.max_speed - abs(turn_rate) * drive.half_track
    return available_speed * max(math.cos(bearing), 0.0), turn_rate


@kernel
def avoid_disc(
    x: float, y: float, disc_x: float, disc_y: float, radius: float
) -> tuple[float, float]:
    """Rotate the waypoint (x, y) onto a tangent of a disc that blocks the line to it.

    The disc is in the robot frame. A waypoint that is not blocked is returned unchanged.
    """
    distance = compute_norm(x, y)
    along_track = (disc_x * x + disc_y * y) / distance
    cross_track = (disc_y * x - disc_x * y) / distance
    if not (0 < along_track < distance and abs(cross_track) < radius):
        return x, y
    half_angle = math.asin(min(radius / compute_norm(disc_x, disc_y), 1.0))
    tangent = math.atan2(disc_y, disc_x) - math.copysign(half_angle, cross_track)
    return distance * math.cos(tangent), distance * math.sin(tangent)


@no_alloc_kernel
def avoid_robots(
    x: float,
    y: float,
    observation: Array,
    first_column: int,
    slot_count: int,
    drive: DiffDriveParameters,
) -> tuple[float, float]:
    """Steer the waypoint (x, y) around close robots: `slot_count` body terms at `first_column`."""
    radius = drive.radius + drive.max_robot_radius + ROBOT_CLEARANCE_M
    max_distance = ROBOT_AVOIDANCE_RANGE_RATIO * radius
    for slot in range(slot_count - 1, -1, -1):  # the nearest comes last, so it takes priority
        column = first_column + slot * BODY_SIZE
        if observation[column + VISIBLE] and observation[column + DISTANCE] < max_distance:
            robot_x, robot_y = decode_point(observation, column)
            x, y = avoid_disc(x, y, robot_x, robot_y, radius)
    return x, y


@kernel
def get_wall_clearance(drive: DiffDriveParameters) -> float:
    """Return the smallest possible distance between the robot's centre and a wall."""
    return drive.radius + drive.margin


@no_alloc_kernel
def clamp_to_walls(x: float, y: float, walls: Array, margin: float) -> tuple[float, float]:
    """Move an arena position inwards until it is at least `margin` from each wall."""
    for wall_index in range(len(walls)):
        normal_x = walls[wall_index, WALL_NORMAL_X]
        normal_y = walls[wall_index, WALL_NORMAL_Y]
        excess = max(x * normal_x + y * normal_y + margin - walls[wall_index, WALL_OFFSET], 0.0)
        x -= excess * normal_x
        y -= excess * normal_y
    return x, y


@no_alloc_kernel
def plan_waypoint(
    context: SteeringContext, target_x: float, target_y: float, first_column: int, slot_count: int
) -> tuple[float, float]:
    """Return the waypoint towards an arena position, around pillars and robots.

    The robots to avoid are in `slot_count` observation slots, which start at `first_column`.
    """
    wall_margin = get_wall_clearance(context.drive) + TARGET_WALL_CLEARANCE_M
    target_x, target_y = clamp_to_walls(target_x, target_y, context.walls, wall_margin)
    x, y = transform_to_ego(context.frame, target_x, target_y)
    x, y = avoid_robots(x, y, context.observation, first_column, slot_count, context.drive)
    for pillar_index in range(len(context.pillars)):
        pillar = context.pillars[pillar_index]
        pillar_x, pillar_y = transform_to_ego(context.frame, pillar[X], pillar[Y])
        if compute_norm(pillar_x, pillar_y) < pillar[PILLAR_RADIUS] + PILLAR_AVOIDANCE_RANGE_M:
            radius = pillar[PILLAR_RADIUS] + context.drive.radius + PILLAR_CLEARANCE_M
            x, y = avoid_disc(x, y, pillar_x, pillar_y, radius)
    return x, y


@no_alloc_kernel
def avoid_walls(context: SteeringContext, x: float, y: float) -> tuple[float, float]:
    """Deflect the waypoint (x, y) along a wall that the robot would otherwise drive into."""
    frame = context.frame
    distance = compute_norm(x, y)
    fraction = min(distance, WALL_LOOKAHEAD_M) / max(distance, MIN_NORM_M)
    lookahead_x = frame.x + fraction * (x * frame.cos - y * frame.sin)
    lookahead_y = frame.y + fraction * (x * frame.sin + y * frame.cos)
    clamped_x, clamped_y = clamp_to_walls(
        lookahead_x, lookahead_y, context.walls, get_wall_clearance(context.drive)
    )
    return transform_to_ego(frame, clamped_x, clamped_y)
