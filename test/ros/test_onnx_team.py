"""An ONNX copy of a shipped policy gives the original's trajectory in the learner nodes."""

import shutil

import pytest

from support.commands import SHORT_RUN, run_marl_json
from support.onnx_models import EXPORT_DIRECTORY, TELEMETRY_VARIABLES, export_pretrained_policy


@pytest.mark.gazebo
def test_onnx_policy_runs_in_the_nodes_and_is_saved_with_the_run(monkeypatch):
    for variable in TELEMETRY_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    external_data = {"save_as_external_data": True, "location": "steady.onnx.data"}
    export_pretrained_policy("foraging", "swift", is_dueling=True, with_argmax=True)
    export_pretrained_policy("foraging", "steady", is_dueling=True, **external_data)
    overrides = (*SHORT_RUN, "report=false")
    expected = run_marl_json("eval", "foraging", *overrides)
    assert expected["total"]
    team = run_marl_json(
        "team", "foraging", f"policy={EXPORT_DIRECTORY}", *overrides, "--out", "run"
    )
    assert team["trajectory_sha256"] == expected["trajectory_sha256"]
    shutil.rmtree(EXPORT_DIRECTORY)
    assert run_marl_json("eval", "run")["trajectory_sha256"] == expected["trajectory_sha256"]
