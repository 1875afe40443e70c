"""An experiment in one process: the same steps as its nodes take, without ROS.

A run is one seed's part of the batch. An `Agent` acts and learns for a group of robots with the
same learner settings. An `OpponentPool` plays past policies of the learners, for self-play.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from marl.training.callbacks import Callback, CommunicationCallback
from marl.training.grouping import get_group_key, group_agents
from marl.training.runner import Runner
from marl.training.self_play import OpponentPool
from marl_core.agents.agent import Agent
from marl_core.agents.resolved_policy import ResolvedPolicy
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.communication.exchange import Communicator, get_teammate_indices
from marl_core.learners.base import Learner
from marl_core.settings.experiment import ExperimentSettings
from marl_core.storage.migrations.agent_order import (
    AgentDescription,
    convert_indices_to_names,
    has_indexed_agents,
)
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict, Stateful, StoredState
from marl_sim.vector_env import VectorEnv


class ExperimentRunner(Runner[VectorEnv, Agent], Stateful):
    """A runner for an experiment's robots, with their communication and self-play.

    Use `create_runner` to create one.

    Attributes:
        spec: The seeds, the number of environments and the length of the training.
        agents_by_robot: For each robot index, its agent and its index in that agent. It omits the
            robots that an `OpponentPool` plays.
        learners: Likewise, each learning robot's learner and its index in that learner.
        communicators: By robot index, for the robots that communicate.
    """

    def __init__(
        self,
        experiment: ExperimentSettings,
        env: VectorEnv,
        resolved_policies: Sequence[ResolvedPolicy],
        spec: RolloutSpec,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.spec = spec
        self._experiment = experiment
        task_spec = env.task.spec

        self._unpooled_agents = []
        self_play_groups = []
        for group in group_agents(experiment, task_spec, resolved_policies):
            if spec.is_training and group[0].source == "self_play":
                self_play_groups.append(group)
            else:
                self._unpooled_agents.append(Agent(experiment, task_spec, group, spec))

        self.agents_by_robot: dict[int, tuple[Agent, int]] = {}
        self.learners: dict[int, tuple[Learner, int]] = {}
        for agent in self._unpooled_agents:
            for index_in_group, robot_index in enumerate(agent.robot_indices):
                self.agents_by_robot[robot_index] = (agent, index_in_group)
                if agent.learner is not None:
                    self.learners[robot_index] = (agent.learner, index_in_group)

        self._opponent_pools = [
            OpponentPool(experiment, task_spec, group, spec, self.agents_by_robot)
            for group in self_play_groups
        ]
        batch_shape = (len(spec.seeds), spec.env_count)
        self.communicators = {
            index: Communicator(experiment, task_spec, index, batch_shape, self.learners.get(index))
            for index in range(len(experiment.robots))
            if get_teammate_indices(experiment, index)
        }

        builtin_callbacks: list[Callback] = [*self._opponent_pools]
        if self.communicators:
            builtin_callbacks.append(CommunicationCallback(self.communicators))
        super().__init__(
            env,
            agents=[*self._unpooled_agents, *(pool.agent for pool in self._opponent_pools)],
            callbacks=[*builtin_callbacks, *callbacks],
            uses_commands=task_spec.has_physics,  # a grid or matrix game takes no velocities
        )

    def list_parameterized_robots(self) -> list[int]:
        """Return the indices of the robots that `get_parameters` and `set_parameters` accept."""
        return [index for index, (agent, _) in self.agents_by_robot.items() if agent.has_parameters]

    def get_parameters(self, run_index: int, robot_index: int) -> dict[str, Array]:
        """Return one robot's checkpoint arrays in one run, whether it learns or is frozen."""
        agent, index_in_group = self.agents_by_robot[robot_index]
        return agent.get_parameters(run_index, index_in_group)

    def set_parameters(
        self, run_index: int, robot_index: int, parameters: dict[str, Array]
    ) -> None:
        """Give one robot in one run the arrays that `get_parameters` returned."""
        agent, index_in_group = self.agents_by_robot[robot_index]
        agent.set_parameters(run_index, index_in_group, parameters)

    def save_checkpoints(self, run_index: int, directory: Path) -> None:
        """Save one run's policies into the run directory `directory`."""
        for agent in self._unpooled_agents:
            agent.save_checkpoints(run_index, directory)
        for pool in self._opponent_pools:
            pool.save_checkpoints(run_index, directory)

    def state_dict(self) -> StateDict:
        """Return the resume state, with each agent and pool under the name of its first robot."""
        robot_names = self._experiment.robot_names
        return {
            "env": self.env,
            "agents": {self._get_agent_name(agent): agent for agent in self.agents},
            "opponent_pools": {
                self._get_agent_name(pool.agent): pool for pool in self._opponent_pools
            },
            "communicators": {
                robot_names[index]: communicator
                for index, communicator in self.communicators.items()
            },
            "actions": self.actions,
            "iteration_count": self.iteration_count,
            "episode_counts": self.episode_counts,
        }

    def load_state_dict(self, state: StoredState) -> None:
        # An older format stored the agents by index, and not by robot name.
        if has_indexed_agents(state):
            arrays = convert_indices_to_names(
                state,
                [self._describe_agent(agent) for agent in self._unpooled_agents],
                [self._describe_agent(pool.agent) for pool in self._opponent_pools],
                self._experiment.robot_names,
            )
            state = StoredState(arrays, state.prefix)
        self.iteration_count = int(state["iteration_count"])
        super().load_state_dict(state)

    def _get_agent_name(self, agent: Agent) -> str:
        return self._experiment.robot_names[agent.robot_indices[0]]

    def _describe_agent(self, agent: Agent) -> AgentDescription:
        """Return an agent's name and grouping key, to identify it in an older resume state."""
        key = get_group_key(self._experiment, self.env.task.spec, agent.resolved_policies[0])
        return AgentDescription(
            name=self._get_agent_name(agent),
            team=key.team,
            origin=key.origin,
            interface=key.interface,
            learner_settings=key.learner_settings,
        )


def create_runner(
    experiment: ExperimentSettings,
    resolved_policies: Sequence[ResolvedPolicy],
    spec: RolloutSpec,
    *,
    callbacks: Sequence[Callback] = (),
    hash_trajectories: bool = False,
    first_episode: int | None = None,
) -> ExperimentRunner:
    """Create an experiment's environments and agents.

    Args:
        experiment: The experiment. `spec.is_training` replaces its `learn` setting.
        resolved_policies: One for each robot.
        spec: The seeds, the number of environments and the length of the training.
        callbacks: Called after those of communication and self-play.
        hash_trajectories: Whether each `EpisodeResult` gets a `sha256`.
        first_episode: As for `VectorEnv.from_experiment`.
    """
    experiment = experiment.replace(learn=spec.is_training)
    env = VectorEnv.from_experiment(
        experiment,
        np.repeat(spec.seeds, spec.env_count),
        envs_per_run=spec.env_count,
        is_training=spec.is_training,
        first_episode=first_episode,
        hash_trajectories=hash_trajectories,
    )
    try:
        return ExperimentRunner(experiment, env, resolved_policies, spec, callbacks)
    except BaseException:
        env.close()  # it may have started Gazebo
        raise
