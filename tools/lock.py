"""Rewrite the private runtime's lock files. Needs `pip install py-rattler uv`.

The locks hold names, versions and hashes, and no addresses, so they work behind any mirror.
"""

import asyncio
import subprocess
import sys
from pathlib import Path

from rattler import BuildString, GenericVirtualPackage, PackageName, Version, solve

TOOLS = Path(__file__).resolve().parent
LOCKS = TOOLS.parent / "src/marl/runtime/locks"

# An older sqlite breaks Gazebo's physics plugin, silently.
COMMON = "python=3.11 pip pytorch-cpu numpy scipy numba cmake make cxx-compiler sqlite>=3.45"
GAZEBO = {
    "jetty": "gz-sim=10.1 gz-transport-python gz-msgs-python gz-math-python sdformat-python",
    "harmonic": "gz-sim8 gz-math7-python sdformat14-python",
}
SYSTEM = {"__unix": "0", "__linux": "5.10", "__glibc": "2.34"}
PIP_OPTIONS = (
    "--generate-hashes --no-header --no-annotate --python-version 3.11 "
    "--python-platform x86_64-manylinux_2_34"
)
FROM_CONDA = ("llvmlite", "mpmath", "numba", "numpy", "scipy", "sympy")


def lock_conda(gazebo: str) -> None:
    system = [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
        for name, version in SYSTEM.items()
    ]
    specs = f"{COMMON} {GAZEBO[gazebo]}".split()
    records = asyncio.run(
        solve(["conda-forge"], specs, platforms=["linux-64", "noarch"], virtual_packages=system)
    )
    lines = [f"{r.name.normalized} {r.version} {r.build} {r.sha256.hex()}\n" for r in records]
    (LOCKS / f"{gazebo}.txt").write_text("".join(sorted(lines)))


def lock_pip(name: str, requirements: str) -> None:
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", *PIP_OPTIONS.split()]
    command += [f"--no-emit-package={package}" for package in FROM_CONDA]
    (LOCKS / f"{name}.txt").write_text(
        subprocess.check_output(command, input=requirements, text=True)
    )


if __name__ == "__main__":
    for name in GAZEBO:
        lock_conda(name)
    lock_pip("pip", (TOOLS / "requirements.in").read_text())
    lock_pip("bootstrap", "py-rattler==0.30.0")
