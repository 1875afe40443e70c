"""Independent PPO (de Witt et al., 2020). It observes nothing of the other robots.

Each robot's critic estimates its value from that robot's observation alone.
"""

from marl_core.learners.deep.policy_gradient.ppo import PpoLearner, PpoSettings


class Ippo(PpoLearner):
    """PPO with the default critic, which reads one robot's observation."""

    Settings = PpoSettings
