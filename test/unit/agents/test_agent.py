"""What an agent passes to its task and its learner, and the inputs that it rejects."""

import pickle

import numpy as np
import pytest

import marl
from marl_core.errors import MarlError
from marl_core.loading.loader import load_experiment
from marl_core.tasks.foraging.task import Foraging
from support.agents import create_evaluation_runner, create_training_runner
from support.experiments import load_foraging

ENV_COUNT = 3


def create_foraging_runner(*overrides):
    return create_evaluation_runner(load_foraging("world=twin", *overrides), ENV_COUNT)


@pytest.mark.parametrize(
    ("policy", "method"),
    [("scripted", "script"), ("scripted", "behave"), ("untrained", "behave"), ("random", "behave")],
)
def test_behave_and_script_receive_exactly_the_declared_features(monkeypatch, policy, method):
    original, received = getattr(Foraging, method), []

    def record_features(task, role, features, *arguments):
        received.append(features.tolist())
        return original(task, role, features, *arguments)

    monkeypatch.setattr(Foraging, method, record_features)
    runner = create_foraging_runner(f"policy={policy}", "learner.actions=behaviours")
    runner.step()
    feature_count = len(runner.env.task.features)
    expected = runner.env.timestep.features.swapaxes(0, 1).reshape(2 * ENV_COUNT, feature_count)
    assert received == [expected.tolist()]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("field", "index", "message"),
    [
        ("features", (2, 1, 0), r"observation of steady is not finite: feature 0 \(own\.speed\)"),
        ("reward", (2, 1), "the reward or the guidance of steady is not finite"),
    ],
)
def test_non_finite_input_is_named(field, index, message, value):
    runner = create_foraging_runner()
    runner.step()
    getattr(runner.env.timestep, field)[index] = value
    with pytest.raises(MarlError, match=message):
        runner.agents[0].act(runner.env.timestep, np.arange(2))


@pytest.mark.parametrize("policy", ["untrained", "pretrained", "scripted", "random", "idle"])
def test_frozen_agent_has_no_learner(policy):
    (agent,) = create_foraging_runner(f"policy={policy}").agents
    assert agent.learner is None
    assert agent.has_parameters == (policy in ("untrained", "pretrained"))


def test_learner_receives_the_continuous_action_that_led_to_the_step():
    experiment = load_foraging("learner.algorithm=ippo", "learner.actions=continuous")
    runner = create_training_runner(experiment, ENV_COUNT)
    (agent,) = runner.agents
    runner.step()
    sent_actions = agent.policy.samples.actions.clip(-1, 1)
    runner.step()
    assert sent_actions.all()
    assert (agent.timestep.continuous_actions == sent_actions).all()


@pytest.mark.parametrize(("name", "policy"), [("foraging", "pretrained"), ("q", "checkpoint")])
def test_pickled_policy_selects_the_same_actions(name, policy, tmp_path):
    if policy == "checkpoint":
        create_training_runner(load_experiment(name, [])).save_checkpoints(0, tmp_path)
        policy = str(tmp_path)
    original = marl.load_policy(name, "swift", policy=policy)
    copy = pickle.loads(pickle.dumps(original))
    observations = np.random.default_rng(0).random((20, len(original.features)))
    assert [copy(row) for row in observations] == [original(row) for row in observations]
