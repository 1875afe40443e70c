"""A copy of examples/ that a test may edit.

Commands that import these plugins run in a subprocess, since a plugin stays registered.
"""

import shutil
from pathlib import Path

from support.commands import run_marl_json
from support.files import REPOSITORY_ROOT

PLUGIN_DIRECTORY = Path("my lab")  # the space tests the quoting of paths
BEACON_EXPERIMENT = "my lab/beacon.yaml"
SCRIPTED_EPISODE = ("policy=scripted", "episodes=1", "task.episode_steps=120", "report=false")


def copy_examples():
    shutil.copytree(REPOSITORY_ROOT / "examples", PLUGIN_DIRECTORY)


def replace_in_example(file_name, old_text, new_text):
    """Edit a copied file, and return the number of the first line that changed."""
    path = PLUGIN_DIRECTORY / file_name
    text = path.read_text()
    line_number = text[: text.index(old_text)].count("\n") + 1
    path.write_text(text.replace(old_text, new_text))
    return line_number


def append_to_example(file_name, code):
    with (PLUGIN_DIRECTORY / file_name).open("a") as file:
        file.write(code)


def check_example_team(world):
    """Run a scripted robot and a learning one as nodes, with the plugins, on `world`."""
    copy_examples()
    overrides = (*SCRIPTED_EPISODE, "robots.robot2.policy=untrained", f"world={world}")
    result = run_marl_json("team", BEACON_EXPERIMENT, *overrides, "--out", "run")
    assert result["returns"]["robot1"] >= 1
    assert Path("run/checkpoints/robot2.safetensors").exists()
