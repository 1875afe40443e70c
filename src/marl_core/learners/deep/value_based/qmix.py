"""QMIX (Rashid et al., 2018). Only training observes the whole team.

    Q_team(s, a) = |w_2(s)| . elu(|W_1(s)| Q + b_1(s)) + b_2(s)

The mixing weights are never negative, so the robots' greedy actions are also the team's. Unlike in
the paper, the state s is the concatenation of the robots' observations, one hypernetwork outputs
all four terms, and the robots' networks are not recurrent.
"""

from typing import TYPE_CHECKING

from pydantic import Field

from marl_core.learners.deep.base import Networks
from marl_core.learners.deep.networks import apply_network, concatenate_observations
from marl_core.learners.deep.value_based.vdn import Vdn, VdnSettings
from marl_core.settings.base import Count

if TYPE_CHECKING:
    from torch import Tensor

MIXER = "mixer"  # the hypernetwork
# Its outputs are rows of `learner.mixing` values, and then the scalar b_2. The rows are W_1 (one
# for each robot), w_2 and b_1.
OUTPUT_WEIGHTS_ROW = -2  # w_2
HIDDEN_BIAS_ROW = -1  # b_1
MIXER_WIDTH_FACTOR = 4  # the width of the hypernetwork's hidden layer, divided by `learner.mixing`


class QmixSettings(VdnSettings):
    """The settings of `qmix`."""

    mixing: Count = Field(16, ge=1, le=256)
    """The width of the mixing network's hidden layer."""


class Qmix(Vdn):
    """Replaces VDN's sum of action values by a learned monotonic mixing network."""

    Settings = QmixSettings
    settings: QmixSettings

    def add_auxiliary_networks(self) -> None:
        """Add the hypernetwork, of which each seed has one for its whole team."""
        robot_count, width = self.spec.robot_count, self.settings.mixing
        input_size = robot_count * self.spec.observation_size
        output_size = (robot_count + 2) * width + 1  # W_1, then w_2 and b_1, then b_2
        layer_sizes = [input_size, MIXER_WIDTH_FACTOR * width, output_size]
        self.add_network(MIXER, layer_sizes, per_team=True)
        # Start close to VDN's sum. With W_1 and w_2 near zero, no gradient would reach the robots.
        output_bias = self.networks[MIXER][-1]
        output_bias[..., : (robot_count + 1) * width] = width**-0.5

    def mix_values(self, networks: Networks, values: "Tensor", observations: "Tensor") -> "Tensor":
        """Return Q_team [seeds, 1, batch], from the robots' `values` [seeds, robots, batch]."""
        from marl_core.learners.deep.optimizer import apply_elu

        outputs = apply_network(networks[MIXER], concatenate_observations(observations))[:, 0]
        rows = outputs[..., :-1].unflatten(-1, (-1, self.settings.mixing))
        hidden_weights = rows[..., :OUTPUT_WEIGHTS_ROW, :].abs()
        weighted_sums = (hidden_weights * values.swapaxes(1, 2)[..., None]).sum(-2)
        hidden_bias = rows[..., HIDDEN_BIAS_ROW, :]
        hidden = apply_elu(weighted_sums + hidden_bias)
        output_weights = rows[..., OUTPUT_WEIGHTS_ROW, :].abs()
        output_bias = outputs[..., -1]
        team_values: Tensor = (output_weights * hidden).sum(-1) + output_bias
        return team_values[:, None]
