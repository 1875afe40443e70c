"""Loading experiments and policies through the Python API."""

from pathlib import Path

import numpy as np
import pytest

import marl
from marl import extend


def test_overrides_are_nested_or_dotted_python_values():
    overrides = {"shaping.window": np.int64(7), "policy": Path("a, b: #c"), "learn": False}
    experiment = marl.load("foraging", shaping={"tau": 1e-5, "tau_range": None}, **overrides)
    settings = marl.load(experiment, learner={"hidden": np.array([3, 4])}).settings
    assert (settings.shaping.tau, settings.shaping.tau_range) == (1e-5, None)
    assert (settings.shaping.window, settings.learner.hidden) == (7, [3, 4])
    assert (settings.policy, settings.learn) == (str(Path("a, b: #c").absolute()), False)
    assert marl.load(experiment, policy=None).settings.policy is None


def test_load_suggests_the_nearest_key():
    with pytest.raises(marl.UserError, match="did you mean 'tau'"):
        marl.load("foraging", shaping={"tua": 1})


def test_the_two_public_experiment_types_have_distinct_class_names():
    experiment = marl.load("foraging")
    assert isinstance(experiment, marl.Experiment)
    assert isinstance(experiment.settings, extend.Experiment)
    assert marl.Experiment.__name__ != extend.Experiment.__name__


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, r"observation of swift is not finite: feature 3 \(\S+\) is nan"),
        (-np.inf, "feature 3 .* is -inf"),
        (1e300, "feature 3 .* is inf"),
        ("text", "cannot be converted to numbers"),
    ],
)
def test_policy_rejects_an_observation_that_is_not_finite(value, message):
    policy = marl.load_policy("foraging", "swift")
    observation = [0.0] * len(policy.features)
    observation[3] = value
    with pytest.raises(marl.UserError, match=message):
        policy(observation)
