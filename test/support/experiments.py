"""Load and evaluate shipped experiments in the test's process."""

from marl.training.evaluation import evaluate_experiment
from marl_core.agents.default_policies import load_experiment_for_execution
from marl_core.loading.loader import load_experiment


def load_foraging(*overrides):
    return load_experiment("foraging", overrides)


def evaluate_on_twin(name, *overrides):
    """Evaluate with the policies that `marl eval` would select."""
    overrides = ["world=twin", "seed=1000", *overrides]
    return evaluate_experiment(load_experiment_for_execution(name, overrides, "eval"))
