"""Independent deep Q-learning (Mnih et al., 2015). It observes nothing of the other robots.

Each robot treats the others as part of its environment.
"""

from marl_core.learners.deep.value_based.base import DeepQLearner
from marl_core.learners.deep.value_based.settings import DeepQSettings


class Dqn(DeepQLearner):
    """Deep Q-learning in which each robot learns from its observations and rewards alone."""

    Settings = DeepQSettings
