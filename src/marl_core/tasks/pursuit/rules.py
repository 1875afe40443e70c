"""The reset and reward kernels of pursuit.

The `judge` kernels read the state after a step (`Situation`), and write the rewards (`Verdict`).
The potentials are those of potential-based reward shaping, which the project calls guidance.
"""

import math
from typing import NamedTuple

from marl_core.scene.arena import X, Y
from marl_core.scene.geometry import compute_distance
from marl_core.sensors import egocentric
from marl_core.tasks.base import Situation, Verdict
from marl_core.tasks.common import placement
from marl_core.tasks.common.placement import Box
from marl_core.utils.jit import Array, no_alloc_kernel

HUNTERS, PREY = range(2)  # team indices


class PursuitParameters(NamedTuple):
    """The constants of the rules. Lengths are in m.

    Attributes:
        team_indices: HUNTERS or PREY for each robot, [robots].
        is_penalized: Whether a prey receives negative rewards, [robots].
        pillars: See `Arena.pillars`.
        inflated_pillars: The discs in which no robot is placed.
        placement_box: The bounds of the positions at which robots are placed.
        hunter_spacing: The minimum initial distance between hunters.
        prey_spacing: A prey is placed this far from every other robot, if there is room.
        captor_count: The number of hunters that a capture requires.
        reach: The distance between centres within which a hunter counts as a captor.
        sight: The detection range.
        guidance_weight: The potential for each metre of progress.
        tracking_reward: The reward for one prey in view for one step, if the setting
            `task.observe` replaces captures with tracking.
    """

    team_indices: Array
    is_penalized: Array
    pillars: Array
    inflated_pillars: Array
    placement_box: Box
    hunter_spacing: float
    prey_spacing: float
    captor_count: int
    reach: float
    sight: float
    guidance_weight: float
    tracking_reward: float


@no_alloc_kernel
def _place_robot(
    env_index: int, robot_index: int, rng_states: Array, poses: Array, parameters: PursuitParameters
) -> None:
    """Sample one robot's row of `poses` [envs, robots, 3], clear of the robots and pillars."""
    is_prey = parameters.team_indices[robot_index] == PREY
    robot_count = len(parameters.team_indices)
    placement.scatter(
        rng_states,
        env_index,
        parameters.placement_box,
        poses,
        robot_index,
        robot_count,
        parameters.prey_spacing if is_prey else parameters.hunter_spacing,
        parameters.inflated_pillars,
    )


@no_alloc_kernel
def reset_env(
    env_index: int, rng_states: Array, poses: Array, parameters: PursuitParameters
) -> None:
    """Place the hunters, and then the prey."""
    poses[env_index] = math.inf  # so that a robot that is not placed yet blocks no position
    for team_index in (HUNTERS, PREY):
        for robot_index in range(len(parameters.team_indices)):
            if parameters.team_indices[robot_index] == team_index:
                _place_robot(env_index, robot_index, rng_states, poses, parameters)


@no_alloc_kernel
def judge_capture_env(
    env_index: int,
    situation: Situation,
    verdict: Verdict,
    parameters: PursuitParameters,
    scratch: Array,
) -> None:
    """Set the potentials, reward captures and move captured prey. `scratch` is [envs, robots]."""
    bodies = situation.bodies[env_index]
    team_indices = parameters.team_indices
    opponent_distances = scratch[env_index]
    for robot_index in range(len(team_indices)):
        min_distance = parameters.sight
        within_reach_count = 0
        for other_index in range(len(team_indices)):
            distance = math.inf
            if team_indices[other_index] != team_indices[robot_index]:
                distance = compute_distance(bodies, robot_index, other_index)
            opponent_distances[other_index] = distance
            min_distance = min(min_distance, distance)
            if distance < parameters.reach:
                within_reach_count += 1

        if team_indices[robot_index] == HUNTERS:
            verdict.potential[env_index, robot_index] = -parameters.guidance_weight * min_distance
            # `on_offer` marks that reward is available, so a step without motion counts as idle.
            verdict.on_offer[env_index, robot_index] = True
            continue
        verdict.potential[env_index, robot_index] = parameters.guidance_weight * min_distance
        if within_reach_count >= parameters.captor_count:
            for _ in range(parameters.captor_count):
                captor_index = egocentric.pop_minimum(opponent_distances, upper_bound=math.inf)
                verdict.reward[env_index, captor_index] += 1
            if parameters.is_penalized[robot_index]:
                verdict.reward[env_index, robot_index] = -1
            # A restart moves the bodies to `situation.poses` without ending the episode.
            # `situation.streams` are the random number generator states.
            verdict.restart[env_index] = True
            _place_robot(env_index, robot_index, situation.streams, situation.poses, parameters)


@no_alloc_kernel
def judge_tracking_env(
    env_index: int, situation: Situation, verdict: Verdict, parameters: PursuitParameters
) -> None:
    """For each prey, reward the nearest hunter that sees it."""
    # Step 0 is the initial state, to which no action has led.
    if situation.steps[env_index] == 0:
        return
    bodies = situation.bodies[env_index]
    for prey_index in range(len(parameters.team_indices)):
        if parameters.team_indices[prey_index] != PREY:
            continue
        hunter_index = _find_nearest_observer(bodies, prey_index, parameters)
        if hunter_index >= 0:
            verdict.reward[env_index, hunter_index] += parameters.tracking_reward
            if parameters.is_penalized[prey_index]:
                verdict.reward[env_index, prey_index] -= parameters.tracking_reward


@no_alloc_kernel
def _find_nearest_observer(bodies: Array, prey_index: int, parameters: PursuitParameters) -> int:
    """Return the index of the nearest hunter that sees the prey, or -1 if none does."""
    prey = bodies[prey_index]
    nearest_index = -1
    min_distance = parameters.sight
    for robot_index in range(len(parameters.team_indices)):
        distance = compute_distance(bodies, robot_index, prey_index)
        if parameters.team_indices[robot_index] == HUNTERS and distance < min_distance:
            frame = egocentric.get_ego_frame(bodies, robot_index)
            if not egocentric.is_occluded(frame, prey[X], prey[Y], parameters.pillars):
                nearest_index = robot_index
                min_distance = distance
    return nearest_index


@no_alloc_kernel
def reset_batch(
    env_mask: Array, rng_states: Array, poses: Array, parameters: PursuitParameters
) -> None:
    """Run `reset_env` for each environment in which `env_mask` [envs] is True."""
    for env_index in range(len(env_mask)):
        if env_mask[env_index]:
            reset_env(env_index, rng_states, poses, parameters)


@no_alloc_kernel
def judge_capture_batch(
    situation: Situation, verdict: Verdict, parameters: PursuitParameters, scratch: Array
) -> None:
    """Run `judge_capture_env` for every environment."""
    for env_index in range(len(situation.bodies)):
        judge_capture_env(env_index, situation, verdict, parameters, scratch)


@no_alloc_kernel
def judge_tracking_batch(
    situation: Situation, verdict: Verdict, parameters: PursuitParameters
) -> None:
    """Run `judge_tracking_env` for every environment."""
    for env_index in range(len(situation.bodies)):
        judge_tracking_env(env_index, situation, verdict, parameters)
