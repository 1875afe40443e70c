"""Visualization markers of the arena, the bodies, the food and the score, for RViz and Foxglove.

A body is a robot or the ball. A region is a disc that the task positions and that nothing collides
with, such as food. The `Referee` applies the task's rules, and has the regions and the scores.
A `depth` is a size along y. The referee's arrays are [envs, ...], with one environment here.
"""

import math
import time
from collections.abc import Iterator

from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from marl_core.referee.referee import Referee
from marl_core.scene.arena import Arena
from marl_core.scene.colours import ORANGE, WHITE, Colour
from marl_core.scene.physics_constants import BALL_RADIUS
from marl_core.utils.jit import Array
from marl_nodes.ros import conversions, qos_profiles, topics
from marl_nodes.ros.base_node import BaseNode

FRAME_ID = "arena"
MIN_PUBLISH_INTERVAL_S = 0.09  # slightly less than a step, so that real time skips no step

LINE_WIDTH_M = 0.02
OUTLINE_HEIGHT_M = 0.01
FLOOR_MARKING_THICKNESS_M = 1e-3
OBSTACLE_HEIGHT_M = 0.25
ROBOT_HEIGHT_M = 0.1
HEADING_ARROW_HEIGHT_M = 0.11
SCORE_MARGIN_M = 0.2  # from the arena's edge
SCORE_HEIGHT_M = 0.3
SCORE_FONT_SIZE_M = 0.12

Vector = tuple[float, float, float]


def _create_marker(
    namespace: str, marker_type: int, position: Vector, scale: Vector, colour: Colour
) -> Marker:
    """Return an opaque marker in FRAME_ID. `position` and `scale` are x, y and z in m."""
    # A plugin may give integers, which a message's float fields do not accept.
    x, y, z = map(float, position)
    width, depth, height = map(float, scale)
    red, green, blue = map(float, colour)
    marker = Marker(ns=namespace, type=marker_type)
    marker.header.frame_id = FRAME_ID
    marker.pose.position = Point(x=x, y=y, z=z)
    marker.scale = Vector3(x=width, y=depth, z=height)
    marker.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
    return marker


def create_arena_markers(arena: Arena) -> Iterator[Marker]:
    """Yield the markers that never move: the outline, the floor markings and the obstacles."""
    outline = _create_marker(
        "arena", Marker.LINE_STRIP, (0, 0, OUTLINE_HEIGHT_M), (LINE_WIDTH_M, 0, 0), WHITE
    )
    outline.points = [Point(x=x, y=y) for x, y in (*arena.corners, arena.corners[0])]
    yield outline
    for layer_index, marking in enumerate(arena.marks):
        is_rectangle = bool(marking.depth)
        yield _create_marker(
            "arena",
            Marker.CUBE if is_rectangle else Marker.CYLINDER,
            (marking.x, marking.y, layer_index * FLOOR_MARKING_THICKNESS_M),
            (marking.width, marking.depth or marking.width, FLOOR_MARKING_THICKNESS_M),
            marking.colour,
        )
    for x, y, radius in arena.obstacles:
        position = (x, y, OBSTACLE_HEIGHT_M / 2)
        scale = (2 * radius, 2 * radius, OBSTACLE_HEIGHT_M)
        yield _create_marker("arena", Marker.CYLINDER, position, scale, WHITE)


class MarkerPublisher:
    """Publishes the referee's single environment, if the topic has a subscriber."""

    def __init__(self, node: BaseNode, referee: Referee, robot_names: list[str]) -> None:
        self._referee = referee
        self._arena = referee.task.arena
        self._robot_names = robot_names
        self._publisher = node.add_publisher(MarkerArray, topics.MARKERS, qos_profiles.RELIABLE)
        self._arena_markers = list(create_arena_markers(self._arena))
        self._next_publish_time = 0.0

    def publish_markers(self, bodies: Array) -> None:
        """Publish the states `bodies` [bodies, 6], at most once in MIN_PUBLISH_INTERVAL_S."""
        current_time = time.monotonic()
        if current_time < self._next_publish_time:
            return
        self._next_publish_time = current_time + MIN_PUBLISH_INTERVAL_S
        if not self._publisher.get_subscription_count():
            return
        markers = [
            *self._arena_markers,
            *self._create_body_markers(bodies.tolist()),
            *self._create_region_markers(),
            self._create_score_marker(),
        ]
        for index, marker in enumerate(markers):
            marker.id = index
        self._publisher.publish(MarkerArray(markers=markers))

    def _create_body_markers(self, bodies: list[list[float]]) -> Iterator[Marker]:
        # `bodies` has the robots first, and then any ball.
        for robot, (x, y, yaw, *_) in zip(self._arena.robots, bodies, strict=False):
            radius = robot.profile.radius
            position = (x, y, ROBOT_HEIGHT_M / 2)
            scale = (2 * radius, 2 * radius, ROBOT_HEIGHT_M)
            yield _create_marker("robots", Marker.CYLINDER, position, scale, robot.colour)
            position = (x, y, HEADING_ARROW_HEIGHT_M)
            scale = (radius, LINE_WIDTH_M, LINE_WIDTH_M)
            heading_arrow = _create_marker("robots", Marker.ARROW, position, scale, WHITE)
            heading_arrow.pose.orientation = conversions.yaw_to_quaternion(yaw)
            yield heading_arrow
        for x, y, *_ in bodies[len(self._robot_names) :]:
            diameter = 2 * BALL_RADIUS
            scale = (diameter, diameter, diameter)
            yield _create_marker("ball", Marker.SPHERE, (x, y, BALL_RADIUS), scale, ORANGE)

    def _create_region_markers(self) -> Iterator[Marker]:
        positions = self._referee.task.regions[0].tolist()
        for region, (x, y) in zip(self._arena.regions, positions, strict=True):
            if math.isnan(x):  # the region is absent
                deletion = Marker(ns="food", action=Marker.DELETE)
                deletion.header.frame_id = FRAME_ID
                yield deletion
            else:
                diameter = 2 * region.radius
                position = (x, y, region.height + region.radius)
                scale = (diameter, diameter, diameter)
                yield _create_marker("food", Marker.SPHERE, position, scale, region.colour)

    def _create_score_marker(self) -> Marker:
        """Show each team's goals if the task has goals, and otherwise each robot's return."""
        task = self._referee.task
        if task.goals is None:
            scores = zip(self._robot_names, self._referee.returns[0], strict=True)
        else:
            scores = zip(task.competing_teams, task.goals[0], strict=True)
        position = (0, self._arena.depth / 2 + SCORE_MARGIN_M, SCORE_HEIGHT_M)
        scale = (0, 0, SCORE_FONT_SIZE_M)
        marker = _create_marker("score", Marker.TEXT_VIEW_FACING, position, scale, WHITE)
        marker.text = "\n".join(f"{name}:{score:.4g}" for name, score in scores)
        return marker
