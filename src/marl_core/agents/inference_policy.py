"""One robot's frozen policy, for a program that provides the observations itself.

A frozen policy acts without exploration, and does not learn.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from marl_core.agents.onnx_policy import OnnxPolicy
from marl_core.agents.resolved_policy import is_onnx_policy
from marl_core.env.specs import TaskSpec
from marl_core.errors import UserError
from marl_core.learners.policy import BatchPolicy, Parameters
from marl_core.learners.registry import ALGORITHMS
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.storage.checkpoint import PolicyMetadata, save_checkpoint
from marl_core.utils.jit import Array

RNG_KEY_LIMIT = 2**63  # the exclusive upper bound of a random key, which is drawn as an int64


class SpaceConverter(Protocol):
    """Converts between an external environment's spaces and a policy's arrays."""

    def flatten_observation(self, observation: Any) -> Array: ...
    def convert_action(self, action: Array) -> Any: ...


def describe_non_finite_feature(
    robot_name: str, feature_names: Sequence[str], observation: Array
) -> str:
    """Return an error message that names the first NaN or infinite value in `observation`."""
    index = int(np.isfinite(observation).argmin())
    return (
        f"the observation of {robot_name} is not finite: feature {index} "
        f"({feature_names[index]}) is {observation[index]}"
    )


class Policy:
    """A function from one observation to one action. It selects a new action at every call.

    Args:
        metadata: The checkpoint's header.
        parameters: The checkpoint's arrays.
        task_spec: The task. Only policies with tables or joint actions need it.
        robot_index: The robot's index in its experiment.
        spaces: Converts observations and actions, if the policy is for an external environment.

    Attributes:
        description: The checkpoint's header, with the task, role, robot and learner settings.
        features: The names of the observation's features.
        actions: The names of the actions, or of the dimensions of a continuous action.
    """

    def __init__(
        self,
        metadata: PolicyMetadata,
        parameters: Parameters,
        task_spec: TaskSpec | None = None,
        robot_index: int = 0,
        spaces: SpaceConverter | None = None,
    ) -> None:
        self.description = metadata
        self.features = metadata.features
        self.actions = metadata.actions
        self._parameters = parameters
        self._task_spec = task_spec
        self._robot_index = robot_index
        self._spaces = spaces
        spec = PolicySpec(
            seeds=(0,),
            robot_indices=(robot_index,),
            env_count=1,
            observation_size=len(self.features),
            action_count=len(self.actions),
            task_spec=task_spec,
            # Diminishing reward scales a robot's positive reward down when its recent sum is high.
            # A table that was trained with it has separate rows for each level of that sum.
            uses_diminishing_reward=metadata.shaping.function != "none",
        )
        self._batch_policy: BatchPolicy
        if is_onnx_policy(metadata):
            self._batch_policy = OnnxPolicy(metadata.learner, spec)
        else:
            learner_class = ALGORITHMS[metadata.learner.algorithm]
            self._batch_policy = learner_class.create_policy(metadata.learner, spec)
        self._batch_policy.set_parameters(0, 0, parameters)
        self._timestep = AgentTimeStep.allocate(spec)
        self._generator = np.random.default_rng(robot_index)  # for mixed strategies
        self._shared_generator = np.random.default_rng(0)  # for strategies that robots correlate

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the constructor's arguments. A copy's random numbers start from the beginning."""
        return Policy, (
            self.description,
            self._parameters,
            self._task_spec,
            self._robot_index,
            self._spaces,
        )

    def __call__(self, observation: ArrayLike) -> Any:
        """Return an action's index, or a continuous action as a float32 array in [-1, 1].

        Raises:
            UserError: `observation` is not one finite number for each of `features`.
        """
        self._timestep.observations[:] = self._convert_observation(observation)
        self._timestep.shared_rng_keys[:] = self._shared_generator.integers(RNG_KEY_LIMIT)
        self._generator.random(out=self._timestep.uniform_samples)
        # The batch has one seed, one robot and one environment.
        action = self._batch_policy.act(self._timestep)[0, 0, 0]
        if self._spaces:
            return self._spaces.convert_action(action)
        return action.astype(np.float32) if action.ndim else int(action)

    def _convert_observation(self, observation: ArrayLike) -> Array:
        try:
            with np.errstate(over="ignore"):
                values = (
                    self._spaces.flatten_observation(observation) if self._spaces else observation
                )
                row = np.asarray(values, np.float32)
        except (TypeError, ValueError) as error:
            raise UserError(f"the observation cannot be converted to numbers: {error}") from error
        if row.shape != (len(self.features),):
            raise UserError(f"an observation is {len(self.features)} numbers, not {row.shape}")
        if not np.isfinite(row).all():
            raise UserError(describe_non_finite_feature(self.description.robot, self.features, row))
        return row

    def save(self, path: str | Path) -> None:
        """Write the policy as a checkpoint file."""
        save_checkpoint(Path(path).expanduser(), self.description, self._parameters)
