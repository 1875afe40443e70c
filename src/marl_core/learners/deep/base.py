"""The base class of the deep learners: networks, the optimizer and background updates.

A *run* is one seed's training in a batch. `ACTOR` is the name of the network that the policy acts
from, which in a Q-learner is the Q-network.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from marl_core.errors import UserError
from marl_core.learners.base import NO_METRICS, Capabilities, Learner, Metrics
from marl_core.learners.deep.mlp_policy import MlpPolicy
from marl_core.learners.deep.networks import (
    ACTOR,
    create_network,
    find_shape_mismatch,
    get_parameter_views,
)
from marl_core.learners.deep.schedule import TrainingSchedule
from marl_core.learners.deep.settings import DeepSettings
from marl_core.learners.policy import Parameters
from marl_core.learners.spec import LearnerSpec
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict

if TYPE_CHECKING:
    from torch import Tensor

FINAL_LEARNING_RATE_FRACTION = 0.05  # of `learner.learning_rate`, at the end of the run

Networks = dict[str, list["Tensor"]]  # the alternating weights and biases of each network, by name


class DeepLearner(Learner):
    """Trains the policy's actor network, and any auxiliary networks, with one Adam optimizer.

    Attributes:
        networks: The NumPy arrays of each network. They are the authoritative parameters.
        trainable_networks: The same networks as tensors that record gradients.
        detached_networks: The same tensors without gradients.
    """

    capabilities: ClassVar[Capabilities] = Capabilities(training_libraries=("torch",))
    policy: MlpPolicy

    def __init__(
        self,
        settings: DeepSettings,
        spec: LearnerSpec,
        policy: MlpPolicy,
        schedule: TrainingSchedule,
    ) -> None:
        from marl_core.learners.deep.optimizer import Optimizer  # frozen policies need no torch

        self.spec = spec
        self.policy = policy
        self.schedule = schedule
        self._initial_learning_rate = settings.learning_rate
        self.networks = {ACTOR: policy.layers}
        self.add_auxiliary_networks()

        arrays = [array for layers in self.networks.values() for array in layers]
        is_batched = spec.run_count * spec.env_count > 1  # otherwise torch uses one thread
        self.optimizer = Optimizer(arrays, spec.device, is_batched)
        tensors = iter(self.optimizer.parameters)
        self.trainable_networks: Networks = {
            name: [next(tensors) for _ in layers] for name, layers in self.networks.items()
        }
        self.detached_networks: Networks = {
            name: [layer.detach() for layer in layers]
            for name, layers in self.trainable_networks.items()
        }
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._background_update: Future[Metrics] | None = None

    def add_auxiliary_networks(self) -> None:
        """Call `add_network` for each network that only learning needs, such as a critic."""

    def add_network(self, name: str, layer_sizes: Sequence[int], per_team: bool = False) -> None:
        """Add a network with one model for each robot, or for each run if `per_team` is true."""
        is_shared = per_team or self.policy.is_shared
        self.networks[name] = create_network(self.spec, layer_sizes, len(self.networks), is_shared)

    def to_tensor(self, array: Array) -> "Tensor":
        """Return `array` as a tensor on the training device."""
        return self.optimizer.to_tensor(array)

    def apply_gradients(self, loss: "Tensor") -> None:
        """Take one gradient step on a scalar loss, at the scheduled learning rate."""
        learning_rate = self.schedule.compute_linear_decay(
            self._initial_learning_rate, FINAL_LEARNING_RATE_FRACTION
        )
        self.optimizer.step(loss, learning_rate)

    def schedule_update(self, update: Callable[[], Metrics]) -> Metrics:
        """Run `update`, in a thread if `spec.updates_in_background` is true.

        A background update is dropped if the previous one is still running.

        Returns:
            The metrics of `update`, or those of the previous background update.
        """
        if not self.spec.updates_in_background:
            return self._run_update(update)
        if self.is_updating:
            return NO_METRICS
        previous_metrics = self._wait_for_update()
        # The policy acts from this copy while the thread changes `layers`.
        self.policy.acting_layers = [layer.copy() for layer in self.policy.layers]
        self._background_update = self._executor.submit(self._run_update, update)
        return previous_metrics

    def _run_update(self, update: Callable[[], Metrics]) -> Metrics:
        with self.optimizer.synchronize_arrays():  # with a GPU, copies the networks there and back
            metrics = update()
        self.policy.acting_layers = self.policy.layers
        return metrics

    def _wait_for_update(self) -> Metrics:
        """Return the metrics of the last background update, or raise its exception."""
        return self._background_update.result() if self._background_update else NO_METRICS

    @property
    def is_updating(self) -> bool:
        return self._background_update is not None and not self._background_update.done()

    def _get_auxiliary_views(self, run_index: int, robot_index: int) -> dict[str, Parameters]:
        return {
            name: get_parameter_views(name, layers, self.spec.run_count, run_index, robot_index)
            for name, layers in self.networks.items()
            if name != ACTOR
        }

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        """Return copies of one robot's networks, after any background update has finished."""
        self._wait_for_update()
        parameters = self.policy.get_parameters(run_index, robot_index)
        for views in self._get_auxiliary_views(run_index, robot_index).values():
            parameters |= {key: view.copy() for key, view in views.items()}
        return parameters

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        """Load one robot's checkpoint, and mark the robot as pretrained in the schedule."""
        previous_actor = self.policy.get_parameters(run_index, robot_index)
        self.load_networks(run_index, robot_index, parameters)
        # Robots that share one model must all load the same actor.
        if self.policy.is_shared and self.schedule.is_pretrained[run_index].any():
            for key, array in previous_actor.items():
                if not np.array_equal(array, parameters[key]):
                    raise UserError("learner.shared is set, and the robots' policies differ")
        self.schedule.is_pretrained[run_index, robot_index] = True

    def load_networks(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        """Overwrite one robot's networks, and leave the schedule as it is."""
        self.policy.set_parameters(run_index, robot_index, parameters)
        for name, views in self._get_auxiliary_views(run_index, robot_index).items():
            if find_shape_mismatch(name, views, parameters):
                continue  # A network for another team size keeps its initial weights.
            for key, view in views.items():
                view[:] = parameters[key]

    def state_dict(self) -> StateDict:
        return {
            "networks": {name: layers for name, layers in self.networks.items() if name != ACTOR},
            "schedule": self.schedule,
            "optimizer": self.optimizer,
        }


def average_by_run(values: "Tensor") -> Array:
    """Return the means [runs] of a tensor [runs, ...], for use as a metric."""
    array = values.detach().cpu().numpy()
    means: Array = array.reshape(len(array), -1).mean(axis=1)
    return means
