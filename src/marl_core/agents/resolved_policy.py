"""A robot's policy after its `policy` setting has been resolved and any file has been read."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from marl_core.learners.policy import Parameters
from marl_core.learners.registry import ALGORITHMS
from marl_core.settings.learner import ONNX_ALGORITHM
from marl_core.storage.checkpoint import PolicyMetadata

# The `marl` command that runs the robots. `team` runs them as ROS 2 nodes.
ExecutionMode = Literal["train", "eval", "team"]
CONTENT_DIGEST_LENGTH = 16  # hexadecimal digits


class PolicyKind(StrEnum):
    """Where a robot's actions come from. All but CHECKPOINT and ONNX are values of `policy`."""

    SCRIPTED = "scripted"  # the task's built-in controller
    RANDOM = "random"
    IDLE = "idle"  # always action 0, which stops a robot
    UNTRAINED = "untrained"  # a learner's initial parameters
    SELF_PLAY = "self_play"  # a copy of another robot's policy, which does not learn itself
    CHECKPOINT = "checkpoint"
    ONNX = "onnx"


NON_TRAINABLE_KINDS = (PolicyKind.SCRIPTED, PolicyKind.RANDOM, PolicyKind.IDLE)
"""The policies that have no parameters."""

KINDS_WITHOUT_FILE = (*NON_TRAINABLE_KINDS, PolicyKind.UNTRAINED, PolicyKind.SELF_PLAY)


@dataclass(frozen=True)
class ResolvedPolicy:
    """What one robot starts from.

    Attributes:
        robot_index: The robot's index in the experiment.
        source: The robot's `policy` setting: a name or a path.
        metadata: The header with which its checkpoint will be saved.
        is_learning: Whether it learns under the current command.
        parameters: The arrays that were loaded, if any.
    """

    robot_index: int
    source: str
    metadata: PolicyMetadata
    is_learning: bool
    parameters: Parameters | None = None

    @property
    def kind(self) -> PolicyKind:
        if self.source in KINDS_WITHOUT_FILE:
            return PolicyKind(self.source)
        return PolicyKind.ONNX if is_onnx_policy(self.metadata) else PolicyKind.CHECKPOINT

    @property
    def required_libraries(self) -> tuple[str, ...]:
        """The optional modules that the robot imports."""
        if self.kind in NON_TRAINABLE_KINDS:
            return ()
        return get_policy_libraries(self.metadata, self.is_learning)

    @property
    def digest(self) -> str:
        """A text that is equal on all computers that start the robot from the same policy."""
        if self.parameters is None:
            return self.source
        content = b"".join(self.parameters[key].tobytes() for key in sorted(self.parameters))
        return hashlib.sha256(content).hexdigest()[:CONTENT_DIGEST_LENGTH]


def is_onnx_policy(metadata: PolicyMetadata) -> bool:
    """Return whether the parameters that go with `metadata` are an ONNX model."""
    return metadata.learner.algorithm == ONNX_ALGORITHM


def get_policy_libraries(metadata: PolicyMetadata, is_learning: bool = False) -> tuple[str, ...]:
    """Return the optional modules that a saved policy needs to act, or to learn."""
    if is_onnx_policy(metadata):
        return ("onnxruntime",)
    learner_class = ALGORITHMS[metadata.learner.algorithm]
    return learner_class.get_required_libraries(metadata.learner, is_learning)
