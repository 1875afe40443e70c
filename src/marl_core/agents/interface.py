"""The conversions between an environment and the policy of a group of robots.

The referee applies the task's rules, and provides the observations and raw rewards. A run is one
seed's part of the batch. A learner's reward is the raw reward, reduced according to its recent sum
if diminishing reward is on, plus the guidance (the task's shaping reward) and any teammates'
reward, minus a penalty for staying idle.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marl_core.agents.action_decoder import COMMAND_SIZE, ActionDecoder
from marl_core.agents.inference_policy import describe_non_finite_feature
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.env.actions import get_action_spec
from marl_core.env.agent_features import IDLENESS_FEATURE, SHAPING_SLICE, append_agent_features
from marl_core.env.specs import GuidanceMode, TaskSpec
from marl_core.env.timestep import TimeStep
from marl_core.errors import MarlError
from marl_core.learners.spec import PolicySpec
from marl_core.learners.timestep import UNIFORM_SAMPLE_COUNT, AgentTimeStep
from marl_core.rewards.diminishing import RewardWindow
from marl_core.rewards.idle_penalty import IdleMonitor, IdleOutputs
from marl_core.scene.diff_drive import DiffDriveParameters
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.learner import JOINT_ACTIONS_AND_REWARDS, LearnerSettings
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict, Stateful, StoredState

# Behaviours (the task's built-in controllers) stay this far inside the boundary that the driver
# node's safety filter enforces.
FENCE_CLEARANCE_M = 0.02


class AgentGroup(NamedTuple):
    """The properties of a group of robots that the kernel `_copy_inputs` needs."""

    seeds: Array  # [runs]
    robot_indices: Array  # [robots], in the experiment
    rng_keys: Array  # [runs, robots, envs]: of the current episode. The kernel writes them.
    gamma: float  # the discount factor for one step


class AgentInterface(Stateful):
    """Builds a policy's inputs from the referee's steps, and converts its actions to commands.

    The referee's arrays are [runs * envs, robots], and a policy's are [runs, robots, envs].

    Args:
        experiment: The experiment.
        task_spec: Its task.
        robot_indices: The group's robots. They have the same role and action space.
        rollout_spec: The runs and environments.
        learner_settings: Provides the action space, gamma and the idle penalty.
        policy_source: The robots' `policy` setting. "scripted" and "idle" imply an action space.
        is_learning: Whether to provide the fields that only a learner may receive.

    Attributes:
        spec: The shapes of the policy's arrays.
        action_spec: The group's action space.
        timestep: The result of the last `update_inputs` call.
        required_joint_fields: The other robots' fields that `timestep` includes.
        reward_window: The robots' private reward histories.
        stalled: Whether a robot has stayed idle for too long in the current episode, [runs, envs].
    """

    def __init__(
        self,
        experiment: ExperimentSettings,
        task_spec: TaskSpec,
        robot_indices: Sequence[int],
        rollout_spec: RolloutSpec,
        learner_settings: LearnerSettings,
        policy_source: str = "untrained",
        is_learning: bool = False,
    ) -> None:
        robots = [experiment.robots[index] for index in robot_indices]
        role = task_spec.get_role(robot_indices[0])
        observation_spec = append_agent_features(task_spec.observation)
        shaping_settings = [
            rollout_spec.shaping_by_run or (robot.shaping,) * len(rollout_spec.seeds)
            for robot in robots
        ]
        self._task_spec = task_spec
        self._robot_names = [robot.name for robot in robots]
        self.robot_indices = tuple(robot_indices)
        self.action_spec = get_action_spec(task_spec, role, policy_source, learner_settings)
        self.spec = PolicySpec(
            seeds=rollout_spec.seeds,
            robot_indices=self.robot_indices,
            env_count=rollout_spec.env_count,
            observation_size=observation_spec.size,
            action_count=self.action_spec.size,
            task_spec=task_spec,
            uses_diminishing_reward=any(
                shaping.function != "none" for by_run in shaping_settings for shaping in by_run
            ),
        )
        self.required_joint_fields = learner_settings.required_joint_fields if is_learning else ()
        self.timestep = self._allocate_timestep(learner_settings.gamma, is_learning)
        self._sent_actions = np.zeros_like(self.timestep.continuous_actions)
        self._group = AgentGroup(
            seeds=np.array(rollout_spec.seeds),
            robot_indices=np.array(robot_indices),
            rng_keys=np.zeros(self.spec.shape, np.uint64),
            gamma=float(learner_settings.gamma),
        )
        self._copy_inputs = cache_numba_dispatch(_copy_inputs)

        observations = self.timestep.observations
        # The steps at which the robots move, which is all of them unless the game has turns.
        turn = task_spec.turns[robot_indices[0]]
        self.reward_window = RewardWindow(
            shaping_settings, rollout_spec.env_count, rollout_spec.is_training, turn
        )
        shaping_columns = observation_spec.get_slice(SHAPING_SLICE).columns
        self._shaping_features = observations[..., shaping_columns]
        self._shaping_features[:] = 1  # their constant value without diminishing reward

        # The idleness feature rises from 0 to 1 while a robot stays still although reward is
        # available.
        idleness = observations[..., observation_spec.get_index(IDLENESS_FEATURE)]
        idle_outputs = IdleOutputs(idleness, self.timestep.rewards)
        self._idle_monitor = IdleMonitor(learner_settings.idle_penalty, idle_outputs)
        self._monitors_idleness = task_spec.has_physics and experiment.has_trainable_policy(
            robots[0]
        )
        self.stalled = self._idle_monitor.stalled

        # Behaviours receive only the task's features, one row for each robot and environment.
        observation_rows = observations.reshape(-1, observation_spec.size)
        self._task_features = observation_rows[:, : task_spec.observation.size]
        self._zero_commands = np.zeros((self.stalled.size, len(robots), COMMAND_SIZE))
        self._decoder: ActionDecoder | None = None
        if task_spec.has_physics:
            drive_parameters = self._get_drive_parameters(experiment, rollout_spec)
            self._decoder = ActionDecoder(task_spec, role, self.action_spec, drive_parameters)

    def _allocate_timestep(self, gamma: float, is_learning: bool) -> AgentTimeStep:
        joint_fields = self.required_joint_fields
        robot_count = self._task_spec.robot_count
        records_actions = is_learning and self.action_spec.is_continuous
        return AgentTimeStep.allocate(
            self.spec,
            gamma,
            joint_action_count=robot_count if joint_fields else 0,
            joint_reward_count=robot_count if joint_fields == JOINT_ACTIONS_AND_REWARDS else 0,
            continuous_action_size=self.action_spec.size if records_actions else 0,
        )

    def _get_drive_parameters(
        self, experiment: ExperimentSettings, rollout_spec: RolloutSpec
    ) -> Array:
        """Return the columns of `DiffDriveParameters`, for each row of `_task_features`."""
        arena = self._task_spec.arena
        robot_indices = np.broadcast_to(self._group.robot_indices[:, None], self.spec.shape)
        drive_parameters: Array = arena.drive_parameters[robot_indices.ravel()]
        # Without solid walls, the driver keeps a robot `floor.margin` metres from the boundary.
        if rollout_spec.is_real_time and not experiment.has_walls(arena):
            margin_column = DiffDriveParameters._fields.index("margin")
            drive_parameters[:, margin_column] = experiment.floor.margin + FENCE_CLEARANCE_M
        return drive_parameters

    def update_inputs(self, timestep: TimeStep, columns: Array) -> AgentTimeStep:
        """Convert the referee's step, shape its rewards and append the agent's features.

        Args:
            timestep: The referee's step.
            columns: The index of each of the group's robots on the robot axis of `timestep`.

        Raises:
            MarlError: A feature or a reward is not finite.
        """
        inputs = self.timestep
        if not self._copy_inputs(timestep, columns, self._group, inputs):
            raise MarlError(self._describe_non_finite_input())
        if self._sent_actions.size:
            inputs.continuous_actions[:] = self._sent_actions
        if self.spec.uses_diminishing_reward:
            self._add_diminished_rewards()
        else:
            np.add(inputs.rewards, inputs.raw_rewards, out=inputs.rewards)
        if self._monitors_idleness:
            # A robot whose recent reward has reached the threshold `shaping.tau` may wait.
            is_exempt = self.reward_window.above_threshold
            self._idle_monitor.update(timestep.step, timestep.idle_steps, columns, is_exempt)
        return inputs

    def _add_diminished_rewards(self) -> None:
        """Add the diminished task reward to `timestep.rewards`, and set the shaping features.

        Those are the scaled distance of the recent reward from its threshold, and the factor that
        multiplies the reward.
        """
        inputs = self.timestep
        shaped = self.reward_window.update(inputs.raw_rewards, inputs.step, self._group.rng_keys)
        np.add(inputs.rewards, shaped.reward, out=inputs.rewards)
        # In this mode, the factor that diminishes the raw reward also scales the guidance.
        if self._task_spec.guidance_mode is GuidanceMode.DIMINISHED:
            np.add(inputs.rewards, (shaped.factor - 1) * inputs.guidance, out=inputs.rewards)
        self._shaping_features[:] = shaped.inputs

    def _describe_non_finite_input(self) -> str:
        inputs = self.timestep
        is_reward_finite = np.isfinite(inputs.raw_rewards + inputs.rewards)
        is_finite = is_reward_finite & np.isfinite(inputs.observations).all(-1)
        run_index, robot_index, env_index = np.argwhere(~is_finite)[0]
        robot_name = self._robot_names[robot_index]
        if is_reward_finite[run_index, robot_index, env_index]:
            observation = inputs.observations[run_index, robot_index, env_index]
            feature_names = self.spec.observation_spec.names
            cause = describe_non_finite_feature(robot_name, feature_names, observation)
        else:
            cause = f"the reward or the guidance of {robot_name} is not finite"
        step = inputs.step[run_index, env_index]
        return f"at step {step} of the task {self._task_spec.name}, {cause}"

    def decode_actions(self, actions: Array) -> tuple[Array, Array]:
        """Convert a policy's actions for the last observations to the referee's layout.

        Returns:
            The action indices [runs * envs, robots], which are 0 for continuous actions, and the
            commands [runs * envs, robots, 2], in m/s and rad/s.
        """
        batch_size = len(self._zero_commands)
        if self._decoder is None:
            return actions.swapaxes(1, 2).reshape(batch_size, -1), self._zero_commands
        shape = self.spec.shape
        commands = self._decoder.decode(self._task_features, actions).reshape(*shape, COMMAND_SIZE)
        if self.action_spec.is_continuous:
            if self._sent_actions.size:
                self._sent_actions[:] = actions
            actions = np.zeros(shape, np.int64)
        return (
            actions.swapaxes(1, 2).reshape(batch_size, -1),
            commands.swapaxes(1, 2).reshape(batch_size, -1, COMMAND_SIZE),
        )

    def skip_steps(self, steps: range) -> None:
        """Advance the reward window through steps whose observations were lost."""
        self.reward_window.skip_steps(steps, self._group.rng_keys)

    def state_dict(self) -> StateDict:
        return {
            "reward_window": self.reward_window,
            "idle_monitor": self._idle_monitor,
            "rng_keys": self._group.rng_keys,
            "sent_actions": self._sent_actions if self._sent_actions.size else None,
        }

    def load_state_dict(self, state: StoredState) -> None:
        state.setdefault("sent_actions", self._sent_actions)  # absent in state format 1
        super().load_state_dict(state)


@no_alloc_kernel
def _copy_inputs(source: TimeStep, columns: Array, group: AgentGroup, out: AgentTimeStep) -> bool:
    """Fill `out`, and return whether every feature and reward is finite.

    `out.rewards` receives all terms but the task's reward, which may yet be diminished. In
    `source`, `applied` is the executed discrete action, and `mates_reward` is the teammates'
    weighted reward. `game_over` ends one game in an episode of repeated games.
    """
    is_finite = True
    run_count, robot_count, env_count = out.rewards.shape
    for run_index, robot_index, env_index in np.ndindex(run_count, robot_count, env_count):
        index = (run_index, robot_index, env_index)
        batch_index = run_index * env_count + env_index
        column = int(columns[robot_index])
        step = int(source.step[batch_index])

        seed, episode = int(group.seeds[run_index]), int(source.episode[batch_index])
        episode_key = rng.make_key(seed, rng.ACTION, episode)
        robot_key = rng.fold_in(episode_key, int(group.robot_indices[robot_index]))
        group.rng_keys[index] = robot_key
        for draw_index in range(UNIFORM_SAMPLE_COUNT):
            draw_key = rng.fold_in(robot_key, UNIFORM_SAMPLE_COUNT * step + draw_index)
            sample = rng.key_to_uniform(draw_key)
            out.uniform_samples[run_index, robot_index, env_index, draw_index] = sample

        potential = source.potential[batch_index, column]
        out.executed_actions[index] = source.applied[batch_index, column]
        out.raw_rewards[index] = source.reward[batch_index, column]
        out.potential[index] = potential
        out.rewards[index] = source.mates_reward[batch_index, column]
        out.guidance[index] = 0
        if step > 0:  # no action led to step 0
            guidance = source.guidance[batch_index, column]
            out.guidance[index] = guidance
            # This turns the change in potential within `guidance` into gamma * new - previous.
            out.rewards[index] += guidance - (1 - group.gamma) * potential
        is_finite &= np.isfinite(out.raw_rewards[index] + out.rewards[index])

        for feature_index in range(source.features.shape[2]):
            feature = source.features[batch_index, column, feature_index]
            out.observations[run_index, robot_index, env_index, feature_index] = feature
            is_finite &= np.isfinite(feature)

    for run_index, env_index in np.ndindex(run_count, env_count):
        batch_index = run_index * env_count + env_index
        step = int(source.step[batch_index])
        out.step[run_index, env_index] = step
        out.terminated[run_index, env_index] = source.terminated[batch_index]
        out.truncated[run_index, env_index] = source.truncated[batch_index]
        out.game_over[run_index, env_index] = source.game_over[batch_index]
        seed, episode = int(group.seeds[run_index]), int(source.episode[batch_index])
        episode_key = rng.make_key(seed, rng.SHARED, episode)
        out.shared_rng_keys[run_index, env_index] = rng.fold_in(episode_key, step)
        for column in range(out.joint_actions.shape[2]):
            action = source.all_applied[batch_index, column]
            out.joint_actions[run_index, env_index, column] = action
        for column in range(out.joint_rewards.shape[2]):
            reward = source.all_rewards[batch_index, column]
            out.joint_rewards[run_index, env_index, column] = reward
    return is_finite
