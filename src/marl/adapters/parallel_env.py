"""`marl.parallel_env`: an experiment as a PettingZoo `ParallelEnv`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl.adapters.seeding import resolve_seed
from marl.adapters.space_adapter import CONTINUOUS_ACTION_SIZE
from marl.training.callbacks import Callback
from marl.training.experiment_runner import ExperimentRunner, create_runner
from marl.training.grouping import group_agents
from marl_core.agents.interface import AgentInterface
from marl_core.agents.onnx_metadata import build_onnx_metadata
from marl_core.agents.policy_resolver import build_policy_metadata, resolve_policy
from marl_core.agents.resolved_policy import ResolvedPolicy
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.env.timestep import TeamActions, TimeStep
from marl_core.errors import UserError
from marl_core.learners.wrappers.semi_markov import DECIDING, SemiMarkovTracker
from marl_core.settings.base import format_unknown_name
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage.checkpoint import PolicyMetadata
from marl_core.tasks.registry import get_task_spec
from marl_core.utils.jit import Array
from marl_core.validation import parse_experiment
from marl_sim.pacing import Pacer
from marl_sim.vector_env import FIRST_TRAINING_EPISODE

ByAgent = dict[str, Any]
CONTROLLED_POLICIES = ("untrained", "self_play")  # the caller controls robots with these


class _ControlledGroup(Callback):
    """Robots that the caller controls. They get the inputs that marl's learners would."""

    def __init__(self, interface: AgentInterface, names: Sequence[str], action_repeat: int) -> None:
        self.names = names
        self.inputs = interface.timestep  # [1 seed, robots, 1 env, ...]
        self._interface = interface
        self._columns = np.array(interface.robot_indices)
        # The tracker only finds the decision steps. `ExperimentParallelEnv.step` sums the rewards.
        self._tracker = SemiMarkovTracker(interface.spec.shape, action_repeat, gamma=1.0)

    @property
    def is_decision_due(self) -> bool:
        """Whether the repeated action, or the episode, has ended."""
        return bool(self._tracker.statuses.item(0) == DECIDING)

    def on_timestep(self, timestep: TimeStep) -> None:
        inputs = self._interface.update_inputs(timestep, self._columns)
        # With an action repeat of 1, every step is a decision step, so there is nothing to track.
        if not self._tracker.is_always_due:
            self._tracker.advance(inputs)

    def write_actions(self, actions: Array, out: TeamActions) -> None:
        """Decode `actions` [robots] or [robots, 2] into the robots' columns of `out`."""
        # `choices` are discrete action indices, and `commands` are velocities.
        choices, commands = self._interface.decode_actions(actions[None, :, None])
        out.choices[:, self._columns] = choices
        out.commands[:, self._columns] = commands


class ExperimentParallelEnv(ParallelEnv):  # type: ignore[misc]
    """An experiment with PettingZoo's parallel interface.

    The agents are the robots whose policy is `untrained` or `self_play`. Every other robot plays
    its configured policy. One step lasts `learner.action_repeat` steps of the task. The rewards are
    shaped, and each agent's info has `raw_reward`, which is the task's reward without shaping.

    Args:
        experiment: The experiment, on the twin (the built-in 2D simulator) or in Gazebo.
        initial_seed: Used if the first `reset` has no seed.

    Attributes:
        features: The names of each agent's observation features.
        actions: The names of each agent's actions.
        required_libraries: What the other robots' saved policies need in order to run.
    """

    render_mode = None

    def __init__(self, experiment: ExperimentSettings, initial_seed: int | None = None) -> None:
        if experiment.is_real_time:  # such a world runs only as ROS nodes, under `marl team`
            raise UserError(f"world: `{experiment.world}` needs the nodes; use twin or gazebo")
        self.experiment = experiment
        self._task_spec = get_task_spec(experiment)
        self._policy_metadata: dict[str, PolicyMetadata] = {}  # of the agents
        self._fixed_policies: list[ResolvedPolicy] = []  # of the other robots
        for index, robot in enumerate(experiment.robots):
            if experiment.get_policy(robot) in CONTROLLED_POLICIES:
                metadata = build_policy_metadata(experiment, self._task_spec, index)
                self._policy_metadata[robot.name] = metadata
            else:
                policy = resolve_policy(experiment, self._task_spec, index, "eval")
                self._fixed_policies.append(policy)
        if not self._policy_metadata:
            raise UserError("every robot has a policy; set policy=untrained for those to control")
        metadata_items = self._policy_metadata.items()
        action_repeats = {metadata.learner.action_repeat for _, metadata in metadata_items}
        if len(action_repeats) > 1:
            raise UserError(
                "learner.action_repeat must be the same for all agents, "
                f"but it has the values {sorted(action_repeats)}"
            )

        self.metadata = {"name": f"marl_{experiment.task.name}", "render_modes": []}
        self.possible_agents = list(self._policy_metadata)
        self.agents: list[str] = []
        self.features = {name: metadata.features for name, metadata in metadata_items}
        self.actions = {name: metadata.actions for name, metadata in metadata_items}
        self.observation_spaces = {
            name: spaces.Box(-np.inf, np.inf, (len(metadata.features),), np.float32)
            for name, metadata in metadata_items
        }
        self.action_spaces = {
            name: _build_action_space(metadata) for name, metadata in metadata_items
        }
        self.required_libraries = {
            library for policy in self._fixed_policies for library in policy.required_libraries
        }
        self._action_repeat = action_repeats.pop()
        self._gammas = {name: metadata.learner.gamma for name, metadata in metadata_items}
        self._initial_seed = initial_seed
        self._pacer = Pacer(experiment)
        # The first reset creates the runner and the groups.
        self._runner: ExperimentRunner | None = None
        self._groups: list[_ControlledGroup] = []

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the settings, whose plugins are then loaded in the receiving process."""
        return _unpickle_env, (self.experiment.to_dict(), self._initial_seed)

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def get_onnx_metadata(self, agent: str) -> dict[str, str]:
        """Return the `metadata_props` for an ONNX policy that was trained as `agent`."""
        if agent not in self.possible_agents:
            raise UserError(format_unknown_name("agent", agent, self.possible_agents))
        return build_onnx_metadata(self._policy_metadata[agent])

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """Start the next episode or, with a seed, the first episode of `marl eval` with that seed.

        An environment that has never had a seed draws one, and plays training episodes, which no
        evaluation uses.
        """
        if self._runner is not None and seed is None:
            self._runner.env.reset()
        else:
            self._runner = self._create_runner(self._initial_seed if seed is None else seed)
        # The first step after a reset yields step 0, with the initial observations.
        self._runner.step()
        self.agents = list(self.possible_agents)
        return self._copy_observations(), {name: {"raw_reward": 0.0} for name in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        runner = self._runner
        if runner is None or not self.agents:
            raise UserError("no episode is in progress; call reset")
        group_actions = [
            np.array([self._validate_action(name, actions) for name in group.names])
            for group in self._groups
        ]
        rewards = dict.fromkeys(self.agents, 0.0)
        raw_rewards = dict.fromkeys(self.agents, 0.0)
        potentials = {}
        while True:
            for group, actions_of_group in zip(self._groups, group_actions, strict=True):
                group.write_actions(actions_of_group, runner.actions)
            self._pacer.wait()
            ended_episodes = runner.step()
            for group in self._groups:
                for index, name in enumerate(group.names):
                    # Each reward includes -(1 - gamma) * potential, which discounts the
                    # potential-based shaping reward for one task step. Remove that term, and apply
                    # it once after the loop.
                    potentials[name] = group.inputs.potential.item(index)
                    discount_term = (1 - self._gammas[name]) * potentials[name]
                    rewards[name] += group.inputs.rewards.item(index) + discount_term
                    raw_rewards[name] += group.inputs.raw_rewards.item(index)
            if self._groups[0].is_decision_due:  # all groups have the same action repeat
                break
        if ended_episodes:
            self.agents = []
        for name, potential in potentials.items():
            rewards[name] -= (1 - self._gammas[name] ** self._action_repeat) * potential

        terminations = dict.fromkeys(rewards, runner.env.timestep.terminated.item())
        truncations = dict.fromkeys(rewards, runner.env.timestep.truncated.item())
        infos = {name: {"raw_reward": reward} for name, reward in raw_rewards.items()}
        return self._copy_observations(), rewards, terminations, truncations, infos

    def close(self) -> None:
        if self._runner is not None:
            self._runner.close()
        self._runner = None
        self.agents = []

    def _create_runner(self, seed: int | None) -> ExperimentRunner:
        spec = RolloutSpec(seeds=(resolve_seed(seed),), env_count=1)
        self.close()  # Gazebo repeats an episode exactly only from a new start
        robot_names = self.experiment.robot_names
        untrained_policies = [
            ResolvedPolicy(robot_names.index(name), "untrained", metadata, is_learning=False)
            for name, metadata in self._policy_metadata.items()
        ]
        self._groups = []
        for group in group_agents(self.experiment, self._task_spec, untrained_policies):
            indices = tuple(policy.robot_index for policy in group)
            learner = group[0].metadata.learner
            interface = AgentInterface(self.experiment, self._task_spec, indices, spec, learner)
            names = [robot_names[index] for index in indices]
            self._groups.append(_ControlledGroup(interface, names, self._action_repeat))
        return create_runner(
            self.experiment,
            self._fixed_policies,
            spec,
            callbacks=self._groups,
            first_episode=FIRST_TRAINING_EPISODE if seed is None else 0,
        )

    def _copy_observations(self) -> ByAgent:
        observations = dict.fromkeys(self.possible_agents)  # sets the order of the keys
        for group in self._groups:
            for index, name in enumerate(group.names):
                observations[name] = group.inputs.observations[0, index, 0].copy()
        return observations

    def _validate_action(self, name: str, actions: ByAgent) -> Array | int:
        """Return an agent's action as an index, or as two numbers that are clipped to [-1, 1]."""
        space = self.action_spaces[name]
        action = np.asarray(actions.get(name, np.nan))
        if isinstance(space, spaces.Discrete):
            if action.size == 1 and action.item() in range(space.n):
                return int(action.item())
        elif action.size == CONTINUOUS_ACTION_SIZE and np.isfinite(action).all():
            return np.asarray(action.ravel().clip(-1, 1), np.float32)
        raise UserError(f"the action of {name} should be in {space}, not {actions.get(name)!r}")


def _unpickle_env(settings: dict[str, Any], initial_seed: int | None) -> ExperimentParallelEnv:
    return ExperimentParallelEnv(parse_experiment(settings), initial_seed)


def _build_action_space(metadata: PolicyMetadata) -> spaces.Space[Any]:
    if metadata.learner.actions == "continuous":
        return spaces.Box(-1, 1, (CONTINUOUS_ACTION_SIZE,), np.float32)
    return spaces.Discrete(len(metadata.actions))
