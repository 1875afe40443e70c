"""VQQL (Fernandez and Borrajo, 2000): Q-learning on the nearest prototype of a codebook."""

from dataclasses import replace

from marl_core.learners.tabular.independent.q_learning import QLearning


class Vqql(QLearning):
    """Acts at random until it has `features.samples` observations, then fits the codebook once."""

    tabular_traits = replace(QLearning.tabular_traits, default_encoding="vq")
