"""Run one node: `python -m marl_nodes world|referee|learner|... --ros-args ...`."""

import sys

from marl_nodes.launcher.executables import run_executable

if __name__ == "__main__":
    run_executable(sys.argv.pop(1) if len(sys.argv) > 1 else "")
