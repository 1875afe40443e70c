"""The settings of algorithms that plan with a known model."""

from pydantic import Field

from marl_core.learners.tabular.settings import BaseTabularSettings


class PlannerSettings(BaseTabularSettings):
    """The settings of a planner, which has no learning rate and no initial value."""

    epsilon: float = Field(0.0, ge=0, le=1)
    """The probability of a uniformly random action. A planner needs no exploration."""
