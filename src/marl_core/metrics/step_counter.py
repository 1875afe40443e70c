"""Environment step counts. In training, as in `train.steps`, they are summed over all envs."""

import math
from collections.abc import Iterable
from operator import attrgetter, itemgetter
from typing import NamedTuple

from marl_core.env.episode_result import EpisodeResult
from marl_core.scene.arena import STEP_S
from marl_core.settings.experiment import ExperimentSettings

# The duration of a step. In lockstep, where the world waits for every action, a message's stamp is
# its run's step count times this.
STEP_NS = round(STEP_S * 1e9)
CurveSample = tuple[int, EpisodeResult]  # the step count at which an episode ended, and its result


def get_env_count(experiment: ExperimentSettings) -> int:
    """Return the number of parallel environments of one training run."""
    return min(experiment.train.envs, experiment.train.steps)


class StepCounter(NamedTuple):
    """Converts iterations of the training loop, each of which advances all envs, to steps."""

    env_count: int
    episode_steps: int  # used only if `is_finite_game`
    # Whether the task is a grid or matrix game with an exact model. If so, the iteration of an
    # episode's last observation is not counted as a step.
    is_finite_game: bool

    @classmethod
    def from_experiment(cls, experiment: ExperimentSettings, is_finite_game: bool) -> "StepCounter":
        return cls(get_env_count(experiment), experiment.task.episode_steps, is_finite_game)

    def count_steps(self, iteration_count: int) -> int:
        """Return the environment steps that the first `iteration_count` iterations take."""
        if self.is_finite_game:
            iteration_count -= math.ceil(iteration_count / (self.episode_steps + 1))
        return iteration_count * self.env_count

    def locate_episodes(self, results: Iterable[EpisodeResult]) -> list[CurveSample]:
        """Return each episode with its final step count, in the order of that count.

        Env `i` plays the episodes `i`, `i + env_count` and so on, and an episode of `n` steps takes
        `n + 1` iterations. An episode whose predecessor is not in `results` is omitted.
        """
        # By episode. Each env's first episode gets a negative predecessor that ends at iteration 0.
        final_iterations = dict.fromkeys(range(-self.env_count, 0), 0)
        samples = []
        for result in sorted(results, key=attrgetter("episode")):
            start_iteration = final_iterations.get(result.episode - self.env_count)
            if start_iteration is not None:
                final_iteration = start_iteration + result.steps + 1
                final_iterations[result.episode] = final_iteration
                samples.append((self.count_steps(final_iteration), result))
        return sorted(samples, key=itemgetter(0))


def split_into_bins(
    samples: Iterable[CurveSample], max_bin_count: int
) -> list[tuple[int, list[EpisodeResult]]]:
    """Return each bin's last step count and its episodes. `samples` must be sorted.

    Episodes that ended at the same step count share a bin.
    """
    results_by_step: dict[int, list[EpisodeResult]] = {}
    for step, result in samples:
        results_by_step.setdefault(step, []).append(result)
    steps = list(results_by_step)
    bin_count = min(max_bin_count, len(steps))
    bins = []
    for bin_index in range(bin_count):
        start = len(steps) * bin_index // bin_count
        stop = len(steps) * (bin_index + 1) // bin_count
        bin_steps = steps[start:stop]
        results = [result for step in bin_steps for result in results_by_step[step]]
        bins.append((bin_steps[-1], results))
    return bins
