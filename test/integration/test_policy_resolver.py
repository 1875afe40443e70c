"""Saved policies: loading them, training from them, and rejecting those that do not match."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from marl.training.evaluation import evaluate_experiment
from marl.training.training_run import train_experiment
from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.agents.policy_resolver import resolve_policies
from marl_core.errors import MarlError, UserError
from marl_core.storage.checkpoint import get_checkpoint_path, load_checkpoint, save_checkpoint
from marl_core.storage.run_directory import create_run_directory
from support.experiments import load_foraging

SHORT_TRAINING = ("train.steps=20000", "train.eval_episodes=2", "task.episode_steps=60")


def train_foragers(*overrides, output_directory=None):
    experiment = load_foraging(*SHORT_TRAINING, *overrides)
    run_directory = create_run_directory(experiment, "train", output_directory)
    return run_directory, train_experiment(experiment, run_directory)


@pytest.fixture(scope="module")
def unshaped_run(tmp_path_factory):
    """A run of one step without diminishing reward."""
    directory = tmp_path_factory.mktemp("unshaped") / "run"
    return train_foragers("shaping.function=none", "train.steps=1", output_directory=directory)[0]


def load_weights(run_directory):
    return load_checkpoint(get_checkpoint_path(run_directory, "swift"))[1]["actor.0.weights"]


def evaluate_foragers(*overrides):
    experiment = load_experiment_for_execution("foraging", ["world=twin", *overrides], "eval")
    return evaluate_experiment(experiment)


def test_saved_policy_reproduces_the_final_evaluation():
    run_directory, training = train_foragers("learner.hidden=[24]")
    evaluation = evaluate_foragers(f"policy={run_directory}", "episodes=2", "task.episode_steps=60")
    assert evaluation["trajectory_sha256"] == training["trajectory_sha256"]


def test_seed_trains_equally_alone_and_in_a_batch_of_runs():
    batch, result = train_foragers("runs=3", "seed=4")
    single, _ = train_foragers("seed=5")
    assert load_weights(batch / "seed_5") == pytest.approx(load_weights(single), abs=1e-4)
    assert abs(load_weights(batch / "seed_4") - load_weights(single)).max() > 0.1
    totals = [json.loads(file.read_text())["total"] for file in batch.glob("*/summary.json")]
    assert result["total"] == sorted(totals)[1]
    with pytest.raises(UserError, match="holds 3 runs; choose one"):
        evaluate_foragers(f"policy={batch}")


def test_training_continues_from_a_saved_policy():
    first, _ = train_foragers()
    second, _ = train_foragers(f"policy={first}", "seed=1", "robots.steady.policy=scripted")
    assert 0 < abs(load_weights(second) - load_weights(first)).max() < 0.05
    assert not get_checkpoint_path(second, "steady").exists()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("task.sectors=4", "number 41 is range4 in the policy and shaping.headroom in the exp"),
        ("learner.actions=behaviours", "it has 9 actions and the experiment has 4"),
        ("learner.hidden=[8]", "learner.hidden is [64, 64] in the policy and [8] in the exp"),
        ("robots.swift.name=zippy", "no checkpoint for the robot 'zippy' (it has: steady, swift)"),
        ("learn=false", "it never learned diminishing reward"),
        ("policy=scriptd", "did you mean 'scripted'?"),
    ],
)
def test_mismatched_policy_is_rejected(unshaped_run, override, message):
    experiment = load_foraging(f"policy={unshaped_run}", override)
    with pytest.raises(UserError) as error:
        resolve_policies(experiment, "team")
    assert message in str(error.value)


def test_array_of_the_wrong_shape_is_named(unshaped_run):
    metadata, parameters = load_checkpoint(get_checkpoint_path(unshaped_run, "swift"))
    parameters["actor.1.bias"] = np.zeros((1, 3), np.float32)
    save_checkpoint(Path("edited.safetensors"), metadata, parameters)
    message = r"'actor\.1\.bias' has shape \(1, 3\), not \(1, 64\), with learner\.hidden=\[64, 64\]"
    with pytest.raises(UserError, match=message):
        evaluate_foragers("policy=edited.safetensors", "shaping.function=none")


def test_invalid_checkpoint_is_named_and_not_modified(unshaped_run):
    valid_content = get_checkpoint_path(unshaped_run, "swift").read_bytes()
    arrays = {"x": np.zeros(1)}
    for content, message in [
        (pickle.dumps(arrays), "not a marl checkpoint"),
        (valid_content[:-50], "damaged"),
        (b"", "damaged"),
        (safetensors.numpy.save(arrays), "not a marl checkpoint"),
        (safetensors.numpy.save(arrays, {"marl": '{"version": 3}'}), "format 3; upgrade marl"),
    ]:
        Path("invalid.safetensors").write_bytes(content)
        with pytest.raises(UserError, match=rf"invalid\.safetensors.*{message}"):
            evaluate_foragers("policy=invalid.safetensors")
        assert Path("invalid.safetensors").read_bytes() == content


def test_diverged_policy_does_not_replace_a_checkpoint(unshaped_run):
    path = get_checkpoint_path(unshaped_run, "swift")
    original_content = path.read_bytes()
    metadata, parameters = load_checkpoint(path)
    with pytest.raises(MarlError, match="diverged"):
        save_checkpoint(path, metadata, {key: array * np.nan for key, array in parameters.items()})
    assert path.read_bytes() == original_content


def test_only_matching_shipped_experiments_default_to_pretrained():
    Path("custom.yaml").write_text("robots: 2")
    assert load_experiment_for_execution("foraging", [], "team").policy == "pretrained"
    assert load_experiment_for_execution("foraging", ["task.sectors=3"], "team").policy is None
    assert load_experiment_for_execution("custom.yaml", [], "team").policy is None


def test_return_of_the_pretrained_policy_increases_with_tau():
    def get_fast_robot_return(override):
        return evaluate_foragers("episodes=60", override)["returns"]["swift"]

    returns = {tau: get_fast_robot_return(f"shaping.tau={tau}") for tau in (1, 2, 3, 5)}
    assert all(np.diff(list(returns.values())) > 1)
    assert get_fast_robot_return("shaping.function=none") > returns[3] + 2
