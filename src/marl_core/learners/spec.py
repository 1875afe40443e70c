"""The static description of the problem that a policy or a learner is constructed for."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import ClassVar

from marl_core.env.agent_features import append_agent_features
from marl_core.env.markov_game import MarkovGame
from marl_core.env.specs import ActionSpec, ObservationSpec, TaskSpec
from marl_core.errors import UserError


class IncompatibleLearnerError(UserError):
    """An algorithm does not support a task or a combination of settings.

    The message is a clause such as "it needs ...". It is shown after "ROBOT cannot use ALGORITHM:".
    """


@dataclass(frozen=True)
class PolicySpec:
    """The batch that a policy acts for: a group of robots, in several runs of several environments.

    Runs are independent: each has separate parameters and random numbers. The environments of one
    run share its parameters.

    Attributes:
        seeds: The seed of each run.
        robot_indices: The index of each of the group's robots in the experiment.
        env_count: The number of environments in each run.
        observation_size: The number of features in one observation.
        action_count: The number of discrete actions, or of dimensions of a continuous action.
        task_spec: The task, or None in an external environment, which is not one of marl's tasks.
        uses_diminishing_reward: Whether a robot's positive reward is scaled down when its recent
            sum is high. If not, the observation's features that describe this are constant.
    """

    is_training: ClassVar[bool] = False

    seeds: tuple[int, ...]
    robot_indices: tuple[int, ...]
    env_count: int
    observation_size: int
    action_count: int
    _: KW_ONLY
    task_spec: TaskSpec | None = None
    uses_diminishing_reward: bool = False

    @property
    def run_count(self) -> int:
        return len(self.seeds)

    @property
    def robot_count(self) -> int:
        return len(self.robot_indices)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The leading axes of all per-robot arrays: (runs, robots, envs)."""
        return len(self.seeds), len(self.robot_indices), self.env_count

    def get_task_spec(self) -> TaskSpec:
        """Return `task_spec`, or raise `IncompatibleLearnerError` in an external environment."""
        if self.task_spec is None:
            raise IncompatibleLearnerError("it needs one of marl's tasks")
        return self.task_spec

    @property
    def markov_game(self) -> MarkovGame | None:
        """The exact model of the task, if it is a small grid or matrix game."""
        return self.task_spec.markov_game if self.task_spec else None

    @cached_property
    def observation_spec(self) -> ObservationSpec:
        """The names, kinds and bounds of the observation's features. It requires a task."""
        return append_agent_features(self.get_task_spec().observation)

    @property
    def action_spec(self) -> ActionSpec:
        """The kind and the names of the group's actions. It requires a task."""
        return self.get_task_spec().actions[self.robot_indices[0]]


@dataclass(frozen=True)
class LearnerSpec(PolicySpec):
    """A `PolicySpec` with the conditions of training.

    Attributes:
        total_steps: The planned number of steps in each environment, which schedules span.
        updates_in_background: Whether `learn` must return without waiting for a slow update.
        is_offline: Whether the data come from a ROS bag, so that the policy's actions are ignored.
        device: The torch device for gradient steps.
    """

    is_training: ClassVar[bool] = True

    total_steps: int
    _: KW_ONLY
    updates_in_background: bool = False
    is_offline: bool = False
    device: str = "cpu"
