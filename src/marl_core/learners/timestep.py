"""The input of a policy and a learner at one step.

A *run* is one seed's training in a batch. Arrays over `robots` cover the group that one policy
controls.
"""

from typing import NamedTuple

import numpy as np

from marl_core.learners.spec import PolicySpec
from marl_core.utils.jit import Array

UNIFORM_SAMPLE_COUNT = 2


class AgentTimeStep(NamedTuple):
    """One step of a group of robots. The arrays are reused, so copy whatever must persist.

    The rewards and the executed actions belong to the transition that led to `observations`. An
    episode's last step has its final observation, and the next step is step 0 of a new episode.

    With `learner.action_repeat` above 1, a transition leads from one `due` step to the next. The
    rewards are then discounted sums, and a learner must ignore the environments that are not due.

    Attributes:
        observations: [runs, robots, envs, observation_size], float32.
        rewards: [runs, robots, envs]: what to maximize, with all shaping terms applied.
        executed_actions: [runs, robots, envs]: the discrete action that was actually executed.
        terminated: [runs, envs]: the episode has reached a terminal state.
        truncated: [runs, envs]: the episode has reached its time limit.
        uniform_samples: [runs, robots, envs, 2] in [0, 1): the random numbers for acting.
        step: [runs, envs]: the index of the step in its episode.
        game_over: [runs, envs]: in an episode of repeated games, such as a grid game, one game has
            ended and this is the next one's start.
        shared_rng_keys: [runs, envs]: a random key that is equal for all robots.
        joint_actions: [runs, envs, all robots]: every robot's executed action. It is empty unless
            the algorithm's settings request it in `required_joint_fields`.
        joint_rewards: Every robot's reward without shaping, likewise.
        raw_rewards: [runs, robots, envs]: the task's reward, without shaping.
        guidance: [runs, robots, envs]: the task's shaping reward, which is the undiscounted change
            in `potential`.
        potential: [runs, robots, envs]: the state's potential, for potential-based shaping.
            `rewards` includes guidance - (1 - gamma) * potential.
        continuous_actions: [runs, robots, envs, action_count] in [-1, 1]: the continuous action
            that was sent to the robot. It is empty if actions are discrete.
        due: [runs, envs]: whether this step ends a transition, and takes a new action.
        discounts: [runs, envs]: gamma to the power of the transition's duration in steps. It is
            not set to 0 at a terminal state.
    """

    observations: Array
    rewards: Array
    executed_actions: Array
    terminated: Array
    truncated: Array
    uniform_samples: Array
    step: Array
    game_over: Array
    shared_rng_keys: Array
    joint_actions: Array
    joint_rewards: Array
    raw_rewards: Array
    guidance: Array
    potential: Array
    continuous_actions: Array
    due: Array
    discounts: Array

    @classmethod
    def allocate(
        cls,
        spec: PolicySpec,
        gamma: float = 1.0,
        *,
        joint_action_count: int = 0,
        joint_reward_count: int = 0,
        continuous_action_size: int = 0,
    ) -> "AgentTimeStep":
        """Return a step of zeros in which every environment is due, with the discount `gamma`."""
        robot_shape = spec.shape
        env_shape = (spec.run_count, spec.env_count)
        return cls(
            observations=np.zeros((*robot_shape, spec.observation_size), np.float32),
            rewards=np.zeros(robot_shape, np.float32),
            executed_actions=np.zeros(robot_shape, np.int64),
            terminated=np.zeros(env_shape, bool),
            truncated=np.zeros(env_shape, bool),
            uniform_samples=np.zeros((*robot_shape, UNIFORM_SAMPLE_COUNT)),
            step=np.zeros(env_shape, np.int64),
            game_over=np.zeros(env_shape, bool),
            shared_rng_keys=np.zeros(env_shape, np.uint64),
            joint_actions=np.zeros((*env_shape, joint_action_count), np.int64),
            joint_rewards=np.zeros((*env_shape, joint_reward_count), np.float32),
            raw_rewards=np.zeros(robot_shape, np.float32),
            guidance=np.zeros(robot_shape, np.float32),
            potential=np.zeros(robot_shape, np.float32),
            continuous_actions=np.zeros((*robot_shape, continuous_action_size), np.float32),
            due=np.ones(env_shape, bool),
            discounts=np.full(env_shape, gamma, np.float64),
        )
