"""Aggregate episode results into the figures of `summary.json`."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

from marl_core.env.episode_result import EpisodeResult


def compute_share_entropy(returns: Iterable[float]) -> float | None:
    """Return the entropy, in bits, of the robots' shares of the total return.

    It is undefined, and None, if the total is 0 or a return is negative.
    """
    robot_returns = list(returns)
    total = sum(robot_returns)
    if total <= 0 or min(robot_returns) < 0:
        return None
    return sum(
        robot_return / total * math.log2(total / robot_return)
        for robot_return in robot_returns
        if robot_return > 0
    )


class EpisodeStatistics:
    """Running totals over episodes. `trajectory_hash` depends on the order in which they are added.

    Args:
        robot_names: The robots, in the order of `EpisodeResult.returns`.
        team_names: The teams that can win an episode.
        results: The episodes to start with.
    """

    def __init__(
        self,
        robot_names: Sequence[str],
        team_names: Sequence[str] = (),
        results: Iterable[EpisodeResult] = (),
    ) -> None:
        self.episode_count = 0
        self.step_count = 0
        self.stalled_count = 0  # episodes in which a robot idled for 20 s with reward available
        self.win_counts = dict.fromkeys(team_names, 0)
        self.return_sums = dict.fromkeys(robot_names, 0.0)
        self.trajectory_hash = hashlib.sha256()
        for result in results:
            self.add_episode(result)

    def add_episode(self, result: EpisodeResult) -> None:
        self.episode_count += 1
        self.step_count += result.steps
        self.stalled_count += result.stalled
        if result.winner:
            self.win_counts[result.winner] += 1
        self.trajectory_hash.update(result.sha256.encode())
        for robot_name, episode_return in zip(self.return_sums, result.returns, strict=True):
            self.return_sums[robot_name] += episode_return


def summarize_episodes(
    world: str, statistics: EpisodeStatistics, elapsed_s: float, initial_step_count: int = 0
) -> dict[str, Any]:
    """Return a run's figures, under the keys of `summary.json`.

    Args:
        world: What moved the robots: the value of the setting `world`, such as `gazebo`.
        statistics: The totals of all episodes.
        elapsed_s: The time spent on the steps after the first `initial_step_count`.
        initial_step_count: The steps that a resumed run had already taken.
    """
    divisor = max(statistics.episode_count, 1)
    mean_returns = {name: total / divisor for name, total in statistics.return_sums.items()}
    timed_step_count = statistics.step_count - initial_step_count
    return {
        "world": world,
        "episodes": statistics.episode_count,
        "steps": statistics.step_count,
        "steps_per_s": timed_step_count / elapsed_s if elapsed_s > 0 else 0.0,
        "returns": mean_returns,
        "total": sum(mean_returns.values()),
        "entropy": compute_share_entropy(mean_returns.values()),
        "stalled_share": statistics.stalled_count / divisor,
        "wins": statistics.win_counts,
        "trajectory_sha256": statistics.trajectory_hash.hexdigest(),
    }


def compute_medians(values: Sequence[Any]) -> Any:
    """Combine the summaries of several runs, or their values for one key.

    Numbers give their median, and dictionaries are combined key by key. Strings are hashes, and
    give the hash of their concatenation. None is ignored, unless there is nothing else.
    """
    defined_values = [value for value in values if value is not None]
    if not defined_values:
        return None
    first_value = defined_values[0]
    if len(defined_values) == 1:
        return first_value
    if isinstance(first_value, dict):
        return {
            key: compute_medians([value[key] for value in defined_values]) for key in first_value
        }
    if isinstance(first_value, str):
        return hashlib.sha256("".join(defined_values).encode()).hexdigest()
    return median(defined_values)
