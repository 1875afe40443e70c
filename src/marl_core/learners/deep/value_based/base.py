"""The base class of the deep Q-learners.

    y = r_1 + ... + gamma^(n-1) r_n + gamma^n Q_target(s', argmax_a Q(s', a))
        - alpha * (max_b Q_target(s, b) - Q_target(s, a))

It has a target network and replay (Mnih et al., 2015), double Q-learning (van Hasselt et al.,
2016), a dueling head (Wang et al., 2016), n-step returns and a Huber loss. A time limit shortens
the return but is not a terminal state.

The last term is advantage learning (Bellemare et al., 2016). One step of 0.1 s has little effect,
so the actions' values are close together. The term widens their gaps and preserves the maximum.

When learning from a ROS bag, no data would correct an overestimated action that is never taken. The
loss then has the term of conservative Q-learning (Kumar et al., 2020):
cql_weight * (T * log sum_b exp(Q(s, b) / T) - Q(s, a)), where T is `CQL_TEMPERATURE`.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from marl_core.learners.base import NO_METRICS, Capabilities, Metrics
from marl_core.learners.deep.base import DeepLearner, Networks, average_by_run
from marl_core.learners.deep.networks import ACTOR, apply_network
from marl_core.learners.deep.replay_buffer import ReplayBatch, ReplayBuffer
from marl_core.learners.deep.schedule import TrainingSchedule
from marl_core.learners.deep.value_based.policy import ADVANTAGE_COLUMNS, EpsilonGreedyPolicy
from marl_core.learners.deep.value_based.settings import DeepQSettings, QNetworkSettings
from marl_core.learners.spec import LearnerSpec, PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.state import StateDict, StoredState

if TYPE_CHECKING:
    from torch import Tensor

CQL_TEMPERATURE = 0.1  # of the log-sum-exp in conservative Q-learning


class DeepQLearner(DeepLearner):
    """Trains a Q-network on n-step transitions from a replay buffer.

    An algorithm may override `aggregate_rewards`, `mix_values`, `compute_td_loss` and
    `compute_next_values`. Their values and returns are [runs, robots, batch], or [runs, 1, batch]
    where they describe the team. A run is one seed's training.

    In every deep learner, `ACTOR` is the key of the network that selects actions. Here that is the
    Q-network, whose outputs are the state value and then each action's advantage.
    """

    capabilities: ClassVar[Capabilities] = replace(DeepLearner.capabilities, is_off_policy=True)
    policy_class: ClassVar[type[EpsilonGreedyPolicy]] = EpsilonGreedyPolicy
    policy: EpsilonGreedyPolicy

    def __init__(self, settings: QNetworkSettings, spec: LearnerSpec) -> None:
        self.settings = settings
        schedule = TrainingSchedule(spec, settings.action_repeat)
        super().__init__(settings, spec, self.policy_class(settings, spec, schedule), schedule)
        self.buffer = ReplayBuffer(
            spec,
            capacity=min(settings.buffer_size, schedule.total_periods * spec.env_count),
            batch_size=settings.batch_size,
            n_step=settings.n_step,
            # The discount to assume for the transitions of an old save file, which stored none.
            nominal_discount=settings.gamma**settings.action_repeat,
        )
        # The network's outputs times this matrix are Q = V + A - mean(A).
        self._dueling_matrix = self.to_tensor(self.policy.dueling_matrix)
        # With `target_every` = 1, the target network always equals the online one.
        self._target_arrays = self.networks
        if settings.target_every > 1:
            self._target_arrays = {
                name: [layer.copy() for layer in layers] for name, layers in self.networks.items()
            }
        self._update_count = 0

    @classmethod
    def create_policy(cls, settings: Any, spec: PolicySpec) -> EpsilonGreedyPolicy:
        return cls.policy_class(settings, spec)

    def aggregate_rewards(self, returns: "Tensor") -> "Tensor":
        """Combine the robots' n-step returns to match `mix_values`. By default, keep them apart."""
        return returns

    def mix_values(self, networks: Networks, values: "Tensor", observations: "Tensor") -> "Tensor":
        """Combine one action value for each robot into the estimate that is trained."""
        return values

    def compute_td_loss(self, estimates: "Tensor", targets: "Tensor") -> "Tensor":
        """Return the loss of each sample."""
        from marl_core.learners.deep.optimizer import compute_huber_loss

        return compute_huber_loss(estimates, targets)

    def compute_next_values(
        self, target_networks: Networks, next_observations: "Tensor", is_target_current: bool
    ) -> "Tensor":
        """Return the values to bootstrap from.

        If `is_target_current`, the target network equals the online one, which saves a pass.
        """
        next_q_values = self.compute_q_values(target_networks, next_observations)
        if is_target_current:
            return self.mix_values(target_networks, next_q_values.amax(-1), next_observations)
        outputs = apply_network(self.detached_networks[ACTOR], next_observations)
        best_values = _gather_actions(next_q_values, outputs[..., ADVANTAGE_COLUMNS].argmax(-1))
        return self.mix_values(target_networks, best_values, next_observations)

    def compute_q_values(self, networks: Networks, observations: "Tensor") -> "Tensor":
        """Return each robot's action values [runs, robots, batch, actions]."""
        outputs: Tensor = apply_network(networks[ACTOR], observations)
        return outputs @ self._dueling_matrix

    def learn(self, timestep: AgentTimeStep) -> Metrics:
        # A period is `action_repeat` steps, in which each environment takes at least one action.
        completes_period = self.schedule.count_step()
        self.buffer.add(timestep, completes_period)
        if not (completes_period and self._is_update_due()):
            return NO_METRICS
        # Sample in this thread, since `add` overwrites the buffer during a background update.
        return self.schedule_update(partial(self._train_on_batch, self.buffer.sample()))

    def _is_update_due(self) -> bool:
        period_count, env_count = self.schedule.period_count, self.spec.env_count
        periods_per_update = max(self.settings.update_every // env_count, 1)
        return (
            period_count % periods_per_update == 0
            and period_count * env_count >= self.settings.warmup
            and not self.is_updating
            and self.buffer.is_ready
        )

    def on_discontinuity(self) -> None:
        """Mark lost steps: no transition may span the previous and the next `learn` call."""
        self.buffer.on_discontinuity()

    def copy_from(self, run_index: int, offline_learner: "DeepQLearner") -> None:
        """Initialize one run with the networks and the buffer of a learner trained on a bag."""
        for robot_index in range(self.spec.robot_count):
            parameters = offline_learner.get_parameters(0, robot_index)
            self.load_networks(run_index, robot_index, parameters)
        self.buffer.copy_from(run_index, offline_learner.buffer)

    def _train_on_batch(self, arrays: ReplayBatch) -> Metrics:
        batch: Any = ReplayBatch._make(self.to_tensor(array) for array in arrays)
        targets = self._compute_targets(batch)
        q_values = self.compute_q_values(self.trainable_networks, batch.observations)
        action_values = _gather_actions(q_values, batch.actions)
        estimates = self.mix_values(self.trainable_networks, action_values, batch.observations)
        td_losses = self.compute_td_loss(estimates, targets)
        loss = td_losses.sum()
        if self.spec.is_offline:  # learning from a ROS bag
            assert isinstance(self.settings, DeepQSettings)
            log_probs = (q_values / CQL_TEMPERATURE).log_softmax(-1)
            log_likelihood = log_probs.gather(-1, batch.actions[..., None]).sum()
            loss = loss - self.settings.cql_weight * CQL_TEMPERATURE * log_likelihood
        self.apply_gradients(loss / self.settings.batch_size)
        return {"loss": average_by_run(td_losses), "q_value": average_by_run(estimates)}

    def _compute_targets(self, batch: Any) -> "Tensor":
        """Return the TD targets for a `ReplayBatch` of tensors.

        Every `target_every` calls, it first copies the online network to the target network.
        """
        is_target_current = self._update_count % self.settings.target_every == 0
        if is_target_current and self._target_arrays is not self.networks:
            for name, layers in self.networks.items():
                for target_layer, layer in zip(self._target_arrays[name], layers, strict=True):
                    target_layer[:] = layer
        self._update_count += 1
        networks = {
            name: [self.to_tensor(layer) for layer in layers]
            for name, layers in self._target_arrays.items()
        }
        next_values = self.compute_next_values(networks, batch.next_observations, is_target_current)
        targets: Tensor = self.aggregate_rewards(batch.returns) + batch.discounts * next_values
        if isinstance(self.settings, DeepQSettings) and self.settings.advantage_learning_alpha:
            q_values = self.compute_q_values(networks, batch.observations)
            best_values = self.mix_values(networks, q_values.amax(-1), batch.observations)
            action_values = _gather_actions(q_values, batch.actions)
            gaps = best_values - self.mix_values(networks, action_values, batch.observations)
            targets -= self.settings.advantage_learning_alpha * gaps
        return targets

    def state_dict(self) -> StateDict:
        return super().state_dict() | {
            "buffer": self.buffer,
            "target_networks": self._target_arrays,
            "update_count": self._update_count,
        }

    def load_state_dict(self, state: StoredState) -> None:
        self._update_count = int(state["update_count"])
        super().load_state_dict(state)


def _gather_actions(q_values: "Tensor", actions: "Tensor") -> "Tensor":
    """Return the entries of `q_values` [..., actions] at the indices `actions` [...]."""
    return q_values.gather(-1, actions[..., None])[..., 0]
