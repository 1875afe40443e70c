"""The learning-rate and exploration schedules of tabular learners.

A schedule counts the transitions of one model (one robot's tables for one seed), and does not
depend on the length of the run. So a run that is extended, or that runs as ROS nodes, begins with
exactly the same updates.
"""

import math
from typing import NamedTuple

from marl_core.utils.jit import no_alloc_kernel


class LearningRateSchedule(NamedTuple):
    """A learning rate and its decay. At most one of the last three fields is non-zero.

    Attributes:
        initial_rate: The learning rate of the first update.
        visit_power: The rate is divided by the entry's visit count to this power.
        log_decay: The logarithm of the factor that multiplies the rate at each transition.
        inverse_half_life: The rate is divided by 1 + transitions * inverse_half_life.
    """

    initial_rate: float
    visit_power: float = 0.0
    log_decay: float = 0.0
    inverse_half_life: float = 0.0


class ExplorationSchedule(NamedTuple):
    """The amount of exploration. The default is none.

    Attributes:
        epsilon: The probability of a uniformly random action.
        is_glie: Whether `epsilon` is divided by 1 + the state's visit count, which is greedy in the
            limit with infinite exploration (GLIE).
        initial_temperature: The first temperature of Boltzmann exploration, or 0 for greedy.
        log_temperature_decay: The logarithm of the temperature's factor for each transition.
    """

    epsilon: float = 0.0
    is_glie: bool = False
    initial_temperature: float = 0.0
    log_temperature_decay: float = 0.0


@no_alloc_kernel
def compute_learning_rate(
    schedule: LearningRateSchedule, transition_count: float, visit_count: float
) -> float:
    """Return the rate for a model's `transition_count` and an entry's `visit_count` (>= 1)."""
    if schedule.visit_power == 1:
        return schedule.initial_rate / visit_count
    if schedule.visit_power:
        return schedule.initial_rate * math.exp(-schedule.visit_power * math.log(visit_count))
    if schedule.log_decay:
        return schedule.initial_rate * math.exp(schedule.log_decay * transition_count)
    return schedule.initial_rate / (1 + schedule.inverse_half_life * transition_count)
