"""Drive an agent with one environment's observations as a node or a bag delivers them."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from marl_core.agents.agent import Agent
from marl_core.env.timestep import TimeStep
from marl_core.rewards.potential import PotentialTracker
from marl_core.settings.learner import JOINT_ACTIONS_AND_REWARDS
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict, Stateful, StoredState

NO_EPISODE = -1


class RobotObservation(Protocol):
    """What one robot receives at one step. `marl_msgs/Observation` has and documents the fields."""

    episode: int
    step: int
    terminated: bool
    truncated: bool
    restart: bool  # the bodies are being repositioned, so this step's action is not executed
    game_over: bool  # one game of a match has ended
    benched: bool  # the robot is inactive
    features: Any  # a buffer of float32
    reward: float
    reward_so_far: float  # the sum of `reward` over this episode
    guidance: float  # the task's shaping reward, such as the change in a potential
    mates_reward: float  # the teammates' reward, with `learner.team_reward`
    applied: int  # the executed action that led to this step
    idle_steps: int  # steps without moving while the task expected motion
    all_applied: Sequence[int]  # `applied` of every robot, if the algorithm requires it
    all_rewards: Sequence[float]  # `reward` of every robot, likewise


class MessageAdapter(Stateful):
    """Converts observations to a `TimeStep`, and handles those that were lost.

    A gap is a break in the sequence of observations, which no transition may span.

    Attributes:
        agent: An agent with one seed and one environment.
        timestep: The last observations, with one column for each of the agent's robots.
        episode: Their episode, or `NO_EPISODE` if the next observation does not continue one.
    """

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        robot_count, task_spec = len(agent.robot_indices), agent.task_spec
        self.timestep = TimeStep.allocate(
            1, robot_count, task_spec.observation.size, task_spec.robot_count
        )
        self._columns = np.arange(robot_count)
        self._uses_team_reward = agent.resolved_policies[0].metadata.learner.team_reward
        self.episode = NO_EPISODE
        self._step = -1
        self._has_episode_ended = True
        self._is_inactive = False  # a robot was benched, so its action had no effect
        self._episode_returns = np.zeros(robot_count)
        # It has no stored state, since a resumed world begins at step 0 of an episode.
        self._potential_tracker = PotentialTracker(robot_count)

    def act(self, observations: Sequence[RobotObservation]) -> tuple[Array, Array]:
        """Call `receive_observations` and then `select_actions`."""
        self.receive_observations(observations)
        return self.select_actions()

    def receive_observations(self, observations: Sequence[RobotObservation]) -> None:
        """Fill `timestep` from one observation for each of the agent's robots."""
        self._copy_fields(observations)
        self.track_potential(observations)

        first_observation = observations[0]
        episode_returns = [observation.reward_so_far for observation in observations]
        is_same_episode = first_observation.episode == self.episode
        expected_step = self._step + 1 if is_same_episode else 0
        missed_episode_end = not is_same_episode and not self._has_episode_ended
        if first_observation.step != expected_step or missed_episode_end:
            self.agent.skip_steps(range(expected_step, first_observation.step))
            # The robot's sum of recent rewards, which shaping uses, includes the lost steps.
            if self.episode >= 0:
                previous_returns = self._episode_returns if is_same_episode else 0.0
                self.timestep.reward[0] = np.subtract(episode_returns, previous_returns)
        self.episode = first_observation.episode
        self._step = first_observation.step
        self._episode_returns[:] = episode_returns
        self._has_episode_ended = bool(first_observation.terminated or first_observation.truncated)
        self._is_inactive = any(observation.benched for observation in observations)

    def _copy_fields(self, observations: Sequence[RobotObservation]) -> None:
        timestep = self.timestep
        for column, observation in enumerate(observations):
            timestep.episode[0] = observation.episode
            timestep.step[0] = observation.step
            timestep.terminated[0] = observation.terminated
            timestep.truncated[0] = observation.truncated
            timestep.restart[0] = observation.restart
            timestep.game_over[0] = observation.game_over
            timestep.features[0, column] = observation.features
            timestep.reward[0, column] = observation.reward
            timestep.guidance[0, column] = observation.guidance
            timestep.applied[0, column] = observation.applied
            timestep.idle_steps[0, column] = 0 if observation.benched else observation.idle_steps
            if self._uses_team_reward:
                timestep.mates_reward[0, column] = observation.mates_reward
        joint_fields = self.agent.interface.required_joint_fields
        if joint_fields:
            timestep.all_applied[0] = observations[0].all_applied
        if joint_fields == JOINT_ACTIONS_AND_REWARDS:
            timestep.all_rewards[0] = observations[0].all_rewards

    def track_potential(self, observations: Sequence[RobotObservation]) -> None:
        """Update the potentials. Call it for each step that skips `receive_observations`."""
        if not self.agent.task_spec.uses_potential:
            return
        first_observation = observations[0]
        guidance = np.array([observation.guidance for observation in observations], float)
        self.timestep.guidance[0] = self._potential_tracker.update(
            first_observation.episode,
            first_observation.step,
            first_observation.terminated,
            guidance,
        )
        self.timestep.potential[0] = self._potential_tracker.potentials

    def select_actions(self) -> tuple[Array, Array]:
        """Return the action indices [1, robots] and the commands [1, robots, 2] for `timestep`."""
        return self.agent.act(self.timestep, self._columns)

    def learn(self) -> None:
        """Learn from the last step. A step in which a robot was benched counts as a gap."""
        if self._is_inactive:
            self.agent.skip_steps(range(0))  # marks a gap, with no lost steps
        else:
            self.agent.learn()

    def reset_sequence(self) -> None:
        """Mark a gap before the next observation, whatever its episode and step."""
        self.episode = NO_EPISODE
        self._has_episode_ended = False

    def state_dict(self) -> StateDict:
        return {
            "agent": self.agent,
            "episode": self.episode,
            "step": self._step,
            "has_episode_ended": self._has_episode_ended,
            "episode_returns": self._episode_returns,
        }

    def load_state_dict(self, state: StoredState) -> None:
        self.episode = int(state["episode"])
        self._step = int(state["step"])
        self._has_episode_ended = bool(state["has_episode_ended"])
        super().load_state_dict(state)
