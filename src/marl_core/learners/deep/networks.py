"""Multilayer perceptrons, stacked on a leading axis so that one call serves all runs and robots.

A network is a list of alternating weights [models, inputs, outputs] and biases
[models, 1, outputs]. There is one model for each run and robot, or one for each run if the team
shares it. The forward pass accepts NumPy arrays and torch tensors, so acting needs no torch.

A *run* is one seed's training, and a *model* is one set of weights.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from marl_core.learners.policy import Parameters
from marl_core.learners.spec import PolicySpec
from marl_core.utils import rng
from marl_core.utils.jit import Array

ACTOR = "actor"  # the name of the policy's network, in checkpoints too
OUTPUT_LAYER_SCALE = 0.05  # of He's uniform bound, so that the initial outputs are near zero


def create_network(
    spec: PolicySpec, layer_sizes: Sequence[int], network_index: int, is_shared: bool
) -> list[Array]:
    """Return a float32 network with He's uniform initialization.

    Args:
        spec: Provides the seeds and the robots.
        layer_sizes: The widths of the input, the hidden layers and the output.
        network_index: Selects the random stream. It differs between a learner's networks.
        is_shared: Whether each run has one model for all its robots.
    """
    robot_indices = spec.robot_indices[:1] if is_shared else spec.robot_indices
    generators = [
        np.random.default_rng([seed, rng.LEARNER, robot_index, network_index])
        for seed in spec.seeds
        for robot_index in robot_indices
    ]
    layers = []
    output_layer_index = len(layer_sizes) - 2
    for layer_index, (input_size, output_size) in enumerate(pairwise(layer_sizes)):
        bound = np.sqrt(6 / input_size)  # He uniform initialization
        if layer_index == output_layer_index:
            bound *= OUTPUT_LAYER_SCALE
        shape = (input_size, output_size)
        weights = [generator.uniform(-bound, bound, shape) for generator in generators]
        layers.append(np.array(weights, np.float32))
        layers.append(np.zeros((len(generators), 1, output_size), np.float32))
    return layers


def apply_network(layers: Sequence[Any], inputs: Any) -> Any:
    """Map `inputs` [runs, robots, rows, size] to [runs, robots, rows, outputs], with ReLU units."""
    activations = inputs.reshape(len(layers[0]), -1, inputs.shape[-1])
    is_numpy = isinstance(inputs, np.ndarray)
    for index in range(0, len(layers), 2):
        weights, bias = layers[index], layers[index + 1]
        if index > 0:
            activations = np.maximum(activations, 0) if is_numpy else activations.relu_()
        if is_numpy:
            activations = activations @ weights + bias
        else:
            activations = bias.baddbmm(activations, weights)
    return activations.reshape(*inputs.shape[:-1], -1)


def concatenate_observations(observations: Any) -> Any:
    """Map [runs, robots, rows, size] to the team's input [runs, 1, rows, robots * size]."""
    run_count, _, row_count, _ = observations.shape
    return observations.swapaxes(1, 2).reshape(run_count, 1, row_count, -1)


def get_parameter_views(
    name: str, layers: Sequence[Array], run_count: int, run_index: int, robot_index: int
) -> Parameters:
    """Return views of one robot's model, under checkpoint keys such as "actor.0.weights"."""
    models_per_run = len(layers[0]) // run_count
    model_index = run_index * models_per_run + robot_index % models_per_run
    views = {}
    for index in range(0, len(layers), 2):
        views[f"{name}.{index // 2}.weights"] = layers[index][model_index]
        views[f"{name}.{index // 2}.bias"] = layers[index + 1][model_index]
    return views


def find_shape_mismatch(name: str, views: Parameters, parameters: Parameters) -> str | None:
    """Compare the checkpoint arrays `parameters` with `views`, those of the network `name`.

    Returns:
        A description of the first missing, unexpected or wrongly shaped array, or None.
    """
    stored_keys = [key for key in parameters if key.startswith(name)]
    for key in [*views, *stored_keys]:
        if key not in parameters:
            return f"its array '{key}' is missing"
        if key not in views:
            return f"its array '{key}' is not part of the network"
        if parameters[key].shape != views[key].shape:
            return f"its array '{key}' has shape {parameters[key].shape}, not {views[key].shape}"
    return None
