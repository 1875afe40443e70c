"""PPO with a centralized critic (Yu et al., 2022). Only training observes the whole team.

One critic reads the concatenation of all robots' observations. It has one output for each robot,
since their rewards may differ.
"""

from typing import TYPE_CHECKING

from marl_core.learners.deep.networks import apply_network, concatenate_observations
from marl_core.learners.deep.policy_gradient.ppo import CRITIC, PpoLearner, PpoSettings

if TYPE_CHECKING:
    from torch import Tensor


class MappoSettings(PpoSettings):
    """The settings of `mappo`."""

    @property
    def requires_centralized_training(self) -> bool:
        return True


class Mappo(PpoLearner):
    """PPO with one critic for the whole team."""

    Settings = MappoSettings

    def add_auxiliary_networks(self) -> None:
        """Add the critic, of which each seed has one for its whole team."""
        robot_count = self.spec.robot_count
        layer_sizes = [robot_count * self.spec.observation_size, *self.settings.hidden, robot_count]
        self.add_network(CRITIC, layer_sizes, per_team=True)

    def compute_values(self, critic: list["Tensor"], observations: "Tensor") -> "Tensor":
        """Return the values [runs, robots, rows] of observations [runs, robots, rows, size]."""
        # `outputs` is [runs, 1, rows, robots], where a run is one seed's training.
        outputs: Tensor = apply_network(critic, concatenate_observations(observations))
        return outputs[:, 0].swapaxes(1, 2).contiguous()
