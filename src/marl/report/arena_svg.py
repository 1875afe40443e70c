"""Draw an arena from above as SVG. Coordinates are in metres, and y points up."""

from collections.abc import Iterator

from marl.report.chart_spec import TEXT_COLOUR, to_css_colour
from marl_core.scene.arena import Arena, Robot
from marl_core.scene.colours import ORANGE
from marl_core.scene.physics_constants import BALL_RADIUS

FLOOR_COLOUR = "#f4f1ea"
OBSTACLE_COLOUR = "#aab2bd"
IMAGE_WIDTH_PX = 480
ARENA_TO_MARGIN_RATIO = 100  # the longer side of the arena, divided by the margin around it
WALL_TO_MARGIN_RATIO = 0.8  # the stroke width of a wall, divided by that margin
# A body's radius, divided by the stroke width of its outline.
BALL_TO_OUTLINE_RATIO = 5
ROBOT_TO_OUTLINE_RATIO = 8
# The triangle that shows a robot's heading, in robot radii.
ARROW_TIP_X = 0.8
ARROW_BASE_X = 0.1
ARROW_HALF_WIDTH = 0.42


def draw_arena(arena: Arena, content: str, show_markings: bool = True) -> str:
    """Return an SVG document of the floor, the obstacles and the walls.

    Args:
        arena: The geometry to draw.
        content: SVG elements to put above the floor and below the obstacles.
        show_markings: Whether to draw the floor markings, such as a pitch's lines.
    """
    margin = max(arena.width, arena.depth) / ARENA_TO_MARGIN_RATIO
    width = arena.width + 2 * margin
    depth = arena.depth + 2 * margin
    outline = " ".join(f"{x:.3f},{y:.3f}" for x, y in arena.corners)
    floor = f'<polygon points="{outline}" fill="{FLOOR_COLOUR}"/>'
    markings = "".join(_draw_markings(arena)) if show_markings else ""
    # A square far larger than the arena, with the floor cut out, hides markings beyond the walls.
    outside_mask = f'<path d="M-99,-99H99V99H-99ZM{outline}Z" fill="white" fill-rule="evenodd"/>'
    obstacles = "".join(
        _draw_circle(radius, OBSTACLE_COLOUR, f'cx="{x}" cy="{y}"')
        for x, y, radius in arena.obstacles
    )
    walls = (
        f'<polygon points="{outline}" fill="none" stroke="{TEXT_COLOUR}" '
        f'stroke-width="{margin * WALL_TO_MARGIN_RATIO}" stroke-linejoin="round"/>'
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{IMAGE_WIDTH_PX}" '
        f'height="{IMAGE_WIDTH_PX * depth / width:.0f}" '
        f'viewBox="{-width / 2} {-depth / 2} {width} {depth}" role="img">'
        f'<g transform="scale(1,-1)">{floor}{markings}{outside_mask}{content}{obstacles}{walls}</g>'
        "</svg>"
    )


def draw_sprites(arena: Arena) -> Iterator[str]:
    """Yield SVG elements centred on the origin: the robots, the ball, and then the regions.

    A region is a disc on the floor that nothing collides with, such as food.
    """
    if not arena.board:  # only a grid game has a board, and it draws its agents as regions
        for robot in arena.robots:
            yield _draw_robot(robot)
    if arena.ball:
        outline = f'stroke="white" stroke-width="{BALL_RADIUS / BALL_TO_OUTLINE_RATIO}"'
        yield _draw_circle(BALL_RADIUS, to_css_colour(ORANGE), outline)
    for region in arena.regions:
        yield _draw_circle(region.radius, to_css_colour(region.colour))


def _draw_robot(robot: Robot) -> str:
    radius = robot.profile.radius
    outline = f'stroke="white" stroke-width="{radius / ROBOT_TO_OUTLINE_RATIO}"'
    body = _draw_circle(radius, to_css_colour(robot.colour), outline)
    tip_x = ARROW_TIP_X * radius
    base_x = ARROW_BASE_X * radius
    half_width = ARROW_HALF_WIDTH * radius
    heading_arrow = f"M{tip_x},0L{base_x},{half_width}V{-half_width}Z"
    return f'<title>{robot.name}</title>{body}<path d="{heading_arrow}" fill="white"/>'


def _draw_markings(arena: Arena) -> Iterator[str]:
    for mark in arena.marks:
        fill = to_css_colour(mark.colour)
        # A mark with a depth of 0 is a disc whose diameter is its width.
        if mark.depth:
            corner = f'x="{mark.x - mark.width / 2}" y="{mark.y - mark.depth / 2}"'
            yield f'<rect {corner} width="{mark.width}" height="{mark.depth}" fill="{fill}"/>'
        else:
            yield _draw_circle(mark.width / 2, fill, f'cx="{mark.x}" cy="{mark.y}"')


def _draw_circle(radius: float, fill: str, attributes: str = "") -> str:
    return f'<circle r="{radius}" fill="{fill}" {attributes}/>'
