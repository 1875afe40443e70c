"""The commands of the README and the tutorial, exactly as a reader types them."""

import ast
import json
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from support.commands import RESULT_KEYS
from support.files import REPOSITORY_ROOT
from support.in_process import run_json


class CodeBlock(NamedTuple):
    file_name: str  # under which the preceding prose says to save it, if it does
    language: str
    text: str


def list_code_blocks(page):
    return [
        CodeBlock("".join(re.findall(r"Save this as `(.+?)`", prose)), language, text)
        for prose, language, text in re.findall(r"(.*?)```(\w+)\n(.*?)```", page.read_text(), re.S)
    ]


def run_shell_commands(block):
    """Run each line of the block, and return each one's standard output."""
    outputs = []
    for line in block.text.splitlines():
        completed = subprocess.run(line, shell=True, capture_output=True, text=True)
        assert completed.returncode == 0, f"{line}\n{completed.stderr}"
        outputs.append(completed.stdout)
    return outputs


def read_summary(run_directory):
    return json.loads(Path(run_directory, "summary.json").read_text())


def test_readme_commands(monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "--collect-only -q")  # for its `./marl test`
    Path("marl").symlink_to(REPOSITORY_ROOT / "marl")
    (block,) = list_code_blocks(REPOSITORY_ROOT / "README.md")
    demo_output, soccer_output, list_output, test_output = run_shell_commands(block)
    assert "games won by blue" in soccer_output
    assert "diminishing" in list_output
    assert "test/smoke/test_gazebo_team.py" in test_output

    assert all(word in demo_output for word in ("greedy", "diminishing", "swift", "entropy"))
    report_path, bag_path = (Path(line.split()[-1]) for line in demo_output.splitlines()[-2:])
    assert report_path.exists()
    assert report_path.parent.parent == Path("runs").absolute()
    assert run_json("bag", "verify", bag_path)["checked"] == 10 * 1001
    summary = read_summary(report_path.parent)
    greedy, sharing = summary["greedy"], summary["sharing"]
    assert set(summary) >= RESULT_KEYS
    assert greedy["world"] == sharing["world"] == "gazebo"
    assert greedy["entropy"] <= 0.88
    assert sharing["entropy"] >= 0.95
    swift_return, steady_return = sharing["returns"].values()
    assert swift_return > steady_return >= 1.4 * greedy["returns"]["steady"]
    assert sharing["total"] >= 0.85 * greedy["total"]


def test_tutorial_commands():
    outputs = []
    for block in list_code_blocks(REPOSITORY_ROOT / "docs/tutorial.md"):
        if block.language == "sh":
            outputs += run_shell_commands(block)
        else:
            Path(block.file_name).write_text(block.text)
    sharing, greedy = read_summary("sharing"), read_summary("greedy")
    assert greedy["returns"]["hare"] > 2 * greedy["returns"]["tortoise"]
    assert sharing["returns"]["tortoise"] > 1.2 * greedy["returns"]["tortoise"]
    assert sharing["total"] > 0.8 * greedy["total"]
    assert read_summary("played")["world"] == "gazebo"
    assert Path("compared.html").exists()
    low_tau, high_tau = read_summary("taus")["variants"]
    assert low_tau["entropy"]["value"] > high_tau["entropy"]["value"]
    assert low_tau["reward"]["value"] < high_tau["reward"]["value"]
    returns = ast.literal_eval(outputs[-1])  # the Python example prints them
    assert min(returns.values()) > 0
