"""Value decomposition networks (Sunehag et al., 2018). Only training observes the whole team.

    Q_team(s, a) = sum over i of Q_i(o_i, a_i)

The team's reward is the sum of the robots' rewards, after each robot's own reward shaping.
"""

from typing import TYPE_CHECKING, ClassVar

from marl_core.learners.deep.base import Networks
from marl_core.learners.deep.value_based.base import DeepQLearner
from marl_core.learners.deep.value_based.settings import DeepQSettings
from marl_core.settings.learner import LearnerSettings

if TYPE_CHECKING:
    from torch import Tensor


class VdnSettings(DeepQSettings):
    """The settings of `vdn`."""

    @property
    def requires_centralized_training(self) -> bool:
        return True


class Vdn(DeepQLearner):
    """Trains the sum of the robots' action values on the sum of their returns."""

    Settings: ClassVar[type[LearnerSettings]] = VdnSettings

    def aggregate_rewards(self, returns: "Tensor") -> "Tensor":
        """Sum the robots' n-step `returns` [seeds, robots, batch] to [seeds, 1, batch]."""
        return returns.sum(1, keepdim=True)

    def mix_values(self, networks: Networks, values: "Tensor", observations: "Tensor") -> "Tensor":
        """Return Q_team [seeds, 1, batch], from the robots' `values` [seeds, robots, batch]."""
        return values.sum(1, keepdim=True)
