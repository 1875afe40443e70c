"""Saving and restoring the state of a `Stateful` object."""

from array import array
from pathlib import Path

import numpy as np
import pytest

from marl_core.errors import UserError
from marl_core.storage import resume_state
from marl_core.storage.migrations.key_rules import rename_keys
from marl_core.utils.state import AttributeState, Stateful, flatten_state

STATE_PATH = Path("state.safetensors")


class PluginHelper:
    KEPT = ("count",)

    def __init__(self):
        self.count = 0


class PluginTask(AttributeState):
    KEPT = ("score", "_timers", "helper")

    def __init__(self):
        self.score = 0.0
        self._timers = np.zeros(2, np.int64)
        self.helper = PluginHelper()


class Owner(Stateful):
    def __init__(self, weight_count=3):
        self.step_count = 0
        self.weights = [np.zeros(weight_count)]
        self.history = array("d")
        self.generator = np.random.default_rng(0)
        self.task = PluginTask()

    def state_dict(self):
        return {
            "step_count": self.step_count,
            "weights": self.weights,
            "history": self.history,
            "generator": self.generator,
            "task": self.task,
            "absent": None,
        }

    def load_state_dict(self, state):
        self.step_count = int(state["step_count"])
        super().load_state_dict(state)


def test_every_type_of_state_is_restored_under_its_literal_key():
    saved = Owner()
    saved.step_count = 7
    saved.weights[0][:] = saved.generator.random(3)
    saved.history.extend([1.5, 2.5])
    saved.task.score = 0.5
    saved.task._timers[:] = (4, 5)
    saved.task.helper.count = 2
    arrays = flatten_state(saved)
    expected_keys = [
        "step_count",
        "weights.0",
        "history",
        "generator",
        "task.score",
        "task.timers",
        "task.helper.count",
    ]
    assert list(arrays) == expected_keys
    resume_state.FORMAT.save(STATE_PATH, {}, arrays)

    restored = Owner()
    resume_state.restore_state(restored, STATE_PATH)
    np.testing.assert_equal(flatten_state(restored), arrays)
    assert restored.generator.random() == saved.generator.random()


def test_state_that_does_not_fit_is_reported_with_its_key():
    arrays = flatten_state(Owner())
    resume_state.FORMAT.save(STATE_PATH, {}, arrays)
    with pytest.raises(UserError, match=r"'weights\.0' has shape \(3,\).* require \(4,\)"):
        resume_state.restore_state(Owner(weight_count=4), STATE_PATH)
    del arrays["task.timers"]
    resume_state.FORMAT.save(STATE_PATH, {}, arrays)
    with pytest.raises(UserError, match=r"'task\.timers' is missing"):
        resume_state.restore_state(Owner(), STATE_PATH)


def test_a_key_rule_matches_only_whole_segments():
    arrays = {"loop.seen.step": 1, "loop.unseen.step": 2, "seen": 3}
    expected = {"loop.timestep.step": 1, "loop.unseen.step": 2, "timestep": 3}
    assert rename_keys(arrays, [("seen", "timestep")]) == expected
