"""What a vector environment takes and returns at each step."""

from typing import NamedTuple

import numpy as np

from marl_core.utils.jit import Array


class TeamActions(NamedTuple):
    """The actions of all robots in all environments."""

    choices: Array  # [envs, robots] int64: the discrete action, or 0 for continuous control
    commands: Array  # [envs, robots, 2]: linear velocity in m/s and angular velocity in rad/s

    @classmethod
    def allocate(cls, env_count: int, robot_count: int) -> "TeamActions":
        """Return zeroed actions."""
        return cls(
            choices=np.zeros((env_count, robot_count), np.int64),
            commands=np.zeros((env_count, robot_count, 2)),
        )


class TimeStep(NamedTuple):
    """The observations, rewards and episode endings of one step.

    The producer overwrites the arrays at its next step, so copy what you keep. The field names are
    those of `Observation.msg`.
    """

    episode: Array  # [envs]: the episode number
    step: Array  # [envs]: the step within the episode; 0 is its initial observation
    terminated: Array  # [envs]: the episode reached a terminal state
    truncated: Array  # [envs]: the episode reached its time limit
    features: Array  # [envs, robots, features] float32: the observations
    reward: Array  # [envs, robots]: the task's reward, without shaping
    # [envs, robots]: the undiscounted shaping reward; at step 0, the initial potential.
    guidance: Array
    applied: Array  # [envs, robots]: the executed discrete action that led to this step
    idle_steps: Array  # [envs, robots]: steps without moving while the task expected motion
    mates_reward: Array  # [envs, robots]: teammates' weighted reward if `learner.team_reward`, or 0
    # [envs]: the robots and the ball are being repositioned within the episode, as for a kick-off,
    # so the next action is not executed.
    restart: Array
    # [envs]: in an episode of repeated games, one game ended, and this step starts the next one.
    game_over: Array
    # [envs, all robots]: `applied` and `reward` of every robot. A learner receives them only if it
    # declares them in `required_joint_fields`.
    all_applied: Array
    all_rewards: Array
    # [envs, robots]: the shaping potential. Messages omit it; see `marl_core.rewards.potential`.
    potential: Array

    @classmethod
    def allocate(
        cls, env_count: int, robot_count: int, feature_count: int, joint_robot_count: int = 0
    ) -> "TimeStep":
        """Return a zeroed time step.

        Args:
            env_count: The number of environments.
            robot_count: The number of robots that it describes.
            feature_count: The length of one observation.
            joint_robot_count: The number of robots in the experiment, if it describes only some of
                them. By default, `all_applied` and `all_rewards` alias `applied` and `reward`.
        """
        shape = (env_count, robot_count)
        applied = np.zeros(shape, np.int64)
        reward = np.zeros(shape, np.float32)
        all_applied, all_rewards = applied, reward
        if joint_robot_count > 0:
            all_applied = np.zeros((env_count, joint_robot_count), np.int64)
            all_rewards = np.zeros((env_count, joint_robot_count), np.float32)
        return cls(
            episode=np.zeros(env_count, np.int64),
            step=np.zeros(env_count, np.int64),
            terminated=np.zeros(env_count, bool),
            truncated=np.zeros(env_count, bool),
            features=np.zeros((*shape, feature_count), np.float32),
            reward=reward,
            guidance=np.zeros(shape, np.float32),
            applied=applied,
            idle_steps=np.zeros(shape, np.int64),
            mates_reward=np.zeros(shape, np.float32),
            restart=np.zeros(env_count, bool),
            game_over=np.zeros(env_count, bool),
            all_applied=all_applied,
            all_rewards=all_rewards,
            potential=np.zeros(shape),
        )
