"""The data behind a report's arena plots: each robot's heat map, and the frames of one episode.

A *body* is a robot or the ball, and a *region* is a disc without physics, such as food. The
*referee* applies the task's rules. A *board* is the arena of a grid game.
"""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from marl_core.errors import UserError
from marl_core.referee.referee import Referee
from marl_core.scene.arena import POSE_SIZE, X, Y
from marl_core.storage.task_description import TaskDescription, serialize_task
from marl_core.storage.tensor_file import TensorFileFormat
from marl_core.utils.files import ParseError, translate_parse_errors
from marl_core.utils.jit import Array, kernel

FORMAT = TensorFileFormat("footage file", 1)
RECORDING_FILE = "footage.safetensors"
HEAT_MAP_CELLS = 40  # along each side of an arena that is not a board
MAX_FRAMES = 3000  # of a longer episode, only the start is kept
# A frame is one row: x, y and yaw of each body, then x and y of each region, then the scores.
POSITION_SIZE = 2  # x and y


class _StoredHeader(BaseModel, defer_build=True):
    episode: int
    finished_episodes: int | None = None  # release 0.1.0 did not store it


def read_task_data(run_directory: Path) -> Any:
    """Return what `serialize_task` stored in the run's recording, or None."""
    path = run_directory / RECORDING_FILE
    if not path.exists():
        return None
    header, _ = FORMAT.load(path)
    return header.get("task")


class TrajectoryRecording:
    """The heat maps and the replay of a run. It needs none of the task's rules.

    Args:
        description: The run's task.
        episode_count: Only the episodes with lower numbers are recorded.

    Attributes:
        arena: The task's arena.
        score_labels: The names of the competing teams, or else those of the robots.
        heat_map: [robots, y cells, x cells]: the steps that each robot spent in each cell.
        frames: [frames, columns] of the last finished episode, or else of the first one so far.
        episode: The number of the episode in `frames`.
    """

    def __init__(self, description: TaskDescription, episode_count: int) -> None:
        arena = description.arena
        self.arena = arena
        self.score_labels = list(description.competing_teams)
        if not self.score_labels:
            self.score_labels = [robot.name for robot in arena.robots]
        self._first_region_column = POSE_SIZE * len(arena.body_names)
        self._first_score_column = self._first_region_column + POSITION_SIZE * len(arena.regions)
        grid_shape = arena.board or (HEAT_MAP_CELLS, HEAT_MAP_CELLS)
        self.heat_map = np.zeros((len(arena.robots), *grid_shape), np.int64)
        frame_size = self._first_score_column + len(self.score_labels)
        self.frames: Array = np.zeros((0, frame_size), np.float32)
        self.episode = 0
        self._episode_count = episode_count
        self._finished_heat_map = self.heat_map.copy()  # at the end of the last finished episode
        self._finished_count = 0  # that episode's number plus 1
        self._first_uncounted_episode = 0  # earlier ones are in `heat_map` already

    def count_positions(self, positions: Array, episodes: Array) -> None:
        """Add one step of each env to `heat_map`.

        Args:
            positions: [envs, bodies, columns], in m. The robots come first, and so do x and y.
            episodes: [envs]: the number of each env's episode.
        """
        _add_to_heat_map(
            positions,
            episodes,
            self._first_uncounted_episode,
            self._episode_count,
            self.arena.width,
            self.arena.depth,
            self.heat_map,
        )

    def finish_episode(self, episode: int) -> None:
        """Make the counts so far permanent: `discard_unfinished_episode` returns to them."""
        self._finished_heat_map[:] = self.heat_map
        self._finished_count = max(self._finished_count, episode + 1)

    def discard_unfinished_episode(self) -> None:
        """Restore `heat_map` to its counts at the last `finish_episode` call.

        Call this before a resumed `marl team` run repeats episodes, so that each is counted once.
        """
        self.heat_map[:] = self._finished_heat_map
        self._first_uncounted_episode = self._finished_count

    def split_frames(self) -> tuple[Array, Array, Array]:
        """Return poses [frames, bodies, 3], regions [frames, regions, 2] and scores [frames, n]."""
        boundaries = [self._first_region_column, self._first_score_column]
        poses, regions, scores = np.split(self.frames, boundaries, axis=1)
        frame_count = len(self.frames)
        return (
            poses.reshape(frame_count, len(self.arena.body_names), POSE_SIZE),
            regions.reshape(frame_count, len(self.arena.regions), POSITION_SIZE),
            scores,
        )

    def load(self, run_directory: Path) -> None:
        """Continue from the run's recording, if it has one."""
        path = run_directory / RECORDING_FILE
        if not path.exists():
            return
        header_data, arrays = FORMAT.load(path)
        with translate_parse_errors(path, f"a marl {FORMAT.kind}"):
            header = _StoredHeader.model_validate(header_data)
            if not arrays.keys() >= {"heat", "frames"}:
                raise ParseError("the array `heat` or `frames` is missing")
        heat_map = arrays["heat"]
        finished_heat_map = arrays.get("finished_heat", heat_map)
        shapes = (heat_map.shape, finished_heat_map.shape, arrays["frames"].shape[1:])
        expected_shapes = (self.heat_map.shape, self.heat_map.shape, self.frames.shape[1:])
        if shapes != expected_shapes:
            raise UserError(
                f"{path} does not fit the run's settings: `heat`, `finished_heat` and each frame "
                f"have the shapes {shapes}, not {expected_shapes}"
            )
        self.heat_map = heat_map.copy()
        self.frames = arrays["frames"]
        self.episode = header.episode
        self._finished_heat_map = finished_heat_map.copy()
        self._finished_count = header.episode + 1
        if header.finished_episodes is not None:
            self._finished_count = header.finished_episodes


class TrajectoryRecorder(TrajectoryRecording):
    """Records a referee's steps. The heat maps count all envs, and the frames show the first."""

    def __init__(self, referee: Referee, episode_count: int) -> None:
        task = referee.task
        super().__init__(TaskDescription.from_spec(task.spec), episode_count)
        self._referee = referee
        self._scores = referee.returns if task.goals is None else task.goals
        self._frame_buffer = np.zeros((MAX_FRAMES, self.frames.shape[1]), np.float32)

    def record_step(self, bodies: Array) -> None:
        """Add the referee's latest step to the heat maps and to the frames.

        Args:
            bodies: The poses and velocities that the referee received, [envs, bodies, 6].
        """
        timestep = self._referee.timestep
        regions = self._referee.task.regions
        # In a board game, the first regions are the players' pieces.
        self.count_positions(regions if self.arena.board else bodies, timestep.episode)
        step = timestep.step.item(0)
        episode = timestep.episode.item(0)
        if episode >= self._episode_count:
            return
        if step < MAX_FRAMES:
            _write_frame(bodies, regions, self._scores, self._frame_buffer[step])
        has_ended = timestep.terminated.item(0) or timestep.truncated.item(0)
        if has_ended or self._finished_count == 0:
            self.frames = self._frame_buffer[: step + 1]
            self.episode = episode
        if has_ended:
            self.frames = self.frames.copy()  # the next episode overwrites the buffer
            self.finish_episode(episode)

    def save(self, run_directory: Path) -> None:
        """Write `RECORDING_FILE` atomically."""
        header = {
            "episode": self.episode,
            "finished_episodes": self._finished_count,
            "task": serialize_task(self._referee.task.spec),
        }
        arrays = {
            "heat": self.heat_map,
            "finished_heat": self._finished_heat_map,
            "frames": self.frames,
        }
        FORMAT.save(run_directory / RECORDING_FILE, header, arrays)


@kernel
def _add_to_heat_map(
    positions: Array,
    episodes: Array,
    start_episode: int,
    stop_episode: int,
    arena_width: float,
    arena_depth: float,
    heat_map: Array,
) -> None:
    """Count the robots of each env whose episode is in [start_episode, stop_episode).

    `TrajectoryRecording.count_positions` gives the shapes. The arena's sizes are in m.
    """
    robot_count, row_count, column_count = heat_map.shape
    for env_index in range(len(positions)):
        if not start_episode <= episodes[env_index] < stop_episode:
            continue
        for robot_index in range(min(robot_count, positions.shape[1])):
            # Fractions of the arena, whose centre is the origin.
            x = positions[env_index, robot_index, X] / arena_width + 0.5
            y = positions[env_index, robot_index, Y] / arena_depth + 0.5
            if 0 <= x < 1 and 0 <= y < 1:
                heat_map[robot_index, int(y * row_count), int(x * column_count)] += 1


@kernel
def _write_frame(bodies: Array, regions: Array, scores: Array, frame: Array) -> None:
    """Copy the first env's poses, region positions and scores into one row."""
    column = 0
    for body_index in range(bodies.shape[1]):
        for axis in range(POSE_SIZE):
            frame[column] = bodies[0, body_index, axis]
            column += 1
    for region_index in range(regions.shape[1]):
        for axis in range(POSITION_SIZE):
            frame[column] = regions[0, region_index, axis]
            column += 1
    for score_index in range(scores.shape[1]):
        frame[column + score_index] = scores[0, score_index]
