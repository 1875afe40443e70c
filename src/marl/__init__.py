"""Multi-robot reinforcement learning on ROS 2. docs/python.md describes this API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from marl_core.version import VERSION

if TYPE_CHECKING:
    from marl.api import (
        Experiment,
        Interrupted,
        MarlError,
        Policy,
        Result,
        UserError,
        diminishing_reward,
        evaluate,
        load,
        load_policy,
        parallel_env,
        train,
        train_on,
    )

__version__ = VERSION
__all__ = [
    "Experiment",
    "Interrupted",
    "MarlError",
    "Policy",
    "Result",
    "UserError",
    "diminishing_reward",
    "evaluate",
    "load",
    "load_policy",
    "parallel_env",
    "train",
    "train_on",
]


def __getattr__(name: str) -> Any:
    """Import the API lazily, because the command may start in a Python without its libraries."""
    if name not in __all__:
        raise AttributeError(f"module 'marl' has no attribute '{name}'")
    return getattr(import_module("marl.api"), name)


def __dir__() -> list[str]:
    return __all__
