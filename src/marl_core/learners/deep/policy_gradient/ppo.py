"""Proximal policy optimization (Schulman et al., 2017), the base of the on-policy learners.

    loss = -min(ratio * A, clip(ratio) * A) + (V - return)^2 / 2 - entropy bonus

Discrete actions come from a softmax. Continuous ones come from a Gaussian whose standard deviation
follows a schedule. A time limit is not a terminal state.

Arrays have a leading axis of independent *runs*, one for each seed.
"""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import Field

from marl_core.errors import MarlError
from marl_core.learners.base import NO_METRICS, Metrics
from marl_core.learners.deep.base import DeepLearner, average_by_run
from marl_core.learners.deep.networks import ACTOR, apply_network
from marl_core.learners.deep.policy_gradient.policies import DeterministicPolicy, StochasticPolicy
from marl_core.learners.deep.replay_buffer import NO_TRANSITION_CAUSE
from marl_core.learners.deep.rollout_buffer import Rollout, RolloutBuffer, compute_advantages
from marl_core.learners.deep.schedule import TrainingSchedule
from marl_core.learners.deep.settings import ParameterSharingSettings
from marl_core.learners.policy import Parameters
from marl_core.learners.spec import LearnerSpec, PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.base import Count, find_inapplicable_keys
from marl_core.utils import rng
from marl_core.utils.state import StateDict

if TYPE_CHECKING:
    from torch import Tensor

CRITIC = "critic"
MIN_SAMPLES_PER_UPDATE = 1024  # with few environments, the rollout is lengthened to reach this
FINAL_ACTION_STD_FRACTION = 0.4  # of `learner.action_std`, at the end of the run
FINAL_ENTROPY_FRACTION = 0.1  # of `learner.entropy_coefficient`, at the end of the run
MAX_LOG_RATIO = 5  # bounds the probability ratio of the new and the old policy
# The weight of the squared distance of a mean from [-1, 1]. Outside, clipping hides all gradients.
ACTION_BOUND_WEIGHT = 0.05

ADVANTAGE_STD_EPSILON = 1e-8  # avoids division by zero if all advantages are equal


class PpoSettings(ParameterSharingSettings):
    """The settings of `ippo` and `mappo`."""

    # A robot does not inherit these keys from the settings of another family of algorithms.
    specific_keys = ("gae_lambda",)

    learning_rate: float = Field(2e-3, gt=0, le=1)
    """Adam's initial learning rate. It decreases linearly to 5% of this value over the run."""
    rollout_length: Count = Field(16, ge=2, le=100_000)
    """The number of steps in each environment between updates."""
    epochs: Count = Field(2, ge=1, le=100)
    """The number of passes over each rollout."""
    minibatches: Count = Field(4, ge=1, le=256)
    """The number of gradient steps in each pass."""
    gae_lambda: float = Field(0.85, ge=0, le=1)
    """The lambda of generalized advantage estimation."""
    clip_range: float = Field(0.2, gt=0, le=1)
    """The probability ratio of the new and the old policy is clipped to 1 plus or minus this."""
    entropy_coefficient: float = Field(0.02, ge=0, le=10)
    """The weight of the entropy bonus for discrete actions. It decreases to 10% over the run."""
    action_std: float = Field(0.6, gt=0, le=10)
    """The standard deviation of continuous actions. It decreases to 40% over the run."""

    def find_unused_keys(self) -> dict[str, str]:
        actions_by_key = {
            "action_std": ("continuous",),
            "entropy_coefficient": ("primitives", "behaviours"),
        }
        reasons = find_inapplicable_keys("learner.actions", self.actions, actions_by_key)
        return super().find_unused_keys() | reasons


class RolloutBatch(NamedTuple):
    """Training samples, as arrays or as tensors. Each is [runs, robots, samples, ...]."""

    observations: Any
    actions: Any
    log_probs: Any  # under the policy that collected them
    advantages: Any  # normalized for each robot
    returns: Any
    mask: Any  # 1 where a transition starts, else 0


class PpoLoss(NamedTuple):
    """The terms of the loss, each [runs, robots, samples]."""

    surrogate: "Tensor"  # the clipped objective, which is maximized
    value_loss: "Tensor"
    regularization: "Tensor"  # the negative entropy bonus, or the penalty on out-of-range means


class PpoLearner(DeepLearner):
    """Collects a rollout, and trains the actor and the critic on it for several epochs.

    To change the critic, an algorithm overrides `add_auxiliary_networks` and `compute_values`.
    """

    policy: StochasticPolicy

    def __init__(self, settings: PpoSettings, spec: LearnerSpec) -> None:
        self.settings = settings
        policy = StochasticPolicy(settings, spec, settings.action_std)
        super().__init__(settings, spec, policy, TrainingSchedule(spec, settings.action_repeat))
        self._rollout_length = max(
            settings.rollout_length, MIN_SAMPLES_PER_UPDATE // spec.env_count
        )
        self._buffer = RolloutBuffer(
            spec, self._rollout_length, settings.gamma**settings.action_repeat
        )
        self._generators = [np.random.default_rng([seed, rng.LEARNER]) for seed in spec.seeds]

    @classmethod
    def create_policy(cls, settings: PpoSettings, spec: PolicySpec) -> DeterministicPolicy:
        """Return the policy for evaluation, which does not sample its actions."""
        return DeterministicPolicy(settings, spec)

    def add_auxiliary_networks(self) -> None:
        """Add the networks that only training needs: the critic."""
        self.add_network(CRITIC, [self.spec.observation_size, *self.settings.hidden, 1])

    def compute_values(self, critic: list["Tensor"], observations: "Tensor") -> "Tensor":
        """Return the values [runs, robots, rows] of observations [runs, robots, rows, size]."""
        outputs: Tensor = apply_network(critic, observations)
        return outputs[..., 0]

    def learn(self, timestep: AgentTimeStep) -> Metrics:
        # `policy.samples` has the latest actions, with their log probabilities.
        self._buffer.add(timestep, self.policy.samples)
        # A period is `action_repeat` steps, in which each env takes at least one action.
        # `count_step` returns whether this step completes one.
        if not self.schedule.count_step():
            return NO_METRICS
        transition_count = self.schedule.period_count - 1
        if transition_count == 0 or transition_count % self._rollout_length != 0:
            return NO_METRICS
        update = partial(
            self._train_on_rollout, self._buffer.take_rollout(), self.policy.action_std
        )
        metrics = self.schedule_update(update)
        self._update_action_std()
        return metrics

    def _update_action_std(self) -> None:
        initial_std = self.settings.action_std
        self.policy.action_std = self.schedule.compute_linear_decay(
            initial_std, FINAL_ACTION_STD_FRACTION
        )

    def on_discontinuity(self) -> None:
        """Mark lost observations: no transition may span the previous and the next step."""
        self._buffer.on_discontinuity()

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        """Continue from one robot's checkpoint, with schedules at their final values."""
        super().set_parameters(run_index, robot_index, parameters)
        self._update_action_std()

    def _train_on_rollout(self, rollout: Rollout, action_std: float) -> Metrics:
        """Train on one rollout, and return the losses of the last minibatch."""
        samples = self._build_samples(rollout)
        run_count, robot_count, row_count, env_count = rollout.rewards.shape
        model_indices = np.arange(run_count * robot_count).reshape(run_count, robot_count, 1)
        model_offsets = model_indices * row_count * env_count
        sample_count = (row_count - 1) * env_count  # no transition starts at the last row
        flat_samples = [array.reshape(-1, *array.shape[3:]) for array in samples]
        for _ in range(self.settings.epochs):
            # A run's robots share one order, so that a centralized critic gets whole steps.
            order = np.array(
                [generator.permutation(sample_count) for generator in self._generators]
            )
            for indices in np.array_split(order[:, None], self.settings.minibatches, axis=-1):
                flat_indices = model_offsets + indices
                batch = RolloutBatch._make(
                    self.to_tensor(array.take(flat_indices, axis=0)) for array in flat_samples
                )
                terms = self._compute_loss(batch, action_std)
                losses = (terms.value_loss + terms.regularization - terms.surrogate) * batch.mask
                self.apply_gradients(losses.mean(-1).sum())
        return {
            "loss": average_by_run(losses),
            "policy_loss": -average_by_run(terms.surrogate * batch.mask),
            "value_loss": average_by_run(terms.value_loss * batch.mask),
        }

    def _build_samples(self, rollout: Rollout) -> RolloutBatch:
        """Estimate advantages, and merge the time and environment axes."""
        # `is_last` marks the rows at which no transition starts, such as an episode's last step.
        run_lacks_transition = rollout.is_last[:, :, :-1].all(axis=(1, 2, 3))
        if run_lacks_transition.any():
            raise MarlError(f"a rollout holds no transition: {NO_TRANSITION_CAUSE}")
        run_count, robot_count, row_count, env_count = rollout.rewards.shape
        sample_shape = (run_count, robot_count, row_count * env_count)
        observations = rollout.observations.reshape(*sample_shape, -1)
        values = self.compute_values(self.detached_networks[CRITIC], self.to_tensor(observations))
        value_array = values.cpu().numpy().reshape(rollout.rewards.shape)
        advantages = compute_advantages(rollout, value_array, self.settings.gae_lambda)

        is_valid = np.broadcast_to(~rollout.is_last, advantages.shape)
        # Each robot's statistics over time and environments. The last row starts no transition.
        mean = advantages[:, :, :-1].mean(axis=(2, 3), where=is_valid[:, :, :-1], keepdims=True)
        std = advantages[:, :, :-1].std(axis=(2, 3), where=is_valid[:, :, :-1], keepdims=True)
        return RolloutBatch(
            observations=observations,
            actions=rollout.actions.reshape(*sample_shape, -1),
            log_probs=rollout.log_probs.reshape(sample_shape),
            advantages=((advantages - mean) / (std + ADVANTAGE_STD_EPSILON)).reshape(sample_shape),
            returns=(advantages + value_array).reshape(sample_shape),
            mask=is_valid.astype(np.float32).reshape(sample_shape),
        )

    def _compute_loss(self, batch: RolloutBatch, action_std: float) -> PpoLoss:
        outputs: Tensor = apply_network(self.trainable_networks[ACTOR], batch.observations)
        if self.policy.is_continuous:
            # The Gaussian's normalization constant is omitted, since it cancels in `ratio`.
            log_probs = -0.5 * ((batch.actions - outputs) / action_std).square().sum(-1)
            regularization = (outputs.abs() - 1).relu().square().sum(-1) * ACTION_BOUND_WEIGHT
        else:
            all_log_probs = outputs.log_softmax(-1)
            log_probs = all_log_probs.gather(-1, batch.actions[..., :1].long())[..., 0]
            negative_entropy = (all_log_probs.exp() * all_log_probs).sum(-1)
            regularization = negative_entropy * self.schedule.compute_linear_decay(
                self.settings.entropy_coefficient, FINAL_ENTROPY_FRACTION
            )
        ratio = (log_probs - batch.log_probs).clamp(max=MAX_LOG_RATIO).exp()
        unclipped = ratio * batch.advantages
        clip_range = self.settings.clip_range
        clipped = ratio.clamp(1 - clip_range, 1 + clip_range) * batch.advantages
        surrogate = unclipped.minimum(clipped)
        values = self.compute_values(self.trainable_networks[CRITIC], batch.observations)
        return PpoLoss(surrogate, (values - batch.returns).square() / 2, regularization)

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"buffer": self._buffer, "generators": self._generators}
