"""ONNX policies. A copy of a shipped policy must act exactly as the original does."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from marl import parallel_env
from marl_core.errors import UserError
from marl_core.storage.checkpoint import load_checkpoint
from marl_core.utils.paths import POLICIES_DIRECTORY
from support.commands import SHORT_RUN
from support.experiments import evaluate_on_twin
from support.in_process import run_command
from support.onnx_models import (
    EXPORT_DIRECTORY,
    TELEMETRY_VARIABLES,
    export_network,
    export_pretrained_policy,
)

FEATURE_COUNT = len(load_checkpoint(POLICIES_DIRECTORY / "foraging/swift.safetensors")[0].features)


def test_one_file_drives_a_whole_team_with_continuous_actions():
    export_pretrained_policy("pursuit", "hunter1")
    overrides = ("episodes=2", "task.episode_steps=200")
    expected = evaluate_on_twin("pursuit", *overrides)
    exported = evaluate_on_twin("pursuit", f"policy={EXPORT_DIRECTORY}/hunter1.onnx", *overrides)
    assert exported["returns"] == expected["returns"]
    assert expected["total"]


@pytest.mark.parametrize(
    ("input_size", "bias", "message"),
    [
        (5, np.zeros(9), f"one row of {FEATURE_COUNT} float32"),
        (FEATURE_COUNT, np.zeros(4), "has 4 numbers.*each of 9"),
        (FEATURE_COUNT, np.full(9, np.nan), "not finite"),
        (FEATURE_COUNT, np.full(1, 9), "outside 0 to 8"),
    ],
)
def test_model_with_wrong_inputs_or_outputs_is_rejected(input_size, bias, message):
    export_network("bad.onnx", [(np.zeros((input_size, len(bias))), bias)])
    with pytest.raises(UserError, match=f"bad.onnx does not fit swift: .*{message}"):
        evaluate_on_twin("foraging", "policy=bad.onnx")


def test_damaged_model_gives_a_one_line_error():
    Path("bad.onnx").write_text("not a model")
    completed = run_command("team", "foraging", "policy=bad.onnx")
    assert (completed.returncode, completed.stderr.count("\n"), Path("runs").exists()) == (
        2,
        1,
        False,
    )


def export_linear_policy(path, metadata=None, extra_nodes=(), constants=()):
    """`extra_nodes` lead from `layer0`, the scores, to `output`."""
    export_network(path, [(np.random.default_rng(0).normal(size=(FEATURE_COUNT, 9)), np.zeros(9))])
    model = onnx.load(path)
    if extra_nodes:
        model.graph.node.extend(extra_nodes)
        model.graph.initializer.extend(constants)
        model.graph.output[0].name = "output"
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)


def test_telemetry_is_disabled_before_the_import():
    export_linear_policy("policy.onnx")
    script = """
import os, sys, marl

def report_variable(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))

sys.addaudithook(report_variable)
marl.load_policy("foraging", "swift", policy="policy.onnx")
"""
    environment = {
        name: value for name, value in os.environ.items() if name not in TELEMETRY_VARIABLES
    }
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"1\n"


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [("Multinomial", {}), ("Multinomial", {"seed": 1.0}), ("RandomNormalLike", {})],
)
def test_model_that_samples_is_rejected(operator, attributes):
    node = helper.make_node(operator, ["layer0"], ["output"], **attributes)
    export_linear_policy("policy.onnx", extra_nodes=[node])
    with pytest.raises(UserError, match=f"does not fit swift: it samples with {operator}, so"):
        evaluate_on_twin("foraging", "policy=policy.onnx")


def test_dropout_is_rejected_only_in_training_mode():
    node = helper.make_node("Dropout", ["layer0", "", "training"], ["output"], name="Multinomial")
    for training in (False, True):
        constant = numpy_helper.from_array(np.array(training), "training")
        export_linear_policy(f"{training}.onnx", extra_nodes=[node], constants=[constant])
    assert evaluate_on_twin("foraging", "policy=False.onnx", *SHORT_RUN)["episodes"] == 2
    with pytest.raises(UserError, match="different outputs for one observation"):
        evaluate_on_twin("foraging", "policy=True.onnx")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("learner.action_repeat=1", r"learner.action_repeat=3 \(the experiment has 1\)"),
        ("shaping.function=step", r"shaping.function=negative_step \(the experiment has step\)"),
        ("shaping.tau=2", r"shaping.tau=3.0 \(the experiment has 2.0\)"),
        ("shaping.window=9", r"shaping.window=360 \(the experiment has 9\)"),
    ],
)
def test_settings_that_differ_from_the_metadata_are_rejected(override, message):
    metadata = parallel_env("foraging", learner={"action_repeat": 3}).get_onnx_metadata("swift")
    export_linear_policy("policy.onnx", metadata)
    settings = ("policy=policy.onnx", "learner.action_repeat=3", *SHORT_RUN)
    assert evaluate_on_twin("foraging", *settings)["episodes"] == 2
    with pytest.raises(UserError, match=f"does not fit swift: it was trained with {message}$"):
        evaluate_on_twin("foraging", *settings, override)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"foraging"', '"soccer"', "it is a forager in soccer, not a forager in foraging"),
        ("own.speed", "speed", "number 1 is speed in the policy and own.speed in the experiment"),
        ('"version":1', '"version":2', "its metadata `marl.version` is invalid"),
        ("{", "", "its metadata `marl` is invalid"),
    ],
)
def test_metadata_of_another_task_or_format_is_rejected(old, new, message):
    metadata = parallel_env("foraging").get_onnx_metadata("swift")
    export_linear_policy("policy.onnx", {"marl": metadata["marl"].replace(old, new)})
    with pytest.raises(UserError, match=message):
        evaluate_on_twin("foraging", "policy=policy.onnx")
