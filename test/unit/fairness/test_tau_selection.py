"""The choice of tau from evaluation results, and the arguments of `marl fairness`."""

import numpy as np
import pytest

from marl.fairness.selection import FairnessGoal, TeamScores, list_candidate_taus, recommend_tau
from support.cli_checks import assert_rejected_at_start
from support.in_process import run_command

MEAN_RETURNS_BY_TAU = {1: (3, 3), 2: (6, 6), 3: (8, 6), 4: (10, 5)}


def create_scores(*mean_returns, standard_deviation=0.1):
    noise = np.random.default_rng(1).normal(0, standard_deviation, (100, len(mean_returns)))
    return TeamScores(np.array(mean_returns) + noise - noise.mean(0))


def get_recommendation(goal, mean_returns_by_tau):
    return recommend_tau(
        goal,
        ["fast", "slow"],
        greedy=create_scores(12, 3),
        scores_by_tau={tau: create_scores(*means) for tau, means in mean_returns_by_tau.items()},
        team_reward=create_scores(12, 4),
    )


@pytest.mark.parametrize(
    ("goal", "expected_tau"),
    [
        (FairnessGoal(min_share=0.35), 3),
        (FairnessGoal(min_entropy=0.9), 4),
        (FairnessGoal(min_share=0.45), 2),
        (FairnessGoal(min_share=0.1), None),  # the greedy team meets it
    ],
)
def test_cheapest_tau_that_meets_the_goal_is_selected(goal, expected_tau):
    recommendation = get_recommendation(goal, MEAN_RETURNS_BY_TAU)
    assert (recommendation.is_goal_met, recommendation.tau) == (True, expected_tau)


def test_recommendation_compares_with_the_team_reward_baseline():
    recommendation = get_recommendation(FairnessGoal(min_share=0.35), MEAN_RETURNS_BY_TAU)
    assert recommendation.warning is None
    assert "misses the goal, with 4.00 of 16.00" in recommendation.paragraphs[1]


def test_nearest_tau_is_named_if_none_meets_the_goal():
    recommendation = get_recommendation(FairnessGoal(min_share=0.45), {3: (8, 6), 4: (10, 5)})
    assert (recommendation.is_goal_met, recommendation.tau) == (False, None)
    assert recommendation.paragraphs[0].endswith("Tau 3 is nearest.")


def test_warning_if_the_weakest_robot_gains_nothing():
    recommendation = get_recommendation(FairnessGoal(min_share=0.35), {2: (4, 3)})
    assert "slow gained nothing" in recommendation.warning


def test_goal_must_hold_at_the_lower_confidence_bound():
    goal = FairnessGoal(min_share=0.35)
    assert create_scores(6.45, 3.55, standard_deviation=0.01).meets_goal(goal)
    assert not create_scores(6.45, 3.55, standard_deviation=2).meets_goal(goal)


def test_candidates_are_every_integer_or_geometrically_spaced():
    assert list_candidate_taus(1, 6, integers_only=True) == [1, 2, 3, 4, 5, 6]
    powers_of_two = [2**exponent for exponent in range(8)]
    assert list_candidate_taus(1, 128, integers_only=True) == powers_of_two
    assert list_candidate_taus(1, 128, integers_only=False) == powers_of_two


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("foraging --min-share 35", "from 0 to 0.5"),
        ("foraging --min-entropy 1.2", "from 0 to 1"),
        ("foraging robots=1", "at least two robots"),
        ("soccer", "all robots of a team get the same reward"),
        ("climbing", "set shaping.tau_range"),
        ("chicken shaping.tau_range=[1,9]", "does not support diminishing reward"),
        (
            "q communication.episodes=true shaping.tau_range=[1,6]",
            "cannot replay other robots' episodes",
        ),
    ],
)
def test_invalid_argument_gives_one_message(arguments, message):
    assert_rejected_at_start(run_command("fairness", *arguments.split()), message)
