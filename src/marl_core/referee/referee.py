"""Apply a task's rules to a batch of environments. The referee node runs a batch of one.

The *bodies* are the robots and the ball, which the *world* (a simulator, or physical robots) moves.
*Virtual objects*, such as food, have no physics. A *restart* repositions the bodies within an
episode, as for a kick-off. A *game* is a grid or matrix game, which has no physics.
"""

import numpy as np

from marl_core.env.episode_result import EpisodeResult
from marl_core.env.timestep import TimeStep
from marl_core.referee import kernels
from marl_core.scene.arena import BODY_STATE_SIZE, POSE_SIZE
from marl_core.settings.experiment import ExperimentSettings
from marl_core.tasks.base import Situation, Verdict
from marl_core.tasks.registry import create_task
from marl_core.utils import rng
from marl_core.utils.jit import Array
from marl_core.utils.kernel_call import cache_numba_dispatch
from marl_core.utils.state import StateDict, Stateful


class Referee(Stateful):
    """Computes rewards and episode endings from the state of the world.

    It does not compute observations: an `ObservationBuilder` writes `timestep.features`.

    Args:
        experiment: The experiment, whose task it creates.
        seeds: The seed of each environment, [envs].

    Attributes:
        task: The task, which holds the state of the virtual objects.
        timestep: The latest step. Every call of `step` overwrites it.
        poses: Where the world is to put the bodies after `reset` or a restart, [envs, bodies, 3].
        returns: The sum of unshaped rewards in the current episode, [envs, robots].
    """

    def __init__(self, experiment: ExperimentSettings, seeds: Array) -> None:
        env_count = len(seeds)
        robot_count = len(experiment.robots)
        self.task = create_task(experiment, env_count)
        self.timestep = TimeStep.allocate(env_count, robot_count, len(self.task.features))
        self.poses = np.zeros((env_count, len(self.task.arena.body_names), POSE_SIZE))
        self.returns = np.zeros((env_count, robot_count))
        self._seeds = seeds
        self._rng_states = np.zeros(env_count, np.uint64)

        # These tuples share their arrays with `timestep`, so the kernels write into it directly.
        # `Situation` is the input of the task's reward function `judge`, and `Verdict` its output.
        self._situation = Situation(
            bodies=np.zeros((env_count, 0, BODY_STATE_SIZE)),
            steps=self.timestep.step,
            streams=self._rng_states,
            poses=self.poses,
            choices=self.timestep.applied,  # the executed discrete actions
        )
        self._verdict = Verdict(
            reward=self.timestep.reward,
            potential=self.timestep.potential,  # for potential-based reward shaping
            on_offer=np.zeros((env_count, robot_count), bool),  # whether reward is available
            terminated=self.timestep.terminated,
            restart=self.timestep.restart,
            guidance=self.timestep.guidance,  # the shaping reward
            game_over=self.timestep.game_over,  # one of an episode's repeated games has ended
        )
        self._progress = kernels.EpisodeProgress(
            step=self.timestep.step,
            truncated=self.timestep.truncated,
            returns=self.returns,
            previous_potential=np.zeros((env_count, robot_count)),
        )
        # A robot is idle while it stays within its radius of its anchor, an earlier position.
        self._idle_counters = kernels.IdleDetectionState(
            radii=self.task.arena.robot_radii,
            anchors=np.zeros((env_count, robot_count, 2)),
            idle_steps=self.timestep.idle_steps,
        )
        self._reward_sharing = self._create_reward_sharing(experiment)
        self._begin_step = cache_numba_dispatch(kernels.begin_step)
        self._copy_poses = cache_numba_dispatch(kernels.copy_poses)
        self._share_rewards = cache_numba_dispatch(kernels.share_rewards)
        self._end_step = cache_numba_dispatch(kernels.end_step)
        self._count_idle_steps = cache_numba_dispatch(kernels.count_idle_steps)

    def reset(self, env_mask: Array, episodes: Array) -> Array:
        """Start new episodes. The next `step` is their step 0.

        Args:
            env_mask: The environments to reset, [envs].
            episodes: The episode numbers, [envs]. With the seed, they determine all random draws.

        Returns:
            `poses`, with the initial poses of the new episodes.
        """
        self.timestep.episode[env_mask] = episodes[env_mask]
        self.timestep.step[env_mask] = -1  # `step` increments it first
        self.returns[env_mask] = 0
        rng.reseed_rng_states(self._rng_states, env_mask, self._seeds, rng.TASK, episodes)
        self.task.reset(env_mask, self._rng_states, self.poses)
        return self.poses

    def step(self, bodies: Array, choices: Array) -> TimeStep:
        """Apply the rules to the next state of every environment.

        Args:
            bodies: The bodies' poses and velocities, [envs, bodies, 6]. A game has none.
            choices: The discrete actions that led to this state, [envs, robots].

        Returns:
            `timestep`, with all fields but `features` updated.
        """
        timestep = self.timestep
        self._begin_step(choices, timestep.step, timestep.applied, self._verdict)
        if self.task.has_physics:
            self._copy_poses(bodies, self.poses)
            if bodies is not self._situation.bodies:
                self._situation = self._situation._replace(bodies=bodies)
        self.task.judge(self._situation, self._verdict)
        if self._reward_sharing is not None:
            self._share_rewards(bodies, timestep.reward, self._reward_sharing)
        self._end_step(self._verdict, self._progress, self.task.max_episode_steps)
        if self.task.has_physics:
            reward_available = self._verdict.on_offer
            self._count_idle_steps(bodies, timestep.step, reward_available, self._idle_counters)
        return timestep

    def get_episode_result(self, env_index: int, sha256: str = "") -> EpisodeResult:
        """Return the result of the episode that the latest step ended, with the given hash."""
        winner = ""
        goals = self.task.goals  # each team's score [envs, teams], or None if no team can win
        if goals is not None and goals[env_index].max() > goals[env_index].min():
            winner = list(self.task.roles)[goals[env_index].argmax()]  # its keys are team names
        return EpisodeResult(
            episode=self.timestep.episode.item(env_index),
            steps=self.timestep.step.item(env_index),
            returns=self.returns[env_index].tolist(),
            sha256=sha256,
            winner=winner,
        )

    def state_dict(self) -> StateDict:
        timestep = self.timestep._asdict()
        for name in ("all_applied", "all_rewards", "potential"):  # aliased, or recomputed
            del timestep[name]
        return {
            "task": self.task,
            "timestep": timestep,
            "poses": self.poses,
            "returns": self.returns,
            "rng_states": self._rng_states,
            "previous_potential": self._progress.previous_potential,
            "idle_anchors": self._idle_counters.anchors,
        }

    def _create_reward_sharing(
        self, experiment: ExperimentSettings
    ) -> kernels.RewardSharing | None:
        """Return the arrays for `share_rewards`, or None if no robot uses teammate rewards."""
        learners = [robot.learner for robot in experiment.robots]
        # With `team_reward`, a robot also receives the rewards of its teammates within
        # `team_radius` m, multiplied by `team_weight`.
        weights = [learner.team_weight if learner.team_reward else 0.0 for learner in learners]
        if not any(weights):
            return None
        team_indices = self.task.team_indices
        is_teammate = team_indices[:, None] == team_indices
        np.fill_diagonal(is_teammate, False)
        return kernels.RewardSharing(
            weights=np.where(is_teammate, weights, 0.0).astype(np.float32),
            radii=np.array([learner.team_radius or np.inf for learner in learners]),
            teammate_rewards=self.timestep.mates_reward,
        )


def compute_initial_poses(experiment: ExperimentSettings) -> Array:
    """Return the poses [bodies, 3] before the first episode, or a robot's `start` pose if set."""
    referee = Referee(experiment, np.array([experiment.seed]))
    poses: Array = referee.reset(np.ones(1, bool), np.zeros(1, np.int64))[0]
    for robot_index, robot in enumerate(experiment.robots):
        if robot.start and robot_index < len(poses):
            poses[robot_index] = robot.start
    return poses
