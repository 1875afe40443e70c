"""The base class of the policies that evaluate a multilayer perceptron with NumPy.

A *run* is one seed's training. A *model* is one set of weights. An environment is *due* at a step
at which it takes a new action, and does not repeat the last one.
"""

import numpy as np

from marl_core.errors import UserError
from marl_core.learners.deep.networks import (
    ACTOR,
    apply_network,
    create_network,
    find_shape_mismatch,
    get_parameter_views,
)
from marl_core.learners.deep.settings import DeepSettings
from marl_core.learners.policy import BatchPolicy, Parameters
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict


class MlpPolicy(BatchPolicy):
    """Holds the actor network. A subclass converts its outputs to actions.

    Attributes:
        layers: The network's arrays, which a learner updates in place.
        acting_layers: The arrays that `compute_outputs` reads. They are `layers`, except during a
            background update, when the learner substitutes a copy.
        is_shared: Whether all robots of a run use one model.
    """

    def __init__(self, settings: DeepSettings, spec: PolicySpec, output_size: int) -> None:
        self.spec = spec
        self.is_shared = settings.shares_parameters and spec.is_training
        self._hidden_sizes = settings.hidden
        layer_sizes = [spec.observation_size, *settings.hidden, output_size]
        # `network_index` selects the random stream of the initial weights.
        self.layers = create_network(spec, layer_sizes, network_index=0, is_shared=self.is_shared)
        if not spec.is_training:
            # Rounding depends on the batch size. In double precision it changes no action.
            self.layers = [layer.astype(np.float64) for layer in self.layers]
        self.acting_layers = self.layers

    def compute_outputs(self, timestep: AgentTimeStep) -> Array:
        """Return the outputs [runs, robots, envs, outputs]. They are 0 where `due` is false."""
        layers = self.acting_layers
        if timestep.due.all():
            outputs: Array = apply_network(layers, timestep.observations)
            return outputs
        # Each run is evaluated alone, so that its rounding does not depend on the other runs.
        outputs = np.zeros((*self.spec.shape, layers[-1].shape[-1]), layers[-1].dtype)
        models_per_run = len(layers[0]) // self.spec.run_count
        for run_index, due in enumerate(timestep.due):
            env_indices = due.nonzero()[0]
            if len(env_indices):
                models = slice(run_index * models_per_run, (run_index + 1) * models_per_run)
                observations = timestep.observations[run_index].take(env_indices, axis=1)
                run_layers = [layer[models] for layer in layers]
                outputs[run_index][:, env_indices] = apply_network(run_layers, observations)
        return outputs

    def get_parameter_views(self, run_index: int, robot_index: int) -> Parameters:
        """Return writable views of one robot's model."""
        return get_parameter_views(ACTOR, self.layers, self.spec.run_count, run_index, robot_index)

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        views = self.get_parameter_views(run_index, robot_index)
        return {key: view.astype(np.float32) for key, view in views.items()}

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        views = self.get_parameter_views(run_index, robot_index)
        mismatch = find_shape_mismatch(ACTOR, views, parameters)
        if mismatch:
            raise UserError(f"{mismatch}, with learner.hidden={self._hidden_sizes}")
        for key, view in views.items():
            view[:] = parameters[key]

    def state_dict(self) -> StateDict:
        return {"actor": self.layers}
