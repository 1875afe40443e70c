"""Potential-based shaping (Ng, Harada and Russell, 1999) with each learner's discount factor.

A learner's reward includes gamma * potential(s') - potential(s), which leaves its optimal policy
unchanged. The referee, which computes the task's rewards, does not apply gamma, so that one ROS bag
serves any learner. Its `guidance` is potential(s') - potential(s), with the potential 0 before an
episode and at a terminal state. The sum of an episode's guidance from step 0 is therefore the
current potential.

If a term of that sum is unknown, the rest of the episode has a constant offset in its potential.
That happens after a lost message, and in a bag whose guidance is 0 at step 0. The terminal
potential is still taken as 0, so the offset adds the same amount to the return of every policy.
"""

import numpy as np

from marl_core.utils.jit import Array


def discount_episode_guidance(guidance: Array, gamma: float, terminated: bool) -> Array:
    """Return the shaping rewards [steps] of consecutive steps.

    Args:
        guidance: The undiscounted guidance [steps]. Its first entry is the first potential.
        gamma: The learner's discount factor.
        terminated: Whether the last step is a terminal state.
    """
    potential = np.cumsum(guidance, dtype=float)
    if terminated:
        potential[-1] = 0
    return np.append(0, gamma * potential[1:] - potential[:-1])


class PotentialTracker:
    """Recovers the potentials of robots in one environment by summing their guidance.

    Attributes:
        potentials: The potentials [robots] after the last `update`.
    """

    def __init__(self, robot_count: int) -> None:
        self._episode = -1
        self.potentials = np.zeros(robot_count)

    def update(self, episode: int, step: int, terminated: bool, guidance: Array) -> Array:
        """Add one step's `guidance` [robots], and return the guidance that the learner is to use.

        The two differ at a terminal state, where the result cancels the tracked potential.
        """
        if step == 0 or episode != self._episode:
            self._episode = episode
            self.potentials.fill(0)
        if terminated:
            guidance = -self.potentials
        self.potentials += guidance
        return guidance
