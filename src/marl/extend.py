"""Everything that a plugin imports to add a task, a learner or a robot. See docs/extending.md.

Some public names differ from the standard terms: `chance` is counter-based random number
generation, `mistake` creates a validation error, and a task's reward function takes a `Situation`
(the state) and fills a `Verdict` (the rewards and endings). A `Profile` describes a robot model.
`sensing` computes observations in a robot's frame, and `placing` samples initial positions.
"""

import inspect
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marl_core.errors import UserError
from marl_core.learners.base import Capabilities, Learner, Metrics
from marl_core.learners.policy import BatchPolicy, Parameters
from marl_core.learners.registry import ALGORITHMS
from marl_core.learners.spec import IncompatibleLearnerError, LearnerSpec, PolicySpec
from marl_core.learners.timestep import AgentTimeStep
from marl_core.scene.arena import STEP_S, VX, VY, YAW, YAW_RATE, Arena, Mark, Region, X, Y
from marl_core.scene.colours import PALETTE
from marl_core.sensors import egocentric as sensing
from marl_core.settings.base import make_validation_error as mistake
from marl_core.settings.experiment import ExperimentSettings as Experiment
from marl_core.settings.learner import LearnerSettings
from marl_core.settings.robot_profile import PLUGIN_PROFILES, Profile
from marl_core.settings.task import ArenaSettings
from marl_core.tasks.base import Situation, Task, Verdict, robots_of
from marl_core.tasks.common import placement as placing
from marl_core.tasks.registry import TASKS
from marl_core.utils import rng as chance
from marl_core.utils.jit import Array, kernel
from marl_core.utils.state import StateDict, StoredState

__all__ = [
    "PALETTE",
    "STEP_S",
    "VX",
    "VY",
    "YAW",
    "YAW_RATE",
    "AgentTimeStep",
    "Arena",
    "ArenaSettings",
    "Array",
    "BatchPolicy",
    "Capabilities",
    "Experiment",
    "IncompatibleLearnerError",
    "Learner",
    "LearnerSettings",
    "LearnerSpec",
    "Mark",
    "Metrics",
    "Parameters",
    "PolicySpec",
    "Profile",
    "Region",
    "Situation",
    "StateDict",
    "StoredState",
    "Task",
    "Verdict",
    "X",
    "Y",
    "chance",
    "kernel",
    "mistake",
    "placing",
    "register",
    "robots_of",
    "sensing",
]

NAME_PATTERN = r"[a-z][a-z0-9_]{0,39}"
OLD_LEARNER_NAMES = ("Experience", "Job")
OLD_LEARNER_ADVICE = (
    "the learner interface of marl 0.1.0, which has changed; "
    'see the table "Upgrading a learner plugin" in CHANGELOG.md'
)

_registering_files: dict[str, tuple[Path, bytes]] = {}  # the path and content, by registered name


def register(name: str, entry: type[Task] | type[Learner] | Profile) -> None:
    """Make a task, a learner or a robot profile available to experiments.

    Args:
        name: The value of `task.name`, `learner.algorithm` or `profile` that selects it.
        entry: A subclass of `Task` or `Learner`, or a `Profile`.

    Raises:
        UserError: The name is invalid or already registered, or the class is incomplete.
    """
    if not re.fullmatch(NAME_PATTERN, name):
        raise UserError(f"'{name}': use up to 40 small letters, digits and underscores for a name")
    caller_file = Path(inspect.stack(context=0)[1].filename)
    _reserve_name(name, caller_file)
    if isinstance(entry, Profile):
        PLUGIN_PROFILES.add(name, entry)
    elif isinstance(entry, type) and issubclass(entry, Task):
        # `roles` maps each team to its kind of player, such as hunter or prey.
        _check_members(entry, ("Settings", "roles"))
        TASKS.add(name, entry)
    elif isinstance(entry, type) and issubclass(entry, Learner):
        # A learner of release 0.1.0 has `save`, and does not implement `create_policy`.
        if hasattr(entry, "save") and "create_policy" in entry.__abstractmethods__:
            raise UserError(f"{entry.__name__} implements {OLD_LEARNER_ADVICE}")
        _check_members(entry, ("Settings",))
        ALGORITHMS.add(name, entry)
    else:
        raise UserError(f"'{name}' should be a class of Task or Learner, or a Profile")


def _check_members(plugin_class: type[Task] | type[Learner], attributes: tuple[str, ...]) -> None:
    missing = [name for name in attributes if not hasattr(plugin_class, name)]
    missing += sorted(plugin_class.__abstractmethods__)
    if missing:
        raise UserError(f"{plugin_class.__name__} lacks {', '.join(missing)}")


def _reserve_name(name: str, file: Path) -> None:
    """Reject a name that another file has registered, unless both files have equal content.

    Otherwise an experiment could silently run another experiment's plugin.
    """
    if not file.is_file():
        return
    content = file.read_bytes()
    first_file, first_content = _registering_files.setdefault(name, (file, content))
    if first_file != file and first_content != content:
        raise UserError(f"{first_file} has registered '{name}' already; choose another name")


if not TYPE_CHECKING:  # A type checker would accept every name of a module with `__getattr__`.

    def __getattr__(name: str) -> Any:
        if name in OLD_LEARNER_NAMES:
            raise UserError(f"`{name}` belongs to {OLD_LEARNER_ADVICE}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
