"""Diminishing reward: the reward window, and the statistics that measure its effect."""

import math

import numpy as np
import pytest
from hypothesis import given, strategies

from marl_core.env.turn_schedule import EVERY_STEP, TurnSchedule
from marl_core.loading import notices
from marl_core.loading.loader import load_experiment
from marl_core.metrics.summary import compute_medians, compute_share_entropy
from marl_core.rewards.diminishing import RewardWindow
from marl_core.settings.shaping import ShapingSettings
from marl_core.utils.printing import NOTICES_VARIABLE


def create_window(*robot_settings, env_count=1, sample_tau=False, turn=EVERY_STEP):
    settings = [[ShapingSettings(**values)] for values in robot_settings]
    return RewardWindow(settings, env_count, sample_tau, turn)


def shape_rewards(window, rewards):
    """Run one episode in which all robots get `rewards`, and return the result [steps, robots]."""
    shape = (1, len(window.tau), 1)
    rng_keys = np.zeros(shape, np.uint64)
    shaped_rewards = []
    for step, reward in enumerate([0, *rewards]):
        output = window.update(np.full(shape, reward, np.float32), np.array([[step]]), rng_keys)
        shaped_rewards.append(output.reward.flatten())
    return np.array(shaped_rewards[1:])


@pytest.mark.parametrize(
    ("function", "tau", "expected"),
    [
        ("none", 1, 1),
        ("step", 7, 0),
        ("step", 8, 1),
        ("negative_step", 6, -1),
        ("exponential", 5, 0.2466),
    ],
)
def test_unit_reward_after_a_window_sum_of_seven(function, tau, expected):
    window = create_window({"function": function, "window": 5, "tau": tau})
    assert shape_rewards(window, [9, 2, 2, 2, 0, 1, 1])[-1, 0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("tau", "expected"), [(7, 0), (8, 1)])
def test_window_counts_whole_rounds_in_a_turn_based_game(tau, expected):
    # The robot has the second and third move of each round of four.
    turn_rewards = [(1, 1), (1, 1), (1, 1), (1, 1), (0, 0), (0, 1), (1, 1)]
    window = create_window(
        {"function": "step", "window": 5, "tau": tau}, turn=TurnSchedule(1, 3, 4)
    )
    shape_rewards(window, [0, 1])  # an episode that ends during a turn must not affect the next
    rewards = [reward for turn in turn_rewards for reward in (0, *turn, 0)]
    assert shape_rewards(window, rewards)[-4:, 0].tolist() == [0, expected, expected, 0]


@given(
    strategies.sampled_from(["none", "step", "negative_step", "exponential"]),
    strategies.integers(1, 8),
    strategies.sampled_from([0.5, 1, 2, 3.5]),
    strategies.lists(strategies.sampled_from([-2, -0.5, 0, 0, 0.5, 1, 3]), min_size=1, max_size=30),
)
def test_window_follows_the_definition_and_preserves_penalties(function, length, tau, rewards):
    window = create_window({"function": function, "window": length, "tau": tau})
    shape_rewards(window, [5] * 11)  # an earlier episode must not affect the next
    for step, shaped_reward in enumerate(shape_rewards(window, rewards)[:, 0]):
        total = sum(max(reward, 0) for reward in rewards[max(step - length, 0) : step])
        factors = {
            "none": 1,
            "step": 1 if total < tau else 0,
            "negative_step": 1 if total < tau else -1,
            "exponential": math.exp(-total / tau),
        }
        expected = rewards[step] * factors[function] if rewards[step] > 0 else rewards[step]
        assert shaped_reward == pytest.approx(expected, abs=1e-6)


def test_each_robot_has_a_separate_window_length_and_tau():
    window = create_window(
        {"function": "step", "window": 1, "tau": 1},
        {"function": "step", "window": 3, "tau": 1},
        {"function": "step", "window": 3, "tau": 2},
    )
    expected = [[1, 0, 1, 0], [1, 0, 0, 0], [1, 0, 1, 0]]
    assert shape_rewards(window, [1, 0, 1, 1]).T.tolist() == expected


@pytest.mark.parametrize(("sample_tau", "expected_shares"), [(False, (1, 0)), (True, (0.4, 0.2))])
def test_tau_is_sampled_only_in_training(sample_tau, expected_shares):
    settings = {"function": "step", "tau": 2, "tau_range": (3, 5)}
    window = create_window(settings, env_count=2000, sample_tau=sample_tau)
    rng_keys = np.arange(2000, dtype=np.uint64).reshape(1, 1, -1)
    output = window.update(np.zeros(rng_keys.shape, np.float32), np.zeros((1, 2000), int), rng_keys)
    headroom = output.inputs[0, 0, :, 0]
    is_nominal, is_infinite = headroom == 0.5, headroom == 1
    assert (is_nominal.mean(), is_infinite.mean()) == pytest.approx(expected_shares, abs=0.04)
    sampled = headroom[~is_nominal & ~is_infinite]
    assert ((sampled >= 3 / 5) & (sampled <= 5 / 7)).all()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("foraging task.episode_steps=359", "=360 of swift, steady is longer than an episode (359"),
        ("foraging robots.swift.shaping.window=1001", "window=1001 of swift is longer"),
        ("gathering task.rounds=4", "window=5 of weak, strong is longer than an episode (4 rounds"),
        ("foraging task.episode_steps=360", None),
        ("foraging task.episode_steps=9 shaping.function=none shaping.tau_range=null", None),
        ("foraging task.episode_steps=9 policy=scripted", None),
    ],
)
def test_window_longer_than_the_episode_is_reported_once(capsys, monkeypatch, arguments, expected):
    name, *overrides = arguments.split()
    monkeypatch.delenv(NOTICES_VARIABLE, raising=False)
    for _ in range(2):
        notices.warn_about_long_windows(load_experiment(name, overrides))
    lines = capsys.readouterr().err.splitlines()
    assert [expected in line for line in lines] == ([True] if expected else [])


def test_share_entropy_equals_known_values():
    assert compute_share_entropy([561, 1386]) == pytest.approx(0.8663, abs=1e-4)
    assert compute_share_entropy([2, 2, 2, 2]) == 2
    assert compute_share_entropy([5, 0]) == 0
    assert compute_share_entropy([0, 0]) is None
    assert compute_share_entropy([3, -1]) is None


def test_medians_skip_undefined_values():
    runs = [
        {"returns": {"swift": value}, "entropy": entropy}
        for value, entropy in [(1, None), (9, 0.5), (2, 1.0)]
    ]
    assert compute_medians(runs) == {"returns": {"swift": 2}, "entropy": 0.75}
