"""The progress of training, on which learning rates and exploration depend."""

import math

import numpy as np

from marl_core.learners.spec import LearnerSpec
from marl_core.utils.state import StateDict, Stateful, StoredState


class TrainingSchedule(Stateful):
    """Counts periods of `action_repeat` steps, in which each environment acts at least once.

    Updates follow this clock and not the environments' decisions, so that the timing of one run's
    updates does not depend on the episodes of another run. A run is one seed's training in a batch.

    Attributes:
        total_periods: The planned number of periods.
        period_count: The number of completed periods.
        is_pretrained: Whether a robot started from a checkpoint, [runs, robots].
    """

    def __init__(self, spec: LearnerSpec, action_repeat: int) -> None:
        self._action_repeat = action_repeat
        self.total_periods = math.ceil(spec.total_steps / action_repeat)
        self.period_count = 0
        self.is_pretrained = np.zeros((spec.run_count, spec.robot_count), bool)
        self._steps_in_period = action_repeat - 1  # the first step completes a period

    def count_step(self) -> bool:
        """Count one environment step, and return whether it completes a period."""
        self._steps_in_period += 1
        if self._steps_in_period < self._action_repeat:
            return False
        self._steps_in_period = 0
        self.period_count += 1
        return True

    @property
    def progress(self) -> float:
        """The completed fraction of the run. It is always 1 if every robot is pretrained."""
        if self.is_pretrained.all():
            return 1.0
        return min(self.period_count / max(self.total_periods, 1), 1.0)

    def compute_linear_decay(self, initial_value: float, final_fraction: float) -> float:
        """Return the current value of a schedule that ends at `final_fraction * initial_value`."""
        return initial_value * (1 - (1 - final_fraction) * self.progress)

    def state_dict(self) -> StateDict:
        return {
            "period_count": self.period_count,
            "steps_in_period": self._steps_in_period,
            "is_pretrained": self.is_pretrained,
        }

    def load_state_dict(self, state: StoredState) -> None:
        self.period_count = int(state["period_count"])
        self._steps_in_period = int(state["steps_in_period"])
        super().load_state_dict(state)
