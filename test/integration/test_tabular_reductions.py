"""Each approximate method against an exact answer, or the tabular method that it extends."""

import functools

import numpy as np
import pytest

from marl.training import multi_seed
from marl_core.learners.tabular.joint_action.tables import get_stage_game_tables
from marl_core.learners.tabular.table_spec import POLICY_TABLE, Q_TABLE
from marl_core.learners.timestep import AgentTimeStep
from marl_core.loading.loader import load_experiment
from support.tabular import ManualLearner

SHORT_CHAIN = (
    "chain_world learner.epsilon=0.5 learner.learning_rate=0.3 learner.schedule=constant "
    "train.steps=2000"
)


def train_first_learner(name, *overrides):
    learner, _ = multi_seed.train_seeds(load_experiment(name, overrides), [0]).learners[0]
    return learner


@functools.cache
def train_table(arguments, table_name=POLICY_TABLE):
    """Return a table of the first robot."""
    return train_first_learner(*arguments.split()).tables[table_name][0]


@pytest.mark.parametrize(
    ("tabular_method", "extension"),
    [
        ("q", "q learner.features=bins"),
        ("q", "q learner.features=fuzzy"),
        ("q", "q learner.features.kind=kanerva learner.features.nearest=1"),
        ("q", "rq"),
        ("q", "modular_q"),
        ("q", "fuzzy_q"),
        ("sarsa", "sarsa_lambda learner.trace_decay=0 learner.features.tilings=1"),
        ("jal", "modular_fuzzy_q"),
    ],
)
def test_with_crisp_features_an_extension_equals_the_tabular_method(tabular_method, extension):
    expected = train_table(f"{SHORT_CHAIN} learner.algorithm={tabular_method}")
    assert expected.max() > 1
    assert train_table(f"{SHORT_CHAIN} learner.algorithm={extension}") == pytest.approx(expected)


@pytest.mark.parametrize("encoding", ["fuzzy", "tiles"])
@pytest.mark.parametrize(("algorithm", "reaches_goal"), [("minimax_q", False), ("friend_q", True)])
def test_blended_stage_games_approach_the_tabular_ones(encoding, algorithm, reaches_goal):
    settings = f"learner={{algorithm: {algorithm}, features: {encoding}, epsilon: 1, gamma: 0.75}}"
    policy = train_first_learner(
        "chain_world", settings, "train.steps=20000", "train.envs=4"
    ).policy
    tabular_q_values = train_table(
        f"chain_world learner.algorithm={algorithm} learner.gamma=0.75 learner.epsilon=1", Q_TABLE
    )
    slots = policy.decisions.states[0]
    game_states = policy.features.coordinates[0, slots, 0].astype(int)
    tables = get_stage_game_tables(policy.store)
    expected = pytest.approx(tabular_q_values[game_states], rel=0.15, abs=0.3)
    assert tables.q_values[0, slots] == expected
    assert (tables.state_values[0, slots].max() > 7) == reaches_goal


@pytest.mark.parametrize(
    ("friends", "stage_value", "expected_strategy"),
    [("[]", 1 / 3, [1 / 3, 2 / 3]), ("[row,column]", 3, [1, 0])],
)
def test_minimax_dqn_learns_the_value_of_a_stage_game(friends, stage_value, expected_strategy):
    policy = train_first_learner(
        "chicken",
        "task.payoffs=[[3,-1],[-1,1]]",
        f"learner={{algorithm: minimax_dqn, gamma: 0.5, epsilon: 1, friends: {friends}}}",
        "train.envs=16",
        "train.steps=16000",
    ).policy
    timestep = AgentTimeStep.allocate(policy.spec)
    timestep.observations[:] = [0, 1, 1, 0]  # the only state, without shaping or idleness
    values, joint_policies = policy.solve_games(policy.compute_q_values(timestep))
    assert values[0, 0, 0] == pytest.approx(2 * stage_value, abs=0.05)
    strategy = joint_policies[0, 0, 0].reshape(2, 2).sum(1)
    assert strategy == pytest.approx(expected_strategy, abs=0.02)


def test_vqql_finds_the_states_and_then_their_values():
    cliff = "cliff learner.gamma=0.9 task.scatter=1 learner.epsilon=0.5 train.steps=6e4"
    expected_values = np.unique(train_table(f"{cliff} learner.algorithm=q").max(1).round(3))
    values = np.unique(train_table(f"{cliff} learner.algorithm=vqql").max(1).round(3))
    assert values == pytest.approx(expected_values)


def test_sarsa_lambda_finds_the_values_of_a_random_walk():
    robot = ManualLearner(
        "q",
        algorithm="sarsa_lambda",
        features={"inputs": {"range0": list(range(6))}, "tilings": 1},
        epsilon=1,
        trace_decay=0.8,
        learning_rate=0.2,
        schedule="harmonic",
        half_life=30,
        gamma=1,
        action_repeat=1,
    )
    generator = np.random.default_rng(0)
    for _ in range(1500):
        cell = 2
        step = 0
        while 0 <= cell < 5:
            robot.step(step, {"range0": cell}, uniform_samples=(0, 0))
            cell += generator.choice([-1, 1])
            step += 1
        robot.step(
            step, {"range0": cell}, reward=cell == 5, terminated=True, uniform_samples=(0, 0)
        )
    assert robot.tables[POLICY_TABLE][:, 0] == pytest.approx(np.arange(1, 6) / 6, abs=0.04)


def test_relations_learned_on_a_small_grid_are_optimal_on_a_large_one():
    relations = [f"prey.{axis} {operator} 0" for axis in ("down", "right") for operator in "<>"]
    r_actions = [{"when": relations[:1], "do": ["up"]}, {"do": ["up", "left"]}]
    r_actions += [{"do": [move]} for move in ("down", "left", "right")]
    settings = {
        "algorithm": "rq",
        "schedule": "visits",
        "learning_rate": 1,
        "epsilon": 0.5,
        "gamma": 0.5,
        "r_actions": r_actions,
        "features": {"inputs": relations},
    }
    small_grid = ["robots=1", "shaping.function=none", "train.steps=4e4", f"learner={settings}"]
    large_grid = [*small_grid, "task.size=15", "train.eval_episodes=2"]
    scripted = load_experiment("hunter_prey", [*large_grid, "policy=scripted", "train.steps=1"])
    expected_returns = multi_seed.evaluate_returns(scripted, multi_seed.train_seeds(scripted, [0]))
    runner = multi_seed.train_seeds(load_experiment("hunter_prey", small_grid), [0])
    returns = multi_seed.evaluate_returns(load_experiment("hunter_prey", large_grid), runner)
    assert returns == pytest.approx(expected_returns, rel=0.01)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("continuous_q", {}),
        ("fuzzy_actor_critic", {"action_std": 0.2, "actor_rate_ratio": 1}),
        ("fuzzy_q", {}),
    ],
)
def test_continuous_learners_find_the_maximum_of_a_quadratic_reward(algorithm, settings):
    best_action = (0.78, 0.25)
    robot = ManualLearner(
        "q",
        algorithm=algorithm,
        actions="continuous",
        features={"inputs": {"range0": 1}},
        learning_rate=0.03,
        half_life=1000,
        action_repeat=1,
        **settings,
    )
    generator = np.random.default_rng(0)
    actions = []
    for _ in range(3000):
        actions.append(robot.step(0, uniform_samples=generator.random(2)))
        robot.step(1, reward=-3 * ((actions[-1] - best_action) ** 2).sum(), terminated=True)
    assert np.median(actions[-500:], 0) == pytest.approx(best_action, abs=0.15)


@pytest.mark.parametrize("algorithm", ["nash_q", "correlated_q", "team_q", "friend_q"])
def test_fuzzy_selection_makes_joint_action_learners_agree(algorithm):
    overrides = [
        "task.payoffs={row: [[1,0],[0,2]], column: [[1,0],[0,2]]}",
        f"learner={{algorithm: {algorithm}, fuzzy_tolerance: 4, epsilon: 1}}",
        "train.steps=500",
        "train.eval_episodes=1",
    ]
    experiment = load_experiment("chicken", overrides)
    returns = multi_seed.evaluate_returns(experiment, multi_seed.train_seeds(experiment, [0]))
    assert returns.tolist() == [[2000, 2000]]
