"""The settings that all deep learners share."""

from typing import Annotated

from pydantic import Field

from marl_core.settings.base import Count
from marl_core.settings.learner import LearnerSettings


class DeepSettings(LearnerSettings):
    """The settings of an algorithm that trains a neural network."""

    # A robot does not inherit these keys from the settings of another family of algorithms.
    specific_keys = ("learning_rate",)

    hidden: list[Annotated[Count, Field(ge=1, le=2048)]] = Field([64, 64], max_length=8)
    """The widths of the hidden layers."""
    learning_rate: float = Field(1e-3, gt=0, le=1)
    """Adam's initial learning rate. It decreases linearly to 5% of this value over the run."""

    @property
    def shares_parameters(self) -> bool:
        """Whether the robots that one learner trains share one network."""
        return False


class ParameterSharingSettings(DeepSettings):
    """The settings of a deep learner whose robots can share one network."""

    shared: bool = False
    """If true, all of a team's robots that have these settings train one network."""

    @property
    def shares_parameters(self) -> bool:
        return self.shared

    @property
    def requires_centralized_training(self) -> bool:
        return self.shared
