"""Build the robots' observations from the measured state, separately from the task's rules."""

from marl_core.sensors.range_sensor import RangeSensor
from marl_core.settings.task import ArenaSettings, TaskSettings
from marl_core.tasks.base import BaseTask
from marl_core.utils.jit import Array


class ObservationBuilder:
    """Combines a task's features with the readings of the range sensor.

    Args:
        task: The task whose `observe` computes the features.
        settings: The task's settings, which configure the range sensor.
    """

    def __init__(self, task: BaseTask, settings: TaskSettings) -> None:
        self._task = task
        self._range_sensor = None
        if isinstance(settings, ArenaSettings) and settings.sectors > 0:
            self._range_sensor = RangeSensor(task.arena, settings.sectors, settings.sight)

    def build(self, measured_bodies: Array, out: Array) -> None:
        """Write the observations. Call this after `Referee.step`, which moves virtual objects.

        Those are objects without physics, such as food. The bodies are the robots and the ball.

        Args:
            measured_bodies: The bodies' measured poses and velocities, [envs, bodies, 6].
            out: Receives the observations, [envs, robots, features].
        """
        out.fill(0)
        self._task.observe(measured_bodies, out)
        if self._range_sensor is not None:
            self._range_sensor.observe(measured_bodies, out)
