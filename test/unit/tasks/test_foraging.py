"""The rules and observations of foraging."""

import math

import numpy as np
import pytest

from marl.training.experiment_runner import create_runner
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.agents.rollout_spec import RolloutSpec
from marl_core.referee.referee import Referee
from support.experiments import load_foraging
from support.scenes import BURGER, PosedReferee

NO_REFILL = "task.refill_steps=1e6"


def test_an_item_rewards_the_nearest_robot_within_reach_once():
    scene = PosedReferee("foraging", "task.food=1", NO_REFILL)
    scene.food[0] = 0.5, 0
    assert scene.judge((0.34, 0, 0), (0.66, 0, 0)).reward.tolist() == [[0, 0]]
    assert scene.judge((0.37, 0, 0), (0.61, 0, 0)).reward.tolist() == [[0, 1]]
    assert scene.judge((0.5, 0, 0), (0.61, 0, 0)).reward.tolist() == [[0, 0]]


def test_the_supply_is_one_item_per_refill_period():
    scene = PosedReferee("foraging", "task.food=1", "task.refill_steps=10")
    collected_count = 0
    for _ in range(1000):
        item_x, item_y = np.nan_to_num(scene.food[0])
        collected_count += scene.judge((item_x, item_y, 0), (9, 9, 0)).reward.sum()
    assert collected_count in (100, 101)


def test_observations_are_in_the_robot_frame_and_limited_in_range():
    scene = PosedReferee("foraging", "task.food=2", NO_REFILL, "task.sight=1", "task.sectors=4")
    scene.food[:] = (-0.9, -0.9), (0.1, 0.5)
    scene.judge((0.5, 0.5, math.pi / 2), (0.5, -0.1, 0))
    features = scene.get_features(0)
    nearest_food = [features[f"food0.{name}"] for name in ("seen", "cos", "sin", "distance")]
    assert nearest_food == pytest.approx([1, 0, 1, 0.4], abs=1e-6)
    assert features["food1.seen"] == features["food1.distance"] == features["robot1.seen"] == 0
    assert (features["robot0.cos"], features["robot0.distance"]) == pytest.approx((-1, 0.6))
    ranges = [features[f"range{sector}"] for sector in range(4)]
    assert ranges == pytest.approx([0.5, 0.5 * math.sqrt(2), 0.6 - BURGER.radius, 0.5], abs=1e-5)


def test_guidance_rewards_progress_and_sums_to_zero_over_a_round_trip():
    scene = PosedReferee("foraging", "task.food=1", NO_REFILL, "task.guidance=2")
    scene.food[0] = 0.8, 0
    guidance = [scene.judge((x, 0, 0), (0, 0.8, 0)).guidance[0, 0] for x in (0, 0.1, 0.4, 0)]
    assert guidance[1:] == pytest.approx([0.2, 0.6, -0.8])


def test_the_time_limit_truncates_and_does_not_terminate():
    scene = PosedReferee("foraging", "task.episode_steps=3")
    flags = []
    for _ in range(3):
        timestep = scene.judge(*scene.poses)
        flags.append((timestep.truncated[0], timestep.terminated[0]))
    assert flags == [(False, False), (False, False), (True, False)]


def test_a_robot_carries_one_item_and_is_rewarded_at_the_nest():
    scene = PosedReferee("nest", "task.food=2", NO_REFILL)
    scene.food[:2] = (0.8, 0), (0.8, 0.05)
    distant_pose = (-0.8, -0.8, 0)
    assert scene.judge((0.8, 0, 0), distant_pose).reward.sum() == 0
    assert (scene.get_features(0)["carrying"], scene.get_features(1)["carrying"]) == (1, 0)
    assert scene.get_features(0)["food0.seen"] == 1
    assert scene.judge((0.3, 0, 0), distant_pose).reward.sum() == 0
    assert scene.judge((0.2, 0, 0), distant_pose).reward.tolist() == [[1, 0]]
    assert scene.judge((0.2, 0, 0), distant_pose).reward.sum() == 0
    assert scene.get_features(0)["carrying"] == 0


@pytest.mark.parametrize("robot_count", [1, 5, 32])
def test_robots_start_apart_and_inside_the_arena(robot_count):
    env_count = 200
    experiment = load_foraging(f"robots={robot_count}")
    referee = Referee(experiment, np.zeros(env_count, int))
    arena = referee.task.arena
    positions = referee.reset(np.ones(env_count, bool), np.arange(env_count))[..., :2]
    distances = np.linalg.norm(positions[:, None] - positions[:, :, None], axis=-1)
    assert (distances + np.eye(robot_count)).min() > 2 * BURGER.radius
    assert abs(positions).max() < arena.width / 2 - BURGER.radius


@pytest.mark.parametrize(
    ("is_above_threshold", "step_count", "expected_stalled"),
    [(False, 200, True), (False, 199, False), (True, 300, False)],
)
def test_a_stall_is_twenty_idle_seconds_below_the_reward_threshold(
    is_above_threshold, step_count, expected_stalled
):
    experiment = load_foraging(
        "robots=1", "world=twin", f"task.episode_steps={step_count}", "shaping.tau=1", "task.food=9"
    )
    runner = create_runner(experiment, resolve_policies(experiment, "eval"), RolloutSpec((0,), 1))
    agent = runner.agents[0]
    # With all parameters zero, every action ties, so the policy selects the first: stop.
    zeros = {name: np.zeros_like(array) for name, array in agent.get_parameters(0, 0).items()}
    agent.set_parameters(0, 0, zeros)
    ended_episodes = runner.step()
    if is_above_threshold:
        runner.env.task.regions[0, 0] = runner.env.world.true_state[0, 0, :2]
    while not ended_episodes:
        ended_episodes = runner.step()
    _, episode_result = ended_episodes[0]
    assert episode_result.stalled == expected_stalled
