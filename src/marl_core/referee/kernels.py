"""Kernels that update the referee's counters, returns and shared rewards around a task's rules.

Each public kernel loops over the environments, and calls a private one that handles one of them.

The referee applies a task's rules, whose results for one step are in a `Verdict`. Its `guidance` is
the shaping reward, `on_offer` marks the robots to which reward is available, and `restart` asks to
reposition the bodies (the robots and the ball) within the episode. `game_over` ends one game in an
episode of repeated games.
"""

from typing import NamedTuple

import numpy as np

from marl_core.scene.arena import X, Y
from marl_core.scene.geometry import compute_distance
from marl_core.tasks.base import Verdict
from marl_core.utils.jit import Array, no_alloc_kernel

# Potentials are multiples of this, so that their float32 differences sum with no rounding error.
POTENTIAL_RESOLUTION = 2.0**-22


class EpisodeProgress(NamedTuple):
    """What the referee accumulates over an episode."""

    step: Array  # [envs]
    truncated: Array  # [envs]
    returns: Array  # [envs, robots]
    previous_potential: Array  # [envs, robots]


class IdleDetectionState(NamedTuple):
    """The state of idle detection. A robot is idle while it is within its radius of its anchor."""

    radii: Array  # [robots], m
    anchors: Array  # [envs, robots, 2], m: each robot's position when its count last restarted
    idle_steps: Array  # [envs, robots]: the idle steps in which the task expected motion


class RewardSharing(NamedTuple):
    """How `learner.team_reward` gives a robot its teammates' rewards."""

    weights: Array  # [source robots, receiving robots] float32; 0 for itself and for opponents
    radii: Array  # [receiving robots], m: only teammates within this distance count. May be inf
    teammate_rewards: Array  # [envs, robots]: the output


@no_alloc_kernel
def begin_step(choices: Array, steps: Array, applied: Array, verdict: Verdict) -> None:
    """Count the step, clear the verdict, and copy the selected actions to the executed ones.

    Both `choices`, the selected discrete actions, and `applied` are [envs, robots].
    """
    for env_index in range(len(steps)):
        steps[env_index] += 1
        for robot_index in range(applied.shape[1]):
            # No action leads to step 0.
            choice = choices[env_index, robot_index] if steps[env_index] > 0 else 0
            applied[env_index, robot_index] = choice
        _clear_verdict(env_index, verdict)


@no_alloc_kernel
def _clear_verdict(env_index: int, verdict: Verdict) -> None:
    verdict.terminated[env_index] = False
    verdict.restart[env_index] = False
    verdict.game_over[env_index] = False
    for robot_index in range(verdict.reward.shape[1]):
        verdict.reward[env_index, robot_index] = 0
        verdict.potential[env_index, robot_index] = 0
        verdict.guidance[env_index, robot_index] = 0
        verdict.on_offer[env_index, robot_index] = False


@no_alloc_kernel
def copy_poses(bodies: Array, poses: Array) -> None:
    """Copy the pose columns of `bodies` [envs, bodies, 6] to `poses` [envs, bodies, 3].

    NumPy is slow for so short a last axis.
    """
    for env_index in range(len(poses)):
        for body_index in range(poses.shape[1]):
            for column in range(poses.shape[2]):
                poses[env_index, body_index, column] = bodies[env_index, body_index, column]


@no_alloc_kernel
def end_step(verdict: Verdict, progress: EpisodeProgress, max_episode_steps: int) -> None:
    """Apply the time limit, sum the returns, and add the change in potential to the guidance."""
    for env_index in range(len(progress.step)):
        _end_env_step(env_index, verdict, progress, max_episode_steps)


@no_alloc_kernel
def _end_env_step(
    env_index: int, verdict: Verdict, progress: EpisodeProgress, max_episode_steps: int
) -> None:
    step = progress.step[env_index]
    is_terminated = verdict.terminated[env_index]
    is_truncated = step >= max_episode_steps and not is_terminated
    progress.truncated[env_index] = is_truncated
    if is_terminated or is_truncated:
        verdict.restart[env_index] = False
    for robot_index in range(verdict.reward.shape[1]):
        index = (env_index, robot_index)
        progress.returns[index] += verdict.reward[index]
        # Potential-based shaping preserves the optimal policy only if terminal states have 0.
        potential = 0.0
        if not is_terminated:
            multiple = np.rint(verdict.potential[index] / POTENTIAL_RESOLUTION)
            potential = multiple * POTENTIAL_RESOLUTION
        previous_potential = progress.previous_potential[index] if step > 0 else 0.0
        verdict.potential[index] = potential
        verdict.guidance[index] += potential - previous_potential
        progress.previous_potential[index] = potential


@no_alloc_kernel
def count_idle_steps(
    bodies: Array, steps: Array, reward_available: Array, counters: IdleDetectionState
) -> None:
    """Advance or restart each robot's idle count. `reward_available` is [envs, robots]."""
    for env_index in range(len(steps)):
        _count_env_idle_steps(env_index, bodies, steps[env_index], reward_available, counters)


@no_alloc_kernel
def _count_env_idle_steps(
    env_index: int, bodies: Array, step: int, reward_available: Array, counters: IdleDetectionState
) -> None:
    for robot_index in range(len(counters.radii)):
        x = bodies[env_index, robot_index, X]
        y = bodies[env_index, robot_index, Y]
        dx = x - counters.anchors[env_index, robot_index, X]
        dy = y - counters.anchors[env_index, robot_index, Y]
        if step == 0 or dx**2 + dy**2 > counters.radii[robot_index] ** 2:
            counters.anchors[env_index, robot_index, X] = x
            counters.anchors[env_index, robot_index, Y] = y
            counters.idle_steps[env_index, robot_index] = 0
        elif reward_available[env_index, robot_index]:
            counters.idle_steps[env_index, robot_index] += 1


@no_alloc_kernel
def share_rewards(bodies: Array, rewards: Array, sharing: RewardSharing) -> None:
    """Write each robot's weighted sum of its teammates' `rewards` [envs, robots]."""
    for env_index in range(len(rewards)):
        _share_env_rewards(env_index, bodies, rewards, sharing)


@no_alloc_kernel
def _share_env_rewards(
    env_index: int, bodies: Array, rewards: Array, sharing: RewardSharing
) -> None:
    robot_count = len(sharing.radii)
    for receiver in range(robot_count):
        sharing.teammate_rewards[env_index, receiver] = 0
    for source in range(robot_count):
        reward = rewards[env_index, source]
        if reward == 0:
            continue
        for receiver in range(robot_count):
            radius = sharing.radii[receiver]
            # A grid or matrix game has no bodies, and its radii are infinite.
            if np.isinf(radius) or compute_distance(bodies[env_index], source, receiver) <= radius:
                weight = sharing.weights[source, receiver]
                sharing.teammate_rewards[env_index, receiver] += reward * weight
