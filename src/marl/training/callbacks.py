"""Hooks that a `Runner` calls in every iteration, and the ones that record and log."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from marl_core.communication.exchange import Communicator
from marl_core.env.episode_result import EpisodeResult
from marl_core.env.timestep import TimeStep
from marl_core.metrics.episode_csv import EpisodeLog
from marl_core.storage.resume_state import SaveTimer
from marl_core.storage.trajectory_recording import TrajectoryRecorder
from marl_core.utils.files import warn_on_os_error
from marl_sim.vector_env import VectorEnv


class EndedEpisode(NamedTuple):
    """An episode's result, and the index in the batch of the run (the seed) that played it."""

    run_index: int
    result: EpisodeResult


class Callback:
    """The base class of callbacks. Both hooks do nothing by default."""

    def on_timestep(self, timestep: TimeStep) -> None:
        """Called after the environment has stepped, and before the agents act."""

    def on_step_end(self, ended_episodes: Sequence[EndedEpisode]) -> None:
        """Called after the agents have learned. `ended_episodes` is sorted by run."""


class CommunicationCallback(Callback):
    """Delivers each robot's message to its teammates, in place of the ROS nodes' topics.

    Args:
        communicators: The communicator of each robot that has teammates, by robot index.
    """

    def __init__(self, communicators: Mapping[int, Communicator]) -> None:
        self._communicators = communicators

    def on_timestep(self, timestep: TimeStep) -> None:
        messages = {
            robot_index: communicator.create_message(timestep, robot_index)
            for robot_index, communicator in self._communicators.items()
        }
        for robot_index, communicator in self._communicators.items():
            received = [(sender, messages[sender]) for sender in communicator.teammate_indices]
            communicator.receive_messages(timestep, robot_index, received)


class RecordingCallback(Callback):
    """Records the heat map and the replay of a report, from the first `episode_count` episodes."""

    def __init__(self, env: VectorEnv, episode_count: int) -> None:
        self.recorder = TrajectoryRecorder(env.referee, episode_count)
        self._env = env

    def on_timestep(self, timestep: TimeStep) -> None:
        self.recorder.record_step(self._env.bodies)


class EpisodeLogCallback(Callback):
    """Writes each run's episodes to its log.

    Args:
        logs: One log for each run.
        get_step_count: Returns the environment steps that each run has taken so far.
    """

    def __init__(self, logs: Sequence[EpisodeLog], get_step_count: Callable[[], int]) -> None:
        self._logs = logs
        self._get_step_count = get_step_count

    def on_step_end(self, ended_episodes: Sequence[EndedEpisode]) -> None:
        if not ended_episodes:
            return
        for run_index, episodes in groupby(ended_episodes, attrgetter("run_index")):
            results = [episode.result for episode in episodes]
            self._logs[run_index].add_episodes(results, self._get_step_count())


class CheckpointCallback(Callback):
    """Calls `save` after the first iteration, and then every `interval_s` seconds.

    If `save` raises `OSError`, a warning is printed and the training continues.
    """

    def __init__(self, save: Callable[[], None], interval_s: float) -> None:
        self._save = save
        self._timer = SaveTimer(interval_s)

    def on_step_end(self, ended_episodes: Sequence[EndedEpisode]) -> None:
        if self._timer.is_due():
            with warn_on_os_error("a checkpoint"):
                self._save()
            self._timer.schedule_next_save()
