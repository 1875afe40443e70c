"""`marl eval`: score frozen policies, without ROS."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marl.jobs.base import Job
from marl.training.evaluation import evaluate_experiment
from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.agents.policy_resolver import format_policy_label, get_required_libraries
from marl_core.agents.policy_summary import summarize_policies
from marl_core.settings.overrides import AnyOverride
from marl_core.utils.dependencies import REPORTS
from marl_core.utils.signals import ProgressCallback
from marl_sim.factory import check_world_dependencies


class EvaluationJob(Job):
    """Plays an experiment's episodes on the twin (the built-in 2D simulator) or in Gazebo.

    Args:
        source: An experiment file, a run directory or the name of a shipped experiment.
        overrides: Settings to override.
    """

    command = "eval"

    def __init__(self, source: str, overrides: Sequence[AnyOverride]) -> None:
        self.experiment = load_experiment_for_execution(source, overrides, "eval")
        self.libraries = [
            *get_required_libraries(self.experiment, "eval"),
            *check_world_dependencies(self.experiment),
            *REPORTS,
        ]
        self.title = f"Evaluating {format_policy_label(self.experiment)} on {self.experiment.world}"

    def _execute_run(
        self, run_directory: Path, progress_callback: ProgressCallback
    ) -> dict[str, Any]:
        policy_summary = summarize_policies(self.experiment)
        summary = evaluate_experiment(self.experiment, run_directory, progress_callback)
        return summary | policy_summary
