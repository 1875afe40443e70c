"""The visualization markers."""

from dataclasses import replace

from rclpy.serialization import serialize_message

from marl_core.scene.arena import Mark
from marl_nodes.nodes.markers import create_arena_markers
from support.scenes import TWO_ROBOT_ARENA


def test_markers_accept_a_plugins_integers():
    red_square = Mark(0, 0, 1, 1, (1, 0, 0))
    arena = replace(TWO_ROBOT_ARENA, marks=(red_square,), obstacles=((1, 0, 1),))
    _, square_marker, obstacle_marker = create_arena_markers(arena)
    assert serialize_message(square_marker)
    assert serialize_message(obstacle_marker)
    assert square_marker.color.r == 1.0
    assert obstacle_marker.scale.x == 2.0
