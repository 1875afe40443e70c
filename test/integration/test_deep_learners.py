"""Every deep learner on small games with known solutions."""

from functools import partial

import numpy as np
import pytest

from marl_core.errors import MarlError
from marl_core.learners.deep.policy_gradient.ppo import CRITIC
from marl_core.learners.registry import ALGORITHMS
from marl_core.learners.spec import LearnerSpec, PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from support.algorithms import DEEP_ALGORITHMS

ENV_COUNT = 64
TERMINAL = -1
VALUE_BASED_ALGORITHMS = ("dqn", "hysteretic_dqn", "vdn", "qmix")
VALUE_BASED_SETTINGS = {
    "n_step": 1,
    "batch_size": 128,
    "warmup": 0,
    "target_every": 50,
    "epsilon": 1,
}
OPTIMAL_CORRIDOR_VALUES = (0.729, 0.81, 0.9, 1)


@pytest.fixture
def train(device):
    return partial(train_on_game, device)


def train_on_game(
    device,
    algorithm,
    step_game,
    state_count,
    action_count,
    *,
    robot_count=1,
    total_steps=1500,
    time_limit=99,
    initial_state_count=1,
    blind_robots=(),
    **overrides,
):
    """Return a learner trained on one-hot states. `blind_robots` observe zeros instead.

    `step_game(states, actions)` returns the rewards, [envs] or [robots, envs], and the next states.
    """
    defaults = (
        VALUE_BASED_SETTINGS if algorithm in VALUE_BASED_ALGORITHMS else {"rollout_length": 8}
    )
    learner_class = ALGORITHMS[algorithm]
    settings = learner_class.Settings(**{"gamma": 0.9, **defaults, **overrides})
    robot_indices = tuple(range(robot_count))
    spec = LearnerSpec(
        (0,), robot_indices, ENV_COUNT, state_count, action_count, total_steps, device=device
    )
    learner = learner_class(settings, spec)
    timestep = AgentTimeStep.allocate(spec, settings.gamma)
    generator = np.random.default_rng(0)
    states = np.zeros(ENV_COUNT, int)
    for _ in range(total_steps):
        timestep.terminated[0] = states == TERMINAL
        timestep.truncated[0] = (timestep.step[0] >= time_limit) & (states != TERMINAL)
        timestep.observations[:] = np.eye(state_count)[states]
        timestep.observations[:, list(blind_robots)] = 0
        generator.random(out=timestep.uniform_samples)
        actions = learner.policy.act(timestep)
        learner.learn(timestep)
        if settings.actions != "continuous":
            timestep.executed_actions[:] = actions

        rewards, next_states = step_game(states, actions[0])
        is_running = ~(timestep.terminated[0] | timestep.truncated[0])
        initial_states = generator.integers(0, initial_state_count, ENV_COUNT)
        states = np.where(is_running, next_states, initial_states)
        timestep.rewards[0] = np.where(is_running, rewards, 0)
        timestep.step[0] = np.where(is_running, timestep.step[0] + 1, 0)
    return learner


def create_frozen_policy(learner):
    """Return the learner's saved policy, and a timestep with one environment for each state."""
    robot_indices, state_count = learner.spec.robot_indices, learner.spec.observation_size
    spec = PolicySpec((0,), robot_indices, state_count, state_count, learner.spec.action_count)
    policy = learner.create_policy(learner.settings, spec)
    for robot_index in robot_indices:
        policy.set_parameters(0, robot_index, learner.get_parameters(0, robot_index))
    timestep = AgentTimeStep.allocate(spec)
    timestep.observations[:] = np.eye(state_count)
    return policy, timestep


def get_frozen_actions(learner):
    """Return the actions [robots][states]."""
    policy, timestep = create_frozen_policy(learner)
    return policy.act(timestep)[0].tolist()


def get_q_values(learner):
    """Return the first robot's values [states, actions]."""
    policy, timestep = create_frozen_policy(learner)
    return policy.compute_q_values(timestep)[0, 0]


def step_corridor(states, actions):
    """Four cells. Action 0 quits for 0.5. Action 1 advances, and pays 1 for leaving the last."""
    advances = actions[0] == 1
    rewards = np.where(advances, states == 3, 0.5)
    return rewards, np.where(advances & (states < 3), states + 1, TERMINAL)


def create_matrix_game(payoffs):
    """`payoffs` is [actions, actions] for a common reward, or [robots, actions, actions]."""

    def step_game(states, actions):
        return np.array(payoffs)[..., actions[0], actions[1]], np.full(ENV_COUNT, TERMINAL)

    return step_game


def step_two_stage_game(states, actions):
    """The first robot selects a game: one that always pays 7, or one that pays 8 for (1, 1)."""
    coordination_rewards = np.array([[0, 1], [1, 8]])[actions[0], actions[1]]
    rewards = np.choose(states % 3, [0, 7, coordination_rewards]) / 8
    return rewards, np.where(states == 0, 1 + actions[0], TERMINAL)


@pytest.mark.parametrize("time_limit", [99, 1])
def test_dqn_learns_the_optimal_values_under_any_time_limit(train, time_limit):
    options = {"time_limit": time_limit, "initial_state_count": 4, "advantage_learning_alpha": 0}
    learner = train("dqn", step_corridor, 4, 2, **options)
    expected = [[0.5, value] for value in OPTIMAL_CORRIDOR_VALUES]
    assert get_q_values(learner) == pytest.approx(np.array(expected), abs=0.02)


def test_advantage_learning_preserves_the_maxima_and_doubles_the_gaps(train):
    learner = train("dqn", step_corridor, 4, 2, initial_state_count=4, advantage_learning_alpha=0.5)
    expected = [[1 - value, value] for value in OPTIMAL_CORRIDOR_VALUES]
    assert get_q_values(learner) == pytest.approx(np.array(expected), abs=0.02)


@pytest.mark.parametrize("algorithm", DEEP_ALGORITHMS)
@pytest.mark.parametrize(("gamma", "expected"), [(0.9, [1, 1, 1, 1]), (0.6, [0, 0, 1, 1])])
def test_learner_bootstraps_through_truncation(train, algorithm, gamma, expected):
    # Every episode is truncated after one step. Without bootstrapping, the far reward is hidden.
    learner = train(
        algorithm, step_corridor, 4, 2, time_limit=1, initial_state_count=4, gamma=gamma
    )
    assert get_frozen_actions(learner) == [expected]


def test_hysteretic_dqn_finds_the_optimum_of_the_climbing_game_and_dqn_does_not(train):
    climbing = create_matrix_game(np.array([[11, -30, 0], [-30, 7, 6], [0, 0, 5]]) / 30)
    hysteretic = train("hysteretic_dqn", climbing, 1, 3, robot_count=2, hysteresis=0.02)
    assert get_frozen_actions(hysteretic) == [[0], [0]]
    assert get_frozen_actions(train("dqn", climbing, 1, 3, robot_count=2)) == [[2], [2]]


def test_qmix_solves_the_two_stage_game_and_vdn_cannot(train):
    options = {"robot_count": 2, "gamma": 0.99, "total_steps": 2500}
    qmix = get_frozen_actions(train("qmix", step_two_stage_game, 3, 2, **options))
    vdn = get_frozen_actions(train("vdn", step_two_stage_game, 3, 2, **options))
    assert (qmix[0][0], qmix[0][2], qmix[1][2]) == (1, 1, 1)
    assert vdn[0][0] == 0  # its best additive estimate for the coordination game is 6.5


@pytest.mark.parametrize(("algorithm", "expected_action"), [("vdn", 0), ("dqn", 1)])
def test_vdn_cooperates_in_the_prisoners_dilemma_and_dqn_defects(train, algorithm, expected_action):
    row_payoffs = np.array([[0.6, 0], [0.8, 0.2]])  # action 0 costs 0.2, and gives the other 0.6
    dilemma = create_matrix_game([row_payoffs, row_payoffs.T])
    learner = train(algorithm, dilemma, 1, 2, robot_count=2, total_steps=600)
    assert get_frozen_actions(learner) == [[expected_action]] * 2


@pytest.mark.parametrize(("algorithm", "expected"), [("mappo", [0, 1]), ("ippo", [0.5, 0.5])])
def test_only_the_centralized_critic_uses_a_teammates_observation(train, algorithm, expected):
    def pay_state_index(states, actions):
        return states, np.full(ENV_COUNT, TERMINAL)

    options = {"robot_count": 2, "initial_state_count": 2, "blind_robots": [0]}
    learner = train(algorithm, pay_state_index, 2, 2, **options)
    observations = np.zeros((1, 2, 2, 2), np.float32)
    observations[0, 1] = np.eye(2)
    critic = learner.detached_networks[CRITIC]
    values = learner.compute_values(critic, learner.to_tensor(observations))
    assert values[0, 0].tolist() == pytest.approx(expected, abs=0.05)
    assert values[0, 1].tolist() == pytest.approx([0, 1], abs=0.05)


@pytest.mark.parametrize("algorithm", ["vdn", "ippo", "mappo"])
def test_robots_learn_their_components_of_a_joint_action(train, algorithm):
    additive_game = create_matrix_game(np.add.outer([0, 0.2, 0.5], [0.5, 0, 0.2]))
    assert get_frozen_actions(train(algorithm, additive_game, 1, 3, robot_count=2)) == [[2], [0]]


@pytest.mark.parametrize("algorithm", ["ippo", "mappo"])
def test_continuous_actions_converge_to_the_optimum(train, algorithm):
    optima = np.array([[[0.4, -0.3], [-0.2, 0.1]], [[0.0, 0.3], [-0.4, -0.4]]])  # robot, state

    def step_quadratic_game(states, actions):
        return -((actions - optima[:, states]) ** 2).sum((0, 2)), np.full(ENV_COUNT, TERMINAL)

    options = {"robot_count": 2, "initial_state_count": 2, "total_steps": 3000}
    learner = train(algorithm, step_quadratic_game, 2, 2, actions="continuous", **options)
    assert np.array(get_frozen_actions(learner)) == pytest.approx(optima, abs=0.06)


@pytest.mark.parametrize("algorithm", DEEP_ALGORITHMS)
def test_shared_parameters_give_all_robots_one_policy(train, algorithm):
    game = create_matrix_game([[0, 0.3], [0.3, 1]])
    learner = train(algorithm, game, 1, 2, robot_count=2, total_steps=600, shared=True)
    first, second = (learner.get_parameters(0, index)["actor.0.weights"] for index in (0, 1))
    assert (first == second).all()
    assert get_frozen_actions(learner) == [[1], [1]]


@pytest.mark.parametrize(
    ("algorithm", "names", "loss_name"),
    [
        ("dqn", {"loss", "q_value"}, "loss"),
        ("ippo", {"loss", "policy_loss", "value_loss"}, "value_loss"),
    ],
)
def test_updates_return_a_decreasing_loss(train, monkeypatch, algorithm, names, loss_name):
    learner_class, history = ALGORITHMS[algorithm], []
    learn = learner_class.learn
    monkeypatch.setattr(learner_class, "learn", lambda *args: history.append(learn(*args)))
    train(algorithm, create_matrix_game(np.ones((2, 2))), 1, 2, robot_count=2, total_steps=300)
    updates = [metrics for metrics in history if metrics]
    assert not history[0]
    assert {name: value.shape for name, value in updates[0].items()} == dict.fromkeys(names, (1,))
    assert 0 <= updates[-1][loss_name] < 0.1 * updates[0][loss_name]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("algorithm", ["dqn", "ippo"])
def test_divergence_stops_the_run(train, algorithm):
    with pytest.raises(MarlError, match="diverged"):
        train(algorithm, create_matrix_game(np.full((2, 2), np.inf)), 1, 2, robot_count=2)


def test_rollout_without_a_transition_names_the_cause(train):
    with pytest.raises(MarlError, match=r"rollout holds no transition.*ends an episode"):
        train("ippo", step_corridor, 4, 2, time_limit=0)
