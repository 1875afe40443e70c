"""The dependency tables agree with pyproject.toml and package.xml, and reject unusable versions."""

import platform
from importlib import metadata

import pytest
import tomllib
from catkin_pkg.package import parse_package
from packaging.requirements import Requirement

from marl_core.errors import UserError
from marl_core.utils import dependencies
from support.files import REPOSITORY_ROOT

# pip enforces these, for libraries whose private API is used. The table has only minimum versions.
UPPER_BOUNDS = {"quantecon": ",<0.12"}


def read_project_table():
    return tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_minimum_versions_equal_those_of_pyproject(monkeypatch, machine):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    declared_requirements = []
    for text in read_project_table()["dependencies"]:
        marker = Requirement(text).marker
        if marker is None or marker.evaluate({"platform_machine": machine}):
            declared_requirements.append(text.partition(";")[0])
    expected = [
        dependencies.get_requirement(name) + UPPER_BOUNDS.get(name, "")
        for name in dependencies.LIBRARIES
    ]
    assert declared_requirements == expected


def test_extras_equal_those_of_pyproject():
    expected = {
        extra: [f"{name}>={major}.{minor}" for name, (major, minor) in libraries.items()]
        for extra, libraries in dependencies.EXTRAS.items()
    }
    assert read_project_table()["optional-dependencies"] == expected


@pytest.mark.parametrize(
    ("version", "expected_missing"),
    [("2.4.0", ["torch"]), ("2.9.1", []), ("2.10.0+cpu", ["torch"])],
)
def test_torch_versions_that_crash_on_a_raspberry_pi_are_rejected(
    monkeypatch, version, expected_missing
):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(metadata, "version", lambda _name: version)
    assert dependencies.find_missing_dependencies(["torch"]) == expected_missing


def test_error_for_an_outdated_library_gives_the_pip_command(monkeypatch):
    next_major = int(metadata.version("torch").split(".")[0]) + 1
    monkeypatch.setitem(dependencies.LIBRARIES, "torch", (next_major, 0))
    expected_message = rf"lacks torch\. .*-m pip install 'torch>={next_major}\.0'"
    with pytest.raises(UserError, match=expected_message):
        dependencies.require_dependencies(["numpy", "torch", "gazebo"])


@pytest.mark.parametrize("is_simulating", [False, True])
def test_package_xml_depends_on_a_simulator_only_on_request(is_simulating):
    package = parse_package(str(REPOSITORY_ROOT / "package.xml"))
    package.evaluate_conditions({"MARL_SIMULATION": "1"} if is_simulating else {})
    names = {entry.name for entry in package.exec_depends if entry.evaluated_condition}
    assert {"rclpy", "rsync"} <= names
    assert ("gz_sim_vendor" in names) == is_simulating
    assert ("ros_gz_bridge" in names) == is_simulating
