"""One recorded episode, as SVG frames and as data for the page's replay script."""

import base64
import math
from typing import Any

import numpy as np

from marl.report.arena_svg import draw_arena, draw_sprites
from marl.report.chart_spec import to_css_colour
from marl_core.scene.arena import STEP_S
from marl_core.storage.trajectory_recording import TrajectoryRecording
from marl_core.utils.jit import Array

POSE_SCALE = 1000  # poses are stored as whole millimetres and milliradians
# Outside every arena, for a region (a disc on the floor, such as food) that is absent.
HIDDEN_POSITION_MM = 32_000
TRAIL_DURATION_S = 3.0  # of the line that shows where a robot has just been
ROBOT_TO_TRAIL_RATIO = 4  # a robot's radius, divided by the stroke width of its trail
VALUES_PER_SCORE = 2  # a float32 score has the size of two int16 pose values
MAX_STEP_DISTANCE_M = 0.3  # a longer step between frames means that the task reset the position


class Replay:
    """A recording, subsampled evenly to at most `max_value_count` two-byte values.

    Attributes:
        poses: [frames, sprites, 3] x and y in millimetres, and yaw in milliradians. The sprites are
            the robots, any ball, and then the regions.
        scores: [frames, scores] in the order of `recording.score_labels`.
        times: [frames] seconds since the start of the episode.
    """

    def __init__(self, recording: TrajectoryRecording, max_value_count: int) -> None:
        body_poses, region_positions, scores = recording.split_frames()
        region_poses = np.pad(region_positions, ((0, 0), (0, 0), (0, 1)))  # with a yaw of 0
        poses = np.concatenate([body_poses, region_poses], axis=1)
        stride = math.ceil((poses.size + VALUES_PER_SCORE * scores.size) / max_value_count)
        frame_indices = np.unique([*range(0, len(poses), stride), len(poses) - 1])

        scaled_poses = np.nan_to_num(poses[frame_indices] * POSE_SCALE, nan=HIDDEN_POSITION_MM)
        self.recording = recording
        self.poses = scaled_poses.clip(-HIDDEN_POSITION_MM, HIDDEN_POSITION_MM).round()
        self.scores = np.nan_to_num(scores[frame_indices])
        self.times = frame_indices * STEP_S
        self._trail_frame_count = math.ceil(TRAIL_DURATION_S / STEP_S / stride)

    def draw_frame(self, frame_index: int = 0) -> str:
        """Return an SVG document. The page's script animates the elements of frame 0."""
        arena = self.recording.arena
        first_trail_index = max(frame_index - self._trail_frame_count, 0)
        recent_poses = self.poses[first_trail_index : frame_index + 1] / POSE_SCALE
        elements = []
        for robot_index, robot in enumerate(arena.robots):
            trail_width = robot.profile.radius / ROBOT_TO_TRAIL_RATIO
            elements.append(
                f'<path class="trail" d="{_format_path(recent_poses[:, robot_index, :2])}" '
                f'fill="none" stroke="{to_css_colour(robot.colour)}" stroke-opacity="0.5" '
                f'stroke-width="{trail_width}" stroke-linejoin="round"/>'
            )
        for sprite, (x, y, yaw) in zip(draw_sprites(arena), recent_poses[-1], strict=True):
            transform = f"translate({x},{y}) rotate({math.degrees(yaw)})"
            elements.append(f'<g class="sprite" transform="{transform}">{sprite}</g>')
        return draw_arena(arena, "".join(elements))

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON data that `templates/page.js` reads."""
        return {
            "poses": base64.b64encode(self.poses.astype("<i2").tobytes()).decode(),
            "scores": base64.b64encode(self.scores.astype("<f4").tobytes()).decode(),
            "times": self.times.round(1).tolist(),
            "trailFrameCount": self._trail_frame_count,
            "poseScale": POSE_SCALE,
            "maxStepDistance": MAX_STEP_DISTANCE_M,
        }


def _format_path(positions: Array) -> str:
    """Return an SVG path through `positions` [points, 2], with a gap at each reset."""
    distances = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    commands = ["M", *("M" if distance > MAX_STEP_DISTANCE_M else "L" for distance in distances)]
    return "".join(f"{command}{x},{y}" for command, (x, y) in zip(commands, positions, strict=True))
