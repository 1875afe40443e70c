"""Hysteretic Q-learning (Matignon, Laurent and Le Fort-Piat, 2007).

A negative TD error may only be due to a teammate's exploration, so its learning rate is multiplied
by `hysteresis`.
"""

from typing import ClassVar

from pydantic import Field

from marl_core.learners.spec import LearnerSpec
from marl_core.learners.tabular.independent.q_learning import QLearning
from marl_core.learners.tabular.settings import ActionValueSettings


class HystereticQSettings(ActionValueSettings):
    """The settings of `hysteretic_q`."""

    # These replace the fields' defaults in a task with physics (not a matrix or grid game).
    robot_task_defaults: ClassVar = ActionValueSettings.robot_task_defaults | {"hysteresis": 0.5}

    hysteresis: float = Field(0.1, ge=0, le=1)
    """The weight of a negative TD error, which is the paper's beta divided by its alpha. A weight
    of 1 gives plain Q-learning."""


class HystereticQ(QLearning):
    """Q-learning that lowers its values more slowly than it raises them."""

    Settings = HystereticQSettings

    def __init__(self, settings: HystereticQSettings, spec: LearnerSpec) -> None:
        super().__init__(settings, spec)
        self._negative_error_weight = settings.hysteresis
