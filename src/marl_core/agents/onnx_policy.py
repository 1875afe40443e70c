"""A frozen policy that was trained with another library and exported to ONNX.

The model's one input is the observation of `marl.parallel_env`. Its first output is an action's
index, a score for each action, or the linear and angular velocity (v and w) as fractions of the
robot's maximum speeds.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np

from marl_core.errors import MarlError, UserError
from marl_core.learners.policy import BatchPolicy, Parameters
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.learner import LearnerSettings
from marl_core.utils.jit import Array

ONNX_SUFFIX = ".onnx"
MODEL_KEY = "model"  # in a checkpoint. The other arrays are external weight files, by file name.
MAX_MODEL_BYTES = 256_000_000  # of a model and its weight file together
RANDOM_OPERATORS = (
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
)
OP_TYPE_TAG = 0x22  # protobuf's tag of the string `NodeProto.op_type`, field 4
LOG_SEVERITY_FATAL = 4
PROBE_COUNT = 32  # observations on which two evaluations of a model must agree
SAMPLING_ADVICE = (
    "so one seed would not give one trajectory. Export it in evaluation mode, with its scores or "
    "its most likely action as the output"
)


def import_onnxruntime() -> Any:
    """Import onnxruntime with telemetry off. It reads `ORT_DISABLE_TELEMETRY` only on import."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the caller's program imported it earlier
    return onnxruntime


def find_random_operators(serialized_model: bytes) -> list[str]:
    """Return those of `RANDOM_OPERATORS` that the model contains.

    This searches the encoded nodes, which covers subgraphs too and needs no `onnx` package.
    """
    return [
        name
        for name in RANDOM_OPERATORS
        if bytes([OP_TYPE_TAG, len(name)]) + name.encode() in serialized_model
    ]


def read_onnx_files(path: Path) -> Parameters:
    """Return the bytes of a model, and of the weight file that torch's exporter puts beside it."""
    files = {MODEL_KEY: path}
    weight_file = path.with_name(f"{path.name}.data")
    if weight_file.is_file():
        files[weight_file.name] = weight_file
    if sum(file.stat().st_size for file in files.values()) > MAX_MODEL_BYTES:
        raise UserError(f"{path}: an ONNX policy can be at most {MAX_MODEL_BYTES // 10**6} MB")
    return {key: np.fromfile(file, np.uint8) for key, file in files.items()}


class OnnxModel:
    """An inference session whose inputs and outputs have been checked.

    Args:
        parameters: The result of `read_onnx_files`.
        observation_size: The number of features in one observation.
        action_count: The number of discrete actions, or of dimensions of a continuous action.
        is_continuous: Whether the model's output is a continuous action.

    Attributes:
        parameters: The constructor's argument.
        metadata: The model's `metadata_props`.

    Raises:
        UserError: The model is invalid or random, or it does not match the given sizes.
    """

    def __init__(
        self, parameters: Parameters, observation_size: int, action_count: int, is_continuous: bool
    ) -> None:
        self.parameters = parameters
        self._action_count = action_count
        self._is_continuous = is_continuous
        onnxruntime = import_onnxruntime()
        serialized_model = parameters[MODEL_KEY].tobytes()
        random_operators = find_random_operators(serialized_model)
        if random_operators:
            raise UserError(f"it samples with {', '.join(random_operators)}, {SAMPLING_ADVICE}")

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = LOG_SEVERITY_FATAL
        file_names = [key for key in parameters if key != MODEL_KEY]
        # The session holds no reference to these buffers.
        self._file_contents = [parameters[name].tobytes() for name in file_names]
        if file_names:
            sizes = [len(content) for content in self._file_contents]
            options.add_external_initializers_from_files_in_memory(
                file_names, self._file_contents, sizes
            )
        try:
            self._session = onnxruntime.InferenceSession(
                serialized_model, options, ["CPUExecutionProvider"]
            )
            self._input = self._get_observation_input(observation_size)
            self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
            self.select_actions(np.zeros((1, observation_size), np.float32))
            self._check_deterministic(observation_size)
        except Exception as error:  # onnxruntime's errors have no other common base class
            reason = str(error).rpartition(" : ")[2].strip()  # without its status code
            raise UserError(reason) from error

    def _get_observation_input(self, observation_size: int) -> Any:
        inputs = self._session.get_inputs()
        is_one_float_input = len(inputs) == 1 and inputs[0].type == "tensor(float)"
        if not is_one_float_input or inputs[0].shape[-1] != observation_size:
            signature = ", ".join(f"{node.type} {node.shape}" for node in inputs)
            raise MarlError(
                f"it takes {signature or 'no input'}, and the robot's observation is one row of "
                f"{observation_size} float32 numbers"
            )
        return inputs[0]

    def _check_deterministic(self, observation_size: int) -> None:
        """Raise a `MarlError` if two evaluations of the same observations differ.

        This detects operators such as Dropout, which are random only with certain arguments.
        """
        probes = np.random.default_rng(0).random((PROBE_COUNT, observation_size), np.float32)
        if self._compute_outputs(probes).tobytes() != self._compute_outputs(probes).tobytes():
            raise MarlError(f"it gives different outputs for one observation, {SAMPLING_ADVICE}")

    def _compute_outputs(self, observations: Array) -> Array:
        """Return the model's first output [rows, values] for `observations` [rows, size].

        Rows are evaluated one at a time, so that rounding does not depend on the batch size.
        """
        name, has_batch_axis = self._input.name, len(self._input.shape) != 1
        rows = observations[:, None] if has_batch_axis else observations
        return np.array([self._session.run(None, {name: row})[0].ravel() for row in rows])

    def select_actions(self, observations: Array) -> Array:
        """Map observations [rows, size] to indices [rows], or to continuous actions [rows, 2].

        Raises:
            MarlError: An output is not finite, or is not a valid action.
        """
        outputs = self._compute_outputs(observations)
        if not np.isfinite(outputs).all():
            raise MarlError("the ONNX policy gave a number that is not finite")
        output_size = outputs.shape[1]
        if output_size == self._action_count and outputs.dtype.kind == "f":
            return np.asarray(outputs.clip(-1, 1) if self._is_continuous else outputs.argmax(1))
        if output_size != 1 or self._is_continuous:
            expected = f"one action index, or a score for each of {self._action_count} actions"
            raise MarlError(
                f"its first output has {output_size} numbers, and learner.actions requires "
                f"{'v and w' if self._is_continuous else expected}"
            )
        if not np.isin(outputs, range(self._action_count)).all():
            raise MarlError(f"the ONNX policy gave an index outside 0 to {self._action_count - 1}")
        return outputs[:, 0].astype(np.int64)


class OnnxPolicy(BatchPolicy):
    """Evaluates one ONNX model for each run (seed) and robot. `set_parameters` provides them."""

    def __init__(self, settings: LearnerSettings, spec: PolicySpec) -> None:
        self._spec = spec
        self._is_continuous = settings.actions == "continuous"
        self._models: dict[tuple[int, int], OnnxModel] = {}

    def act(self, timestep: AgentTimeStep) -> Array:
        spec = self._spec
        if self._is_continuous:
            actions: Array = np.zeros((*spec.shape, spec.action_count))
        else:
            actions = np.zeros(spec.shape, np.int64)
        for (run_index, robot_index), model in self._models.items():
            is_due = timestep.due[run_index]  # [envs]: False while an action is being repeated
            if is_due.any():
                observations = timestep.observations[run_index, robot_index, is_due]
                actions[run_index, robot_index, is_due] = model.select_actions(observations)
        return actions

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        return self._models[run_index, robot_index].parameters

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        self._models[run_index, robot_index] = OnnxModel(
            parameters, self._spec.observation_size, self._spec.action_count, self._is_continuous
        )
