"""Runs that release 0.1.0 stored still open, evaluate and resume.

Together they hold every kind of resume state, so a state key that is dropped or swapped changes a
fingerprint. `support.fingerprints` describes `MARL_GOLDEN_EXACT` and `MARL_GOLDEN_UPDATE`.
"""

import json
import os

import pytest

import marl
from support.commands import run_marl_json
from support.fingerprints import Fingerprint, check_fingerprint, is_portable
from support.in_process import run_json
from support.stored_runs import ARCHIVE_DIRECTORY, RESUMED_RECORDS_PATH, extract_run

RELEASE_SCORES = json.loads((ARCHIVE_DIRECTORY / "scores.json").read_text())
PLUGIN_RUN = "plugin-beacon"
INTERRUPTED_RUNS = [name for name in RELEASE_SCORES if name not in ("finished", PLUGIN_RUN)]


def check_release_scores(result, run_directory):
    expected = RELEASE_SCORES[run_directory.name]
    assert result["steps"] == expected["steps"]
    assert result["returns"] == pytest.approx(expected["returns"], rel=1e-3, abs=1e-4)
    if is_portable(run_directory) or os.environ.get("MARL_GOLDEN_EXACT") == "1":
        assert result["trajectory_sha256"] == expected["trajectory_sha256"]


def check_resumed_run(result, run_directory):
    assert not result["interrupted"]
    fingerprint = Fingerprint(is_portable(run_directory))
    fingerprint.add_result(result)
    fingerprint.add_run_directory(run_directory)
    check_fingerprint(fingerprint, RESUMED_RECORDS_PATH, run_directory.name)


@pytest.mark.parametrize("name", [*INTERRUPTED_RUNS, "finished"])
def test_checkpoints_evaluate_as_in_the_release(name):
    run_directory = extract_run(name)
    source = run_directory / "seed_1" if name.startswith("runs-") else run_directory
    result = marl.evaluate(source, world="twin", episodes=2, report=False)
    check_release_scores(result, run_directory)


@pytest.mark.parametrize("name", INTERRUPTED_RUNS)
def test_training_resumes_to_the_recorded_result(name):
    run_directory = extract_run(name)
    check_resumed_run(run_json("resume", run_directory), run_directory)


def test_resuming_a_finished_run_returns_its_summary():
    run_directory = extract_run("finished")
    summary = json.loads((run_directory / "summary.json").read_text())
    assert run_json("resume", run_directory)["returns"] == summary["returns"]


def test_sweep_resumes_its_missing_trial():
    run_directory = extract_run("sweep")
    result = run_json("resume", run_directory, "--workers", 1)
    assert (result["trials"], result["interrupted"], result["resumable"]) == (4, False, False)
    fingerprint = Fingerprint(portable=True)
    fingerprint.add_run_directory(run_directory)
    check_fingerprint(fingerprint, RESUMED_RECORDS_PATH, "sweep")


def test_run_with_a_task_plugin_evaluates_and_resumes():
    """The commands run in subprocesses, since the plugin would stay registered here."""
    run_directory = extract_run(PLUGIN_RUN)
    scores = run_marl_json("eval", run_directory, "world=twin", "episodes=2", "report=false")
    check_release_scores(scores, run_directory)
    check_resumed_run(run_marl_json("resume", run_directory), run_directory)
