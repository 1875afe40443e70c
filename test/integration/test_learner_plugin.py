"""The example learner plugin, and the error for a plugin with the interface of release 0.1.0."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from marl import extend
from marl_core.learners.wrappers.action_repeat import ActionRepeatPolicy
from marl_core.learners.wrappers.base import LearnerWrapper
from support.files import REPOSITORY_ROOT
from support.in_process import run_command

OLD_IMPORTS = "from marl.extend import Array, Experience, Job, Learner, LearnerSettings, register"
OLD_CLASS = """
from marl.extend import Learner, LearnerSettings, register

class Old(Learner):
    Settings = LearnerSettings
    KEPT = ()
    def __init__(self, settings, job): ...
    def act(self, now): ...
    def learn(self, now): ...
    def save(self, run, robot): ...
    def load(self, run, robot, arrays): ...

register("old", Old)
"""


@pytest.mark.parametrize("source", [OLD_IMPORTS, OLD_CLASS], ids=["imports", "class"])
def test_plugin_with_the_old_interface_is_pointed_to_the_changelog(source):
    Path("old.py").write_text(source)
    completed = run_command("train", "foraging", "plugins=[old.py]", "learner.algorithm=old")
    assert completed.returncode == 2
    assert "old.py, line" in completed.stderr
    assert '"Upgrading a learner plugin" in CHANGELOG.md' in completed.stderr


@pytest.mark.parametrize("action_repeat", [1, 3])
def test_example_learns_the_discounted_value_with_any_action_repeat(monkeypatch, action_repeat):
    """Episodes of 4 and 5 steps pay 1 for each step, so the one state has the value 2."""
    monkeypatch.setattr(extend, "register", lambda name, entry: None)
    learner_class = runpy.run_path(str(REPOSITORY_ROOT / "examples/linear_q.py"))["LinearQ"]
    settings = learner_class.Settings(action_repeat=action_repeat, gamma=0.5, learning_rate=0.5)
    spec = extend.LearnerSpec((0,), (0,), 2, observation_size=1, action_count=1, total_steps=300)
    linear_q = learner_class(settings, spec)
    learner = LearnerWrapper(linear_q, ActionRepeatPolicy(linear_q.policy, spec, settings))
    timestep = extend.AgentTimeStep.allocate(spec, settings.gamma)
    timestep.observations[:] = 1
    episode_lengths = np.array([4, 5])
    for iteration in range(spec.total_steps):
        timestep.step[0] = iteration % (episode_lengths + 1)
        timestep.truncated[0] = timestep.step[0] == episode_lengths
        timestep.rewards[0] = timestep.step[0] > 0
        learner.policy.act(timestep)
        learner.learn(timestep)
    assert learner.get_parameters(0, 0)["weights"].item() == pytest.approx(2)
