"""Find the libraries that a job needs and this interpreter lacks, without importing any of them.

It runs before the private runtime (the environment with ROS and Gazebo that marl installs) exists,
so it needs only the standard library of Python 3.10.
"""

import platform
import sys
from collections.abc import Iterable
from importlib import metadata
from importlib.util import find_spec
from itertools import takewhile

from marl_core.errors import UserError

# The minimum version of each library. A test checks this table and the next against
# pyproject.toml, which an installation does not contain.
LIBRARIES = {
    "jinja2": (3, 1),
    "mcap": (1, 7),
    "numba": (0, 59),
    "numpy": (1, 26),
    "pillow": (10, 2),
    "pyarrow": (16, 0),
    "pydantic": (2, 8),
    "pyyaml": (6, 0),
    "quantecon": (0, 11),
    "rich": (13, 7),
    "rosbags": (0, 11),
    "safetensors": (0, 4),
    "scipy": (1, 11),
    "tensorboardx": (2, 6),
    "torch": (2, 4),
    "typer": (0, 15),
    "vl-convert-python": (1, 9),
    "zstandard": (0, 22),
}
# The optional libraries, under the names of pyproject.toml's extras.
EXTRAS = {
    "onnx": {"onnxruntime": (1, 22)},
    "pettingzoo": {"pettingzoo": (1, 24)},
    "sweep": {"ray": (2, 52)},
}
OPTIONAL = {name: version for extra in EXTRAS.values() for name, version in extra.items()}

# The libraries of each feature. `CORE` is all that a robot needs, except for torch.
CORE = ("numba", "numpy", "pydantic", "pyyaml", "rich", "safetensors", "typer")
BAGS = ("mcap", "rosbags", "zstandard")
SOLVERS = ("quantecon", "scipy")
REPORTS = ("jinja2", "pillow", *SOLVERS, "tensorboardx", "vl-convert-python")

# Gazebo's bindings in Harmonic, Ionic and Jetty. ROS's build of Harmonic also has the last pair.
GAZEBO_MODULES = (("gz.sim8", "gz.math7"), ("gz.sim9", "gz.math8"), ("gz.sim", "gz.math"))
# On Arm, torch 2.4.0 and 2.10.0 crash on a Raspberry Pi 4, and from 2.11 pip installs CUDA with it.
ARM_TORCH_REQUIREMENT = "torch>=2.4.1,<2.10"
BROKEN_ARM_TORCH_VERSIONS = ("2.4.0", "2.10.0")


def find_gazebo_modules() -> tuple[str, str] | None:
    """Return the names of Gazebo's sim and math modules, or None if they are not installed."""
    if find_spec("gz") is None:
        return None
    for sim_module, math_module in GAZEBO_MODULES:
        if find_spec(sim_module) and find_spec(math_module):
            return sim_module, math_module
    return None


def get_requirement(library: str) -> str:
    """Return the pip requirement for one of `LIBRARIES` or `OPTIONAL`, on this machine."""
    if library == "torch" and _is_arm():
        return ARM_TORCH_REQUIREMENT
    major, minor = (LIBRARIES | OPTIONAL)[library]
    return f"{library}>={major}.{minor}"


def find_missing_dependencies(dependencies: Iterable[str]) -> list[str]:
    """Return the dependencies that are not installed, or are too old.

    Args:
        dependencies: Keys of `LIBRARIES` or `OPTIONAL`, "gazebo", or module names such as "rclpy".
    """
    return [name for name in dependencies if not _is_installed(name)]


def require_dependencies(dependencies: Iterable[str]) -> None:
    """Raise a `UserError` that says how to install what is missing.

    This is for callers that cannot restart in the private runtime, such as the Python API.
    """
    missing = find_missing_dependencies(dependencies)
    if not missing:
        return
    remedies = []
    alternative = ""
    requirements = [
        f"'{get_requirement(name)}'" for name in missing if name in LIBRARIES | OPTIONAL
    ]
    if requirements:
        remedies.append(f"run `{sys.executable} -m pip install {' '.join(requirements)}`")
    if "gazebo" in missing:
        remedies.append(
            "install Gazebo's Python bindings (ros-$ROS_DISTRO-gz-sim-vendor, "
            "0.0.13 or later on Jazzy) or choose the world `twin`"
        )
        alternative = "Or use `marl shell`, which sets up a private runtime. "
    raise UserError(
        f"this Python lacks {', '.join(missing)}. To fix it, {', and '.join(remedies)}. "
        f"{alternative}See docs/install.md."
    )


def _is_arm() -> bool:
    return platform.machine() == "aarch64"


def _is_installed(name: str) -> bool:
    if name == "gazebo":
        return find_gazebo_modules() is not None
    minimum_version = (LIBRARIES | OPTIONAL).get(name)
    if minimum_version is None:
        spec = find_spec(name)
        # A plain directory of that name, such as src/marl_msgs, has a spec with no origin.
        return spec is not None and spec.origin is not None
    try:
        version = metadata.version(name)
    except metadata.PackageNotFoundError:
        return False
    if name == "torch" and _is_arm() and version.partition("+")[0] in BROKEN_ARM_TORCH_VERSIONS:
        return False
    release = tuple(int(part) for part in takewhile(str.isdigit, version.split(".")))
    return release >= minimum_version
