"""Overrides from the command line and from Python values."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from marl_core.errors import UserError
from marl_core.loading.loader import load_experiment
from marl_core.settings.overrides import flatten_overrides
from marl_core.storage.run_directory import create_run_directory
from support.experiments import load_foraging

KEY_PARTS = (
    *("robots", "swift", "0", "task", "shaping", "learner", "tau", "name", "policy"),
    *("teams", "team", "foragers", "max_speed", "algorithm", "hidden"),
)
VALUES = ("", "1", "-1", "x", "[]", "{}", "[1, [2]]", "{a: 1}", "[{}]", "~x", "*a", "'", "1e3")


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("shaping.tua=3", "did you mean 'tau'?"),
        ("shapping.tau=3", "did you mean 'shaping'?"),
        ("shaping.tau=-1", "shaping.tau=-1: shaping.tau: should be greater than 0 (got '-1')"),
        ("shaping.tau=nan", "finite"),
        ("shaping.tau=", "shaping.tau: has no value; it should be a valid number"),
        ("episodes=2.5", "valid integer"),
        ("episodes=1e999", "finite"),
        ("world=mars", "'twin', 'gazebo', 'emulated'"),
        ("learner.algorithm=dnq", "did you mean 'dqn'?"),
        ("task=foraging", "should be a group of settings"),
        ("robots.swfit.max_speed=0.2", "unknown robot 'swfit'; did you mean 'swift'?"),
        ("robots=33", "at most 32 robots"),
        ("robots=0", "at least 1"),
        ("robots.swift.name.x=1", "'name' has no settings inside it"),
        ("teams.blue.policy=idle", "unknown team 'blue'; choose from foragers"),
        ("robots.swift.team=forager", "did you mean 'foragers'?"),
        ("learner.actions=continuous", "'primitives' or 'behaviours'"),
        ("tau", "write key=value"),
    ],
)
def test_an_invalid_override_gives_a_one_line_error(override, expected_message):
    with pytest.raises(UserError) as error:
        load_foraging(override)
    assert expected_message in str(error.value)
    assert "\n" not in str(error.value)


@given(st.lists(st.sampled_from(KEY_PARTS), min_size=1, max_size=4), st.sampled_from(VALUES))
def test_any_override_either_loads_or_raises_a_user_error(key_parts, value):
    try:
        assert load_foraging(f"{'.'.join(key_parts)}={value}").robots
    except UserError as error:
        assert str(error)


def test_stored_settings_load_again_and_accept_overrides():
    experiment = load_foraging(
        "robots=3", "robots.robot2.shaping.tau=9", "learner.learning_rate=1e-5"
    )
    directory = create_run_directory(experiment, "train")
    stored = yaml.safe_load((directory / "experiment.yaml").read_text())
    assert stored["task"]["refill_steps"] == 210
    assert load_experiment(str(directory)) == experiment
    overridden = load_experiment(str(directory), ["shaping.tau=5"])
    assert [robot.shaping.tau for robot in overridden.robots] == [5, 9, 5]


def test_python_values_give_the_same_experiment_as_their_text():
    values = {
        "learn": False,
        "seed": np.int64(3),
        "train": {"steps": 1e4},
        "policy": Path("runs/a, #2"),
        "learner": {"hidden": (8, np.int32(4)), "gamma": "0.5"},
        "shaping": {"tau_range": None},
        "robots": [{"name": "no", "frozen": True, "start": np.zeros(3)}],
    }
    overrides = flatten_overrides(values)
    experiment = load_foraging(*overrides)
    assert experiment == load_foraging(*map(str, overrides))
    assert (experiment.train.steps, list(experiment.learner.hidden)) == (10_000, [8, 4])
    assert (experiment.robot_names, experiment.robots[0].frozen) == (["no"], True)
    assert overrides == flatten_overrides(values)  # loading did not modify them


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"seed": True}, "seed=true: seed: should be a valid integer"),
        ({"shaping": {"tau": -1}}, "shaping.tau=-1: shaping.tau: should be greater than 0"),
        ({"shaping": {"tau": float("nan")}}, "finite"),
    ],
)
def test_an_invalid_python_value_is_named(values, expected_message):
    with pytest.raises(UserError, match=expected_message):
        load_foraging(*flatten_overrides(values))
