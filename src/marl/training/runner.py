"""The loop that connects a vector environment to groups of agents.

The batch has `envs_per_run` environments for each run, which is one seed.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from marl.training.callbacks import Callback, EndedEpisode
from marl_core.env.episode_result import EpisodeResult
from marl_core.env.timestep import TeamActions, TimeStep
from marl_core.utils.jit import Array


class Environment(Protocol):
    """What a runner needs of an environment. `VectorEnv` documents the members."""

    timestep: TimeStep
    envs_per_run: int
    ended_env_indices: list[int]

    def step(self, actions: TeamActions) -> TimeStep: ...

    def get_episode_result(self, env_index: int) -> EpisodeResult: ...

    def close(self) -> None: ...


class BatchAgent(Protocol):
    """Robots that share one policy object, and so act in one call."""

    @property
    def robot_indices(self) -> Sequence[int]: ...

    @property
    def stalled(self) -> Array:
        """[runs, envs]: whether one of the robots has stayed idle for too long in this episode."""

    def act(self, timestep: TimeStep, columns: Array) -> tuple[Array, Array]:
        """Return the actions of the robots at the indices `columns` of `timestep`.

        They are discrete choices [envs, robots] and velocity commands [envs, robots, 2].
        """

    def learn(self) -> object:
        """Learn from the time step of the latest `act`, if the group is learning."""


EnvT = TypeVar("EnvT", bound=Environment)
AgentT = TypeVar("AgentT", bound=BatchAgent)


class _AgentColumns(NamedTuple):
    """An agent, and the indices of its robots on the robot axis."""

    agent: BatchAgent
    columns: Array  # [robots of the agent]
    selector: tuple[slice, Array | slice]  # selects the group in an array [envs, robots, ...]

    @classmethod
    def from_agent(cls, agent: BatchAgent) -> "_AgentColumns":
        columns = np.array(agent.robot_indices)
        if (np.diff(columns) == 1).all():  # assigning to a slice is much faster
            return cls(agent, columns, (slice(None), slice(columns[0], columns[-1] + 1)))
        return cls(agent, columns, (slice(None), columns))


class Runner(Generic[EnvT, AgentT]):
    """Steps an environment with the actions of its agents. Training and evaluation both use it.

    Args:
        env: The environment.
        agents: The agent groups. Each robot belongs to one.
        callbacks: Called in this order in every iteration.
        uses_commands: False if the environment reads only the discrete actions.

    Attributes:
        actions: The latest actions, which the next iteration executes.
        iteration_count: The number of iterations so far. Each advances all environments.
        episode_counts: The number of finished episodes, [runs].
    """

    def __init__(
        self,
        env: EnvT,
        agents: Sequence[AgentT],
        callbacks: Sequence[Callback] = (),
        uses_commands: bool = True,
    ) -> None:
        self.env = env
        self.agents = list(agents)
        env_count, robot_count = env.timestep.reward.shape
        self.actions = TeamActions.allocate(env_count, robot_count)
        self.iteration_count = 0
        self.episode_counts = np.zeros(env_count // env.envs_per_run, np.int64)
        self._callbacks = list(callbacks)
        self._uses_commands = uses_commands
        self._agent_columns = [_AgentColumns.from_agent(agent) for agent in agents]

    def step(self) -> list[EndedEpisode]:
        """Run one iteration: step the environment, and let every group act and learn.

        Returns:
            The episodes that this iteration ended, sorted by run.
        """
        actions = self.actions
        timestep = self.env.step(actions)
        for callback in self._callbacks:
            callback.on_timestep(timestep)

        for agent, columns, selector in self._agent_columns:
            choices, commands = agent.act(timestep, columns)
            actions.choices[selector] = choices
            if self._uses_commands:
                actions.commands[selector] = commands
            agent.learn()

        self.iteration_count += 1
        ended_episodes = []
        for env_index in self.env.ended_env_indices:
            ended_episodes.append(self._finish_episode(env_index))
        for callback in self._callbacks:
            callback.on_step_end(ended_episodes)
        return ended_episodes

    @contextmanager
    def attach_callbacks(self, callbacks: Sequence[Callback]) -> Iterator[None]:
        """Within the context, call `callbacks` after the runner's other callbacks."""
        previous_callbacks = self._callbacks
        self._callbacks = [*previous_callbacks, *callbacks]
        try:
            yield
        finally:
            self._callbacks = previous_callbacks

    def close(self) -> None:
        self.env.close()

    def _finish_episode(self, env_index: int) -> EndedEpisode:
        run_index = env_index // self.env.envs_per_run
        self.episode_counts[run_index] += 1
        has_stalled = any(agent.stalled.flat[env_index] for agent in self.agents)
        result = self.env.get_episode_result(env_index)
        return EndedEpisode(run_index, result._replace(stalled=has_stalled))
