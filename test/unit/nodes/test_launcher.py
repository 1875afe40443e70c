"""The launcher's parts that need no process: arguments, executables and the error pipe."""

import re

import pytest

from marl_core.errors import UserError
from marl_nodes.launcher import error_pipe
from marl_nodes.launcher.executables import EXECUTABLES, configure_process
from marl_nodes.launcher.launch_arguments import split_arguments
from support.files import REPOSITORY_ROOT


def test_reserved_and_inherited_launch_arguments_are_not_settings():
    arguments = {
        "sigterm_timeout": "20",
        "emulate_tty": "true",
        "ros_remaps": [],
        "use_rviz": "true",
        "params_file": "nav2.yaml",
        "robot": "burger",
        "episodes": "3",
        "shaping.tau": "2",
    }
    overrides, ignored_names = split_arguments(arguments)
    assert overrides == ["episodes=3", "shaping.tau=2"]
    assert ignored_names == ["use_rviz", "params_file", "robot"]


@pytest.mark.parametrize("name", ["epsiodes", "polcy", "shapnig.tau"])
def test_a_misspelt_setting_is_passed_on_to_be_reported(name):
    assert split_arguments({name: "1"}) == ([f"{name}=1"], [])


def test_cmake_installs_every_executable():
    text = (REPOSITORY_ROOT / "src/marl_nodes/CMakeLists.txt").read_text()
    assert re.search(r"foreach\(executable (.*)\)", text)[1].split() == list(EXECUTABLES)


def test_an_unknown_executable_is_refused():
    with pytest.raises(UserError, match=r"unknown node 'wrld'.*world, referee"):
        configure_process("wrld")


def raise_user_error():
    raise UserError("first line\nsecond line")


def raise_os_error():
    raise OSError("a consequence")


def test_the_launcher_receives_the_first_error_of_its_nodes(monkeypatch, capsys):
    pipe = error_pipe.ErrorPipe()
    monkeypatch.setenv(error_pipe.DESCRIPTOR_VARIABLE, str(pipe.write_descriptor))
    try:
        assert error_pipe.forward_errors(lambda: 0) == 0
        assert error_pipe.forward_errors(raise_user_error) == 2
        assert error_pipe.forward_errors(raise_os_error) == 1
    finally:
        pipe.close_write_end()
    assert pipe.read_first_message() == "first line\nsecond line"
    assert capsys.readouterr().err == ""


def test_a_node_without_a_launcher_keeps_its_error():
    with pytest.raises(UserError, match="first line"):
        error_pipe.forward_errors(raise_user_error)
