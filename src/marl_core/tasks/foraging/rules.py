"""The reset and reward kernels of foraging.

To *judge* is to apply the rules to a `Situation`, the state after one step, and to write the
rewards into a `Verdict`. Its `potential` is for potential-based reward shaping, and `on_offer`
marks the robots to which reward is available. A *load* is the item that a robot carries to the
nest.
"""

import math
from typing import NamedTuple

from marl_core.scene.arena import X, Y
from marl_core.scene.geometry import compute_norm
from marl_core.tasks.base import Situation, Verdict
from marl_core.tasks.common import placement
from marl_core.tasks.common.placement import Box
from marl_core.utils import rng
from marl_core.utils.jit import Array, no_alloc_kernel

CARRYING_POTENTIAL_M = 2.0  # carrying an item adds as much potential as this much progress
REFILL_CLEARANCE_RATIO = 2  # the distance of a new item from every robot, over `reach`


class ForagingParameters(NamedTuple):
    """The constants of the rules. Lengths are in m.

    Attributes:
        placement_box: The bounds of the positions of new robots and items.
        robot_spacing: The minimum initial distance between robots.
        pillars: The x, y and radius of each obstacle, [pillars, 3].
        refill_steps: The period of each item's timer.
        reach: A robot collects an item within this distance of its centre.
        sight: Only items within this distance count for the potential.
        guidance_weight: The potential for each metre of progress.
        nest_radius: The radius of the nest at the origin, or 0 if there is none.
    """

    placement_box: Box
    robot_spacing: float
    pillars: Array
    refill_steps: int
    reach: float
    sight: float
    guidance_weight: float
    nest_radius: float


class ForagingState(NamedTuple):
    """The episode state.

    Attributes:
        regions: The position of each item and then, with a nest, of each robot's load. NaN marks
            an item that was collected, and a robot with no load. [envs, regions, 2].
        refill_timers: The next step at which each item reappears if it is absent, [envs, items].
    """

    regions: Array
    refill_timers: Array


@no_alloc_kernel
def reset_env(
    env_index: int,
    rng_states: Array,
    poses: Array,
    state: ForagingState,
    parameters: ForagingParameters,
) -> None:
    """Place the robots, and give each timer a random phase. The items appear at step 0."""
    for robot_index in range(poses.shape[1]):
        placed_count = robot_index
        # Sample this robot's pose, away from the first `placed_count` robots.
        placement.scatter(
            rng_states,
            env_index,
            parameters.placement_box,
            poses,
            robot_index,
            placed_count,
            parameters.robot_spacing,
            parameters.pillars,
        )
    state.regions[env_index] = math.nan
    for item_index in range(state.refill_timers.shape[1]):
        phase = rng.uniform(rng_states, env_index, 0.0, float(parameters.refill_steps))
        state.refill_timers[env_index, item_index] = 1 + int(phase)


@no_alloc_kernel
def judge_env(
    env_index: int,
    situation: Situation,
    verdict: Verdict,
    state: ForagingState,
    parameters: ForagingParameters,
) -> None:
    """Collect and refill the items, and then deliver the loads and set the potentials."""
    bodies = situation.bodies[env_index]
    rewards = verdict.reward[env_index]
    item_count = state.refill_timers.shape[1]
    items = state.regions[env_index, :item_count]
    loads = state.regions[env_index, item_count:]  # empty if there is no nest
    for item_index in range(item_count):
        _collect_item(items[item_index], bodies, loads, rewards, parameters.reach)
        _refill_item(env_index, item_index, situation, state, parameters)
    for robot_index in range(len(bodies)):
        body = bodies[robot_index]
        if _is_carrying(loads, robot_index):
            nest_distance = compute_norm(body[X], body[Y])
            if nest_distance < parameters.nest_radius:
                rewards[robot_index] = 1
                _set_position(loads[robot_index], math.nan, math.nan)
            else:
                _set_position(loads[robot_index], body[X], body[Y])
                progress = CARRYING_POTENTIAL_M - nest_distance
                verdict.potential[env_index, robot_index] = parameters.guidance_weight * progress
                verdict.on_offer[env_index, robot_index] = True
                continue
        min_squared_distance = parameters.sight**2
        for item_index in range(item_count):
            squared_distance = _compute_squared_distance(items[item_index], body)
            if squared_distance < min_squared_distance:
                min_squared_distance = squared_distance
        if min_squared_distance < parameters.sight**2:
            progress = -math.sqrt(min_squared_distance)
            verdict.potential[env_index, robot_index] = parameters.guidance_weight * progress
            verdict.on_offer[env_index, robot_index] = True


@no_alloc_kernel
def _collect_item(item: Array, bodies: Array, loads: Array, rewards: Array, reach: float) -> None:
    """Give `item` to the nearest robot within `reach` that has no load, if there is one."""
    collector_index = -1
    min_squared_distance = reach**2
    for robot_index in range(len(bodies)):
        squared_distance = _compute_squared_distance(item, bodies[robot_index])
        if squared_distance < min_squared_distance and not _is_carrying(loads, robot_index):
            collector_index = robot_index
            min_squared_distance = squared_distance
    if collector_index < 0:
        return
    if len(loads) > 0:
        _set_position(loads[collector_index], item[X], item[Y])
    else:
        rewards[collector_index] += 1
    _set_position(item, math.nan, math.nan)


@no_alloc_kernel
def _refill_item(
    env_index: int,
    item_index: int,
    situation: Situation,
    state: ForagingState,
    parameters: ForagingParameters,
) -> None:
    """At step 0 and when its timer expires, put an absent item out of every robot's reach."""
    step = situation.steps[env_index]
    is_timer_due = step == state.refill_timers[env_index, item_index]
    if is_timer_due:
        state.refill_timers[env_index, item_index] += parameters.refill_steps
    item = state.regions[env_index, item_index]
    if (is_timer_due or step == 0) and math.isnan(item[X]):
        robot_count = situation.bodies.shape[1]
        x, y = placement.free_spot(
            situation.streams,  # the random number generator states
            env_index,
            parameters.placement_box,
            situation.bodies,
            robot_count,
            REFILL_CLEARANCE_RATIO * parameters.reach,
            parameters.pillars,
        )
        _set_position(item, x, y)


@no_alloc_kernel
def _is_carrying(loads: Array, robot_index: int) -> bool:
    return len(loads) > 0 and not math.isnan(loads[robot_index, X])


@no_alloc_kernel
def _set_position(region: Array, x: float, y: float) -> None:
    region[X] = x
    region[Y] = y


@no_alloc_kernel
def _compute_squared_distance(item: Array, body: Array) -> float:
    """Return the squared distance in m². It is NaN for an absent item, so comparisons are false."""
    offset_x = item[X] - body[X]
    offset_y = item[Y] - body[Y]
    return float(offset_x * offset_x + offset_y * offset_y)


@no_alloc_kernel
def reset_batch(
    env_mask: Array,
    rng_states: Array,
    poses: Array,
    state: ForagingState,
    parameters: ForagingParameters,
) -> None:
    """Run `reset_env` for each environment in which `env_mask` [envs] is True."""
    for env_index in range(len(env_mask)):
        if env_mask[env_index]:
            reset_env(env_index, rng_states, poses, state, parameters)


@no_alloc_kernel
def judge_batch(
    situation: Situation, verdict: Verdict, state: ForagingState, parameters: ForagingParameters
) -> None:
    """Run `judge_env` for every environment."""
    for env_index in range(len(situation.bodies)):
        judge_env(env_index, situation, verdict, state, parameters)
