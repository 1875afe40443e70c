"""The SDF models of the robots and the ball.

The `_MASK` constants are collision bitmasks: two shapes collide if their masks share a bit. A
`Profile` has the dimensions of a robot model, and its `track` is the distance between the wheels.
"""

import math
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

from marl_core.scene import physics_constants as physics
from marl_core.scene.arena import BALL, Robot
from marl_core.scene.colours import ORANGE, WHITE
from marl_core.scene.physics_constants import BALL_MASS, BALL_RADIUS
from marl_core.settings.robot_profile import Profile
from marl_sim.gazebo.sdf_elements import (
    BALL_MASK,
    BUMPER_MASK,
    FLOOR_MASK,
    LINK_ORIGIN,
    Visual,
    format_box,
    format_collision,
    format_cylinder,
    format_inertial,
    format_pose,
    format_sphere,
    format_visuals,
)

WHEEL_JOINTS = ("left", "right")
# ROLLING_MASS_FACTOR is the effective mass of a rolling ball, over its mass.
BALL_INERTIA = (physics.ROLLING_MASS_FACTOR - 1) * BALL_MASS * BALL_RADIUS**2  # kg m^2
CASTER_RADIUS_M = 0.01
FRONT_CASTER_LIFT_M = 3e-4  # this caster is unloaded, and only stops the robot tipping forward
CENTRE_OF_MASS_X_M = -0.004  # behind the axle, to load the rear caster; scaled with the radius
CENTRE_OF_MASS_Z_M = 0.035
# The cylinder around a robot that the ball collides with.
SIDE_LENGTH_M = 0.4
SIDE_CENTRE_Z_M = 0.1
WHEEL_INERTIA_FACTOR = 0.6  # a wheel's moment of inertia, over its mass times radius squared
MAX_WHEEL_FORCE_PER_KG = 40  # N at a wheel's rim, for each kg of the robot's mass
BLACK = (0.08, 0.08, 0.09)
DARK_GREY = (0.25, 0.26, 0.28)


class ModelPlacement(NamedTuple):
    """A model's initial pose in m and rad, and its formatted plugin elements."""

    x: float
    y: float
    yaw: float
    plugins: str = ""


def build_ball_model(placement: ModelPlacement, has_centred_origin: bool) -> str:
    """Return the ball's model.

    Its origin is on the floor, unless `has_centred_origin`. Gazebo's pose publisher reports the
    origin, which must then be the centre, since any other point moves as the ball rolls.
    """
    model_z = BALL_RADIUS if has_centred_origin else 0.0
    link_z = 0.0 if has_centred_origin else BALL_RADIUS
    sphere = format_sphere(BALL_RADIUS)
    stripe = format_cylinder(radius=BALL_RADIUS * 1.01, length=0.014)  # makes rolling visible
    visuals = [Visual(sphere, LINK_ORIGIN, ORANGE), Visual(stripe, format_pose(roll=0.8), WHITE)]
    collision = format_collision("skin", sphere, LINK_ORIGIN, FLOOR_MASK | BALL_MASK, friction=1.0)
    return (
        f'<model name="{BALL}">{format_pose(placement.x, placement.y, model_z)}'
        f'<link name="link">{format_pose(z=link_z)}{format_inertial(BALL_MASS, BALL_INERTIA)}'
        f"{collision}{format_visuals(visuals)}</link>{placement.plugins}</model>"
    )


def build_robot_model(robot: Robot, placement: ModelPlacement, has_ball: bool) -> str:
    """Return a robot's model: a base link with two casters, and two driven wheels."""
    profile = robot.profile
    scale = profile.radius / physics.REFERENCE_RADIUS  # 1 for a TurtleBot3 Burger
    inertial = format_inertial(
        mass=profile.mass * (1 - 2 * physics.WHEEL_MASS_FRACTION),
        inertia=physics.BODY_INERTIA_FACTOR * profile.mass * profile.radius**2,
        pose=format_pose(x=CENTRE_OF_MASS_X_M * scale, z=CENTRE_OF_MASS_Z_M),
    )
    collisions = _build_base_collisions(profile.radius, has_ball)
    # For display only, in m: the bumper plate, two body tiers, the top plate, the lidar, and a
    # marker of the heading.
    visuals = [
        Visual(format_cylinder(profile.radius, 0.016), format_pose(z=0.076), robot.colour),
        Visual(format_cylinder(0.066 * scale, 0.05), format_pose(z=0.043), DARK_GREY),
        Visual(format_cylinder(0.05 * scale, 0.05), format_pose(z=0.105), DARK_GREY),
        Visual(format_cylinder(0.078 * scale, 0.012), format_pose(z=0.135), robot.colour),
        Visual(format_cylinder(0.033, 0.035), format_pose(x=-0.015, z=0.158), BLACK),
        Visual(format_box(0.04, 0.022, 0.006), format_pose(x=0.05 * scale, z=0.143), WHITE),
    ]
    left_joint, right_joint = WHEEL_JOINTS
    left_wheel = _build_wheel(profile, left_joint, y=profile.track / 2)
    right_wheel = _build_wheel(profile, right_joint, y=-profile.track / 2)
    pose = format_pose(placement.x, placement.y, yaw=placement.yaw)
    return (
        f"<model name={quoteattr(robot.name)}>{pose}"
        f'<link name="base">{inertial}{collisions}{format_visuals(visuals)}</link>'
        f"{left_wheel}{right_wheel}{placement.plugins}</model>"
    )


def _build_base_collisions(radius: float, has_ball: bool) -> str:
    """Return the bumper and the casters, as spheres, whose contacts are exact and cheapest."""
    bumper_pose = format_pose(z=physics.CONTACT_HEIGHT)
    collisions = [format_collision("bumper", format_sphere(radius), bumper_pose, BUMPER_MASK)]
    if has_ball:  # the ball needs a vertical side: squeezed between spheres, it rides up them
        side = format_cylinder(radius, SIDE_LENGTH_M)
        side_pose = format_pose(z=SIDE_CENTRE_Z_M)
        collisions.append(format_collision("side", side, side_pose, BALL_MASK))
    caster = format_sphere(CASTER_RADIUS_M)
    caster_x = physics.CASTER_OFFSET_FRACTION * radius
    rear_pose = format_pose(x=-caster_x, z=CASTER_RADIUS_M)
    front_pose = format_pose(x=caster_x, z=CASTER_RADIUS_M + FRONT_CASTER_LIFT_M)
    collisions.append(format_collision("rear", caster, rear_pose, FLOOR_MASK))
    collisions.append(format_collision("front", caster, front_pose, FLOOR_MASK))
    return "".join(collisions)


def _build_wheel(profile: Profile, joint_name: str, y: float) -> str:
    """Return the link and the joint of the wheel at the lateral offset `y`."""
    radius = profile.wheel_radius
    mass = profile.mass * physics.WHEEL_MASS_FRACTION
    # Without `fdir1`, the friction directions are the world's axes, and grip depends on the yaw.
    tyre = format_collision(
        "tyre",
        format_sphere(radius),
        LINK_ORIGIN,
        FLOOR_MASK,
        friction=physics.TYRE_FRICTION,
        friction_direction="<fdir1>0 1 0</fdir1>",
    )
    # For display only, in m: the tyre and the hub.
    visuals = [
        Visual(format_cylinder(radius, 0.018), format_pose(roll=math.pi / 2), BLACK),
        Visual(format_cylinder(0.018, 0.02), format_pose(roll=math.pi / 2), WHITE),
    ]
    inertial = format_inertial(mass, WHEEL_INERTIA_FACTOR * mass * radius**2)
    max_torque = MAX_WHEEL_FORCE_PER_KG * profile.mass * radius
    return (
        f'<link name="{joint_name}_wheel">{format_pose(y=y, z=radius)}'
        f"{inertial}{tyre}{format_visuals(visuals)}</link>"
        f'<joint name="{joint_name}" type="revolute">'
        f"<parent>base</parent><child>{joint_name}_wheel</child>"
        f"<axis><xyz>0 1 0</xyz><limit><effort>{max_torque}</effort></limit></axis></joint>"
    )
