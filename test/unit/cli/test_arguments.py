"""Commands reject invalid arguments before they start anything."""

import pytest

from support.cli_checks import assert_rejected_at_start, get_help_example, list_commands
from support.in_process import run_command

COMMANDS = list_commands()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train foraging shaping.tua=3", "did you mean 'tau'?"),
        ("team foraging episodes=many", "episodes: should be a valid integer"),
        ("eval foraging robots.swift.max_speed=5", "less than or equal to 0.5"),
        ("team foraging robots.swfit.max_speed=0.2", "did you mean 'swift'?"),
        ("demo seed=-1", "seed: should be greater"),
        ("demo runs=2", "the demo trains one seed"),
        ("team forraging", "did you mean 'foraging'?"),
        ("team lab.yaml", "there is no experiment file lab.yaml"),
        ("team foraging policy=runs/none", "or: unknown policy 'none'"),
        ("team foraging --namespace 2b", "not a ROS namespace"),
        ("eval foraging runs=3", "only `marl train`"),
        ("train foraging policy=scripted", "nothing to train"),
        ("train foraging shaping.window=1e5 train.envs=8192 runs=256", "windows would take"),
        ("team soccer policy=untrained", "Run `marl train` first"),
        ("eval soccer robots=12", "at most 5 robots a side"),
        ("eval pursuit task.captors=4", "at least 4 of `hunters`"),
        ("eval keepaway robots=4", "3 of `keepers` and 2 of `takers`"),
        ("train soccer policy=self_play", "no robot with its role learns"),
        ("team foraging gui=true", "no display"),
        ("resume . --workers 2", "--address and --workers are for sweeps"),
    ],
)
def test_invalid_argument_gives_one_message(arguments, message, monkeypatch):
    monkeypatch.setenv("DISPLAY", "")
    monkeypatch.setenv("WAYLAND_DISPLAY", "")
    assert_rejected_at_start(run_command(*arguments.split()), message)


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_help_example_parses(path):
    words = get_help_example(*path)
    assert tuple(words[: len(path)]) == path
    COMMANDS[path].make_context(path[-1], words[len(path) :])


def test_documented_command_names_exist():
    expected_names = (
        "arm bag check collect demo doctor eval fairness list report reproduce resume robot "
        "security send setup shell stop sweep team test train"
    )
    assert {path[0] for path in COMMANDS} == set(expected_names.split())
