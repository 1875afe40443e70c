"""Runs and bags that name plugins: what is imported, what is printed, and what is recorded."""

import hashlib
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

from marl.report.run_groups import load_run_groups
from marl_core.bags import messages
from marl_core.bags.reader import BagReader
from marl_core.bags.schemas import decode_record
from marl_core.bags.writer import BagWriter
from marl_core.storage import trajectory_recording
from marl_core.storage.run_directory import read_summary
from marl_core.storage.run_metadata import read_run_metadata
from marl_core.storage.sweep_grid import SWEEP_FILE, SweepGrid, Variant
from marl_core.utils.files import write_json
from support.commands import run_marl
from support.files import REPOSITORY_ROOT
from support.in_process import run_command, run_json

PLUGIN_FILE_NAMES = ("beacon.py", "linear_q.py", "rover.py")
MARKER_PLUGIN = "open('imported', 'w').close()\n"


@pytest.fixture(scope="module")
def team_run(tmp_path_factory):
    """A team with a plugin's task, learner and profile. The plugins' directory is then moved."""
    directory = tmp_path_factory.mktemp("stored")
    shutil.copytree(REPOSITORY_ROOT / "examples", directory / "lab")
    settings = ("world=twin", "episodes=2", "task.episode_steps=60", "learner.actions=behaviours")
    settings += ("robots.robot1.learner.algorithm=dqn", "robots.robot1.policy=scripted")
    settings += ("robots.robot2.address=ubuntu@robot2.local:marl",)
    arguments = ("team", directory / "lab/beacon.yaml", *settings, "--out", directory / "run")
    completed = run_marl(*arguments, ROS_DOMAIN_ID="")
    assert completed.returncode == 0, completed.stderr
    (directory / "lab").rename(directory / "moved")
    (directory / "stderr").write_text(completed.stderr)
    return directory / "run"


def copy_run(team_run, plugins, keep_task_data=True):
    """Copy the run, with `plugins` as the plugin list of its settings and of its bag.

    Without `keep_task_data`, the copy lacks the task's description, as in a run of release 0.1.0.
    """
    copy = Path(shutil.copytree(team_run, "run", ignore=shutil.ignore_patterns("bag")))
    settings = yaml.safe_load((copy / "experiment.yaml").read_text()) | {"plugins": plugins}
    (copy / "experiment.yaml").write_text(yaml.safe_dump(settings))
    writer = BagWriter(copy / "bag", 1e9)
    for record in BagReader(team_run).read_records():
        if record.topic.type_name == messages.STRING:
            message = decode_record(record)
            data = json.loads(message.data) | {"experiment": settings}
            if not keep_task_data:
                data = {key: data[key] for key in ("version", "run", "experiment")}
            message = replace(message, data=json.dumps(data))
            record = record._replace(
                data=messages.get_installed_typestore().serialize_cdr(message, messages.STRING)
            )
        writer.write(record._replace(data=bytes(record.data)))
    writer.close()
    if not keep_task_data:
        recording_path = copy / trajectory_recording.RECORDING_FILE
        header, arrays = trajectory_recording.FORMAT.load(recording_path)
        trajectory_recording.FORMAT.save(recording_path, {"episode": header["episode"]}, arrays)
    return copy


def test_team_prints_each_plugin_once_and_records_its_hash(team_run):
    stderr = (team_run.parent / "stderr").read_text()
    expected_hashes = {
        str(team_run.parent / "lab" / name): hashlib.sha256(
            (REPOSITORY_ROOT / "examples" / name).read_bytes()
        ).hexdigest()
        for name in PLUGIN_FILE_NAMES
    }
    notices = [line for line in stderr.splitlines() if "plugin" in line.replace(str(team_run), "")]
    assert notices == [f"marl: imported the plugin {path}" for path in expected_hashes]
    assert read_run_metadata(team_run).plugins == expected_hashes


def test_bag_contains_no_address_and_no_local_path(team_run):
    data = b"".join(record.data for record in BagReader(team_run).read_records())
    assert b"beacon.py" in data
    assert b"ubuntu" not in data
    assert bytes(team_run.parent) not in data


@pytest.mark.parametrize("plugin", ["{}/marker_plugin.py", "marker_plugin"])
def test_read_only_commands_import_no_plugin(team_run, plugin, monkeypatch):
    Path("marker_plugin.py").write_text(MARKER_PLUGIN)
    monkeypatch.syspath_prepend(Path.cwd())
    run = copy_run(team_run, [plugin.format(Path.cwd())])
    settings = yaml.safe_load((run / "experiment.yaml").read_text())
    grid = SweepGrid(name="", seeds=[0], stack=1, variants=[Variant(changes={}, settings=settings)])
    write_json(Path("sweep") / SWEEP_FILE, grid.model_dump())
    shutil.copytree(run, "sweep/variant_1/seed_0")
    for command in (
        "bag info run",
        "bag export run",
        "bag export run --experiment run/experiment.yaml --out other.csv",
        "bag repair run",
        "report run",
        "report run/bag",
        "report sweep",
    ):
        completed = run_command(*command.split())
        assert completed.returncode == 0, completed.stderr
    verification = run_command("bag", "verify", run)
    assert verification.returncode == 2
    assert "name it with --plugin" in verification.stderr
    for setting in ("from_bag=run", "policy=run"):
        assert run_command("train", "foraging", "robots=2", setting).returncode == 2
    assert not Path("imported").exists()
    assert "marker_plugin" not in sys.modules


def test_report_and_export_are_complete_without_the_plugin_files(team_run):
    shutil.copytree(team_run, "run")
    assert run_command("report", "run").stderr == ""
    assert Path("run/report.html").read_text() == (team_run / "report.html").read_text()
    assert run_json("bag", "export", "run")["transitions"] == 2 * 2 * 60
    assert "obs.beacon.distance" in Path("transitions.csv").read_text()
    from_directory, from_bag = (
        load_run_groups([Path(path)])[0].first_run for path in ("run", "run/bag")
    )
    assert from_bag.scores["returns"] == from_directory.scores["returns"]
    assert from_bag.scores["total"] > 0
    assert np.array_equal(from_bag.recording.heat_map, from_directory.recording.heat_map)


def test_run_without_task_data_is_reported_without_replay_and_heat_map(team_run):
    run = copy_run(team_run, ["/gone/beacon.py"], keep_task_data=False)
    assert "features are numbered" in run_command("bag", "export", run).stderr
    assert '"obs.2","next.0"' in Path("transitions.csv").read_text()
    expected_returns = read_summary(run)["returns"]
    assert load_run_groups([run / "bag"])[0].scores["returns"] == expected_returns
    assert "no replay or heat map" in run_command("report", run).stderr
    assert "Learning curves" in (run / "report_without_plugins.html").read_text()
    assert (run / "report.html").read_bytes() == (team_run / "report.html").read_bytes()


def test_plugin_option_supplies_the_rules_and_a_changed_plugin_is_reported(team_run):
    plugin_directory = team_run.parent / "moved"
    verified = run_marl("bag", "verify", team_run, "--plugin", plugin_directory / "beacon.py")
    assert verified.stdout.startswith("122 steps checked, with 0 mismatches")
    assert verified.stderr == f"marl: imported the plugin {plugin_directory / 'beacon.py'}\n"

    shutil.copytree(plugin_directory, "lab")
    Path("lab/linear_q.py").write_text(
        (plugin_directory / "linear_q.py").read_text() + "# edited\n"
    )
    settings = ("world=twin", "episodes=1", "task.episode_steps=5", "learner.actions=behaviours")
    policies = ("policy=scripted", f"robots.robot2.policy={team_run}")
    evaluated = run_marl("eval", "lab/beacon.yaml", *settings, *policies)
    assert evaluated.returncode == 0, evaluated.stderr
    (warning,) = [line for line in evaluated.stderr.splitlines() if "warning" in line]
    assert f"linear_q.py has changed since {team_run} used it" in warning
