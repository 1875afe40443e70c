"""A stored run whose learner plugin no longer exists."""

import shutil
from pathlib import Path

import yaml

from marl.report.run_groups import load_run_groups
from support.files import REPOSITORY_ROOT
from support.in_process import run_json


def test_builtin_task_is_verified_and_reported_without_the_learner_plugin():
    run_directory = Path(shutil.copytree(REPOSITORY_ROOT / "test/stored/1/team", "run"))
    settings_path = run_directory / "experiment.yaml"
    settings = yaml.safe_load(settings_path.read_text())
    settings["plugins"] = ["/missing/learner.py"]
    settings["learner"] = {"algorithm": "private", "private_rate": 0.5}
    settings["robots"][0]["learner"] = {"algorithm": "dqn"}
    settings_path.write_text(yaml.safe_dump(settings))

    result = run_json("bag", "verify", run_directory, "--experiment", settings_path)
    assert result["checked"] > 20
    assert result["mismatches"] == 0
    (group,) = load_run_groups([run_directory])
    assert (group.settings["learner.private_rate"], group.notes) == ("0.5", [])
