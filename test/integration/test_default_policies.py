"""Frozen robots are never untrained by default, and results name each robot's policy."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import marl
from marl.cli import tables
from marl.report import html
from marl.sweep import grid
from marl_core.agents import pretrained
from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.agents.policy_summary import summarize_policies
from marl_core.errors import UserError
from marl_core.loading.loader import load_experiment
from marl_core.storage import checkpoint, run_directory
from marl_core.utils.paths import POLICIES_DIRECTORY
from marl_core.utils.printing import NOTICES_VARIABLE
from marl_nodes.launcher import process_plan
from support.files import REPOSITORY_ROOT
from support.in_process import run_command, run_json

ONE_TWIN_EPISODE = ("world=twin", "episodes=1")


@pytest.fixture(autouse=True)
def clear_printed_notices(monkeypatch):
    monkeypatch.setenv(NOTICES_VARIABLE, "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("eval foraging task.sectors=16", "observations and the experiment has"),
        ("team foraging learn=false task.sectors=16", "observations and the experiment has"),
        ("send foraging world=emulated learn=false task.sectors=16", "observations"),
        ("team soccer task.sectors=4", "observations"),
        ("eval nest shaping.tau=2", "never learned diminishing reward"),
        ("eval foraging learner.algorithm=mappo", "learner.algorithm=dqn, not mappo"),
        ("eval cliff", "no policy is set"),
        ("eval lab.yaml", "no policy is set"),
        ("team lab.yaml robots.robot2.frozen=true", "^marl: robot2 would"),
        ("train lab.yaml robots.robot2.frozen=true", "robots.robot2.frozen=false"),
        ("team duel learner.algorithm=q teams.red.policy=self_play", "^marl: red would"),
    ],
)
def test_frozen_robots_without_a_policy_are_rejected(arguments, cause):
    Path("lab.yaml").write_text("robots: 2")
    completed = run_command(*arguments.split())
    assert completed.returncode == 2
    assert re.search(cause, completed.stderr)
    assert f"`marl train {arguments.split()[1]} " in completed.stderr
    assert not Path("runs").exists()


def test_api_and_sweeps_reject_frozen_robots_without_a_policy():
    Path("lab.yaml").write_text("robots: [{name: a, policy: pretrained}, {name: b, frozen: true}]")
    for call in (
        lambda: marl.evaluate("lab.yaml"),
        lambda: marl.load_policy("lab.yaml", "b"),
        lambda: grid.build_grid("lab.yaml", [], [], 1),
    ):
        with pytest.raises(UserError, match=r"^b would be frozen and untrained"):
            call()
    assert marl.load_policy("lab.yaml", "a").description.robot == "a"


def test_suggested_command_trains_a_matching_policy():
    arguments = ("eval", "foraging", *ONE_TWIN_EPISODE, "task.sectors=16", "task.episode_steps=20")
    command = shlex.split(re.search("`marl (.*)`", run_command(*arguments).stderr)[1])
    trained = run_json(*command, "train.steps=1", "train.eval_episodes=1")
    assert trained["policies"] == {"swift": "trained", "steady": "trained"}
    result = run_json(*arguments, "policy=RUN", "task.food=5", "robots.steady.policy=untrained")
    assert result["policies"] == {"swift": str(Path("RUN").absolute()), "steady": "untrained"}
    expected = {"swift": {"task.food": {"training": None, "run": 5}}, "steady": {}}
    assert result["task_differences"] == expected
    copy = shutil.copy("RUN/checkpoints/swift.safetensors", ".")
    assert checkpoint.load_checkpoint(Path(copy))[0].task_settings["sectors"] == 16


def test_damaged_pretrained_file_affects_only_its_task(monkeypatch):
    directory = Path(shutil.copytree(POLICIES_DIRECTORY, "policies"))
    (directory / "foraging/swift.safetensors").write_bytes(b"damaged")
    monkeypatch.setattr(pretrained, "POLICIES_DIRECTORY", directory)
    monkeypatch.setattr(
        pretrained, "list_pretrained_policies", pretrained.list_pretrained_policies.__wrapped__
    )
    for mode in ("eval", "team"):
        with pytest.raises(UserError, match=r"swift\.safetensors is damaged.*marl train foraging"):
            load_experiment_for_execution("foraging", [], mode)
    assert load_experiment_for_execution("soccer", ["robots=6"], "eval").policy == "pretrained"


def test_learning_robots_without_a_matching_pretrained_policy_are_named(capsys):
    overrides = ["learner.hidden=[8]", "robots.steady.frozen=true"]
    experiment = load_experiment_for_execution("foraging", overrides, "team")
    assert summarize_policies(experiment)["policies"] == {
        "swift": "untrained",
        "steady": "pretrained",
    }
    notice = capsys.readouterr().err
    assert re.search("swift will start untrained, and not pretrained: .*learner.hidden", notice)


def test_table_json_and_report_name_policies_and_differences():
    completed = run_command("eval", "foraging", *ONE_TWIN_EPISODE, "task.size=8", "--out", "run")
    expected = r"swift\W.*pretrained\W.*task\.size=8 \(trained with unset\)"
    assert re.search(expected, completed.stdout)
    assert re.search(expected, Path("run/report.html").read_text())
    summary = run_directory.read_summary(Path("run"))
    assert summary["policies"] == {"swift": "pretrained", "steady": "pretrained"}
    assert summary["task_differences"]["swift"] == {"task.size": {"training": None, "run": 8}}
    assert "changed during" not in completed.stdout + Path("run/report.html").read_text()


def test_checkpoint_without_task_settings_takes_those_of_its_run():
    shutil.copytree(REPOSITORY_ROOT / "test/stored/1/train", "run")
    shutil.copy("run/checkpoints/swift.safetensors", "copy.safetensors")
    overrides = ["policy=run", "robots.swift.policy=copy.safetensors", "task.size=3"]
    differences = summarize_policies(load_experiment("run/experiment.yaml", overrides))[
        "task_differences"
    ]
    assert differences == {"swift": None, "steady": {"task.size": {"training": None, "run": 3}}}
    file = Path("run/experiment.yaml")  # a robot that was frozen in the run was trained elsewhere
    file.write_text(file.read_text().replace("- name: steady", "- name: steady\n  frozen: true"))
    assert (
        summarize_policies(load_experiment(str(file), overrides))["task_differences"]["steady"]
        is None
    )


def test_stored_team_with_untrained_frozen_robots_resumes():
    experiment = load_experiment(
        "cliff", ["learn=false", "record=false", "episodes=1", "task.episode_steps=5"]
    )
    directory = run_directory.create_run_directory(experiment, "team")
    process_plan.plan_team(experiment, directory)
    run_directory.unlock_run_directory(directory)
    with pytest.raises(UserError, match="frozen and untrained"):
        load_experiment_for_execution(str(directory), [], "team")
    result = run_json("resume", directory)
    assert (result["episodes"], result["policies"]) == (1, {"walker": "untrained"})


def test_table_and_report_show_changed_settings(capsys):
    change = {"run": "r", "episode": 3, "step": 41, "robot": "swift"}
    changes = [change | {"name": "shaping.tau", "value": 1.5}]
    result = run_json("eval", "foraging", *ONE_TWIN_EPISODE, "--out", "run")
    Path("run/changes.json").write_text(json.dumps(changes))
    tables.print_run_summary(result | {"changes": changes})
    for text in (capsys.readouterr().out, html.write_report([Path("run")]).read_text()):
        assert re.search(r"swift\W.*shaping\.tau=1\.5\D+3\D+41", text)
