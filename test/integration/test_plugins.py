"""Users' tasks, learners and robot profiles, without nodes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli_checks import get_help_example
from support.commands import SHORT_RUN, run_marl, run_marl_json
from support.example_plugins import (
    BEACON_EXPERIMENT,
    PLUGIN_DIRECTORY,
    SCRIPTED_EPISODE,
    append_to_example,
    copy_examples,
    replace_in_example,
)

MAX_NONBLANK_LINES = {"beacon.py": 100, "linear_q.py": 80}
SHORT_EVALUATION = ("world=twin", "report=false", *SHORT_RUN)

LEARNER_DEFECTS = """
LinearQ.state_dict = lambda self: {"has_transition": self.has_transition}
LinearPolicy.set_parameters = lambda *arguments: None
"""
TASK_DEFECTS = """
correct_reset = Beacon.reset

def reset_with_overlap_and_global_rng(self, env_mask, rng_states, poses):
    correct_reset(self, env_mask, rng_states, poses)
    poses[env_mask, 1, :2] = poses[env_mask, 0, :2] + 0.05
    self.regions[env_mask] *= np.random.rand(2)

Beacon.reset = reset_with_overlap_and_global_rng
"""


@pytest.fixture(autouse=True)
def copy_examples_for_test(isolate_test):
    copy_examples()


def get_failed_contracts(completed):
    lines = completed.stdout.splitlines()
    return {line.split()[1].removesuffix(":") for line in lines if line.startswith("FAILED")}


def test_examples_are_short_and_satisfy_the_contracts(monkeypatch):
    monkeypatch.chdir(PLUGIN_DIRECTORY)
    for file_name, max_line_count in MAX_NONBLANK_LINES.items():
        lines = Path(file_name).read_text().splitlines()
        assert len([line for line in lines if line]) < max_line_count
    completed = run_marl(*get_help_example("check"))
    assert completed.returncode == 0, completed.stdout + completed.stderr
    assert completed.stdout.count("ok ") == 6


def test_contracts_detect_defects_of_a_learner():
    append_to_example("linear_q.py", LEARNER_DEFECTS)
    gradient_ascent = "learner.learning_rate=-0.0005"
    completed = run_marl("check", BEACON_EXPERIMENT, "train.steps=1e5", gradient_ascent)
    assert completed.returncode == 1
    expected = {"training_resumes", "policies_survive_saving", "learning_beats_chance"}
    assert get_failed_contracts(completed) == expected


def test_contracts_detect_defects_of_a_task():
    append_to_example("beacon.py", TASK_DEFECTS)
    completed = run_marl("check", BEACON_EXPERIMENT, "train.steps=1e3")
    expected = {"rules_are_sound", "episodes_repeat", "runs_are_independent"}
    assert get_failed_contracts(completed) >= expected


def test_send_copies_plugins_to_the_robots():
    addresses = [
        f"robots.robot{number}.address={Path(f'pi{number}').absolute()}" for number in (1, 2)
    ]
    completed = run_marl("send", BEACON_EXPERIMENT, "world=robots", "policy=scripted", *addresses)
    assert completed.returncode == 0, completed.stderr
    shutil.rmtree(PLUGIN_DIRECTORY)
    assert run_marl_json("eval", "pi1", "world=twin", *SCRIPTED_EPISODE)["total"] >= 1


def test_installed_plugins_load_by_entry_point_and_reach_the_managed_runtime():
    site_directory = PLUGIN_DIRECTORY.absolute()
    dist_info = site_directory / "lab-1.0.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    (dist_info / "RECORD").write_text("lab-1.0.dist-info/entry_points.txt,,\n")
    entry_points = "".join(f"{name} = {name}\n" for name in ("beacon", "linear_q", "rover"))
    (dist_info / "entry_points.txt").write_text(f"[marl.plugins]\n{entry_points}")
    replace_in_example("beacon.yaml", "plugins: [beacon.py, linear_q.py, rover.py]", "")
    python_path = f"{site_directory}:{os.environ['PYTHONPATH']}"
    assert "beacon" in run_marl_json("list", PYTHONPATH=python_path)["tasks"]
    assert "unknown task 'beacon'" in run_marl("eval", BEACON_EXPERIMENT).stderr

    # The managed runtime discards PYTHONPATH, and gets links to marl and the plugins instead.
    script = (
        "from marl.runtime.interpreter import add_source_paths;"
        "print(add_source_paths({})['PYTHONPATH'], end='')"
    )
    cache_directory = str(Path("cache").absolute())
    environment = os.environ | {"PYTHONPATH": python_path, "XDG_CACHE_HOME": cache_directory}
    link_path = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert str(site_directory) not in link_path
    arguments = ("eval", BEACON_EXPERIMENT, "world=twin", *SCRIPTED_EPISODE)
    assert run_marl_json(*arguments, PYTHONPATH=link_path)["total"]


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("import numpy as np", "import nunpy as np", "beacon.py, line {line}: ModuleNotFoundError"),
        ("class Beacon(", "class Beacon((", "SyntaxError"),
        ("def script(", "def scrip(", "Beacon lacks script"),
        ('register("beacon"', 'register("soccer"', "marl has a built-in task 'soccer'"),
    ],
)
def test_error_in_a_plugin_gives_one_message(old_text, new_text, message):
    line_number = replace_in_example("beacon.py", old_text, new_text)
    completed = run_marl("train", BEACON_EXPERIMENT)
    assert (completed.returncode, completed.stderr.count("\n")) == (2, 1)
    assert message.format(line=line_number) in completed.stderr


def test_plugin_can_be_named_on_the_command_line():
    overrides = ("learner.algorithm=linear_q", "plugins=my lab/linear_q.py", "train.steps=1e4")
    run_marl_json("train", "foraging", *overrides, "report=false", "--out", "run")
    assert run_marl_json("eval", "run", *SHORT_EVALUATION)["episodes"] == 2


def test_two_files_can_register_one_name_only_if_they_are_identical():
    for file_name in ("copy.py", "other.py"):
        shutil.copy(PLUGIN_DIRECTORY / "rover.py", PLUGIN_DIRECTORY / file_name)
    replace_in_example("other.py", "mass=1.5", "mass=2")
    identical_plugins = "plugins=[my lab/rover, my lab/copy]"
    assert run_marl_json("eval", "foraging", *SHORT_EVALUATION, identical_plugins)
    completed = run_marl("eval", "foraging", "plugins=[my lab/rover, my lab/other]")
    assert "rover.py has registered 'rover' already" in completed.stderr


def test_parallel_env_with_plugins_unpickles_in_another_process():
    dump_script = (
        f"import marl, pickle; env = marl.parallel_env({BEACON_EXPERIMENT!r});"
        "pickle.dump(env, open('env.pickle', 'wb'))"
    )
    load_script = "import pickle; print(*pickle.load(open('env.pickle', 'rb')).reset()[0])"
    subprocess.run([sys.executable, "-c", dump_script], check=True)
    agent_names = subprocess.check_output([sys.executable, "-c", load_script], text=True)
    assert agent_names == "robot1 robot2\n"
