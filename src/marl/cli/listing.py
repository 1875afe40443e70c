"""`marl list`: the catalogue of algorithms, tasks, experiments and studies.

A study is a set of trainings that `marl reproduce` runs, most often from a published paper.
"""

from typing import Any

from marl.cli.arguments import JsonOption
from marl.cli.output import print_result


def list_catalogue(as_json: JsonOption = False) -> None:
    """List the algorithms, tasks, shipped experiments and studies.

    Example: marl list --json
    """
    from marl.cli.tables import print_catalogue

    print_result(_build_catalogue(), as_json, print_catalogue)


def _build_catalogue() -> dict[str, Any]:
    from marl.reproduce.registry import STUDIES
    from marl_core.learners.registry import ALGORITHMS
    from marl_core.loading.loader import load_experiment
    from marl_core.tasks.registry import TASKS
    from marl_core.utils import plugins
    from marl_core.utils.paths import list_shipped_experiments
    from marl_core.version import VERSION

    for plugin_name in plugins.get_entry_points().names:
        plugins.load_installed_plugin(plugin_name)
    experiment_names = list(list_shipped_experiments())
    experiments_by_algorithm: dict[str, list[str]] = {algorithm: [] for algorithm in ALGORITHMS}
    for experiment_name in experiment_names:
        robots = load_experiment(experiment_name).robots
        for algorithm in {robot.learner.algorithm for robot in robots}:
            experiments_by_algorithm[algorithm].append(experiment_name)
    return {
        "version": VERSION,
        "algorithms": experiments_by_algorithm,
        "not_checked_against_paper": [
            algorithm
            for algorithm, learner_class in ALGORITHMS.items()
            if not learner_class.capabilities.is_checked_against_paper
        ],
        "tasks": list(TASKS),
        "experiments": experiment_names,
        "studies": [study_name.replace("_", "-") for study_name in STUDIES],
    }
