"""The built-in algorithms by family, for parametrised tests."""

from marl_core.learners.registry import ALGORITHMS
from marl_core.learners.tabular.base import TabularLearner

# Every algorithm without a neural network.
CLASSIC_ALGORITHMS = [
    name for name, learner_class in ALGORITHMS.items() if issubclass(learner_class, TabularLearner)
]
# Those that by default have one table row for each state of a game.
TABULAR_ALGORITHMS = [
    name for name in CLASSIC_ALGORITHMS if not ALGORITHMS[name].tabular_traits.default_encoding
]
# The neural algorithms that need no other robot's actions or rewards.
DEEP_ALGORITHMS = [
    name
    for name in ALGORITHMS
    if name not in CLASSIC_ALGORITHMS and not ALGORITHMS[name].Settings.required_joint_fields
]
