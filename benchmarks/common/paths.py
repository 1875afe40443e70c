"""The directories of the repository that the benchmarks use."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
PEER_SCRIPT_DIRECTORY = REPOSITORY_ROOT / "benchmarks/peers"
RESULTS_DIRECTORY = REPOSITORY_ROOT / "benchmarks/results"


def import_test_support(module_name: str) -> ModuleType:
    """Import a module of test/support, which is not an installed package."""
    test_directory = str(REPOSITORY_ROOT / "test")
    if test_directory not in sys.path:
        sys.path.append(test_directory)
    return import_module(f"support.{module_name}")
