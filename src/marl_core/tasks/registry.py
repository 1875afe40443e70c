"""The task classes by name, and the functions that create an experiment's task."""

from marl_core.env.specs import TaskSpec
from marl_core.settings.experiment import ExperimentSettings
from marl_core.tasks.base import BaseTask
from marl_core.utils.registry import Registry

TASKS: Registry[type[BaseTask]] = Registry(
    "task",
    foraging="marl_core.tasks.foraging.task:Foraging",
    gathering="marl_core.tasks.games.gathering:Gathering",
    hunter_prey="marl_core.tasks.games.hunter_prey:HunterPrey",
    hunter_grid="marl_core.tasks.games.hunter_grid:HunterGrid",
    keepaway="marl_core.tasks.keepaway.task:Keepaway",
    pursuit="marl_core.tasks.pursuit.task:Pursuit",
    soccer="marl_core.tasks.soccer.task:Soccer",
    matrix="marl_core.tasks.games.matrix:MatrixGame",
    grid_soccer="marl_core.tasks.games.grid_soccer:GridSoccer",
    narrow_soccer="marl_core.tasks.games.grid_soccer:NarrowSoccer",
    grid_game="marl_core.tasks.games.grid_game:GridGame",
    chain_world="marl_core.tasks.games.toy_problems:ChainWorld",
    opt_in="marl_core.tasks.games.toy_problems:OptIn",
    cliff="marl_core.tasks.games.toy_problems:Cliff",
    crossing="marl_core.tasks.games.crossing:Crossing",
)


def create_task(experiment: ExperimentSettings, env_count: int) -> BaseTask:
    """Return the experiment's task, with episode state for `env_count` environments."""
    return TASKS[experiment.task.name](experiment, env_count)


def get_task_spec(experiment: ExperimentSettings) -> TaskSpec:
    """Return the static description of the experiment's task.

    Each call constructs the task, so keep the result. For a matrix or grid game with an exact
    model, that includes building its transition tables.
    """
    return create_task(experiment, env_count=0).spec
