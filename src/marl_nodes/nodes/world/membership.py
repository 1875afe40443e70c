"""Tracks which nodes take part in a run, from their heartbeats. It does not depend on ROS.

The world node uses it. The other nodes are the participants: the referee applies the task's rules,
the recorder writes the bag, the emulator simulates hardware, and each robot has a learner.
"""

import math
from typing import NamedTuple

from marl_core.settings.experiment import ExperimentSettings

REFEREE = "referee"
RECORDER = "recorder"
EMULATOR = "emulator"

SILENCE_TIMEOUT_S = 1.5  # three heartbeats
REAL_TIME_SILENCE_TIMEOUT_S = 0.3  # three heartbeats in real time
NO_STEP = (-1, -1)  # an episode and a step that precede all others


class _Heartbeat(NamedTuple):
    tick_time_s: float = -math.inf
    monotonic_time: float = -math.inf


def get_learner_name(robot_name: str) -> str:
    """Return the participant name of a robot's learner, as in its heartbeats."""
    return f"{robot_name}/learner"


class Membership:
    """The participants of a run, by their names relative to the team's namespace.

    It uses two clocks. The tick time pauses while the world node is suspended, and is for timeouts
    that end the run. `time.monotonic()` is for decisions about moving robots.

    Attributes:
        learner_names: The learner of each robot.
        startup_names: The participants that must be present before the first step.
        required_names: The participants without which the run cannot continue.
    """

    def __init__(self, experiment: ExperimentSettings) -> None:
        self.learner_names = [get_learner_name(name) for name in experiment.robot_names]
        always_required = [REFEREE]
        if experiment.world_traits.uses_emulator:
            always_required.append(EMULATOR)
        self.startup_names = list(always_required)
        if experiment.record:
            self.startup_names.append(RECORDER)
        if not experiment.is_onboard:  # a learner on a robot's computer may join at any time
            self.startup_names += self.learner_names
        # A real-time run continues without a learner or the recorder. Any other run waits for all.
        self.required_names = always_required if experiment.is_real_time else self.startup_names
        self._heartbeats: dict[str, _Heartbeat] = {}
        self._acknowledged_steps: dict[str, tuple[int, int]] = {}

    def record_heartbeat(self, name: str, tick_time_s: float, monotonic_time: float) -> None:
        """Record the arrival time of a participant's heartbeat, on both clocks."""
        self._heartbeats[name] = _Heartbeat(tick_time_s, monotonic_time)

    def record_acknowledgement(self, name: str, episode: int, step: int) -> None:
        """Record the step in a heartbeat of the referee or the recorder."""
        self._acknowledged_steps[name] = max((episode, step), self.get_acknowledged_step(name))

    def get_acknowledged_step(self, name: str) -> tuple[int, int]:
        """Return the latest episode and step that the participant has acknowledged, or NO_STEP."""
        return self._acknowledged_steps.get(name, NO_STEP)

    def has_joined(self, name: str) -> bool:
        """Return whether the participant has ever sent a heartbeat."""
        return name in self._heartbeats

    def is_team_complete(self) -> bool:
        """Return whether all of `startup_names` have joined."""
        return all(self.has_joined(name) for name in self.startup_names)

    def get_heartbeat_time(self, name: str) -> float:
        """Return the monotonic time of the participant's latest heartbeat, or minus infinity."""
        return self._get_heartbeat(name).monotonic_time

    def is_responsive(self, name: str, monotonic_time: float) -> bool:
        """Return whether the participant is keeping up its real-time heartbeat."""
        return monotonic_time - self.get_heartbeat_time(name) <= REAL_TIME_SILENCE_TIMEOUT_S

    def list_unresponsive_names(self, tick_time_s: float, has_run_started: bool) -> list[str]:
        """Return the participants that the run needs, and that have no recent heartbeat."""
        names = self.required_names if has_run_started else self.startup_names
        return [
            name
            for name in names
            if tick_time_s - self._get_heartbeat(name).tick_time_s > SILENCE_TIMEOUT_S
        ]

    def _get_heartbeat(self, name: str) -> _Heartbeat:
        return self._heartbeats.get(name, _Heartbeat())
