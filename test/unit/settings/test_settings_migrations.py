"""Settings of format 1 are upgraded by every reader, and overrides accept the old names."""

import json
from copy import deepcopy
from pathlib import Path

import pytest
import yaml

from marl_core.errors import UserError
from marl_core.learners.registry import ALGORITHMS
from marl_core.loading.loader import load_experiment
from marl_core.settings import migrations
from marl_core.storage.manifest import parse_manifest
from marl_core.storage.run_directory import compute_stored_settings_digest, create_run_directory
from marl_core.storage.run_metadata import read_run_metadata
from marl_core.storage.sweep_grid import Variant
from marl_core.utils.printing import NOTICES_VARIABLE
from marl_core.validation import parse_experiment, parse_learner_settings
from support.files import REPOSITORY_ROOT

# An algorithm, a key's name in format 1 and in format 2, and a valid value that is no default.
RENAMED_KEYS = [
    ("dqn", "hold", "action_repeat", 7),
    ("dqn", "impatience", "idle_penalty", 0.375),
    ("dqn", "rate", "learning_rate", 0.375),
    ("dqn", "gap", "advantage_learning_alpha", 0.375),
    ("dqn", "replay", "buffer_size", 7000),
    ("dqn", "batch", "batch_size", 7),
    ("dqn", "explore", "exploration_fraction", 0.375),
    ("dqn", "caution", "cql_weight", 0.375),
    ("ippo", "rollout", "rollout_length", 7),
    ("ippo", "entropy", "entropy_coefficient", 0.375),
    ("ippo", "clip", "clip_range", 0.375),
    ("ippo", "noise", "action_std", 0.375),
    ("ippo", "trace", "gae_lambda", 0.375),
    ("sarsa_lambda", "trace", "trace_decay", 0.375),
    ("exorl", "caution", "exorl_sigma", 0.375),
    ("bayesian", "spread", "prior_std", 0.375),
    ("fuzzy_actor_critic", "spread", "action_std", 0.375),
    ("fuzzy_actor_critic", "pace", "actor_rate_ratio", 0.375),
    ("q", "cooling", "temperature_decay", 0.375),
    ("wolf_phc", "losing", "losing_step_ratio", 7),
    ("nash_q", "vagueness", "fuzzy_tolerance", 0.375),
]
# Two algorithms, and a format 1 key that had a different meaning in each.
REDEFINED_KEYS = [
    ("exorl", "dqn", "caution"),
    ("qmix", "exorl", "caution"),
    ("bayesian", "fuzzy_actor_critic", "spread"),
    ("fuzzy_actor_critic", "bayesian", "spread"),
    ("ippo", "sarsa_lambda", "trace"),
    ("continuous_q", "mappo", "trace"),
    ("behaviour_q", "q", "initial"),
    ("q", "behaviour_q", "initial"),
]
VALUE = 0.375


def write_experiment(text):
    Path("lab.yaml").write_text(f"{text}\nrobots: 2")
    return "lab.yaml"


def write_two_robots(common_learner, first_robot_learner):
    robots = [{"name": "first", "learner": first_robot_learner}, {"name": "second"}]
    Path("lab.yaml").write_text(yaml.safe_dump({"learner": common_learner, "robots": robots}))
    return "lab.yaml"


@pytest.mark.parametrize(("algorithm", "old_name", "new_name", "value"), RENAMED_KEYS)
def test_an_old_name_sets_the_new_field(algorithm, old_name, new_name, value):
    learner = {"algorithm": algorithm, old_name: value}
    assert getattr(parse_learner_settings(learner), new_name) == value
    experiment = load_experiment(write_two_robots(learner, {old_name: 2 * value}))
    values = [getattr(robot.learner, new_name) for robot in experiment.robots]
    assert values == [2 * value, value]


def test_the_table_is_tested_and_agrees_with_the_settings_classes():
    tested = {(old_name, new_name) for _, old_name, new_name, _ in RENAMED_KEYS}
    assert {(key.old_name, key.new_name) for key in migrations.RENAMED_KEYS} == tested
    for name, learner_class in ALGORITHMS.items():
        if learner_class.__module__.startswith("marl_core"):
            for field_name in learner_class.Settings.model_fields:
                assert migrations.upgrade_learner_key(field_name, name) == field_name


@pytest.mark.parametrize("version_line", ["", "version: 1"])
def test_a_file_of_format_1_may_use_either_name(version_line):
    old = f"{version_line}\nlearner: {{algorithm: q, rate: 0.5}}\nsharing: {{episodes: true}}"
    experiment = load_experiment(write_experiment(old))
    assert (experiment.version, experiment.communication.episodes) == (2, True)
    assert Path("lab.yaml").read_text().startswith(old)
    new = old.replace("rate", "learning_rate").replace("sharing", "communication")
    assert load_experiment(write_experiment(new)) == experiment


@pytest.mark.parametrize("file_name", ["trace", "gae_lambda"])
@pytest.mark.parametrize("override_name", ["trace", "gae_lambda"])
def test_an_override_replaces_the_files_value_under_either_name(file_name, override_name):
    path = write_experiment(f"learner: {{algorithm: ippo, {file_name}: 0.1}}")
    assert load_experiment(path, [f"learner.{override_name}=0.2"]).learner.gae_lambda == 0.2


def test_an_old_override_works_on_a_run_of_format_2():
    directory = str(create_run_directory(load_experiment("q"), "train"))
    overrides = ["learner.rate=0.5", "robots.swift.learner.hold=3", "sharing.episodes=true"]
    experiment = load_experiment(directory, overrides)
    learner = experiment.robots[0].learner
    assert (learner.learning_rate, learner.action_repeat) == (0.5, 3)
    assert experiment.communication.episodes


def test_the_final_algorithm_selects_the_new_name():
    overrides = ["learner.trace=0.25", "learner.algorithm=sarsa_lambda"]
    assert load_experiment("ippo", overrides).learner.trace_decay == 0.25
    path = write_experiment("learner: {trace: 0.25}")
    assert load_experiment(path, ["learner.algorithm=ippo"]).learner.gae_lambda == 0.25


@pytest.mark.parametrize(
    ("text", "overrides", "expected_message"),
    [
        ("learner:\n  rate: 0.1\n  learning_rate: 0.1", [], "line 2: learner.rate: is the old"),
        ("communication: {}\nsharing: {}", [], "line 2: sharing: is the old name of communication"),
        ("", ["learner.learning_rate=1", "learner.rate=1"], "rate=1: learner.rate: is the old"),
        ("", ["learner={hold: 2, action_repeat: 2}"], "learner.hold: is the old name"),
        ("", ["sharing.every=2", "communication.every=2"], "sharing.every: is the old name"),
        ("learner:\n  gamma: 1\n  rate: 7", [], "line 3: learner.learning_rate: should be less"),
        ("sharing:\n  every: 0", [], "line 2: communication.every: should be greater"),
        ("", ["learner.rate=7"], "learner.rate=7: learner.learning_rate: should be less"),
        ("version: 2\nlearner: {hold: 2}", [], "line 2: learner.hold: was renamed to action_rep"),
        ("version: 2\nsharing: {}", [], "line 2: sharing: was renamed to communication"),
        ("version: 3\nnovelty: 1", [], "line 1: version: is format 3; upgrade marl"),
    ],
)
def test_an_error_keeps_the_position_of_the_old_name(text, overrides, expected_message):
    with pytest.raises(UserError, match=expected_message):
        load_experiment(write_experiment(text), overrides)


def test_only_the_base_keys_of_a_plugins_algorithm_are_renamed():
    learner = {"algorithm": "lab_q", "hold": 3, "rate": 0.5, "trace": 0.5}
    expected = {"algorithm": "lab_q", "action_repeat": 3, "rate": 0.5, "trace": 0.5}
    assert migrations.upgrade_learner_settings(learner) == expected


def test_a_removed_key_is_dropped_but_still_reaches_a_robot_that_inherited_it():
    data = {
        "learner": {"algorithm": "fictitious_play", "rate": VALUE},
        "robots": [
            {"name": "first", "learner": {"algorithm": "q"}},
            {"name": "second", "learner": {"algorithm": "minimax_dqn", "gap": 0, "shared": False}},
        ],
    }
    migrations.upgrade_settings(data)
    assert data["learner"] == {"algorithm": "fictitious_play"}
    assert [robot["learner"] for robot in data["robots"]] == [
        {"algorithm": "q", "learning_rate": VALUE},
        {"algorithm": "minimax_dqn"},
    ]


def test_a_removed_key_gets_a_notice_in_a_file_and_is_an_error_in_an_override(capsys, monkeypatch):
    monkeypatch.setenv(NOTICES_VARIABLE, "")
    load_experiment(write_experiment("learner: {algorithm: coordination_vi, initial: 5}"))
    assert "line 1: learner.initial has no effect on coordination_vi" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"learner\.initial=5: learner\.initial"):
        load_experiment("opt_in", ["learner.initial=5"])


@pytest.mark.parametrize(("previous", "algorithm", "old_name"), REDEFINED_KEYS)
def test_an_old_key_does_not_carry_over_to_another_meaning(previous, algorithm, old_name):
    new_name = migrations.upgrade_learner_key(old_name, algorithm)
    default = getattr(load_experiment(algorithm).learner, new_name)
    for common_values, robot_values in [({old_name: VALUE}, {}), ({}, {old_name: VALUE})]:
        path = write_two_robots({"algorithm": previous, **common_values}, robot_values)
        for algorithm_key in ("learner.algorithm", "robots.first.learner.algorithm"):
            learner = load_experiment(path, [f"{algorithm_key}={algorithm}"]).robots[0].learner
            assert getattr(learner, new_name) == default


def test_an_old_key_without_an_algorithm_belongs_to_the_default_algorithm():
    path = write_two_robots({"caution": VALUE}, {"algorithm": "exorl"})
    first, second = load_experiment(path).robots
    assert (first.learner.exorl_sigma, second.learner.cql_weight) == (0.2, VALUE)
    assert load_experiment(path, ["learner.algorithm=exorl"]).learner.exorl_sigma == 0.2


@pytest.mark.parametrize(("common", "algorithm", "old_name"), REDEFINED_KEYS)
def test_a_robot_stored_by_the_first_release_keeps_its_inherited_value(common, algorithm, old_name):
    common_name = migrations.upgrade_learner_key(old_name, common)
    robot_name = migrations.upgrade_learner_key(old_name, algorithm)
    path = write_two_robots(
        {"algorithm": common, old_name: VALUE}, {"algorithm": algorithm, old_name: VALUE}
    )
    experiment = load_experiment(path)
    directory = create_run_directory(experiment, "train")
    assert load_experiment(str(directory)) == experiment

    # Release 0.1.0 omitted the robot's value, because it equalled the experiment's.
    stored = experiment.to_dict() | {"version": 1}
    stored["learner"][old_name] = stored["learner"].pop(common_name)
    del stored["robots"][0]["learner"][robot_name]
    (directory / "experiment.yaml").write_text(yaml.safe_dump(stored))
    assert load_experiment(str(directory)) == experiment
    assert parse_experiment(stored) == experiment
    assert Variant(changes={}, settings=deepcopy(stored)).experiment == experiment
    manifest_text = json.dumps({"version": 1, "run": "run", "experiment": stored})
    assert parse_manifest(manifest_text, "bag").parse_experiment("bag") == experiment
    changed = load_experiment(str(directory), [f"robots.second.learner.algorithm={algorithm}"])
    assert getattr(changed.robots[1].learner, robot_name) != VALUE


@pytest.mark.parametrize("command", ["train", "team"])
def test_a_run_of_the_first_release_loads_and_still_matches_its_digest(command):
    directory = REPOSITORY_ROOT / "test/stored/1" / command
    assert load_experiment(str(directory)).version == 2
    assert compute_stored_settings_digest(directory) == read_run_metadata(directory).settings
