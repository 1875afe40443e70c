"""Parsing plain data, and deriving variants of an experiment."""

from copy import deepcopy
from typing import get_args

import pytest

from marl_core.loading.loader import load_experiment
from marl_core.scene.arena import BALL
from marl_core.settings.errors import SettingsError
from marl_core.settings.experiment import RESERVED_NAMES
from marl_core.settings.world_traits import WORLD_TRAITS, WorldName
from marl_core.validation import derive_experiment, parse_experiment
from support.experiments import load_foraging


def test_a_variant_equals_the_experiment_with_the_same_overrides():
    original = load_foraging("train.envs=4")
    robots = [robot.replace(policy="random") for robot in original.robots]
    variant = derive_experiment(original, world="twin", train={"steps": 50}, robots=robots)
    assert original == load_foraging("train.envs=4")
    assert variant == load_foraging(
        "train.envs=4",
        "world=twin",
        "train.steps=50",
        "robots.swift.policy=random",
        "robots.steady.policy=random",
    )


@pytest.mark.parametrize(
    ("name", "changes", "expected_key"),
    [
        ("foraging", {"seeed": 1}, ("seeed",)),
        ("foraging", {"train": {"steps": 0}}, ("train", "steps")),
        ("foraging", {"world": "twin", "gui": True}, ("gui",)),
        ("pursuit", {"task": {"size": 1}}, ("task", "size")),
        ("cliff", {"world": "gazebo"}, ("world",)),
    ],
)
def test_an_invalid_variant_is_rejected_with_its_key(name, changes, expected_key):
    with pytest.raises(SettingsError) as error:
        derive_experiment(load_experiment(name), **changes)
    assert error.value.key == expected_key


def test_replacing_a_value_of_a_section_validates_it():
    with pytest.raises(SettingsError, match="max_speed: its profile allows at most"):
        load_foraging().robots[0].replace(max_speed=0.4)


def test_parsing_does_not_modify_its_input():
    data = {"learner": {"rate": 0.5}, "robots": [{"name": "swift", "learner": {"hold": 2}}]}
    original = deepcopy(data)
    assert parse_experiment(data).robots[0].learner.action_repeat == 2
    assert data == original


def test_a_plugins_settings_are_kept_unchecked_if_plugins_are_not_imported():
    data = {
        "plugins": ["/missing/lab.py"],
        "task": {"name": "lab_task", "goal": 3},
        "learner": {"algorithm": "lab_q", "rate": 0.5},
        "robots": [{"name": "swift", "team": "explorers"}],
    }
    experiment = parse_experiment(data, import_plugins=False)
    assert not experiment.is_task_registered
    assert (experiment.task.goal, experiment.robots[0].learner.rate) == (3, 0.5)
    assert derive_experiment(experiment, seed=5).task == experiment.task


def test_every_world_has_traits():
    assert set(WORLD_TRAITS) == set(get_args(WorldName))


def test_no_robot_can_have_the_name_of_the_ball():
    assert BALL in RESERVED_NAMES
