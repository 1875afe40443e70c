"""Limits the rate of a lockstep world to `real_time_factor`.

A lockstep world is a simulator that steps as soon as all robots have acted.
"""

import time

from marl_core.scene.arena import STEP_S
from marl_core.settings.experiment import ExperimentSettings


class Pacer:
    """Sleeps between steps. By default, a run with a GUI is in real time and others are unlimited.

    Attributes:
        period: The minimum wall-clock time between two steps in s, or 0 for no limit.
    """

    def __init__(self, experiment: ExperimentSettings) -> None:
        real_time_factor = experiment.real_time_factor
        if real_time_factor is None:
            real_time_factor = 1.0 if experiment.gui else 0.0
        self.period = STEP_S / real_time_factor if real_time_factor else 0.0
        self._next_step_time = 0.0

    def wait(self) -> None:
        """Block until the next step is due. A late step does not shorten the following period."""
        if not self.period:
            return
        current_time = time.monotonic()
        time.sleep(max(self._next_step_time - current_time, 0))
        self._next_step_time = max(self._next_step_time, current_time) + self.period
