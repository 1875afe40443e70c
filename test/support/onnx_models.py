"""Write ONNX policies for tests."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from marl_core.storage.checkpoint import load_checkpoint
from marl_core.utils.paths import POLICIES_DIRECTORY

TELEMETRY_VARIABLES = ("CI", "ORT_DISABLE_TELEMETRY")
EXPORT_DIRECTORY = "exported"


def export_network(path, layers, with_argmax=False, **save_options):
    """Write a ReLU network of (weights, bias) pairs. Its layers' outputs are named `layerN`."""
    nodes, initializers, output_name = [], [], "observation"

    def add_node(operator, name, parameter_names=(), **attributes):
        nonlocal output_name
        inputs = [output_name, *parameter_names]
        nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        output_name = name

    for index, (weights, bias) in enumerate(layers):
        if index > 0:
            add_node("Relu", f"relu{index}")
        initializers.append(numpy_helper.from_array(np.float32(weights), f"weights{index}"))
        initializers.append(numpy_helper.from_array(np.float32(bias), f"bias{index}"))
        add_node("Gemm", f"layer{index}", [f"weights{index}", f"bias{index}"])
    if with_argmax:
        add_node("ArgMax", "action", axis=1, keepdims=0)
    input_shape = [1, len(layers[0][0])]
    graph_input = helper.make_tensor_value_info("observation", TensorProto.FLOAT, input_shape)
    graph_output = helper.make_empty_tensor_value_info(output_name)
    graph = helper.make_graph(nodes, "policy", [graph_input], [graph_output], initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(model, path, **save_options)


def export_pretrained_policy(experiment_name, robot_name, is_dueling=False, **options):
    """Convert a shipped policy to `EXPORT_DIRECTORY/ROBOT.onnx`."""
    _, arrays = load_checkpoint(POLICIES_DIRECTORY / experiment_name / f"{robot_name}.safetensors")
    layers = [
        (arrays[f"actor.{index}.weights"], arrays[f"actor.{index}.bias"]) for index in range(3)
    ]
    if is_dueling:  # its first output is the state value
        weights, bias = layers[-1]
        layers[-1] = (weights[:, 1:], bias[:, 1:])
    export_network(f"{EXPORT_DIRECTORY}/{robot_name}.onnx", layers, **options)
