"""A batch of environments: a world, the referee and the sensors behind `reset` and `step`.

The world is the simulator that moves the bodies (the robots and the ball): Gazebo, or the twin (the
built-in 2D simulator). The referee applies the task's rules. A run is one seed's training or
evaluation.
"""

import numpy as np

from marl_core.env.episode_result import EpisodeResult
from marl_core.env.timestep import TeamActions, TimeStep
from marl_core.referee.observation_builder import ObservationBuilder
from marl_core.referee.referee import Referee
from marl_core.referee.trajectory_hash import TrajectoryHasher
from marl_core.scene.arena import BODY_STATE_SIZE
from marl_core.settings.experiment import ExperimentSettings
from marl_core.utils.jit import Array
from marl_core.utils.state import StateDict, Stateful, StoredState
from marl_sim.base import World
from marl_sim.factory import create_world
from marl_sim.twin.world import Twin

# Robots train on episode numbers from this one, so that no evaluation repeats a training episode.
FIRST_TRAINING_EPISODE = 2**40


class VectorEnv(Stateful):
    """Steps a batch of environments, and resets each one when its episode ends.

    The reset happens in the *next* step, as in Gymnasium's `AutoresetMode.NEXT_STEP`: after a time
    step that is terminated or truncated, `step` ignores that environment's actions and returns
    step 0 of its next episode. The first call of `step` returns step 0 of all environments.

    Rewards and endings are computed from the world's true state, and observations from its measured
    state. The two differ by the pose noise of a randomised twin.

    The environments belong to one or more runs, `envs_per_run` consecutive ones to each. In a run,
    environment `i` plays the episodes `first_episode + i`, then `+ envs_per_run`, and so on.

    Use `from_experiment` to create one.

    Args:
        world: See the attribute.
        referee: See the attribute.
        observation_builder: Computes the observations.
        envs_per_run: The number of environments that share a seed.
        first_episode: The episode number of the first environment of each run.
        hasher: If given, it computes the `sha256` of each `EpisodeResult`.
        always_steps_world: Whether to step the world even if all environments are repositioned.

    Attributes:
        world: Moves the bodies. It is None in a grid or matrix game, which has no physics.
        referee: Computes the rewards and endings.
        task: The referee's task.
        timestep: The latest result of `step`.
        ended_env_indices: The environments whose episodes the latest step ended.
    """

    def __init__(
        self,
        world: World | None,
        referee: Referee,
        observation_builder: ObservationBuilder,
        *,
        envs_per_run: int,
        first_episode: int = 0,
        hasher: TrajectoryHasher | None = None,
        always_steps_world: bool = False,
    ) -> None:
        self.world = world
        self.referee = referee
        self.task = referee.task
        self.timestep = referee.timestep
        self.envs_per_run = envs_per_run
        self.ended_env_indices: list[int] = []
        self._observation_builder = observation_builder
        self._first_episode = first_episode
        self._hasher = hasher
        self._always_steps_world = always_steps_world

        env_count = len(self.timestep.step)
        self._no_bodies = np.zeros((env_count, 0, BODY_STATE_SIZE))
        # The kernels need a contiguous array, which a world's true state need not be.
        self._true_state = np.zeros_like(self.bodies)
        self._reset_mask = np.zeros(env_count, bool)
        self._has_pending_reset = False
        # False while the world holds a state that `step` has not yet returned.
        self._is_state_observed = False
        all_envs = np.ones(env_count, bool)
        poses = referee.reset(all_envs, first_episode + np.arange(env_count) % envs_per_run)
        if world is not None:
            world.set_poses(all_envs, poses)

    @classmethod
    def from_experiment(
        cls,
        experiment: ExperimentSettings,
        seeds: Array,
        *,
        envs_per_run: int | None = None,
        is_training: bool = False,
        first_episode: int | None = None,
        hash_trajectories: bool = False,
    ) -> "VectorEnv":
        """Create the experiment's world, referee and sensors.

        Args:
            experiment: The experiment.
            seeds: The seed of each environment, [envs]. A run's environments share its seed.
            envs_per_run: By default, all environments belong to one run.
            is_training: Training always uses the twin, randomised as `train.randomise` says.
            first_episode: By default 0, or `FIRST_TRAINING_EPISODE` in training. A game with exact
                tables (`markov_game`) trains from 0, so that `marl train` learns exactly what the
                ROS nodes of `marl team` do.
            hash_trajectories: Whether each `EpisodeResult` gets a `sha256`.
        """
        env_count = len(seeds)
        referee = Referee(experiment, seeds)
        task = referee.task
        world: World | None = None
        if task.has_physics and is_training:
            world = Twin(task.arena, env_count, seeds if experiment.train.randomise else None)
        elif task.has_physics:
            world = create_world(experiment, task.arena, env_count)
        if first_episode is None:
            uses_training_episodes = is_training and task.markov_game is None
            first_episode = FIRST_TRAINING_EPISODE if uses_training_episodes else 0
        return cls(
            world,
            referee,
            ObservationBuilder(task, experiment.task),
            envs_per_run=envs_per_run or env_count,
            first_episode=first_episode,
            hasher=TrajectoryHasher(env_count) if hash_trajectories else None,
            # A training step draws noise. Skipping it would make a run depend on the other runs.
            always_steps_world=is_training,
        )

    @property
    def bodies(self) -> Array:
        """The measured poses and velocities, [envs, bodies, 6]. A game has no bodies."""
        return self._no_bodies if self.world is None else self.world.measured_state

    def reset(self, env_mask: Array | None = None) -> None:
        """Abandon the current episodes of `env_mask` [envs], or of all environments.

        The next `step` returns step 0 of their next episodes. Before the first `step`, this has no
        effect.
        """
        self._reset_mask[slice(None) if env_mask is None else env_mask] = True
        self._has_pending_reset = True

    def step(self, actions: TeamActions) -> TimeStep:
        """Execute the actions, and return the next time step. The next call overwrites it."""
        if self._is_state_observed:
            self._advance_state(actions.commands)
        self._is_state_observed = True

        if self.world is not None:
            np.copyto(self._true_state, self.world.true_state)
        timestep = self.referee.step(self._true_state, actions.choices)
        bodies = self.bodies
        self._observation_builder.build(bodies, timestep.features)
        if self._hasher is not None:
            self._hasher.update(timestep, bodies, actions.commands)

        np.logical_or(timestep.terminated, timestep.truncated, self._reset_mask)
        self.ended_env_indices = self._reset_mask.nonzero()[0].tolist()
        self._has_pending_reset = len(self.ended_env_indices) > 0
        return timestep

    def get_episode_result(self, env_index: int) -> EpisodeResult:
        """Return the result for one of `ended_env_indices`, numbered from `first_episode`."""
        sha256 = "" if self._hasher is None else self._hasher.get_digest(env_index)
        result = self.referee.get_episode_result(env_index, sha256)
        return result._replace(episode=result.episode - self._first_episode)

    def close(self) -> None:
        if self.world is not None:
            self.world.close()

    def state_dict(self) -> StateDict:
        return {
            "referee": self.referee,
            "world": self.world,
            "reset_mask": self._reset_mask,
            "is_state_observed": self._is_state_observed,
        }

    def load_state_dict(self, state: StoredState) -> None:
        self._is_state_observed = bool(state["is_state_observed"])
        super().load_state_dict(state)
        self._has_pending_reset = bool(self._reset_mask.any())

    def _advance_state(self, commands: Array) -> None:
        """Step the world, and then apply the resets and the restarts that are due.

        A restart moves the bodies within an episode, as for a kick-off.
        """
        if self.world is None:
            self._start_due_episodes()
            return
        reposition_mask = self._reset_mask | self.timestep.restart
        if self._always_steps_world or not reposition_mask.all():
            # For the GUI. Regions are discs without physics, such as food.
            self.world.update_markers(self.task.regions[0])
            self.world.step(commands)
        self._start_due_episodes()
        if reposition_mask.any():
            self.world.set_poses(reposition_mask, self.referee.poses)

    def _start_due_episodes(self) -> None:
        if self._has_pending_reset:
            self.referee.reset(self._reset_mask, self.timestep.episode + self.envs_per_run)
