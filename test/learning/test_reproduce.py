"""The quick form of the studies reaches the published results."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import run_marl_json
from support.files import REPOSITORY_ROOT


def test_main_effects_of_diminishing_reward():
    study = run_marl_json("reproduce", "diminishing", "--quick", "--out", "study")
    gathering, hunter_prey, three_agents, scarcity = (table["rows"] for table in study["tables"])
    for unshaped, shaped in (gathering, hunter_prey, three_agents):
        assert shaped["ours"] == pytest.approx(shaped["published"], rel=0.15)
        assert shaped["ours"] == sorted(shaped["ours"])
        assert shaped["entropy"] > unshaped["entropy"] + 0.05
    assert gathering[0]["entropy"] <= 0.93
    assert gathering[1]["entropy"] >= 0.96
    assert "more even" in gathering[1]["finding"]
    assert "fastest" not in scarcity[-1]["finding"]
    assert "within seed noise" in Path(study["report"]).read_text()
    assert len(list(Path("study").glob("figure-*.png"))) == 4
    sample_rows = list(csv.reader(Path("study/samples.csv").read_text().splitlines()))
    assert len(sample_rows) == 1 + 5 * 22  # the heading, and 22 values for each of 5 seeds


@pytest.mark.parametrize(
    ("study_name", "row_label", "min_value", "tolerance"),
    [
        ("littman", "QR", 95, 4.4),
        ("nash-q", "first with first", 100, 0),
        ("cooperation", "Hysteretic Q", 90, 9.5),
    ],
)
def test_finite_game_study_matches_its_paper(study_name, row_label, min_value, tolerance):
    # The workers import the main script, so this also tests the checkout's `marl` file.
    script = REPOSITORY_ROOT / "marl"
    command = [sys.executable, script, "reproduce", study_name, "--quick", "--seeds=2", "--json"]
    table = json.loads(subprocess.check_output(command))["tables"][0]
    row = next(row for row in table["rows"] if row["label"] == row_label)
    assert row["ours"][0] >= min_value
    assert row["ours"][0] == pytest.approx(row["published"][0], abs=tolerance)
