"""An agent: the interface, the policy and the learner of a group of robots.

A learner node has an agent for its one robot. The trainer has one for each group of robots with
equal learner settings. A run is one seed's part of the batch.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from marl_core.agents.fixed_policies import IdlePolicy, RandomPolicy, ScriptedPolicy
from marl_core.agents.interface import AgentInterface
from marl_core.agents.onnx_policy import OnnxPolicy
from marl_core.agents.resolved_policy import (
    NON_TRAINABLE_KINDS,
    PolicyKind,
    ResolvedPolicy,
    is_onnx_policy,
)
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.env.specs import TaskSpec
from marl_core.env.timestep import TimeStep
from marl_core.errors import UserError
from marl_core.learners.base import NO_METRICS, Learner, Metrics
from marl_core.learners.factory import create_frozen_policy, create_learner, wrap_policy
from marl_core.learners.policy import BatchPolicy, Parameters
from marl_core.learners.spec import LearnerSpec, PolicySpec
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage.checkpoint import get_checkpoint_path, save_checkpoint
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict, Stateful


class Agent(Stateful):
    """Acts and learns for a group of robots, in a batch of runs and environments.

    Args:
        experiment: The experiment.
        task_spec: Its task.
        resolved_policies: One for each robot. They have the same kind and learner settings.
        rollout_spec: The runs and environments.

    Attributes:
        interface: Builds the policy's inputs, and converts its actions to commands.
        policy: Selects the actions.
        learner: Trains the policy. It is None unless the robots learn.
        has_parameters: False for scripted, random and idle robots, which have no checkpoint.

    Raises:
        UserError: A robot's parameters do not match its settings.
    """

    def __init__(
        self,
        experiment: ExperimentSettings,
        task_spec: TaskSpec,
        resolved_policies: Sequence[ResolvedPolicy],
        rollout_spec: RolloutSpec,
    ) -> None:
        first_policy = resolved_policies[0]
        self.task_spec = task_spec
        self.resolved_policies = resolved_policies
        self.robot_indices = tuple(resolved.robot_index for resolved in resolved_policies)
        self.interface = AgentInterface(
            experiment,
            task_spec,
            self.robot_indices,
            rollout_spec,
            first_policy.metadata.learner,
            first_policy.source,
            first_policy.is_learning,
        )
        self.timestep = self.interface.timestep
        # Whether a robot has stayed idle for too long in the current episode, [runs, envs].
        self.stalled = self.interface.stalled
        # Each robot's recent rewards. Diminishing reward reduces a reward according to their sum.
        self.reward_window = self.interface.reward_window
        self.has_parameters = first_policy.kind not in NON_TRAINABLE_KINDS

        # A frozen policy keeps the inputs that it was trained with, whatever the experiment's.
        shaping_settings = rollout_spec.shaping_by_run or [first_policy.metadata.shaping]
        is_diminishing = any(shaping.function != "none" for shaping in shaping_settings)
        spec = replace(self.interface.spec, uses_diminishing_reward=is_diminishing)
        self.learner: Learner | None = None
        self.policy: BatchPolicy
        if first_policy.is_learning:
            self.learner = self._create_learner(spec, rollout_spec, experiment.device)
            self.policy = self.learner.policy
        else:
            self.policy = self._create_frozen_policy(spec)
        self._load_initial_parameters()

    def _create_learner(self, spec: PolicySpec, rollout_spec: RolloutSpec, device: str) -> Learner:
        learner_spec = LearnerSpec(
            seeds=spec.seeds,
            robot_indices=spec.robot_indices,
            env_count=spec.env_count,
            observation_size=spec.observation_size,
            action_count=spec.action_count,
            task_spec=spec.task_spec,
            uses_diminishing_reward=spec.uses_diminishing_reward,
            total_steps=rollout_spec.total_steps,
            updates_in_background=rollout_spec.is_real_time,
            is_offline=rollout_spec.is_offline,
            device=device,
        )
        settings = self.resolved_policies[0].metadata.learner
        # `turns` gives the steps at which each robot acts, which matters in a turn-based game.
        return create_learner(settings, learner_spec, self.task_spec.turns[self.robot_indices[0]])

    def _create_frozen_policy(self, spec: PolicySpec) -> BatchPolicy:
        first_policy = self.resolved_policies[0]
        if first_policy.kind is PolicyKind.SCRIPTED:
            return ScriptedPolicy(spec)
        if first_policy.kind is PolicyKind.RANDOM:
            return RandomPolicy(self.interface.action_spec)
        if first_policy.kind is PolicyKind.IDLE:
            return IdlePolicy()
        settings = first_policy.metadata.learner
        turn = self.task_spec.turns[self.robot_indices[0]]
        if is_onnx_policy(first_policy.metadata):
            return wrap_policy(OnnxPolicy(settings, spec), settings, spec, turn)
        return create_frozen_policy(settings, spec, turn)

    def _load_initial_parameters(self) -> None:
        for robot_index, resolved in enumerate(self.resolved_policies):
            if resolved.parameters is None:
                continue
            try:
                for run_index in range(self.interface.spec.run_count):
                    self.set_parameters(run_index, robot_index, resolved.parameters)
            except UserError as error:
                raise UserError(
                    f"the policy {resolved.source} cannot be loaded: {error}"
                ) from error

    def act(self, timestep: TimeStep, columns: Array) -> tuple[Array, Array]:
        """Select the robots' actions.

        Args:
            timestep: The observations and raw rewards from the task.
            columns: The index of each of the group's robots on the robot axis of `timestep`.

        Returns:
            The action indices [runs * envs, robots] and the velocities [runs * envs, robots, 2].
        """
        inputs = self.interface.update_inputs(timestep, columns)
        return self.interface.decode_actions(self.policy.act(inputs))

    def learn(self) -> Metrics:
        """Learn from the step of the last `act` call. A node sends its action in between."""
        if self.learner is None:
            return NO_METRICS
        return self.learner.learn(self.timestep)

    def skip_steps(self, steps: range) -> None:
        """Mark a gap: the observations of `steps` were lost, and no transition may span them."""
        self.interface.skip_steps(steps)
        self.policy.on_discontinuity()
        if self.learner is not None:
            self.learner.on_discontinuity()

    def get_parameters(self, run_index: int, robot_index: int) -> Parameters:
        """Return the arrays of one robot's checkpoint. `robot_index` counts within the group."""
        return (self.learner or self.policy).get_parameters(run_index, robot_index)

    def set_parameters(self, run_index: int, robot_index: int, parameters: Parameters) -> None:
        """Load the arrays of one robot's checkpoint. `robot_index` counts within the group."""
        (self.learner or self.policy).set_parameters(run_index, robot_index, parameters)

    def save_checkpoints(self, run_index: int, directory: Path) -> None:
        """Write one run's checkpoint for each robot, unless the policy has no parameters."""
        if not self.has_parameters:
            return
        for robot_index, resolved in enumerate(self.resolved_policies):
            path = get_checkpoint_path(directory, resolved.metadata.robot)
            save_checkpoint(path, resolved.metadata, self.get_parameters(run_index, robot_index))

    def state_dict(self) -> StateDict:
        return {"interface": self.interface, "policy": self.policy, "learner": self.learner}
