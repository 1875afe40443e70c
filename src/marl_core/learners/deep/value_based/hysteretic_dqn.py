"""Hysteretic deep Q-learning (Omidshafiei et al., 2017). It observes nothing of the other robots.

A negative TD error may be due to a teammate's exploration, so it has a lower weight:

    loss = huber(y - Q) * (1 if y >= Q else hysteresis)

Unlike in the paper, the network is not recurrent.
"""

from typing import TYPE_CHECKING

from pydantic import Field

from marl_core.learners.deep.value_based.base import DeepQLearner
from marl_core.learners.deep.value_based.settings import DeepQSettings

if TYPE_CHECKING:
    from torch import Tensor


class HystereticDqnSettings(DeepQSettings):
    """The settings of `hysteretic_dqn`."""

    hysteresis: float = Field(0.7, ge=0, le=1)
    """The weight of negative TD errors in the loss. A value of 1 gives plain DQN."""


class HystereticDqn(DeepQLearner):
    """Deep Q-learning that lowers its values more slowly than it raises them."""

    Settings = HystereticDqnSettings
    settings: HystereticDqnSettings

    def compute_td_loss(self, estimates: "Tensor", targets: "Tensor") -> "Tensor":
        losses = super().compute_td_loss(estimates, targets)
        return losses.where(targets >= estimates, losses * self.settings.hysteresis)
