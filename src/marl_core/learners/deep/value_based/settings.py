"""The hyperparameters of deep Q-learning."""

from typing import Annotated, Literal

from pydantic import Field

from marl_core.learners.deep.settings import DeepSettings, ParameterSharingSettings
from marl_core.settings.base import CaseInsensitive, Count


class QNetworkSettings(DeepSettings):
    """The settings that all deep Q-learners have."""

    actions: Annotated[Literal["primitives", "behaviours"], CaseInsensitive] = "primitives"
    """The action space: fixed wheel motions, or the task's named behaviours."""
    n_step: Count = Field(5, ge=1, le=100)
    """The number of rewards in each target."""
    batch_size: Count = Field(256, ge=1, le=65_536)
    """The number of transitions in each gradient step."""
    buffer_size: Count = Field(200_000, ge=1, le=10**9)
    """The capacity of each robot's replay buffer, in steps."""
    warmup: Count = Field(1000, ge=0, le=10**9)
    """The number of steps before the first gradient step."""
    update_every: Count = Field(4, ge=1, le=10**6)
    """The number of steps, summed over the parallel envs, between gradient steps. There is at most
    one gradient step each time that all envs step."""
    target_every: Count = Field(100, ge=1, le=10**9)
    """The number of gradient steps between copies to the target network."""
    epsilon: float = Field(0.03, ge=0, le=1)
    """The final probability of a random action."""
    exploration_fraction: float = Field(0.2, gt=0, le=1)
    """The fraction of the run over which the probability of a random action decreases from 1 to
    `epsilon`."""


class DeepQSettings(QNetworkSettings, ParameterSharingSettings):
    """The settings of the deep Q-learners whose outputs are one robot's action values."""

    # A robot does not inherit these keys from the settings of another family of algorithms.
    specific_keys = ("cql_weight",)

    advantage_learning_alpha: float = Field(0.8, ge=0, lt=1)
    """Advantage learning multiplies the gaps between action values by 1 / (1 - alpha)."""
    cql_weight: float = Field(0.1, ge=0, le=100)
    """When learning from a bag, the weight of the penalty on actions that the bag lacks."""
