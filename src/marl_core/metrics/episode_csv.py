"""Read and write `episodes.csv`, and log each finished episode to it and to TensorBoard.

An episode is `stalled` if a robot stayed at one position for 20 s while the task expected motion.
`sha256` is the hash of its states and actions. `entropy` is that of the robots' shares of the total
return, in bits.
"""

import csv
import io
import math
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from marl_core.env.episode_result import EpisodeResult
from marl_core.errors import UserError
from marl_core.metrics.step_counter import StepCounter, split_into_bins
from marl_core.metrics.summary import EpisodeStatistics, summarize_episodes
from marl_core.metrics.tensorboard import TensorBoardWriter
from marl_core.utils.files import translate_parse_errors, warn_on_os_error, write_atomic

EPISODES_FILE = "episodes.csv"
TENSORBOARD_DIRECTORY = "tensorboard"
TENSORBOARD_INTERVAL_S = 1.0
MAX_RESTORED_POINTS = 1000  # in TensorBoard, for the episodes before a training was resumed
SHA256_HEX_LENGTH = 64
MAX_QUOTED_LENGTH = 60  # characters of an invalid row in an error message


def read_episodes(
    run_directory: Path, robot_names: Sequence[str], team_names: Sequence[str]
) -> list[EpisodeResult]:
    """Return a run's episodes in file order. A last row that a crash truncated is omitted.

    Args:
        run_directory: The run. If it has no `episodes.csv`, the result is empty.
        robot_names: The robots that the header must list.
        team_names: The valid values of the `winner` column, besides the empty string.

    Raises:
        UserError: If the header or a row is invalid.
    """
    path = run_directory / EPISODES_FILE
    if not path.exists():
        return []
    numbered_rows = _read_rows(path)
    header = _build_header(robot_names)
    first_row = numbered_rows.pop(0)[1] if numbered_rows else None
    if first_row != header:
        raise UserError(f"{path} should be comma-separated, and begin {','.join(header)}")
    if numbered_rows:
        _, last_row = numbered_rows[-1]
        has_partial_hash = len(last_row[-1]) not in (0, SHA256_HEX_LENGTH)
        if len(last_row) < len(header) or has_partial_hash:
            numbered_rows.pop()
    results = []
    for line_number, row in numbered_rows:
        try:
            results.append(_parse_row(row, len(robot_names), team_names))
        except ValueError as error:
            text = ",".join(row)[:MAX_QUOTED_LENGTH]
            raise UserError(
                f"{path}, line {line_number}: '{text}' is not the result of an episode: {error}"
            ) from error
    return results


def write_episodes(
    run_directory: Path, robot_names: Sequence[str], results: Iterable[EpisodeResult]
) -> None:
    """Replace a run's `episodes.csv` atomically."""
    header = _encode_rows([_build_header(robot_names)])
    write_atomic(run_directory / EPISODES_FILE, header + _encode_results(results))


class EpisodeLog:
    """Appends finished episodes to `episodes.csv`, and plots their means in TensorBoard.

    Args:
        run_directory: The run. Its `episodes.csv` is replaced.
        robot_names: The robots, in the order of `EpisodeResult.returns`.
        previous_results: The episodes that a resumed run keeps.
        step_counter: Given by a training run, whose curves are then redrawn from
            `previous_results`. Otherwise the curves continue after those episodes' steps.
    """

    def __init__(
        self,
        run_directory: Path,
        robot_names: Sequence[str],
        previous_results: Sequence[EpisodeResult] = (),
        step_counter: StepCounter | None = None,
    ) -> None:
        write_episodes(run_directory, robot_names, previous_results)
        self._path = run_directory / EPISODES_FILE
        self._robot_names = robot_names
        self._written_size = self._path.stat().st_size
        self._pending_bytes = b""
        self._unplotted_statistics = EpisodeStatistics(robot_names)
        self._step_count = 0
        if step_counter is None:
            self._step_count = sum(result.steps for result in previous_results)
        self._writer = TensorBoardWriter(run_directory / TENSORBOARD_DIRECTORY, self._step_count)
        if step_counter is not None:
            samples = step_counter.locate_episodes(previous_results)
            for step_count, results in split_into_bins(samples, MAX_RESTORED_POINTS):
                self._accumulate_results(results, step_count)
                self._plot_results()
        self._next_plot_time = 0.0

    def add_episodes(self, results: Sequence[EpisodeResult], step_count: int | None = None) -> None:
        """Log episodes that ended at `step_count`. By default, they ran in sequence in one env."""
        if step_count is None:
            step_count = self._step_count + sum(result.steps for result in results)
        self._pending_bytes += _encode_results(results)
        self._accumulate_results(results, step_count)
        with warn_on_os_error(str(self._path)):
            self._write_pending_rows()
        if time.monotonic() >= self._next_plot_time:
            self._plot_results()

    def close(self) -> None:
        """Write the pending rows and the last point, and close the TensorBoard file."""
        self._write_pending_rows()
        self._plot_results()
        self._writer.close()

    def _accumulate_results(self, results: Sequence[EpisodeResult], step_count: int) -> None:
        self._step_count = step_count
        for result in results:
            # Wins are not plotted, so these statistics have no teams to count them for.
            self._unplotted_statistics.add_episode(result._replace(winner=""))

    def _write_pending_rows(self) -> None:
        with self._path.open("r+b") as file:
            file.seek(self._written_size)  # overwrites a partial write to a full disk
            file.write(self._pending_bytes)
        self._written_size += len(self._pending_bytes)
        self._pending_bytes = b""

    def _plot_results(self) -> None:
        """Write one point for the episodes since the previous point."""
        if self._unplotted_statistics.episode_count == 0:
            return
        summary = summarize_episodes(world="", statistics=self._unplotted_statistics, elapsed_s=0.0)
        scalars = {f"return/{name}": value for name, value in summary["returns"].items()}
        scalars |= {f"team/{key}": summary[key] for key in ("total", "entropy", "stalled_share")}
        self._writer.add_scalars(self._step_count, scalars)
        self._unplotted_statistics = EpisodeStatistics(self._robot_names)
        self._next_plot_time = time.monotonic() + TENSORBOARD_INTERVAL_S


def _build_header(robot_names: Sequence[str]) -> list[str]:
    return_columns = [f"return.{name}" for name in robot_names]
    return ["episode", "steps", "stalled", "winner", *return_columns, "sha256"]


def _encode_rows(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _encode_results(results: Iterable[EpisodeResult]) -> bytes:
    return _encode_rows(
        [row.episode, row.steps, int(row.stalled), row.winner, *row.returns, row.sha256]
        for row in results
    )


def _read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Return the line number and the stripped cells of each row that is not blank."""
    numbered_rows = []
    with translate_parse_errors(path, "a log of episodes in UTF-8", csv.Error):
        reader = csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""))
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                numbered_rows.append((reader.line_num, cells))
    return numbered_rows


def _parse_row(row: list[str], robot_count: int, team_names: Sequence[str]) -> EpisodeResult:
    """Convert the cells of one row to a result. Raise `ValueError` if they are invalid."""
    expected_length = len(_build_header(robot_names=())) + robot_count
    if len(row) != expected_length:
        raise ValueError(f"it has {len(row)} columns, not {expected_length}")
    episode, steps, stalled, winner, *return_cells, sha256 = row
    returns = [float(cell) for cell in return_cells]
    if not math.isfinite(sum(returns)):
        raise ValueError("a return is not finite")
    if winner and winner not in team_names:
        raise ValueError(f"the winner {winner[:MAX_QUOTED_LENGTH]!r} is not a team")
    return EpisodeResult(int(episode), int(steps), returns, sha256, winner, bool(int(stalled)))
