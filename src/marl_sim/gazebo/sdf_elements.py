"""Formats the basic SDF elements. Lengths are in m, angles in rad and masses in kg."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from xml.sax.saxutils import escape

from marl_core.scene.colours import Colour
from marl_core.scene.physics_constants import BALL_RESTITUTION

# Collision bitmasks. Two shapes collide if their masks share a bit.
FLOOR_MASK = 1
BUMPER_MASK = 2  # a robot's bumper extends below the floor, so the two must not collide
BALL_MASK = 4

LINK_ORIGIN = ""  # as a `pose`: SDF puts an element with no pose at the origin of its link


class Visual(NamedTuple):
    """One coloured shape. `geometry` and `pose` are formatted elements."""

    geometry: str
    pose: str
    colour: Colour


def format_document(content: str) -> str:
    """Return an SDF document whose root element contains `content`."""
    return f'<?xml version="1.0"?>\n<sdf version="1.9">{content}</sdf>'


def format_plugin(system_name: str, **parameters: object) -> str:
    """Return the element that loads one of Gazebo's built-in systems, such as `DiffDrive`."""
    # CamelCase to kebab-case: DiffDrive is in the library gz-sim-diff-drive-system.
    library_name = re.sub("(?<=.)([A-Z])", r"-\1", system_name).lower()
    content = "".join(f"<{key}>{escape(str(value))}</{key}>" for key, value in parameters.items())
    return (
        f'<plugin filename="gz-sim-{library_name}-system" name="gz::sim::systems::{system_name}">'
        f"{content}</plugin>"
    )


def format_pose(x: float = 0, y: float = 0, z: float = 0, roll: float = 0, yaw: float = 0) -> str:
    """Return a `<pose>` element with a pitch of 0. Positions are in m, and angles in rad."""
    return f"<pose>{x} {y} {z} {roll} 0 {yaw}</pose>"


def format_box(size_x: float, size_y: float, size_z: float) -> str:
    """Return a `<box>` geometry. The sizes are full edge lengths, in m."""
    return f"<box><size>{size_x} {size_y} {size_z}</size></box>"


def format_cylinder(radius: float, length: float) -> str:
    """Return a `<cylinder>` geometry along the z axis. `radius` and `length` are in m."""
    return f"<cylinder><radius>{radius}</radius><length>{length}</length></cylinder>"


def format_sphere(radius: float) -> str:
    """Return a `<sphere>` geometry. `radius` is in m."""
    return f"<sphere><radius>{radius}</radius></sphere>"


def format_visuals(visuals: Iterable[Visual]) -> str:
    """Return the concatenated visual elements of one link."""
    elements = []
    for index, visual in enumerate(visuals):
        red, green, blue = visual.colour
        rgba = f"{red} {green} {blue} 1"
        elements.append(
            f'<visual name="visual{index}">{visual.pose}<geometry>{visual.geometry}</geometry>'
            f"<material><ambient>{rgba}</ambient><diffuse>{rgba}</diffuse></material></visual>"
        )
    return "".join(elements)


def format_collision(
    name: str,
    geometry: str,
    pose: str,
    mask: int,
    friction: float = 0.0,
    friction_direction: str = "",
) -> str:
    """Return a collision element.

    Args:
        name: The element's name, which is unique within its link.
        geometry: A formatted shape.
        pose: A formatted pose, or `LINK_ORIGIN`.
        mask: The collision bitmask. It also selects the restitution.
        friction: The friction coefficient in both directions.
        friction_direction: A formatted `fdir1` element, or "" for the world's axes.
    """
    # A contact's restitution is the product of its two surfaces' coefficients.
    restitution: float
    if mask == FLOOR_MASK:  # the floor, wheels and casters
        restitution = 0
    elif mask == FLOOR_MASK | BALL_MASK:  # the ball
        restitution = 1
    else:
        restitution = BALL_RESTITUTION
    return (
        f'<collision name="{name}">{pose}<geometry>{geometry}</geometry><surface>'
        f"<contact><collide_bitmask>{mask}</collide_bitmask></contact>"
        f"<friction><ode><mu>{friction}</mu><mu2>{friction}</mu2>{friction_direction}</ode>"
        "</friction>"
        f"<bounce><restitution_coefficient>{restitution}</restitution_coefficient></bounce>"
        "</surface></collision>"
    )


def format_inertial(mass: float, inertia: float, pose: str = LINK_ORIGIN) -> str:
    """Return an inertial element with the same moment of inertia (kg m^2) about every axis."""
    moments = "".join(f"<{axis}>{inertia}</{axis}>" for axis in ("ixx", "iyy", "izz"))
    return f"<inertial>{pose}<mass>{mass}</mass><inertia>{moments}</inertia></inertial>"
