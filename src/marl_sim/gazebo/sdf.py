"""Builds the SDF world of an arena.

A lockstep world advances only when its caller steps it. A body is a robot or the ball. A region is
a disc that the task positions and that nothing collides with, such as food.

`arena.depth` is the size along y. `arena.corner` is the length that a diagonal wall cuts from each
side at each corner, or 0 in a rectangular arena.
"""

import math
from collections.abc import Mapping

from marl_core.scene.arena import BALL, WALL_OFFSET, Arena, Region
from marl_core.scene.colours import WHITE
from marl_core.scene.physics_constants import CONTACT_HEIGHT
from marl_sim.gazebo.body_models import ModelPlacement, build_ball_model, build_robot_model
from marl_sim.gazebo.sdf_elements import (
    BALL_MASK,
    BUMPER_MASK,
    FLOOR_MASK,
    LINK_ORIGIN,
    Visual,
    format_box,
    format_collision,
    format_cylinder,
    format_document,
    format_plugin,
    format_pose,
    format_sphere,
    format_visuals,
)

WORLD_NAME = "marl"
TICK_S = 0.01  # the physics time step
HIDDEN_MARKER_Z = -0.2  # below the floor

# A wall's collision shape is larger than its visual, so that a squeezed ball cannot escape.
WALL_VISUAL_HEIGHT_M = 0.1
WALL_VISUAL_THICKNESS_M = 0.04
WALL_COLLISION_HEIGHT_M = 1
WALL_COLLISION_THICKNESS_M = 0.3
WALL_COLLISION_OVERLAP_M = 0.2  # added to its length, to close the corners
# The extra length of a wall's visual that closes the outer corners, in wall thicknesses.
RECTANGLE_MITRE_RATIO = 2
OCTAGON_MITRE_RATIO = 0.83  # 2 tan(pi / 8)
PILLAR_HEIGHT_M = 0.25
MARK_THICKNESS_M = 2e-4
FLOOR_THICKNESS_M = 0.01  # of the floor's visual, and of the ground's
FLOOR_CENTRE_Z_M = -0.005
GROUND_CENTRE_Z_M = -0.015
GROUND_SIZE_RATIO = 12  # the side of the ground around the floor, over the arena's longer side
STEM_RADIUS_M = 0.005  # of the stem on a region's marker
STEM_LENGTH_M = 0.03
GROUND_COLOUR = (0.42, 0.46, 0.52)
FLOOR_COLOUR = (0.85, 0.82, 0.74)
STEM_COLOUR = (0.35, 0.22, 0.1)
_OBSTACLE_MASK = BUMPER_MASK | BALL_MASK  # walls and pillars collide with robots and the ball
# Bodies are spawned, and brake before a reset, at parking positions in a row outside the arena.
FIRST_PARKING_X_M = 30
PARKING_SPACING_M = 1.5


def get_marker_name(region_index: int) -> str:
    """Return the model name of a region's marker. No robot's name can contain a hyphen."""
    return f"region-{region_index}"


def get_parking_x(body_index: int) -> float:
    """Return the x in m of a free position for one body, outside the largest arena."""
    return FIRST_PARKING_X_M + body_index * PARKING_SPACING_M


def build_parked_models(arena: Arena) -> list[str]:
    """Return the model of each body at its parking position, to spawn in a lockstep world."""
    placements = {
        name: ModelPlacement(x=get_parking_x(index), y=0, yaw=0)
        for index, name in enumerate(arena.body_names)
    }
    return _build_body_models(arena, placements, has_centred_ball=False)


def build_lockstep_world(arena: Arena, has_gui: bool) -> str:
    """Return a world that runs as fast as it is stepped. Its bodies are spawned later."""
    markers = ""
    if has_gui:
        markers = "".join(
            _build_marker(region, index) for index, region in enumerate(arena.regions)
        )
    return _build_world(arena, markers, real_time_factor=0, has_gui=has_gui)


def build_real_time_world(arena: Arena, placements: Mapping[str, ModelPlacement]) -> str:
    """Return a headless world that runs by the clock, with each body at its placement."""
    models = "".join(_build_body_models(arena, placements, has_centred_ball=True))
    return _build_world(arena, models, real_time_factor=1, has_gui=False)


def _build_body_models(
    arena: Arena, placements: Mapping[str, ModelPlacement], has_centred_ball: bool
) -> list[str]:
    # With `has_centred_ball`, the ball model's origin is its centre, and not on the floor.
    models = [
        build_robot_model(robot, placements[robot.name], arena.ball) for robot in arena.robots
    ]
    if arena.ball:
        models.append(build_ball_model(placements[BALL], has_centred_ball))
    return models


def _build_world(arena: Arena, models: str, real_time_factor: int, has_gui: bool) -> str:
    """Return the document with the formatted `models`. A `real_time_factor` of 0 is unlimited."""
    if has_gui:
        systems = ["Physics", "SceneBroadcaster", "UserCommands"]
    else:
        systems = ["Physics", "UserCommands"]
    return format_document(f"""<world name="{WORLD_NAME}">
  <physics name="lockstep" type="dart">
    <max_step_size>{TICK_S}</max_step_size><real_time_factor>{real_time_factor}</real_time_factor>
    <dart><collision_detector>ode</collision_detector></dart>
  </physics>
  {"".join(map(format_plugin, systems))}
  <scene>
    <ambient>0.7 0.7 0.7</ambient><background>0.82 0.86 0.9</background><grid>false</grid>
  </scene>
  <light type="directional" name="the-sun">
    <cast_shadows>true</cast_shadows><visualize>false</visualize>
    <direction>0.35 0.45 -0.85</direction>
    <diffuse>0.9 0.9 0.87 1</diffuse><specular>0.2 0.2 0.2 1</specular>
  </light>
  {_build_arena_model(arena, has_gui)}{models}
</world>""")


def _build_arena_model(arena: Arena, has_gui: bool) -> str:
    """Return the static model of the floor, the walls and the pillars."""
    plane = "<plane><normal>0 0 1</normal><size>200 200</size></plane>"
    collisions = [format_collision("floor", plane, LINK_ORIGIN, FLOOR_MASK, friction=1.0)]
    visuals = _build_floor_visuals(arena)
    if arena.walled:
        # A row of `arena.walls` has the outward normal, and then the offset from the origin.
        for index, (normal_x, normal_y) in enumerate(arena.walls[:, :WALL_OFFSET]):
            collision, visual = _build_wall(arena, f"wall{index}", normal_x, normal_y)
            collisions.append(collision)
            visuals.append(visual)
    for index, (x, y, radius) in enumerate(arena.obstacles):
        # A pillar collides as a sphere at the height of the ball's centre, to avoid lifting it.
        sphere_pose = format_pose(x, y, CONTACT_HEIGHT)
        collisions.append(
            format_collision(f"pillar{index}", format_sphere(radius), sphere_pose, _OBSTACLE_MASK)
        )
        cylinder = format_cylinder(radius, PILLAR_HEIGHT_M)
        visuals.append(Visual(cylinder, format_pose(x, y, PILLAR_HEIGHT_M / 2), WHITE))
    content = "".join(collisions)
    if has_gui:
        content += format_visuals(visuals)
    return (
        f'<model name="the-arena"><static>true</static><link name="link">{content}</link></model>'
    )


def _build_floor_visuals(arena: Arena) -> list[Visual]:
    ground_size = GROUND_SIZE_RATIO * max(arena.width, arena.depth)
    ground = format_box(ground_size, ground_size, FLOOR_THICKNESS_M)
    floor = format_box(arena.width, arena.depth, FLOOR_THICKNESS_M)
    visuals = [
        Visual(ground, format_pose(z=GROUND_CENTRE_Z_M), GROUND_COLOUR),
        Visual(floor, format_pose(z=FLOOR_CENTRE_Z_M), FLOOR_COLOUR),
    ]
    for layer, mark in enumerate(arena.marks, start=1):
        if mark.depth:  # a floor marking is a rectangle, or a disc if its `depth` is 0
            geometry = format_box(mark.width, mark.depth, MARK_THICKNESS_M)
        else:
            geometry = format_cylinder(mark.width / 2, MARK_THICKNESS_M)
        pose = format_pose(mark.x, mark.y, MARK_THICKNESS_M * layer)
        visuals.append(Visual(geometry, pose, mark.colour))
    return visuals


def _get_wall_segment(arena: Arena, normal_x: float, normal_y: float) -> tuple[float, float, float]:
    """Return the midpoint (x, y) and the length of the inner face of the wall with this normal."""
    is_diagonal = normal_x != 0 and normal_y != 0
    if is_diagonal:
        x = math.copysign(arena.width - arena.corner, normal_x) / 2
        y = math.copysign(arena.depth - arena.corner, normal_y) / 2
        return x, y, arena.corner * math.sqrt(2)
    side = arena.depth if normal_x else arena.width
    return normal_x * arena.width / 2, normal_y * arena.depth / 2, side - 2 * arena.corner


def _build_wall(arena: Arena, name: str, normal_x: float, normal_y: float) -> tuple[str, Visual]:
    """Return the collision element and the visual of the wall with this outward normal."""
    x, y, length = _get_wall_segment(arena, normal_x, normal_y)

    def format_wall_pose(thickness: float, height: float) -> str:
        centre_x = x + normal_x * (thickness / 2)
        centre_y = y + normal_y * (thickness / 2)
        return format_pose(centre_x, centre_y, height / 2, yaw=math.atan2(normal_y, normal_x))

    collision_length = length + WALL_COLLISION_OVERLAP_M
    collision = format_collision(
        name,
        format_box(WALL_COLLISION_THICKNESS_M, collision_length, WALL_COLLISION_HEIGHT_M),
        format_wall_pose(WALL_COLLISION_THICKNESS_M, WALL_COLLISION_HEIGHT_M),
        _OBSTACLE_MASK,
    )
    mitre_ratio = OCTAGON_MITRE_RATIO if arena.corner else RECTANGLE_MITRE_RATIO
    mitre_length = WALL_VISUAL_THICKNESS_M * mitre_ratio
    visual = Visual(
        format_box(WALL_VISUAL_THICKNESS_M, length + mitre_length, WALL_VISUAL_HEIGHT_M),
        format_wall_pose(WALL_VISUAL_THICKNESS_M, WALL_VISUAL_HEIGHT_M),
        WHITE,
    )
    return collision, visual


def _build_marker(region: Region, region_index: int) -> str:
    """Return a region's visual-only model, a sphere with a stem. It starts hidden."""
    sphere_pose = format_pose(z=region.height + region.radius)
    stem_pose = format_pose(z=region.height + 2 * region.radius)
    visuals = [
        Visual(format_sphere(region.radius), sphere_pose, region.colour),
        Visual(format_cylinder(STEM_RADIUS_M, STEM_LENGTH_M), stem_pose, STEM_COLOUR),
    ]
    return (
        f'<model name="{get_marker_name(region_index)}"><static>true</static>'
        f"{format_pose(z=HIDDEN_MARKER_Z)}"
        f'<link name="link">{format_visuals(visuals)}</link></model>'
    )
