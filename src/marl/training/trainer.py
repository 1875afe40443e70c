"""The training loop, for marl's tasks and for PettingZoo environments alike."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from marl.training.callbacks import Callback
from marl.training.runner import Runner
from marl_core.utils.signals import ProgressCallback, ignore_progress


class Trainer:
    """Runs a runner until it has done `total_iterations`, and measures the time that takes.

    In one iteration, the runner steps all environments once, and the agents act and learn.

    Attributes:
        elapsed_s: The training time. It omits the first iteration of each call of `train`, in
            which the Numba kernels are loaded.
    """

    def __init__(self, runner: Runner[Any, Any], total_iterations: int) -> None:
        self.runner = runner
        self.total_iterations = total_iterations
        self.elapsed_s = 0.0

    def train(
        self,
        progress_callback: ProgressCallback = ignore_progress,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        """Run the remaining iterations.

        Args:
            progress_callback: Called with the completed fraction after each iteration. If it
                returns False, the training stops, and a later call can continue it.
            callbacks: Added to the runner's callbacks for the duration of this call.
        """
        runner = self.runner
        previous_time = None
        with runner.attach_callbacks(callbacks):
            while runner.iteration_count < self.total_iterations:
                runner.step()
                current_time = time.perf_counter()
                if previous_time is not None:
                    self.elapsed_s += current_time - previous_time
                previous_time = current_time
                if not progress_callback(runner.iteration_count / self.total_iterations):
                    break

    def train_to_completion(self, report_progress: Callable[[float], object]) -> None:
        """Run the remaining iterations, whatever `report_progress` returns."""

        def report_and_continue(fraction: float) -> bool:
            report_progress(fraction)
            return True

        self.train(report_and_continue)
