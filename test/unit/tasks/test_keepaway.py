"""The rules and state variables of keepaway."""

import math

import pytest

from support.scenes import PosedReferee

KEEPER_POSES = [(-0.9, 0, 0), (0.3, 0, 0), (0.3, 0.4, 0)]
TAKER_POSES = [(0.3, -1.0, 0), (0.9, 0, 0)]


def test_the_state_variables_match_a_worked_example():
    scene = PosedReferee("keepaway")
    scene.judge(*KEEPER_POSES, *TAKER_POSES, (0.1, 0, 0))
    expected = {
        "K1-C": 0.3,
        "K1-K2": 0.4,
        "K1-K3": 1.2,
        "K1-T1": 0.6,
        "K1-T2": 1.0,
        "K2-C": 0.5,
        "K3-C": 0.9,
        "T1-C": 0.9,
        "T2-C": math.hypot(0.3, 1),
        "K2-T": math.hypot(0.6, 0.4),
        "K3-T": math.hypot(1.2, 1),
        "K2-K1-T": math.pi / 2,
        "K3-K1-T": math.pi / 2,
    }
    features = scene.get_features(4)
    assert {name: features[name] for name in expected} == pytest.approx(expected)
    assert [scene.get_features(index)["own.is_K1"] for index in range(5)] == [0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("ball_pose", "expected_terminated"),
    [
        pytest.param((0, 1.15, 0), False, id="inside"),
        pytest.param((0, 1.25, 0), True, id="outside"),
        pytest.param((0.74, 0, 0), True, id="captured"),
    ],
)
def test_the_episode_terminates_when_the_ball_is_outside_or_captured(
    ball_pose, expected_terminated
):
    timestep = PosedReferee("keepaway").judge(*KEEPER_POSES, *TAKER_POSES, ball_pose)
    assert timestep.terminated[0] == expected_terminated
    assert timestep.reward[0] == pytest.approx([0.1, 0.1, 0.1, 0, 0])
