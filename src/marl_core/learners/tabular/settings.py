"""The settings that tabular learners share.

*Primitives* are nine fixed wheel motions, and *behaviours* are controllers that the task provides.
*Guidance* is the task's potential-based shaping reward. `robot_task_defaults` replace the fields'
defaults in a task with physics (not a matrix or grid game).
"""

import math
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from marl_core.learners.tabular.schedules import ExplorationSchedule, LearningRateSchedule
from marl_core.learners.wrappers.semi_markov import InterruptEvent
from marl_core.settings.base import CaseInsensitive, find_inapplicable_keys
from marl_core.settings.encoder import FeatureSettingsField
from marl_core.settings.learner import LearnerSettings

ScheduleName = Annotated[Literal["constant", "visits", "geometric", "harmonic"], CaseInsensitive]
ExplorationName = Annotated[Literal["epsilon_greedy", "glie", "boltzmann"], CaseInsensitive]
LearningRate = Annotated[float, Field(gt=0, le=1)]
# The keys that apply only to some values of `schedule`, and of `exploration`.
SCHEDULES_BY_KEY = {"power": ("visits",), "decay": ("geometric",), "half_life": ("harmonic",)}
EXPLORATIONS_BY_KEY = {
    "epsilon": ("epsilon_greedy", "glie"),
    "temperature": ("boltzmann",),
    "temperature_decay": ("boltzmann",),
}
LEARNING_RATE_KEYS = ("learning_rate", "schedule", *SCHEDULES_BY_KEY)


class BaseTabularSettings(LearnerSettings):
    """The settings of every algorithm that acts from a table, planners included."""

    robot_task_defaults: ClassVar[dict[str, Any]] = {
        "actions": "behaviours",
        "action_repeat": 10,
        "gamma": 0.98,
        "epsilon": 0.2,
    }

    actions: Annotated[Literal["primitives", "behaviours"], CaseInsensitive] = "primitives"
    """The actions are motion `primitives` or the task's named `behaviours`."""
    features: FeatureSettingsField = Field(default={}, validate_default=True)
    until: list[Annotated[InterruptEvent, CaseInsensitive]] = Field([], max_length=3)
    """These events end an action before `action_repeat` steps: a `reward`, a `change` of the
    discrete state, or a `stall`, in which an action of at least 5 steps has earned no positive sum
    of shaping reward (`task.guidance`)."""
    gamma: float = Field(0.9, ge=0, le=1)
    """The discount factor for each step."""
    exploration: Annotated[Literal["epsilon_greedy", "glie"], CaseInsensitive] = "epsilon_greedy"
    """Exploration is `epsilon_greedy`, or `glie`, which divides `epsilon` by 1 + the state's visit
    count."""
    epsilon: float = Field(0.1, ge=0, le=1)
    """The probability of a uniformly random action."""

    def find_unused_keys(self) -> dict[str, str]:
        """Return the keys that have no effect, each with a clause that gives the reason."""
        reasons = super().find_unused_keys()
        reasons |= find_inapplicable_keys(
            "learner.exploration", self.exploration, EXPLORATIONS_BY_KEY
        )
        if self.action_repeat == 1:
            reasons["until"] = "unless learner.action_repeat is above 1"
        if self.has_continuous_actions:
            keys = ("exploration", "temperature", "temperature_decay")
            reasons |= dict.fromkeys(keys, "with continuous actions")
        return reasons

    @property
    def has_continuous_actions(self) -> bool:
        return str(self.actions) == "continuous"  # a value that only subclasses allow

    def get_initial_value(self) -> float:
        """Return the initial value of every entry of a value table."""
        return 0.0

    def get_learning_rate_schedule(self) -> LearningRateSchedule:
        """Return the schedule in the form that kernels read. A planner has a rate of 0."""
        return LearningRateSchedule(0.0)

    def get_exploration_schedule(self) -> ExplorationSchedule:
        """Return the exploration settings in the form that kernels read."""
        return ExplorationSchedule(float(self.epsilon), is_glie=self.exploration == "glie")


class IncrementalTabularSettings(BaseTabularSettings):
    """The settings of algorithms that update their tables with a learning rate."""

    robot_task_defaults: ClassVar[dict[str, Any]] = BaseTabularSettings.robot_task_defaults | {
        "learning_rate": 1.0,
        "schedule": "visits",
    }

    learning_rate: LearningRate = 0.1
    """The initial learning rate."""
    schedule: ScheduleName = "constant"
    """The schedule of the learning rate is `constant`, `visits`, `geometric` or `harmonic`."""
    power: float = Field(0.7, gt=0, le=1)
    """For `visits`, the learning rate is divided by the entry's visit count to this power."""
    decay: float = Field(0.9999954, gt=0, le=1)
    """For `geometric`, the learning rate is multiplied by this factor at each transition."""
    half_life: float = Field(10_000, gt=0, le=1e15)
    """For `harmonic`, the learning rate is divided by 1 + transitions / half_life."""
    initial: float = Field(0.0, ge=-1e9, le=1e9)
    """The initial value of every table entry."""

    def find_unused_keys(self) -> dict[str, str]:
        reasons = super().find_unused_keys()
        return reasons | find_inapplicable_keys("learner.schedule", self.schedule, SCHEDULES_BY_KEY)

    def get_initial_value(self) -> float:
        return self.initial

    def get_learning_rate_schedule(self) -> LearningRateSchedule:
        rate = self.learning_rate
        if self.schedule == "visits":
            return LearningRateSchedule(rate, visit_power=self.power)
        if self.schedule == "geometric":
            return LearningRateSchedule(rate, log_decay=math.log(self.decay))
        if self.schedule == "harmonic":
            return LearningRateSchedule(rate, inverse_half_life=1 / self.half_life)
        return LearningRateSchedule(rate)


class ActionValueSettings(IncrementalTabularSettings):
    """The settings of algorithms that act on action values, and so can use a softmax."""

    exploration: ExplorationName = "epsilon_greedy"  # type: ignore[assignment]
    """Exploration may also be `boltzmann`, which selects an action with a probability that is
    proportional to exp(value / temperature)."""
    temperature: float = Field(1.0, gt=0, le=1e12)
    """For `boltzmann`, the initial temperature."""
    temperature_decay: float = Field(1.0, gt=0, le=1)
    """For `boltzmann`, the temperature is multiplied by this factor at each transition."""

    def get_exploration_schedule(self) -> ExplorationSchedule:
        if self.exploration == "boltzmann":
            return ExplorationSchedule(
                initial_temperature=self.temperature,
                log_temperature_decay=math.log(self.temperature_decay),
            )
        return super().get_exploration_schedule()


class LinearSettings(ActionValueSettings):
    """The settings of algorithms with overlapping rows, where visit counts mean little."""

    robot_task_defaults: ClassVar[dict[str, Any]] = (
        IncrementalTabularSettings.robot_task_defaults
        | {
            "learning_rate": 0.1,
            "schedule": "harmonic",
        }
    )


class ContinuousActionSettings(IncrementalTabularSettings):
    """The settings of algorithms that have only continuous actions."""

    robot_task_defaults: ClassVar[dict[str, Any]] = LinearSettings.robot_task_defaults | {
        "actions": "continuous",
        "action_repeat": 4,
        "half_life": 200_000,
    }

    actions: Annotated[Literal["continuous"], CaseInsensitive] = "continuous"  # type: ignore[assignment]
    """The action is a `continuous` linear and angular velocity (v, w)."""
