"""Update rules and action selection of tabular learners, against values worked out by hand."""

import numpy as np
import pytest

from marl_core.learners.approximate import continuous_q, lazy_q
from marl_core.learners.approximate.topology_map import TopologyMap, find_winners
from marl_core.learners.fuzzy import fuzzy_actor_critic
from marl_core.learners.tabular.base import UPDATES_PER_METRICS
from marl_core.learners.tabular.joint_action.fuzzy_selection import compute_equilibrium_degree
from marl_core.learners.tabular.model_based import bayesian, coordination_vi
from marl_core.learners.tabular.table_spec import POLICY_TABLE, Q_TABLE
from marl_core.learners.tabular.transitions import TRANSITION_DTYPE
from support.games import load_markov_game
from support.tabular import ManualLearner

TWO_STATES = {"inputs": {"range0": [0, 1, 2]}}


@pytest.mark.parametrize(
    ("until", "duration", "expected_value"),
    [
        ([], 4, 8 / 2 + 8 / 4 + 16 / 16),
        (["reward"], 2, 8 / 2 + 16 / 4),
        (["change"], 3, 8 / 2 + 8 / 4 + 16 / 8),
    ],
)
def test_an_action_of_k_steps_is_discounted_by_gamma_to_the_k(until, duration, expected_value):
    robot = ManualLearner(
        "q", algorithm="q", features=TWO_STATES, action_repeat=4, gamma=0.5, initial=16, until=until
    )
    for step in range(duration + 1):
        assert (robot.tables[POLICY_TABLE] == 16).all()
        reward = 8 if step in (2, 3) else 0
        robot.step(step, {"range0": step >= 3}, reward=reward, executed_action=1)
    assert robot.tables[POLICY_TABLE][0].tolist() == [16, expected_value, 16, 16]


def test_a_keeper_learns_from_one_decision_to_its_next():
    features = {"inputs": {"K1-C": 1}}
    robot = ManualLearner(
        "keepaway_tiles", 5, algorithm="q", features=features, action_repeat=2, gamma=1
    )
    for step, has_ball in enumerate([0, 0, 1, 1, 0, 0, 0, 0, 1]):
        robot.step(step, {"own.is_K1": has_ball}, reward=1, executed_action=2)
    assert robot.tables[POLICY_TABLE][0].tolist() == [0, 0, 6]


def test_no_transition_spans_a_discontinuity():
    robot = ManualLearner("q", algorithm="q", features=TWO_STATES, action_repeat=1)
    robot.step(0)
    robot.learner.policy.on_discontinuity()
    robot.learner.on_discontinuity()
    robot.step(5, reward=3)
    assert not robot.tables[POLICY_TABLE].any()
    robot.step(6, reward=2)
    assert robot.tables[POLICY_TABLE][0].tolist() == [2, 0, 0, 0]


def test_profit_sharing_credits_no_reward_from_before_a_discontinuity():
    settings = {"credit": "profit_sharing", "learning_rate": 1, "action_repeat": 1}
    robot = ManualLearner("q", algorithm="classifier", features=TWO_STATES, **settings)
    robot.step(0)
    robot.step(1, reward=5, executed_action=1)
    robot.learner.policy.on_discontinuity()
    robot.learner.on_discontinuity()
    robot.step(0)
    robot.step(1, reward=2, executed_action=0, terminated=True)
    assert robot.tables[POLICY_TABLE][0].tolist() == [2, 0, 0, 0]


def test_exorl_completes_no_update_across_a_discontinuity():
    robot = ManualLearner("climbing", robot_count=2, algorithm="exorl", initial=1)
    robot.step(0)
    robot.step(1, terminated=True)  # its update waits for the next transition
    robot.learner.policy.on_discontinuity()
    robot.learner.on_discontinuity()
    robot.step(5)
    robot.step(6)
    assert (robot.tables[Q_TABLE] == 1).all()
    robot.step(7)
    assert (robot.tables[Q_TABLE] < 1).any()


def test_the_mean_absolute_td_error_is_reported_periodically():
    robot = ManualLearner("q", algorithm="q", features=TWO_STATES, action_repeat=1, gamma=0)
    for step in range(UPDATES_PER_METRICS):
        robot.step(step, reward=-4)
        assert not robot.metrics
    robot.step(UPDATES_PER_METRICS, reward=-4)
    # The first update has a learning rate of 1, so it is the only one with an error.
    assert robot.metrics == {"td_error": 4 / UPDATES_PER_METRICS}


def test_behaviours_are_tried_once_and_then_ranked_by_summed_events_and_progress():
    robot = ManualLearner("q", algorithm="behaviour_q", epsilon=0, progress=0.25)
    assert robot.step(0, uniform_samples=(0.9, 0.0)) == 0
    robot.step(1, reward=4, guidance=8, executed_action=0)
    for step in range(2, 7):  # five steps without progress end the behaviour
        robot.step(step, guidance=-1, executed_action=1)
    assert robot.tables[POLICY_TABLE][0].tolist() == [5, -1.25, 1e9, 1e9]


def test_the_mediator_selects_the_action_with_the_greatest_mass():
    features = {"inputs": {"range0": 1, "range1": 1}, "groups": "each"}
    robot = ManualLearner("q", algorithm="modular_q", features=features)
    robot.tables[POLICY_TABLE][:] = [(3, 0, 2, 0), (0, 3, 2, 0)]
    assert robot.step(0) == 2


def test_lazy_q_values_actions_by_their_lowest_neighbour_and_states_by_the_mean():
    # Each situation is (coordinate, value). The last of each action is too far to be a neighbour.
    situations = np.array([[[[0, 5], [0, -1], [9, -9]], [[0, 1], [0, 2], [9, -9]]]], float)
    memory = lazy_q.SituationMemory(situations, counts=np.full((1, 2), 3.0))
    search = lazy_q.NeighbourSearch(
        indices=np.zeros(2, np.int64),
        distances=np.zeros(2),
        lower_bounds=np.zeros((1, 1, 2)),
        state_values=np.zeros((1, 1)),
    )
    queries = np.zeros(1, TRANSITION_DTYPE)
    queries["action_count"] = 2
    lazy_q.evaluate_neighbours(queries, np.zeros((1, 1, 1)), memory, 0.0, search)
    assert search.lower_bounds.tolist() == [[[-1, 1]]]
    assert search.state_values == 2


def test_lazy_q_keeps_only_the_newest_situations():
    robot = ManualLearner("q", algorithm="lazy_q", memory=3, action_repeat=1, gamma=0)
    for step in range(9):
        robot.step(step, reward=step)
    assert sorted(robot.tables[lazy_q.SITUATIONS_TABLE][0, :, lazy_q.VALUE_COLUMN]) == [6, 7, 8]


def test_a_continuous_action_interpolates_between_the_best_level_and_its_neighbours():
    action, value = continuous_q.interpolate_action(
        np.array([0.0, 2, 1]), np.array([-1.0, 0, 1]), 1
    )
    assert action == pytest.approx(1 / 6)
    assert value == pytest.approx(14 / 9)


def test_the_topology_map_grows_where_inputs_occur_until_it_is_full():
    coordinates = np.array([[[0.0], [5], [0.4], [2.5], [9]]])
    queries = np.zeros(5, TRANSITION_DTYPE)
    queries["state"] = range(5)
    winners = np.zeros((1, 5), np.int64)
    topology = TopologyMap(
        centres=np.zeros((1, 3, 1)),
        q_values=np.zeros((1, 3, 2, 5)),
        unit_counts=np.zeros(1),
        links=np.zeros((1, 3, 3)),
        radius=1.0,
    )
    find_winners(queries[:4], coordinates, topology, winners)
    # The third unit is inserted between the first two.
    assert topology.links[0].tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]
    find_winners(queries, coordinates, topology, winners)
    assert topology.unit_counts == 3
    assert winners.tolist() == [[0, 1, 0, 2, 1]]


def test_the_actor_score_is_the_gradient_of_the_log_density():
    strengths = np.array([0.3, 0.7])
    outputs = np.array([0.2, -0.4])
    action_std = 0.5
    action = 0.6

    def compute_log_density(rule_outputs):
        return -(((action - strengths @ rule_outputs) / action_std) ** 2) / 2

    numerical_gradient = [
        (compute_log_density(outputs + offset) - compute_log_density(outputs - offset)) / 2e-6
        for offset in 1e-6 * np.eye(2)
    ]
    noise = (action - strengths @ outputs) / action_std
    scores = np.array([fuzzy_actor_critic.compute_score(strength, noise) for strength in strengths])
    assert scores / action_std == pytest.approx(numerical_gradient)


def test_minimax_fuzzy_values_are_discounted_by_the_steps_to_a_crisp_goal():
    robot = ManualLearner(
        "q",
        algorithm="minimax_fuzzy_q",
        features={"inputs": {"range0": [0, 1, 2, 3]}},
        action_repeat=1,
        gamma=0.5,
        learning_rate=1,
        schedule="constant",
        goal=1,
    )
    for step in [0, 1, 2, 3] * 3:
        is_goal = step == 3
        robot.step(step, {"range0": step + 0.5}, reward=float(is_goal), terminated=is_goal)
    assert robot.tables[Q_TABLE].max(1).tolist() == [0.25, 0.5, 1]


def compute_degrees(payoffs, tolerance):
    """Return the equilibrium degree of each joint action of a 2 by 2 game."""
    action_counts = np.array([2, 2])
    strides = np.array([4, 2, 1])
    return np.array(
        [
            compute_equilibrium_degree(payoffs, action_counts, strides, joint_action, tolerance)
            for joint_action in range(4)
        ]
    )


def test_fuzzy_selection_ranks_the_better_equilibrium_higher():
    degrees = compute_degrees(np.array([[2.0, 0, 0, 1]]), 4.0)
    assert degrees.tolist() == [0.75, 0.25, 0.25, 0.625]


def test_exactly_the_pure_equilibria_have_a_degree_of_at_least_one_half():
    games = np.random.default_rng(0).integers(3, size=(50, 2, 2, 2)).astype(float)
    for game in games:
        row_payoffs, column_payoffs = game
        is_best_row = row_payoffs == row_payoffs.max(0)
        is_best_column = column_payoffs == column_payoffs.max(1, keepdims=True)
        degrees = compute_degrees(game.reshape(2, 4), 2.0)
        assert np.array_equal(degrees >= 0.5, (is_best_row & is_best_column).ravel())


def test_the_value_of_information_favours_an_uncertain_action():
    q_samples = np.array([[4.0, 0], [6, 8]])
    assert bayesian.compute_action_scores(q_samples) == pytest.approx([5, 5.5])


@pytest.mark.parametrize(
    ("gamma", "unresolved_value", "resolved_value"),
    [(0.9, 17.1434, 29.8893), (0.85, 9.362, 18.724)],
)
def test_coordination_plans_have_the_values_of_boutilier(gamma, unresolved_value, resolved_value):
    problem_states, plans = coordination_vi.compute_plans(load_markov_game("opt_in"), gamma)
    assert problem_states == [1]
    initial_values = [plan.state_values[0] for plan in plans]
    assert initial_values == pytest.approx([unresolved_value, resolved_value], abs=1e-3)
