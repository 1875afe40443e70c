"""Base classes of the wrappers that decide at which steps a policy acts.

`run_index` selects one seed's training in a batch. `on_discontinuity` is called when observations
were lost, so that no transition joins the steps before and after the loss.
"""

from marl_core.learners.base import NO_METRICS, Learner, Metrics
from marl_core.learners.policy import BatchPolicy, Parameters
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.utils.state import StateDict, StoredState


class PolicyWrapper(BatchPolicy):
    """A policy that passes transformed steps to another policy.

    Attributes:
        wrapped_policy: The policy that selects the actions.
        learner_timestep: The transformed step that the last `act` call leaves for the learner, or
            None if the learner is to skip that step.
    """

    def __init__(self, wrapped_policy: BatchPolicy) -> None:
        self.wrapped_policy = wrapped_policy
        self.learner_timestep: AgentTimeStep | None = None

    def on_discontinuity(self) -> None:
        self.wrapped_policy.on_discontinuity()

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        return self.wrapped_policy.get_parameters(run_index, robot_index)

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        self.wrapped_policy.set_parameters(run_index, robot_index, parameters)

    def state_dict(self) -> StateDict:
        """Return the wrapped policy's state. A subclass adds one key for its state."""
        return self.wrapped_policy.state_dict()

    def load_state_dict(self, state: StoredState) -> None:
        self.wrapped_policy.load_state_dict(state)
        super().load_state_dict(state)


class LearnerWrapper(Learner):
    """Joins a learner to a wrapper of its policy, so that both receive the same steps."""

    policy: PolicyWrapper

    def __init__(self, wrapped_learner: Learner, policy: PolicyWrapper) -> None:
        self.wrapped_learner = wrapped_learner
        self.policy = policy

    @classmethod
    def create_policy(cls, settings: object, spec: PolicySpec) -> BatchPolicy:
        raise TypeError("LearnerWrapper is not an algorithm; call create_frozen_policy")

    def learn(self, timestep: AgentTimeStep) -> Metrics:
        learner_timestep = self.policy.learner_timestep
        if learner_timestep is None:
            return NO_METRICS
        self.policy.learner_timestep = None
        return self.wrapped_learner.learn(learner_timestep)

    def on_discontinuity(self) -> None:
        self.wrapped_learner.on_discontinuity()

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        return self.wrapped_learner.get_parameters(run_index, robot_index)

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        self.wrapped_learner.set_parameters(run_index, robot_index, parameters)

    @property
    def is_updating(self) -> bool:
        """Whether a background update is running, so that `get_parameters` would block."""
        return self.wrapped_learner.is_updating

    def copy_from(self, run_index: int, offline_learner: "LearnerWrapper") -> None:
        """Initialize a run from `offline_learner`, which was pretrained on recorded data."""
        self.wrapped_learner.copy_from(run_index, offline_learner.wrapped_learner)

    def state_dict(self) -> StateDict:
        return self.wrapped_learner.state_dict()

    def load_state_dict(self, state: StoredState) -> None:
        self.wrapped_learner.load_state_dict(state)
