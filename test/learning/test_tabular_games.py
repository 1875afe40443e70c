"""Every tabular learner, trained in a game whose solution is known."""

import numpy as np
import pytest

from marl.reproduce.exact_metrics import Case, measure_case
from marl.reproduce.studies import bowling2002, hu2003, littman1994, matignon2007
from marl_core import judges
from marl_core.learners.tabular.joint_action import stage_games
from marl_core.learners.tabular.joint_action.tables import STATE_VALUES_TABLE
from marl_core.learners.tabular.model_based.fictitious_play import CUMULATIVE_VALUES_TABLE
from marl_core.learners.tabular.table_spec import POLICY_TABLE, Q_TABLE, TRANSITION_COUNT_TABLE
from marl_core.learners.tabular.transitions import TRANSITION_DTYPE
from marl_core.utils.signals import ignore_progress

CONVERGED_GRID_GAME = "grid_game train.steps=2e5 learner.power=0.6"


def train_and_measure(arguments, measure, seed_count=1):
    """Return `measure` of each seed's `TrainedRun`, without the axes of size 1."""
    return measure_case(Case(arguments, measure), range(seed_count), ignore_progress).squeeze()


def get_initial_row(run, table_name):
    """Return the row of the initial state in a table of the first player."""
    return run.get_parameters(0)[table_name][run.markov_game.initial_states[0]]


def get_learned_values(run):
    """Return the first player's estimates of the initial state's values."""
    return get_initial_row(run, STATE_VALUES_TABLE)


def compute_true_values(run):
    """Return each player's exact value of the initial state, under the learned policies."""
    values = judges.evaluate_joint_policy(run.markov_game, run.gamma, run.joint_policy)
    return values[run.markov_game.initial_states[0]]


def get_strategies(run):
    """Return the action probabilities of both players of a matrix game, concatenated."""
    return np.hstack([run.get_policy(player_index)[0] for player_index in (0, 1)])


def get_policy_table(run):
    return run.get_parameters(0)[POLICY_TABLE]


@pytest.mark.parametrize(
    "overrides",
    [
        "",
        "learner.exploration=boltzmann learner.temperature=5 learner.temperature_decay=0.9999",
        "learner.exploration=glie learner.epsilon=0.9 learner.schedule=visits learner.power=0.3",
        "learner.schedule=geometric learner.decay=0.99999",
    ],
)
def test_q_learning_finds_the_optimal_value_of_the_cliff(overrides):
    values = train_and_measure(
        f"cliff learner.algorithm=q learner.gamma=0.9 train.steps=4e4 {overrides}",
        lambda run: [get_initial_row(run, POLICY_TABLE).max(), *compute_true_values(run)],
    )
    assert values == pytest.approx(-7.458134, abs=1e-3)


def test_sarsa_takes_a_path_away_from_the_cliff():
    median_value = np.median(train_and_measure("cliff", compute_true_values, 5))
    assert median_value in (pytest.approx(-15), pytest.approx(-17))


def test_the_bucket_brigade_equals_sarsa():
    cliff = "cliff train.steps=3000 learner.exploration=epsilon_greedy"
    q_values = train_and_measure(f"{cliff} learner.algorithm=sarsa", get_policy_table)
    strengths = train_and_measure(f"{cliff} learner.algorithm=classifier", get_policy_table)
    assert np.array_equal(strengths, q_values)


@pytest.mark.parametrize("credit", ["bucket_brigade", "profit_sharing"])
def test_four_classifier_systems_cross_without_a_collision(credit):
    costs = np.sort(-train_and_measure(f"crossing learner.credit={credit}", compute_true_values, 5))
    assert np.median(costs.max(1)) < 10  # the cost of one collision
    if credit == "bucket_brigade":
        assert np.median(costs, 0) == pytest.approx([2, 3, 4, 5], abs=0.01)


def test_minimax_q_is_hard_to_exploit_in_soccer():
    win_percentage, _, guaranteed_value = train_and_measure(
        "grid_soccer", littman1994.measure_strength
    )
    assert win_percentage > 99
    assert guaranteed_value > littman1994.KICK_OFF_VALUE - 0.02


def test_q_learning_is_exploitable_in_soccer():
    win_percentage, percentage_against_challenger, guaranteed_value = train_and_measure(
        "grid_soccer learner.algorithm=q teams.red.policy=random train.steps=1e6 "
        "learner.learning_rate=1 learner.schedule=geometric",
        littman1994.measure_strength,
    )
    assert win_percentage > 99
    assert percentage_against_challenger < 1
    assert guaranteed_value < littman1994.KICK_OFF_VALUE - 0.2


def test_nash_q_learns_the_nash_q_values():
    # The joint actions are (up, up), (up, left), (right, up) and (right, left).
    expected = np.array([[97.0299, 97.0299, 97.0299, 95.0596]] * 2)
    q_values = train_and_measure(
        CONVERGED_GRID_GAME, lambda run: get_initial_row(run, Q_TABLE)[:, :4]
    )
    assert q_values == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("selection", ["first", "second", "best learner.schedule=constant"])
def test_nash_q_always_ends_on_an_equilibrium_path(selection):
    arguments = f"grid_game learner.selection={selection}"
    assert train_and_measure(arguments, hu2003.measure_equilibrium_path, 20).min() == 100


@pytest.mark.parametrize(
    ("algorithm", "expected_value", "tolerance"),
    [
        ("friend_q", 97.0299, 0.01),
        ("friend_q learner.gamma=0.9", 72.9, 0.01),
        ("friend_q task.game=2", 98.01, 0.01),
        ("friend_q task.game=2 learner.gamma=0.9", 81, 0.01),
        ("foe_q task.game=2 learner.power=0.85", 49.005, 2),
        ("foe_q task.game=2 learner.power=0.85 learner.gamma=0.9", 40.5, 2),
        ("foe_q task.wall_moves=true", 0, 0.01),
    ],
)
def test_friend_q_and_foe_q_learn_the_exact_values(algorithm, expected_value, tolerance):
    arguments = f"{CONVERGED_GRID_GAME} learner.algorithm={algorithm}"
    values = train_and_measure(arguments, get_learned_values, 5)
    assert np.median(values) == pytest.approx(expected_value, abs=tolerance)


def test_friends_correlate_their_actions_against_a_foe():
    # The friends win if both play the action that the foe does not. Independent strategies could
    # guarantee only 0.25.
    arguments = (
        "chicken robots=3 learner.algorithm=foe_q "
        "task.payoffs.robot1=[[[0,1],[0,0]],[[0,0],[1,0]]] "
        "task.payoffs.robot2=[[[0,1],[0,0]],[[0,0],[1,0]]] "
        "task.payoffs.robot3=[[[0,-1],[0,0]],[[0,0],[-1,0]]] "
        "robots.robot1.learner.friends=[robot1,robot2] "
        "robots.robot2.learner.friends=[robot1,robot2]"
    )
    values = train_and_measure(
        arguments, lambda run: [*get_learned_values(run), compute_true_values(run)[0]]
    )
    assert values == pytest.approx(0.5)


@pytest.mark.parametrize(("algorithm", "expected_percentage"), [("team_q", 100), ("friend_q", 50)])
def test_only_team_q_agrees_on_one_of_two_optima(algorithm, expected_percentage):
    arguments = f"penalty learner.epsilon=0.5 learner.algorithm={algorithm}"
    assert train_and_measure(arguments, matignon2007.measure_success) == expected_percentage


@pytest.mark.parametrize(
    ("objective", "expected_values"),
    [("utilitarian", [5.25, 5.25]), ("egalitarian", [5.25, 5.25]), ("republican", [7, 2])],
)
def test_correlated_q_maximises_its_objective_in_chicken(objective, expected_values):
    values = train_and_measure(f"chicken learner.objective={objective}", compute_true_values)
    assert values == pytest.approx(expected_values)


def test_libertarian_players_select_different_equilibria_in_chicken():
    learned_values, true_values = train_and_measure(
        "chicken learner.objective=libertarian",
        lambda run: [get_learned_values(run), compute_true_values(run)],
    )
    assert learned_values == pytest.approx([7, 7])
    assert true_values == pytest.approx([0, 0])


@pytest.mark.parametrize("algorithm", ["foe_q", "correlated_q"])
def test_the_value_of_narrow_soccer_is_learned(algorithm):
    arguments = f"narrow_soccer learner.algorithm={algorithm}"
    values = train_and_measure(arguments, lambda run: get_learned_values(run)[0], 5)
    assert np.median(values) == pytest.approx(-26.9103, abs=1)


@pytest.mark.parametrize(
    ("game", "published_scores"), [(1, [100, 100]), (2, [50, 100]), (3, [116, 116])]
)
def test_correlated_q_reaches_the_published_scores_in_the_grid_games(game, published_scores):
    arguments = f"{hu2003.GREENWALD_COMMAND} learner.algorithm=correlated_q task.game={game}"
    scores = train_and_measure(arguments, hu2003.measure_game_scores)
    assert scores == pytest.approx(published_scores, abs=3)


def test_nash_q_finds_the_equilibrium_of_three_player_pennies():
    arguments = "chicken task.game=three_pennies robots=3 learner.algorithm=nash_q train.steps=300"
    joint_policy = train_and_measure(arguments, lambda run: run.joint_policy[0])
    assert joint_policy == pytest.approx([1 / 8] * 8, abs=1e-5)


def test_fictitious_play_bounds_the_value_and_approaches_the_equilibrium():
    def measure_bounds_and_strategies(run):
        tables = run.get_parameters(0)
        upper_bounds = tables[CUMULATIVE_VALUES_TABLE][0].max(1) / tables[TRANSITION_COUNT_TABLE]
        return [*upper_bounds, *get_strategies(run)]

    row_bound, column_bound, *probabilities = train_and_measure(
        "chicken task.payoffs.row=[[3,-1],[-2,1]] task.payoffs.column=[[-3,1],[2,-1]] "
        "learner.algorithm=fictitious_play learner.epsilon=0 train.steps=2e4",
        measure_bounds_and_strategies,
    )
    game_value = 1 / 7
    assert game_value - 0.02 < -column_bound <= game_value <= row_bound < game_value + 0.02
    assert probabilities == pytest.approx(np.array([3, 4, 2, 5]) / 7, abs=0.02)


def test_jal_learns_the_expected_values_against_a_random_player():
    expected_values = train_and_measure(
        "climbing learner.algorithm=jal robots.column.policy=random train.steps=3e4 "
        "learner.temperature_decay=1",
        get_policy_table,
    )
    assert expected_values == pytest.approx(np.array([-19, -17, 5]) / 3, abs=0.3)


@pytest.mark.parametrize(
    ("opponent_heads", "expected_heads"), [(0.7, 1), (0.3, 0), (0.6, 0.5), (0.4, 0.5)]
)
def test_exorl_leaves_the_equilibrium_only_against_a_large_bias(opponent_heads, expected_heads):
    queries = np.zeros(1, TRANSITION_DTYPE)
    queries["action_count"] = 2
    queries["joint_action_count"] = 4
    queries["action_stride"] = 2
    q_values = np.array([[[[1.0, -1, -1, 1], [-1, 1, 1, -1]]]])
    opponent_policies = np.array([[[opponent_heads, 1 - opponent_heads]]])
    policy = np.zeros((1, 1, 2))
    # With this sigma, the threshold is a probability of 0.625.
    stage_games.solve_exorl(queries, q_values, opponent_policies, 0.2, policy)
    assert policy[0, 0, 0] == pytest.approx(expected_heads)


def test_exorl_best_responds_to_a_fixed_opponent_and_reaches_the_equilibrium_in_self_play():
    assert train_and_measure("fixed_opponent", get_strategies) == pytest.approx([1, 0, 0.8, 0.2])
    assert train_and_measure("fixed_opponent robots=2", get_strategies) == pytest.approx([0.5] * 4)


@pytest.mark.parametrize("game", ["matching_pennies", "rock_paper_scissors"])
def test_wolf_phc_converges_where_phc_oscillates(game):
    measure_distance = bowling2002.measure_policy_distance
    assert train_and_measure(game, measure_distance, 3).max() < 0.06
    assert train_and_measure(f"{game} learner.algorithm=phc", measure_distance, 3).min() > 0.15


@pytest.mark.parametrize(
    ("learner", "expected_percentages"),
    [
        ("q", (10.7, 60.1)),
        ("hysteretic_q learner.hysteresis=0", (100, 49.4)),
        ("hysteretic_q", (99.6, 98.7)),
    ],
)
def test_success_rates_in_cooperative_matrix_games(learner, expected_percentages):
    for game, expected in zip(matignon2007.GAMES, expected_percentages, strict=True):
        case = matignon2007.build_case(game, learner)
        percentages = train_and_measure(case.command, case.measure, 3000)
        assert percentages.mean() == pytest.approx(expected, abs=3)


def test_distributed_q_learns_the_best_case_of_each_action_and_agrees_on_one_optimum():
    def measure_values_and_success(run):
        return [
            *run.get_parameters(0)[Q_TABLE][0],
            *run.get_parameters(1)[Q_TABLE][0],
            *matignon2007.measure_success(run),
        ]

    penalty = "penalty learner.epsilon=0.5 train.steps=1000"
    results = train_and_measure(penalty, measure_values_and_success, 50)
    assert (results == [10, 2, 10, 10, 2, 10, 100]).all()
    results = train_and_measure(f"{penalty} task.game=climbing", measure_values_and_success, 50)
    assert (results == [11, 7, 5, 11, 7, 6, 100]).all()
    greedy_variant = f"{penalty} learner.keep_policy=false"
    assert train_and_measure(greedy_variant, matignon2007.measure_success) == 50


def test_bayesian_learners_reach_the_end_of_the_chain():
    values = train_and_measure("chain_world", compute_true_values, 7)
    assert np.median(values) == pytest.approx(736.347)


@pytest.mark.parametrize(("gamma", "expected_value"), [(0.9, 29.8893), (0.85, 9.362)])
def test_coordination_vi_opts_in_only_if_coordinating_is_worth_its_cost(gamma, expected_value):
    values = train_and_measure(f"opt_in learner.gamma={gamma}", compute_true_values, 5)
    assert values == pytest.approx(expected_value, abs=1e-3)
