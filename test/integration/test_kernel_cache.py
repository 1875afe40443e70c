"""A cached kernel is reused exactly when nothing that it reads has changed."""

import importlib
import sys
from pathlib import Path

import pytest

from marl_core.utils import kernel_cache

CONSTANTS = """
from enum import IntEnum
from typing import NamedTuple

import numpy as np

IMPORTED = 1
ATTRIBUTE = 2
INDIRECT = 3
TABLE = np.array([4])
UNUSED = 5

class Mode(IntEnum):
    FAST = 6

class Argument(NamedTuple):
    first: int
    second: int

class Constructed(NamedTuple):
    left: int
    right: int
"""
CALLEE = """
from cached_constants import INDIRECT
from marl.extend import kernel

@kernel
def add_offset(value, offset=7):
    return value + INDIRECT + offset
"""
PLUGIN = """
import cached_callee
import cached_constants
from cached_constants import IMPORTED, TABLE, Constructed, Mode
from marl.extend import kernel

@kernel
def compute_total(argument):
    total = IMPORTED + cached_constants.ATTRIBUTE + TABLE[0] + Mode.FAST.value
    return cached_callee.add_offset(total + argument.first + Constructed(0, 100).left)
"""
SOURCES = {"cached_constants": CONSTANTS, "cached_callee": CALLEE, "cached_plugin": PLUGIN}


def run_plugin_kernel():
    """Import the modules afresh. Returns the kernel's result, and whether it was cached."""
    importlib.invalidate_caches()
    try:
        compute_total = importlib.import_module("cached_plugin").compute_total
        total = compute_total(sys.modules["cached_constants"].Argument(0, 100))
        return total, bool(compute_total.stats.cache_hits)
    finally:
        for name in SOURCES:
            sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("module", "old", "new", "expected"),
    [
        ("cached_constants", "UNUSED = 5", "UNUSED = 105", (23, True)),
        ("cached_plugin", "@kernel", "# A comment moves the kernel.\n@kernel", (23, True)),
        ("cached_constants", "IMPORTED = 1", "IMPORTED = 101", (123, False)),
        ("cached_constants", "ATTRIBUTE = 2", "ATTRIBUTE = 102", (123, False)),
        ("cached_constants", "INDIRECT = 3", "INDIRECT = 103", (123, False)),
        ("cached_constants", "[4]", "[104]", (123, False)),
        ("cached_constants", "FAST = 6", "FAST = 106", (123, False)),
        ("cached_constants", "first: int\n    second", "second: int\n    first", (123, False)),
        ("cached_constants", "left: int\n    right", "right: int\n    left", (123, False)),
        ("cached_callee", "offset=7", "offset=107", (123, False)),
        ("cached_callee", "+ offset", "- offset", (9, False)),
    ],
)
def test_an_edit_recompiles_only_kernels_that_read_it(monkeypatch, module, old, new, expected):
    monkeypatch.setattr(kernel_cache, "CACHE_DIRECTORY", Path("cache").absolute())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path.cwd())
    for name, source in SOURCES.items():
        Path(f"{name}.py").write_text(source)
    assert run_plugin_kernel() == (23, False)
    Path(f"{module}.py").write_text(SOURCES[module].replace(old, new))
    assert run_plugin_kernel() == expected


def test_a_copy_in_another_directory_reuses_the_cached_kernel(monkeypatch):
    monkeypatch.setattr(kernel_cache, "CACHE_DIRECTORY", Path("cache").absolute())
    for directory, is_cached in ((Path("original"), False), (Path("copy"), True)):
        directory.mkdir()
        for name, source in SOURCES.items():
            (directory / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(directory.absolute())
        assert run_plugin_kernel() == (23, is_cached)
