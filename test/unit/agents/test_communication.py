"""Sightings, shared episodes, policy mixing and the validation of teammates' messages."""

import numpy as np
import pytest

from marl_core.communication.expertness import ExpertnessTracker, compute_mixing_weights
from marl_core.communication.messages import REWARD_COLUMN, TeammateMessage
from marl_core.errors import UserError
from marl_core.loading.loader import load_experiment
from marl_core.referee.observation_builder import ObservationBuilder
from marl_core.referee.referee import Referee
from marl_core.settings.communication import CommunicationSettings
from support.agents import FULL_COMMUNICATION, create_training_runner
from support.scenes import PosedReferee


def create_runner(name, *overrides):
    return create_training_runner(load_experiment(name, overrides))


def test_mixing_weights_equal_known_values():
    def compute_weight_rows(rule, expertness):
        settings = CommunicationSettings(policies=rule)
        column = np.array(expertness, float)[:, None]
        return np.hstack([compute_mixing_weights(settings, column, index) for index in range(3)]).T

    expected = [(2 / 5, 6 / 35, 3 / 7), (0, 2 / 5, 3 / 5), (0, 0, 1)]
    assert compute_weight_rows("experts", (1, 3, 6)) == pytest.approx(np.array(expected))
    assert compute_weight_rows("weighted", (1, 3, 6))[0] == pytest.approx((0.1, 0.3, 0.6))
    assert compute_weight_rows("weighted", (-1, 1, 4))[1] == pytest.approx((0.1, 0.3, 0.6))
    assert compute_weight_rows("average", (1, 3, 6))[2] == pytest.approx([1 / 3] * 3)


def test_expertness_measures_equal_known_values():
    tracker = ExpertnessTracker(run_count=1)
    tracker.add_step(np.array([[5.0, -2]]), np.ones((1, 2)), np.array([[1, 0]]))
    expected = [
        ("gradient", 3),
        ("gradient", 0),  # nothing has changed since the previous call
        ("normal", 3),
        ("absolute", 7),
        ("positive", 5),
        ("negative", 2),
        ("average_move", 0.5),
    ]
    assert [(name, tracker.compute_expertness(name).item()) for name, _ in expected] == expected


def test_sighting_gives_the_features_of_a_longer_sensor_range():
    poses = [(-0.9, 0.1, 2), (0.1, -0.9, 1), (1.1, 1.1, 0), (0.2, -0.4, -1)]
    bodies = np.array([[(*pose, 0.1, 0.05, 0) for pose in poses]])

    def observe(sight):
        overrides = ["communication.sightings=true", f"task.sight={sight}"]
        experiment = load_experiment("pursuit", overrides)
        referee = Referee(experiment, np.zeros(1, int))
        referee.reset(np.ones(1, bool), np.zeros(1, int))
        features = referee.step(bodies, np.zeros((1, 4), int)).features
        ObservationBuilder(referee.task, experiment.task).build(bodies, features)
        return referee.task.spec, features

    task_spec, features = observe(sight=0.6)
    _, expected = observe(sight=9)
    assert not features[0, 0, task_spec.observation.get_index("rival0.seen")]
    codec = task_spec.sighting_codec
    codec.merge_sighting(features[:, 0], codec.encode_sighting(features[:, 1]))
    columns = [index for index, name in enumerate(task_spec.features) if name.startswith("rival0")]
    assert features[0, 0, columns] == pytest.approx(expected[0, 0, columns], abs=1e-5)


@pytest.mark.parametrize("function", ["none", "negative_step"])
def test_replayed_episode_gives_the_senders_table_and_holds_only_raw_rewards(function):
    runner = create_runner(
        "q",
        "learner.epsilon=1",
        "learner.learning_rate=0.5",
        "learner.schedule=constant",
        "learner.idle_penalty=0",
        "task.nest=false",
        "task.food=30",
        f"shaping.function={function}",
        "shaping.tau=1",
        "communication.episodes=true",
    )
    sender, receiver = runner.communicators.values()
    messages, create_message = [], sender.create_message

    def intercept_message(timestep, column):
        messages.append(create_message(timestep, column))
        return TeammateMessage()

    sender.create_message = intercept_message
    receiver.create_message = lambda timestep, column: TeammateMessage()
    for _ in range(1001):
        runner.step()
    tables = runner.agents[0].learner.tables["policy"]
    tables[1] = 0
    receiver.receive_messages(runner.env.timestep, 1, [(0, messages[-1])])
    assert tables[1] == pytest.approx(tables[0], abs=1e-5)
    assert (tables.min() < -0.4) == (function != "none")
    rows = messages[-1].episodes[0].rows
    assert rows.shape[1] == len(runner.env.task.features) + 3
    assert rows[:, REWARD_COLUMN].min() == 0
    assert rows[:, REWARD_COLUMN].sum() > 2


def test_teammate_reward_follows_the_team_weight_and_radius():
    def get_teammate_rewards(*overrides):
        scene = PosedReferee("foraging", "robots=3", "learner.team_reward=true", *overrides)
        scene.food[:] = np.nan
        scene.food[:2] = [(0.5, 0), (-0.9, 0)]
        return scene.judge((0, 0, 0), (0.5, 0, 0), (-0.9, 0, 0)).mates_reward[0].tolist()

    assert get_teammate_rewards() == get_teammate_rewards("learner.team_radius=9") == [2, 1, 1]
    assert get_teammate_rewards("learner.team_weight=0") == [0, 0, 0]
    assert get_teammate_rewards("learner.team_weight=0.5", "learner.team_radius=0.6") == [0.5, 0, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"sighting": [1.0] * 5}, "sighting has 5 numbers, not 6"),
        ({"sighting": [np.inf] * 6}, "not finite"),
        ({"expertness": np.nan}, "not finite"),
        ({"policy": [0.0] * 7}, "policy has 7 numbers"),
        ({"episode_rows": [0.0] * 23}, "episode has 23 numbers"),
        ({"episode_rows": [7.0] * 22}, "an action index outside 0 to"),
    ],
)
def test_malformed_message_is_rejected(content, message):
    empty = {"sighting": [], "episode_rows": [], "terminated": False, "policy": [], "expertness": 0}
    communicator = create_runner("hunter_grid", *FULL_COMMUNICATION).communicators[0]
    with pytest.raises(ValueError, match=message):
        communicator.validate_message(1, **empty | content)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("q communication.sightings=true", "only pursuit and hunter_grid"),
        ("dqn communication.policies=average", "cannot share"),
        ("sarsa communication.episodes=true", "cannot replay"),
        ("sarsa communication.episodes=true learn=false", "cannot replay"),
        ("keepaway learner.algorithm=q communication.episodes=true", "only at some steps"),
        ("matching_pennies learner.algorithm=q communication.policies=average", "equal rewards"),
        ("vqql communication.policies=average", "cannot be mixed"),
        (
            "q communication.policies=average robots.swift.learner.algorithm=sarsa",
            "steady has other settings",
        ),
        (
            "hunter_grid communication.policies=average learner.features.awareness=1",
            "at most 500,000",
        ),
    ],
)
def test_unsupported_communication_is_rejected(arguments, message):
    with pytest.raises(UserError, match=message):
        create_runner(*arguments.split())
