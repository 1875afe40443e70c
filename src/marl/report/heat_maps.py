"""Heat maps of the robots' positions."""

import base64
import io

import numpy as np
from PIL import Image

from marl.report.arena_svg import draw_arena
from marl.report.run_groups import RunGroup
from marl_core.scene.arena import Arena
from marl_core.utils.jit import Array

MAX_ROBOT_MAPS = 6  # with more robots, there is one map for each team
SATURATION_PERCENTILE = 99  # so that one cell where a robot waited does not set the scale
OPAQUE_ALPHA = 255
# 8-bit RGB colours, from the least visited cells to the most visited.
COLOUR_RAMP = np.array(
    [(255, 247, 220), (253, 190, 110), (232, 96, 60), (150, 30, 90), (45, 10, 70)]
)


def draw_heat_maps(group: RunGroup) -> dict[str, str]:
    """Return SVG documents by robot or team name, summed over the group's seeds."""
    robots = group.first_run.experiment.robots
    arena = group.first_run.recording.arena
    # [robots, y, x]: the number of steps that each robot spent in each cell.
    step_counts = np.sum([run.recording.heat_map for run in group.runs], axis=0)
    if len(robots) <= MAX_ROBOT_MAPS:
        labels = [robot.name for robot in robots]
    else:
        labels = [robot.team for robot in robots]

    heat_maps = {}
    for label in dict.fromkeys(labels):
        counts = step_counts[np.array(labels) == label].sum(axis=0)
        if counts.any():
            heat_maps[label] = draw_arena(arena, _draw_counts(counts, arena), show_markings=False)
    return heat_maps


def _draw_counts(counts: Array, arena: Arena) -> str:
    """Return an SVG image of `counts` [y, x] that covers the arena, on a square-root scale."""
    saturation_count = np.percentile(counts[counts > 0], SATURATION_PERCENTILE)
    intensity = np.sqrt(np.minimum(counts / saturation_count, 1))
    ramp_positions = np.linspace(0, 1, len(COLOUR_RAMP))
    rgb = [np.interp(intensity, ramp_positions, channel) for channel in COLOUR_RAMP.T]
    alpha = np.where(counts > 0, OPAQUE_ALPHA, 0)
    png = io.BytesIO()
    Image.fromarray(np.dstack([*rgb, alpha]).astype(np.uint8)).save(png, "PNG")
    no_smoothing = 'image-rendering="optimizeSpeed"' if arena.board else ""  # a grid game
    return (
        f'<image x="{-arena.width / 2}" y="{-arena.depth / 2}" width="{arena.width}" '
        f'height="{arena.depth}" preserveAspectRatio="none" {no_smoothing} '
        f'href="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"/>'
    )
