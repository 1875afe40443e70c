"""What robots inherit, and which learner settings carry over to another algorithm."""

from collections import defaultdict
from pathlib import Path

import pytest
import yaml

from marl_core.errors import UserError
from marl_core.learners.registry import ALGORITHMS
from marl_core.loading.loader import load_experiment
from marl_core.storage.run_directory import create_run_directory
from marl_core.utils.paths import list_shipped_experiments
from marl_core.validation import parse_experiment
from support.experiments import load_foraging

# Each entry is two algorithms and a key that both have.
REDEFINED_KEYS = [
    ("ippo", "fuzzy_actor_critic", "action_std"),
    ("fuzzy_actor_critic", "mappo", "action_std"),
    ("behaviour_q", "q", "initial"),
    ("q", "behaviour_q", "initial"),
    ("q", "dqn", "learning_rate"),
]
EQUIVALENT_KEYS = [
    ("dqn", "vdn", "cql_weight"),
    ("dqn", "ippo", "learning_rate"),
    ("dqn", "q", "epsilon"),
    ("hysteretic_q", "hysteretic_dqn", "hysteresis"),
    ("sarsa_lambda", "continuous_q", "trace_decay"),
    ("q", "nash_q", "initial"),
]
VALUE = 0.375  # valid for all of these keys, and the default of none


def write_experiment(learner, first_robot_learner=None):
    robots = [{"name": "first", "learner": first_robot_learner or {}}, {"name": "second"}]
    settings = {"learner": learner, "robots": robots, "train": {"steps": 1}}
    Path("lab.yaml").write_text(yaml.safe_dump(settings))
    return "lab.yaml"


def test_robots_inherit_what_they_do_not_set():
    overrides = ("shaping.window=7", "robots.swift.shaping.tau=9", "shaping.tau:=4")
    swift, steady = load_foraging(*overrides).robots
    assert (swift.shaping.window, swift.shaping.tau) == (7, 9)
    assert (steady.shaping.window, steady.shaping.tau) == (7, 4)


def test_robots_inherit_from_their_team_in_a_stored_run_too():
    overrides = ["robots=5", "robots.robot1.max_speed=0.1", "policy=idle"]
    experiment = load_experiment("pursuit", overrides)
    directory = str(create_run_directory(experiment, "train"))
    assert load_experiment(directory) == experiment
    overridden = load_experiment(directory, ["teams.hunters.max_speed=0.2"])
    speeds = [robot.effective_max_speed for robot in overridden.robots]
    assert speeds == [0.1, 0.2, 0.2, 0.2, 0.22]
    policies = [overridden.get_policy(robot) for robot in overridden.robots]
    assert policies == ["idle"] * 4 + ["scripted"]


def test_changing_the_algorithm_keeps_the_settings_that_still_apply():
    for override in ("learner.algorithm=qmix", "robots.hunter1.learner.algorithm=qmix"):
        learner = load_experiment("pursuit", [override]).robots[0].learner
        assert (learner.algorithm, learner.action_repeat) == ("qmix", 5)
        assert learner.actions == "primitives"
    with pytest.raises(UserError, match="unknown setting 'epochs'"):
        load_experiment("pursuit", ["learner.epochs=2", "learner.algorithm=qmix"])
    assert load_experiment("cliff", ["learner.algorithm=dqn"]).learner.learning_rate == 1e-3
    assert load_experiment("cliff", ["learner.algorithm=q"]).learner.learning_rate == 0.5


@pytest.mark.parametrize(("previous", "algorithm", "key"), REDEFINED_KEYS + EQUIVALENT_KEYS)
def test_a_setting_carries_over_only_with_its_meaning(previous, algorithm, key):
    default = getattr(load_experiment(write_experiment({"algorithm": algorithm})).learner, key)
    expected = VALUE if (previous, algorithm, key) in EQUIVALENT_KEYS else default
    for common_values, robot_values in [({key: VALUE}, {}), ({}, {key: VALUE})]:
        path = write_experiment({"algorithm": previous, **common_values}, robot_values)
        for algorithm_key in ("learner.algorithm", "robots.first.learner.algorithm"):
            learner = load_experiment(path, [f"{algorithm_key}={algorithm}"]).robots[0].learner
            assert getattr(learner, key) == expected


@pytest.mark.parametrize(("common", "algorithm", "key"), REDEFINED_KEYS)
def test_a_stored_robot_keeps_a_redefined_value_that_equals_the_experiments(common, algorithm, key):
    path = write_experiment({"algorithm": common, key: VALUE}, {"algorithm": algorithm, key: VALUE})
    experiment = load_experiment(path)
    assert load_experiment(str(create_run_directory(experiment, "train"))) == experiment


def test_settings_without_an_algorithm_belong_to_the_default_if_a_robot_uses_it():
    path = write_experiment({"learning_rate": VALUE}, {"algorithm": "q"})
    tabular_default = load_experiment("q").learner.learning_rate
    learning_rates = [robot.learner.learning_rate for robot in load_experiment(path).robots]
    assert learning_rates == [tabular_default, VALUE]
    assert load_experiment(path, ["learner.algorithm=q"]).learner.learning_rate == tabular_default
    Path(path).write_text(
        "learner: {learning_rate: 0.5}\nrobots: [{name: a, learner: {algorithm: q}}]"
    )
    assert load_experiment(path).robots[0].learner.learning_rate == 0.5


def test_every_key_that_unrelated_algorithms_share_has_been_classified():
    declaring_classes = defaultdict(set)
    for learner_class in ALGORITHMS.values():
        bases = learner_class.Settings.__mro__
        for key in learner_class.Settings.model_fields:
            declaring_class = [base for base in bases if key in getattr(base, "model_fields", ())][
                -1
            ]
            if declaring_class.__module__.startswith("marl_core"):
                declaring_classes[key].add(declaring_class)
    shared_keys = {key for key, classes in declaring_classes.items() if len(classes) > 1}
    assert shared_keys <= {key for _, _, key in REDEFINED_KEYS + EQUIVALENT_KEYS} | {"friends"}


@pytest.mark.parametrize("algorithm_key", ["learner.algorithm", "robots.row.learner.algorithm"])
@pytest.mark.parametrize("name", ["matching_pennies", "climbing", "own_payoffs"])
def test_any_algorithm_can_be_selected_for_a_game_and_survives_serialization(name, algorithm_key):
    for algorithm in ALGORITHMS:
        experiment = load_experiment(name, [f"{algorithm_key}={algorithm}"])
        assert parse_experiment(experiment.to_dict()) == experiment


def test_serialization_keeps_the_digest_that_a_launcher_and_its_nodes_compare():
    for name in set(ALGORITHMS) & set(list_shipped_experiments()):
        experiment = load_experiment(name, ["world=emulated"])
        reloaded = parse_experiment(experiment.to_dict())
        assert reloaded.compute_settings_digest() == experiment.compute_settings_digest()
