"""The manual's pip commands request the minimum versions that the code accepts."""

import re
import shlex

from marl_core.utils import dependencies
from support.files import REPOSITORY_ROOT

NUMPY_REQUIREMENT = "numpy>=1.26,<2"  # Jazzy's messages are built against NumPy 1


def read_documented_requirements(page_name):
    text = (REPOSITORY_ROOT / "docs" / page_name).read_text().replace("\\\n", "")
    argument_lines = re.findall(r'^pip install (".*)', text, re.MULTILINE)
    return {argument for line in argument_lines for argument in shlex.split(line, comments=True)}


def list_requirements(libraries, torch_requirement):
    other_libraries = set(libraries) - {"numpy", "torch"}
    requirements = {dependencies.get_requirement(name) for name in other_libraries}
    return requirements | {NUMPY_REQUIREMENT, torch_requirement}


def test_station_command_lists_all_libraries():
    expected = list_requirements(dependencies.LIBRARIES, "torch>=2.4")
    assert read_documented_requirements("install.md") == expected


def test_robot_command_lists_the_core_libraries_and_torch_for_arm():
    expected = list_requirements(dependencies.CORE, dependencies.ARM_TORCH_REQUIREMENT)
    assert read_documented_requirements("deployment.md") == expected
