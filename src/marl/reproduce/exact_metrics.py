"""Train several seeds in a finite game, and compute metrics of their policies from its model.

A finite game is a Markov game whose transitions and rewards are all known as tables.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from marl.reproduce.study import StudyRun
from marl.training import exact_evaluation, multi_seed
from marl.training.experiment_runner import ExperimentRunner
from marl_core.env.markov_game import MarkovGame
from marl_core.learners.tabular.base import TabularLearner
from marl_core.loading.loader import load_experiment
from marl_core.utils.jit import Array
from marl_core.utils.signals import ProgressCallback


class TrainedRun(NamedTuple):
    """The tabular learners of one seed, after training."""

    runner: ExperimentRunner
    run_index: int  # the seed's index in the runner's batch

    @property
    def markov_game(self) -> MarkovGame:
        markov_game = self.runner.env.task.markov_game
        assert markov_game is not None
        return markov_game

    @property
    def joint_policy(self) -> Array:
        """[states, joint actions] probabilities."""
        joint_policy = exact_evaluation.extract_joint_policy(self.runner, self.run_index)
        assert joint_policy is not None
        return joint_policy

    @property
    def gamma(self) -> float:
        """The first player's discount factor."""
        learner, _ = self._get_learner(0)
        return float(learner.settings.gamma)

    def get_policy(self, player_index: int) -> Array:
        """Return the player's [states, legal actions] probabilities, without exploration."""
        learner, index_in_group = self._get_learner(player_index)
        # A learner's tables have one entry for each pair of a seed and a robot of its group.
        model_index = learner.policy.get_model_index(self.run_index, index_in_group)
        probabilities = learner.policy.get_action_probabilities(slice(model_index, model_index + 1))
        return np.asarray(probabilities[0])

    def get_parameters(self, player_index: int) -> dict[str, Array]:
        """Return the arrays of the player's checkpoint."""
        learner, index_in_group = self._get_learner(player_index)
        return learner.get_parameters(self.run_index, index_in_group)

    def _get_learner(self, player_index: int) -> tuple[TabularLearner, int]:
        """Return the player's learner, and the player's index in that learner's group."""
        learner, index_in_group = self.runner.learners[player_index]
        assert isinstance(learner, TabularLearner)
        return learner, index_in_group


class Case(NamedTuple):
    """A training, and the function that computes its metrics."""

    command: str  # an experiment and its overrides, as `marl train` takes them
    measure: Callable[[TrainedRun], Sequence[float]]


def measure_case(case: Case, seeds: Sequence[int], progress_callback: ProgressCallback) -> Array:
    """Train all seeds in one batch, and return [seeds, metrics]."""
    name, *overrides = case.command.split()
    runner = multi_seed.train_seeds(
        load_experiment(name, overrides), seeds, progress_callback=progress_callback
    )
    runs = [TrainedRun(runner, run_index) for run_index in range(len(seeds))]
    return np.array([case.measure(run) for run in runs], float)


def measure_cases(cases: Sequence[Case], study_run: StudyRun) -> dict[Case, Array]:
    """Apply `measure_case` to each distinct case, on all cores."""
    cases = list(dict.fromkeys(cases))
    jobs = [partial(measure_case, case, study_run.seeds) for case in cases]
    return dict(zip(cases, study_run.run_jobs("Training", jobs), strict=True))
