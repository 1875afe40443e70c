"""The interface of a learning algorithm.

A learner serves a *group* of robots with the same settings, in a batch of independent *runs*, one
for each seed. A *frozen* policy neither explores nor learns.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar

from marl_core.learners.policy import BatchPolicy, Parameters
from marl_core.learners.spec import LearnerSpec, PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.settings.learner import LearnerSettings
from marl_core.utils.jit import Array
from marl_core.utils.state import Stateful

Metrics = Mapping[str, Array | float]
"""Named diagnostics of an update. Each is an array [runs], or one number for all runs."""

NO_METRICS: Metrics = MappingProxyType({})


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What an algorithm supports and requires.

    Attributes:
        is_off_policy: It can learn from another policy's data, and implements `copy_from`.
        handles_action_repeat: Its policy applies `learner.action_repeat`, and needs no wrapper.
        training_libraries: The modules that it needs for learning, but not for acting.
        is_checked_against_paper: False if it was implemented from a secondary description.
    """

    is_off_policy: bool = False
    handles_action_repeat: bool = False
    training_libraries: tuple[str, ...] = ()
    is_checked_against_paper: bool = True


class Learner(Stateful):
    """Trains a policy. It owns that policy, and any buffers and optimizers.

    At each step, the caller passes one `AgentTimeStep` to `policy.act` and then to `learn`. Robots
    that do not learn have no learner, and use the result of `create_policy`.

    `state_dict` and `on_discontinuity` concern only the learner's part. The caller also calls the
    policy's methods of those names.

    Attributes:
        Settings: The class of the algorithm's `learner` section.
        capabilities: What the algorithm supports and requires.
        policy: The policy that acts during training, exploration included.
    """

    Settings: ClassVar[type[LearnerSettings]]
    capabilities: ClassVar[Capabilities] = Capabilities()
    policy: BatchPolicy

    @abstractmethod
    def __init__(self, settings: Any, spec: LearnerSpec) -> None:
        """Create `policy` and the learner's state. `settings` is an instance of `Settings`."""

    @classmethod
    @abstractmethod
    def create_policy(cls, settings: Any, spec: PolicySpec) -> BatchPolicy:
        """Return a frozen policy that accepts the result of `get_parameters`."""

    @classmethod
    def check_compatibility(cls, settings: Any, spec: PolicySpec) -> None:
        """Raise `IncompatibleLearnerError` if the algorithm does not support `spec`.

        `spec.is_training` is false if only an untrained, frozen policy is needed.
        """

    @classmethod
    def get_required_libraries(cls, settings: Any, is_learning: bool) -> tuple[str, ...]:
        """Return the optional modules that the learner, or else its frozen policy, imports."""
        return cls.capabilities.training_libraries if is_learning else ()

    @classmethod
    def find_unused_keys(cls, settings: Any) -> dict[str, str]:
        """Return the settings that have no effect, as `SettingsSection.find_unused_keys` does."""
        return dict(settings.find_unused_keys())

    @abstractmethod
    def learn(self, timestep: AgentTimeStep) -> Metrics:
        """Process one step. Return the metrics of an update, or an empty mapping."""

    def on_discontinuity(self) -> None:
        """Mark a break in the steps: no transition may span the last and the next `learn` call."""

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        """Return the arrays of one robot's checkpoint. `robot_index` counts within the group."""
        return self.policy.get_parameters(run_index, robot_index)

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        """Continue from one robot's checkpoint, with schedules at their final values."""
        self.policy.set_parameters(run_index, robot_index, parameters)

    @property
    def is_updating(self) -> bool:
        """Whether a background update is running, so that `get_parameters` would block."""
        return False

    def copy_from(self, run_index: int, offline_learner: Any) -> None:
        """Initialize a run from a learner of the same class that has one run and one environment.

        It is called only if `capabilities.is_off_policy` is true.
        """
        raise NotImplementedError(f"{type(self).__name__} is off-policy, but lacks `copy_from`")
