"""`marl train`: train on the twin (the built-in 2D simulator)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from marl.jobs.base import Job, check_device
from marl.training.training_run import train_experiment, validate_training
from marl_core.agents.default_policies import require_policies
from marl_core.agents.policy_resolver import get_required_libraries
from marl_core.loading.loader import load_experiment_and_unused_settings
from marl_core.loading.unused_settings import report_unused_settings
from marl_core.settings.experiment import ExperimentSettings
from marl_core.settings.overrides import AnyOverride
from marl_core.utils.dependencies import BAGS, REPORTS
from marl_core.utils.signals import ProgressCallback


class TrainingJob(Job):
    """Trains an experiment, and then evaluates the greedy policies.

    Args:
        source: An experiment file, a run directory or the name of a shipped experiment.
        overrides: Settings to override.
        strict: If False, unused settings are not reported, and a frozen robot (one that does not
            learn) needs no policy. It is for callers that check these themselves, or resume a run.
    """

    command = "train"
    title = "Training on the twin"

    def __init__(self, source: str, overrides: Sequence[AnyOverride], strict: bool = True) -> None:
        self.experiment, self.unused_settings = load_experiment_and_unused_settings(
            source, overrides
        )
        if strict:
            report_unused_settings(self.unused_settings)
            require_policies(self.experiment, "train", source, overrides)
        validate_training(self.experiment)
        self.libraries = list_training_libraries(self.experiment)

    def check_inputs(self) -> None:
        """Raise `UserError` if the torch device or the bag to pretrain on cannot be used."""
        check_device(self.experiment, self.libraries)
        check_training_bag(self.experiment)

    def _execute_run(
        self, run_directory: Path, progress_callback: ProgressCallback
    ) -> dict[str, Any]:
        return train_experiment(self.experiment, run_directory, progress_callback)


def list_training_libraries(experiment: ExperimentSettings) -> list[str]:
    """Return the libraries that training needs in addition to the core ones."""
    # `BAGS` and `REPORTS` name the libraries that read ROS bags and that write a run's report.
    bag_libraries = BAGS if experiment.from_bag else ()
    return [*get_required_libraries(experiment, "train"), *bag_libraries, *REPORTS]


def check_training_bag(experiment: ExperimentSettings) -> None:
    """Raise `UserError` if `from_bag` is set and the experiment cannot learn from that bag."""
    if experiment.from_bag:
        from marl.training.offline import open_training_bag

        open_training_bag(experiment)
